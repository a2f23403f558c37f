//go:build linux

package nftables

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/cidrwatch/cidrwatch/adapters/nftables/internal/guard"
	"github.com/cidrwatch/cidrwatch/adapters/nftables/internal/layout"
	"github.com/cidrwatch/cidrwatch/adapters/nftables/internal/netlink"
	"github.com/cidrwatch/cidrwatch/adapters/nftables/internal/table"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

var everyone = setutil.MustParse("0.0.0.0/0", "::/0")

// newTable returns the part of a table whose names start with OWNER/. Whenever it is
// about to be repaired, it updates host with what the guards need to know.
func newTable(namespace, name, owner string, host *guard.Host, guards ...guard.Guard) *table.Table {
	owns := func(name string) bool { return strings.HasPrefix(name, owner+"/") }
	t := &table.Table{
		Place: layout.Place{Namespace: netlink.Namespace(namespace), Name: name, OwnsSet: owns, OwnsChain: owns},
		Owner: owner, Buffer: netlink.DefaultBuffer, HasFlowtables: table.HasFlowtables,

		DependsOnLinks: slices.ContainsFunc(guards, guard.Guard.DependsOnLinks),
		DependsOnRule: func(rule netlink.Object) bool {
			return slices.ContainsFunc(guards, func(g guard.Guard) bool { return g.DependsOnRule(rule) })
		},
		DependsOnElements: host.FollowSets(),
	}
	warn := func(ctx context.Context, about string, doubts error) {
		if ctx.Err() != nil { // which is why nothing could be read
			return
		}
		if doubts = t.Describe(doubts); !watcher.Warn(ctx, "nftables "+about+" "+name+" "+owner, doubts) && doubts != nil {
			slog.Warn(doubts.Error(), "source", "nftables")
		}
	}
	t.Survey = func(ctx context.Context, rulesChanged bool) {
		var doubts error
		for _, g := range guards {
			doubts = errors.Join(doubts, host.Survey(ctx, t.Namespace, g, rulesChanged))
		}
		warn(ctx, "host", doubts)
	}
	t.Seeds = func(ctx context.Context, have, want layout.Layout) map[string][]string {
		all := map[string][]string{}
		for _, g := range guards {
			seeds, err := g.Seeds(ctx, t.Namespace, have, want)
			if maps.Copy(all, seeds); err != nil {
				warn(ctx, "sockets", fmt.Errorf("reading the sockets: %w", err))
			}
		}
		return all
	}
	if slices.ContainsFunc(guards, func(g guard.Guard) bool { return g.Traffic == guard.Inbound }) {
		t.IsStale = func() bool { return host.IsStale(t.Namespace, t) }
	}
	return t
}

// recall returns a [table.Goal.Recall] for the guards, or nil if they cut nothing that is routed.
func recall(t *table.Table, host *guard.Host, admits guard.Admits, guards ...guard.Guard) func(context.Context) error {
	guards = slices.DeleteFunc(slices.Clone(guards), func(g guard.Guard) bool { return g.LetFinish || g.Traffic == guard.Outbound })
	if len(guards) == 0 {
		return nil
	}
	return func(ctx context.Context) error {
		return host.Recall(ctx, t.Namespace, guards, admits)
	}
}

// surveyed looks at the host afresh, for a dry run. What it cannot read makes the chains
// differ from those installed, which is then taken for no guard at all.
func surveyed(ctx context.Context, t *table.Table, g guard.Guard) (host guard.Host) {
	_ = host.Survey(ctx, t.Namespace, g, true)
	return host
}

// enforces reports whether have is in force, and is want but for the addresses in its sets.
func enforces(have, want layout.Layout) bool {
	for name, s := range want.Sets {
		if have.Sets[name].Kind != s.Kind || !maps.Equal(have.Sets[name].Ports, s.Ports) {
			return false
		}
	}
	return !have.Dormant && len(layout.ChangedChains(have, want)) == 0
}
