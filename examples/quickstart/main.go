// Quickstart is the program in the README.
package main

import (
	"context"
	"fmt"
	"log"
	"net/netip"

	"github.com/cidrwatch/cidrwatch/egress"
	"github.com/cidrwatch/cidrwatch/watcher"
)

func main() {
	units := watcher.NewTable(map[string]egress.Unit{
		"web/0": {Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.10")}},
		"web/1": {Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.11")}},
	})
	sets, err := egress.New(egress.Config{Units: units.Watch()})
	if err != nil {
		log.Fatal(err)
	}
	for set, err := range watcher.All(context.Background(), sets) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(set) // 192.0.2.10/31, and then 192.0.2.10/32
		if !set.Contains(netip.MustParseAddr("192.0.2.11")) {
			break
		}
		units.Delete("web/1")
	}
}
