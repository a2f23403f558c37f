//go:build linux

// Blocker blocks all inbound traffic from the addresses in some lists, and cuts their open
// connections. It changes the firewall of the network namespace that it runs in:
//
//	sudo blocker -block local.txt -block https://lists.example/drop.txt -never ours.txt -state /var/lib/blocker
//
// A list is a file, which is followed as it is edited, or a URL, which is fetched every
// hour, in any format that package feed recognises. An address in the -never file is not
// blocked, whatever the lists say. The host can still connect to a blocked address.
//
// At its first start it waits for a list that is missing, and it prints "ready" once all are
// in force. A list that goes missing, blank or bad later keeps its last good content, across
// restarts too. One that is left with only comments, or suddenly covers much of the internet
// or a private network, is logged and held: SIGUSR1 approves what is held.
//
// The rules stay when the program ends: "nft delete table inet blocker" unblocks everyone.
package main

import (
	"context"
	"flag"

	"github.com/cidrwatch/cidrwatch/examples/firewall/internal/program"
)

type options struct {
	block        []string
	never, state string
}

func main() {
	var o options
	flag.Func("block", "a `file or URL` of addresses to block; may be repeated", func(list string) error {
		o.block = append(o.block, list)
		return nil
	})
	flag.StringVar(&o.never, "never", "", "the `file` of addresses that are never blocked")
	flag.StringVar(&o.state, "state", "", "the `folder` that keeps the last good lists")
	program.Main(o.problem, func(ctx context.Context) error { return run(ctx, o) })
}

func (o *options) problem() string {
	if len(o.block) == 0 || o.state == "" {
		return "-block and -state are required"
	}
	return ""
}
