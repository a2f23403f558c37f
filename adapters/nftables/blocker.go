//go:build linux

package nftables

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/adapters/nftables/internal/guard"
	"github.com/cidrwatch/cidrwatch/adapters/nftables/internal/layout"
	"github.com/cidrwatch/cidrwatch/adapters/nftables/internal/table"
	"github.com/cidrwatch/cidrwatch/blocklist"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// BlockerConfig says what a [Blocker] blocks, and where its rules are kept.
type BlockerConfig struct {
	// Table names a table of the inet family, which is created if it is missing.
	// It is required.
	Table string

	// Name tells apart the targets in one table. The blocker owns every set and
	// chain whose name starts with NAME/. The default is "block".
	Name string

	// Traffic is the connections to block, on every protocol and port. With only
	// Inbound, the host can still connect to a listed address. The default is all four.
	Traffic []Traffic

	// Namespace is the path of a network namespace, such as /run/netns/db. The
	// default is the namespace of the process.
	Namespace string
}

// Blocker shuts out the addresses of a block list, and cuts their open connections. A
// listed client gets no answer, and a connection to a listed server is refused at once.
// Drive it with [watcher.Sync]. It is safe for concurrent use.
type Blocker struct {
	table  *table.Table
	sets   layout.Pair
	guards []guard.Guard
	host   guard.Host // under the table's lock
}

var _ watcher.Target[blocklist.List] = (*Blocker)(nil)

var trafficNames = [...]string{Inbound: "inbound", Outbound: "outbound", ForwardedFrom: "forwarded-from", ForwardedTo: "forwarded-to"}

// NewBlocker returns a blocker, and does not yet touch the kernel. An invalid
// configuration is an error of kind [errors.NotValid].
func NewBlocker(cfg BlockerConfig) (*Blocker, error) {
	cfg.Name = cmp.Or(cfg.Name, "block")
	if err := checkNames(cfg.Table, cfg.Name); err != nil {
		return nil, err
	}
	if len(cfg.Traffic) == 0 {
		cfg.Traffic = []Traffic{Inbound, Outbound, ForwardedFrom, ForwardedTo}
	}
	b := &Blocker{sets: layout.PairAt(cfg.Name)}
	kinds := slices.Compact(slices.Sorted(slices.Values(cfg.Traffic)))
	for _, traffic := range kinds {
		if traffic < Inbound || traffic > ForwardedTo {
			return nil, errors.NewNotValid(nil, fmt.Sprintf("nftables: unknown Traffic %d", traffic))
		}
		prefix := cfg.Name + "/" + trafficNames[traffic] + "/"
		b.guards = append(b.guards, guard.Guard{Prefix: prefix, Traffic: guard.Traffic(traffic), All: true, Blocks: true, BothSides: len(kinds) == len(trafficNames)})
	}
	b.table = newTable(cfg.Namespace, cfg.Table, cfg.Name, &b.host, b.guards...)
	b.table.Blocks = true
	return b, nil
}

// Apply writes the difference between the list and what the blocker last wrote, or what
// the kernel holds if [watcher.IsResync] says so. It refuses the zero list, and changes
// nothing. If the kernel refuses the change as a whole, it is made in pieces, none of which
// unblocks an address that is still listed.
func (b *Blocker) Apply(ctx context.Context, list blocklist.List) error {
	set, err := list.Set()
	if err != nil {
		return b.table.Describe(err)
	}
	b.table.Lock()
	defer b.table.Unlock()
	changed := layout.New()
	changed.PutAddresses(b.sets, set)
	return b.table.Apply(ctx, watcher.IsResync(ctx), table.Goal{
		ChangedSets: changed.Sets,
		Recall:      recall(b.table, &b.host, func(peer netip.Addr, _ byte, _ uint16) bool { return !set.Contains(peer) }, b.guards...),
		Layout:      func(layout.Layout) layout.Layout { return b.layout(set) },
	})
}

// Count is a number of packets, and their size.
type Count struct{ Packets, Bytes uint64 }

// Dropped returns what has been blocked, for each kind of traffic. The kernel counts,
// so the numbers outlive the process, and start again if the rules are deleted.
func (b *Blocker) Dropped(ctx context.Context) (map[Traffic]Count, error) {
	chainsOnly := b.table.Place
	chainsOnly.OwnsSet = func(string) bool { return false }
	have, err := chainsOnly.Read(ctx, 0, nil)
	if err != nil {
		return nil, b.table.Describe(err)
	}
	counts := map[Traffic]Count{}
	for _, g := range b.guards {
		packets, size := have.Chains[g.Counter()].Counted()
		counts[Traffic(g.Traffic)] = Count{packets, size}
	}
	return counts, nil
}

// Remove deletes the blocker's sets and chains, which unblocks everyone. It leaves the
// table. Stop the Sync first, or that will put them back.
func (b *Blocker) Remove(ctx context.Context) error {
	b.table.Lock()
	defer b.table.Unlock()
	return b.table.Remove(ctx)
}

func (b *Blocker) layout(addresses setutil.Set) layout.Layout {
	l := layout.New()
	l.PutAddresses(b.sets, addresses)
	for _, g := range b.guards {
		g.Add(l, b.host, guard.AllBut(b.sets))
	}
	return l
}
