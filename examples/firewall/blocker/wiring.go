//go:build linux

package main

import (
	"context"
	"fmt"

	"github.com/cidrwatch/cidrwatch/adapters/nftables"
	"github.com/cidrwatch/cidrwatch/blocklist"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

func run(ctx context.Context, o options) error {
	firewall, err := nftables.NewBlocker(nftables.BlockerConfig{Table: "blocker", Traffic: []nftables.Traffic{nftables.Inbound}})
	if err != nil {
		return err
	}
	cfg := blocklist.Config{Lists: map[string]watcher.Watcher[setutil.Set]{}, StateDir: o.state}
	for _, list := range o.block {
		if name := nameOf(list); cfg.Lists[name] == nil {
			cfg.Lists[name] = watchList(list)
		}
	}
	if o.never != "" {
		cfg.Never = watchFile(o.never)
	}
	blocked, err := blocklist.New(cfg)
	if err != nil {
		return err
	}
	defer approveOnSignal(blocked)()
	sync := watcher.Sync(blocked, firewall, watcher.SyncOptions{Name: "firewall"})
	if sync.WaitReady(ctx) == nil {
		fmt.Println("ready")
	}
	return watcher.Run(ctx, sync)
}
