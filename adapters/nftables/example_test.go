//go:build linux

package nftables_test

import (
	"context"
	"log"

	"github.com/cidrwatch/cidrwatch/adapters/file"
	"github.com/cidrwatch/cidrwatch/adapters/nftables"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// This closes a database's port, in its own network namespace, to everyone who is
// not in a list.
func Example() {
	target, err := nftables.NewTarget(nftables.TargetConfig{Table: "db", TCPPorts: []uint16{5432}, Namespace: "/run/netns/db"})
	if err != nil {
		log.Fatal(err)
	}
	allowed := file.WatchList("allowed.txt")
	if err := watcher.Run(context.Background(), watcher.Sync(allowed, target, watcher.SyncOptions{})); err != nil {
		log.Fatal(err)
	}
}
