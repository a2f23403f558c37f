package dnsview_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/cidrwatch/cidrwatch/adapters/gossip/dnsview"
	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/watcher"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A table stands in for a gossip member here, with Watch for its WatchKeys.
func Example() {
	keys := watcher.NewTable(map[string]string{})
	change, err := dnsview.Changeset{Create: []dnsview.Record{
		{Name: "Web.local.", Type: dnsview.A, Values: []string{"192.0.2.7", "192.0.2.6"}},
		{Name: "web.local", Type: dnsview.TXT, Values: []string{"ports=80,443"}},
	}}.Delta()
	check(err)
	keys.Apply(change)

	view := dnsview.Watch(keys.Watch())
	snapshot, err := watcher.Next(context.Background(), view)
	check(err)
	check(catacomb.Stop(view))

	fmt.Println(snapshot.Zones())
	fmt.Println(snapshot.Lookup("web.local"))
	fmt.Println(snapshot.Set("web.local").Strings())
	// Output:
	// [local]
	// [{web.local A [192.0.2.6 192.0.2.7]} {web.local TXT [ports=80,443]}]
	// [192.0.2.6/31]
}

func ExampleHosts() {
	dir, err := os.MkdirTemp("", "hosts")
	check(err)
	path := filepath.Join(dir, "hosts")
	check(os.WriteFile(path, []byte("127.0.0.1 localhost\n"), 0o644))

	keys := watcher.NewTable(map[string]string{"dns/local/A/web.local": "192.0.2.7"})
	hosts, err := dnsview.NewHosts(dnsview.HostsConfig{Path: path})
	check(err)
	sync := watcher.Sync(dnsview.Watch(keys.Watch()), hosts, watcher.SyncOptions{})
	check(sync.WaitReady(context.Background()))
	check(catacomb.Stop(sync))

	content, err := os.ReadFile(path)
	check(err)
	fmt.Print(string(content))
	check(os.RemoveAll(dir))
	// Output:
	// 127.0.0.1 localhost
	// # BEGIN cidrwatch
	// 192.0.2.7 web.local
	// # END cidrwatch
}
