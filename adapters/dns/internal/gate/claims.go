package gate

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/cidrwatch/cidrwatch/adapters/dns/internal/table"
	"github.com/cidrwatch/cidrwatch/internal/compact"
	"github.com/cidrwatch/cidrwatch/setutil"
)

// claims holds what is left of expired leases. A listed name keeps its claim on an address
// for the sake of the connections that are open to it, until InUse shows that there are none.
// A claim admits no new connection, so nothing rests on how soon that is noticed.
type claims struct {
	byAddr compact.Map[netip.Addr, map[string]time.Time] // when each name's lease expired
	open   setutil.Counted                               // the addresses of all claims and leases
}

// FollowOpen has emit called with each set of the table, and with the addresses that open
// connections may have. It is no handler.
func (g *Gate) FollowOpen(emit func(leased, open setutil.Set)) {
	g.Table.Do(func() {
		g.emitOpen = emit
		g.Table.Publish()
	})
}

func (g *Gate) publishOpen(leased setutil.Set) {
	open := leased
	if g.cfg.InUse != nil {
		open = g.claims.open.Snapshot()
	}
	if g.emitOpen != nil {
		g.emitOpen(leased, open)
	}
}

// countOpen is called when a lease or a claim comes or goes. It counts the leases again, since a
// union with the table's set would walk the smaller of the two for every answer.
func (g *Gate) countOpen(addr netip.Addr, comes bool) {
	switch prefix := netip.PrefixFrom(addr, addr.BitLen()); {
	case g.cfg.InUse == nil:
	case comes:
		g.claims.open.Add(prefix)
	default:
		g.claims.open.Remove(prefix)
	}
}

func (g *Gate) claimExpired(expired []*lease) {
	for _, l := range expired {
		g.claim(l.Host.Name, l.Addr, time.Now())
	}
}

// claim records that a lease has expired, if its name is listed.
func (g *Gate) claim(name string, addr netip.Addr, expired time.Time) {
	entries, names := g.Table.Match(name), g.claims.byAddr.At(addr)
	switch _, has := names[name]; {
	case g.cfg.InUse == nil || len(entries) == 0 || !g.Table.InBounds(addr):
		return
	case names == nil && g.claims.byAddr.Len() >= g.cfg.Table.Limits.Addresses:
		g.Table.Notices.Add("limits", table.OverLimit(
			"connections end when their address expires: %d expired ones are kept, which is Limits.Addresses", g.cfg.Table.Limits.Addresses))
		return
	case names == nil:
		names = make(map[string]time.Time)
		g.claims.byAddr.Set(addr, names)
		g.countOpen(addr, true)
	case !has && len(names) >= namesApart:
		name = entries[0].Name
	}
	names[name] = expired
}

// dropClaims ends those for which ended reports true.
func (g *Gate) dropClaims(ended func(name string, addr netip.Addr, expired time.Time) bool) {
	for addr, names := range g.claims.byAddr.All() {
		for name, expired := range names {
			if ended(name, addr, expired) {
				delete(names, name)
			}
		}
		if len(names) == 0 {
			g.claims.byAddr.Delete(addr)
			g.countOpen(addr, false)
		}
	}
}

// dropIdleClaims is the task that asks InUse.
func (g *Gate) dropIdleClaims(ctx context.Context) error {
	for pause := min(max(g.cfg.Grace, time.Second), time.Minute); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
		count := 0
		if g.Table.Do(func() { count = g.claims.byAddr.Len() }); count == 0 {
			g.stage.SetTrouble("in use", nil)
			continue
		}
		asked := time.Now()
		inUse, err := g.cfg.InUse(ctx)
		if err != nil {
			g.stage.SetTrouble("in use", table.Harmless(fmt.Errorf("expired addresses are kept for open connections: %w", err)))
			continue
		}
		g.Table.Do(func() {
			// A lease that expired after the question may have had a connection since.
			g.dropClaims(func(_ string, addr netip.Addr, expired time.Time) bool {
				return !expired.After(asked) && !inUse.Contains(addr)
			})
			g.Table.PublishWith("in use", nil)
		})
	}
}

// records appends the claims, which the state file has as leases that have expired.
func (c *claims) records(records []table.Record) []table.Record {
	for addr, names := range c.byAddr.All() {
		for name, expired := range names {
			records = append(records, table.Record{Name: name, Addr: addr, Until: expired})
		}
	}
	return records
}
