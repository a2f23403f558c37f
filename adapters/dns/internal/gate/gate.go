// Package gate is a forwarding name server that fills a table from the answers that it
// passes on, and holds each answer until the targets enforce it.
package gate

import (
	"context"
	"net/netip"
	"time"

	"github.com/miekg/dns"

	"github.com/cidrwatch/cidrwatch/adapters/dns/internal/table"
	"github.com/cidrwatch/cidrwatch/adapters/dns/internal/upstream"
	"github.com/cidrwatch/cidrwatch/internal/compact"
	"github.com/cidrwatch/cidrwatch/internal/statefile"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

var stateFormat = statefile.Format{Name: "dns-gate", Version: 2}

// Config is dns.GateConfig, checked and with its defaults filled in.
type Config struct {
	Table      table.Config
	Upstream   *upstream.Client
	Servers    []netip.AddrPort
	Listen     netip.AddrPort
	Clients    setutil.Set
	StateFile  string
	MaxQueries int
	InUse      func(context.Context) (setutil.Set, error)

	ForwardOthers, FailUnenforced bool
	MaxHold, Grace, MaxTTL        time.Duration
}

type lease = table.Lease[holdState]

// Gate is the inside of a dns.Gate.
type Gate struct {
	Table table.Table[holdState]
	Addr  netip.AddrPort // where it listens, if it does

	cfg     Config
	stage   *watcher.Stage[setutil.Set]
	listed  chan struct{} // closed once the first list has come
	queries queries
	health  health

	// The rest belongs to the handlers.
	saved    *table.State // from the state file, until the first list has come
	aliases  aliases
	parents  parents
	claims   claims
	emitOpen func(leased, open setutil.Set) // nil until FollowOpen
	targets  []*targetState
	held     compact.Map[*heldAnswer, struct{}]
	promised compact.Map[*lease, struct{}] // raced leases that a client has been given
	churned  time.Time                     // the latest entry time of any dropped lease
}

// New is called from the setup of the stage. The gate touches nothing until Start.
func New(s *watcher.Stage[setutil.Set], cfg Config) *Gate {
	g := &Gate{cfg: cfg, stage: s, listed: make(chan struct{})}
	g.Table.Start(s, cfg.Table)
	g.Table.OnMove, g.Table.OnExpire, g.Table.OnPublish = g.noteMove, g.claimExpired, g.publishOpen
	g.aliases.sweeper = s.Timer(g.sweepAliases)
	g.health.failed = make(chan dns.Question, 1)
	return g
}

// Start listens, and reads the state file. It is called from the setup too.
func (g *Gate) Start() error {
	if err := g.listen(); err != nil {
		return err
	}
	g.stage.Go(g.cfg.Upstream.CloseWhenDone)
	g.stage.Go(g.probeServers)
	if g.cfg.InUse != nil {
		g.stage.Go(g.dropIdleClaims)
	}
	more := func(records []table.Record) []table.Record { return g.claims.records(g.aliases.records(records)) }
	g.saved = g.Table.Persist(table.StateConfig{Path: g.cfg.StateFile, Format: stateFormat, Slack: g.cfg.Grace / 2, Journal: true, More: more})
	return nil
}

// SetNames is the handler of a new list.
func (g *Gate) SetNames(list []string) error {
	g.Table.Lock()
	defer g.Table.Unlock()
	added, removed, err := g.Table.SetNames(list, true)
	for _, name := range added {
		g.Table.MakeKnown(name)
		g.parents.add(name, 1)
	}
	for _, name := range removed {
		g.parents.add(name, -1)
	}
	g.dropClaims(func(name string, _ netip.Addr, _ time.Time) bool { return len(g.Table.Match(name)) == 0 })
	if g.saved != nil {
		g.restore()
	}
	if !g.Table.Ready {
		g.Table.Ready = true
		close(g.listed)
	}
	g.Table.PublishWith("names", err)
	g.releaseAnswers()
	return nil
}

func (g *Gate) restore() {
	now := time.Now()
	for _, l := range g.Table.Restore(g.saved.Records) {
		g.noteEntry(l, now)
	}
	for _, r := range g.saved.Records {
		if r.Target != "" {
			g.addAlias(r.Target, r.Name, r.Until)
		} else if r.Addr.IsValid() && !r.Until.After(time.Now()) {
			g.claim(r.Name, r.Addr, r.Until)
		}
	}
	g.saved = nil
}

// notice reports the fault of one query, if err is one. It is no handler.
func (g *Gate) notice(subject string, err error) {
	if err != nil {
		g.Table.Do(func() { g.Table.Notices.Add(subject, err) })
	}
}
