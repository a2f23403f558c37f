//go:build linux

// Example keeps one TCP port closed to everyone who is not in a list, which it
// follows as the file is edited. It leaves all other traffic alone.
//
// It changes the firewall of the network namespace that it runs in, so try it in
// a new one:
//
//	go build -o guard ./example
//	echo 192.0.2.0/24 > allowed.txt
//	sudo ip netns add trial
//	sudo ip netns exec trial ./guard -list allowed.txt -port 5432 &   # ready
//	sudo ip netns exec trial nft list ruleset
//
// A bad edit is logged, and the last good list stays in force. So it does when
// the program ends: -remove opens the port again.
package main

import (
	"context"
	"flag"
	"fmt"
	"math"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/cidrwatch/cidrwatch/adapters/file"
	"github.com/cidrwatch/cidrwatch/adapters/nftables"
	"github.com/cidrwatch/cidrwatch/watcher"
)

func main() {
	list := flag.String("list", "", "the `file` of addresses to admit")
	port := flag.Uint("port", 0, "the TCP `port` to close to all others, from 1 to 65535")
	remove := flag.Bool("remove", false, "in place of -list: delete the port's rules, and exit")
	flag.Parse()
	if *port == 0 || *port > math.MaxUint16 || *remove != (*list == "") || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *list, uint16(*port), *remove)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, list string, port uint16, remove bool) error {
	target, err := nftables.NewTarget(nftables.TargetConfig{
		Table:    "cidrwatch",
		Name:     fmt.Sprint("allow_", port), // so that each port can have a process
		TCPPorts: []uint16{port},
	})
	if err != nil {
		return err
	}
	if remove {
		return target.Remove(ctx)
	}
	allowed := file.WatchList(list)
	sync := watcher.Sync(allowed, target, watcher.SyncOptions{Resync: 10 * time.Second})
	if sync.WaitReady(ctx) == nil {
		fmt.Println("ready")
	}
	return watcher.Run(ctx, sync)
}
