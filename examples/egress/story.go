package main

import (
	"context"
	"fmt"
	"io"
	"net/netip"

	"github.com/cidrwatch/cidrwatch/egress"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// tellStory plays the host: it changes units, machines and configuration, and
// prints the set that each change brings.
func tellStory(ctx context.Context, out io.Writer) error {
	units := watcher.NewTable[string, egress.Unit](nil)
	machines := watcher.NewTable(map[string]egress.Machine{
		"m0": {Addresses: addresses("192.0.2.10")},
		"m1": {Addresses: addresses("192.0.2.11")},
	})
	gateway := watcher.NewValue(setutil.Set{})

	sets, err := egress.New(egress.Config{
		Units:     units.Watch(),
		Machines:  machines.Watch(),
		Overrides: []watcher.Watcher[setutil.Set]{gateway.Watch()},
	})
	if err != nil {
		return err
	}
	defer func() { _ = sets.Stop() }() // Next gives any error that matters

	for _, step := range []struct {
		cause string
		act   func()
	}{
		{"two machines, and no units yet", func() {}},
		{"web/0 arrives on m0", func() {
			units.Set("web/0", egress.Unit{Machine: "m0"})
		}},
		{"web/1 arrives on m1: neighbours merge", func() {
			units.Set("web/1", egress.Unit{Machine: "m1"})
		}},
		{"web/2 arrives with its own address", func() {
			units.Set("web/2", egress.Unit{Addresses: addresses("2001:db8::7")})
		}},
		{"m1 changes address", func() {
			machines.Set("m1", egress.Machine{Addresses: addresses("198.51.100.7")})
		}},
		{"an override takes over", func() {
			gateway.Set(setutil.MustParse("203.0.113.0/28"))
		}},
		{"every unit leaves", func() {
			units.Replace(nil)
		}},
	} {
		step.act()
		set, err := watcher.Next(ctx, sets)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(out, "%-39s %s\n", step.cause, describe(set)); err != nil {
			return err
		}
	}
	return nil
}

func addresses(one string) []netip.Addr { return []netip.Addr{netip.MustParseAddr(one)} }
