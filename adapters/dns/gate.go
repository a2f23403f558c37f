package dns

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/juju/errors"
	mdns "github.com/miekg/dns"

	"github.com/cidrwatch/cidrwatch/adapters/dns/internal/gate"
	"github.com/cidrwatch/cidrwatch/adapters/dns/internal/table"
	"github.com/cidrwatch/cidrwatch/adapters/dns/internal/upstream"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// Gate is a forwarding name server, and a [watcher.Watcher] of the addresses that it
// has given to its clients for a list of names.
type Gate struct {
	source
	gate *gate.Gate
}

// WatchGate returns a gate. If cfg is not valid, or it cannot listen, it has already
// failed. Its first event comes with the first list of names, and holds what
// cfg.StateFile had for those.
//
// Wrap the target with [Gate.Track], or the gate cannot tell when to answer.
//
//	client    ─query─────────────────────answer──connect─
//	upstream  ───────reply {a}───────────────────────────
//	out       ─{}──────────────{a}───────────────────────────────────{}─
//	target    ───────────────────[Apply]─└──── TTL and grace ────────┘
func WatchGate(cfg GateConfig) *Gate {
	g := new(Gate)
	g.inner = watcher.New("dns gate", func(s *watcher.Stage[setutil.Set]) error {
		g.gate = gate.New(s, cfg.withDefaults())
		g.table = &g.gate.Table
		watcher.Follow(s, "names", cfg.Names, g.gate.SetNames)
		if err := cfg.validate(); err != nil {
			return err
		}
		return g.gate.Start()
	})
	return g
}

// Addr returns the address at which the gate listens, if it does.
func (g *Gate) Addr() netip.AddrPort { return g.gate.Addr }

// Access is what a gate admits, for a target that can tell new connections from open ones.
type Access struct {
	// New is the gate's set: the addresses whose TTL and grace have not ended.
	New setutil.Set

	// Open also has the expired addresses of listed names, for as long as
	// [GateConfig.InUse] shows a connection to them.
	Open setutil.Set
}

// ByConnection returns a watcher with which a connection outlives the TTL of its address,
// and ends when its name is withdrawn. Wrap its target with [TrackFunc].
//
// The result owns the gate, and is read and stopped in its place. So call it once at
// most, and not beside ByName.
//
//	client  ─answer {a}─connect──────────────────────────────────cut─
//	names   ────────────────────────────────────────withdrawn────────
//	New     ─{a}───── TTL and grace ─────{}──────────────────────────
//	Open    ─{a}────────────────────────────────────{}───────────────
func (g *Gate) ByConnection() watcher.Watcher[Access] {
	return watcher.New("by connection", func(s *watcher.Stage[Access]) error {
		s.Distinct(func(a, b Access) bool { return a.New.Equal(b.New) && a.Open.Equal(b.Open) })
		watcher.Follow(s, "", g.inner, func(setutil.Set) error { return nil })
		s.Go(func(context.Context) error {
			g.gate.FollowOpen(func(leased, open setutil.Set) { s.Emit(Access{leased, open}) })
			return nil
		})
		return nil
	})
}

// ServeDNS answers one query, and makes the gate a [mdns.Handler]. It blocks while the
// answer is held. A gate that has stopped answers SERVFAIL.
func (g *Gate) ServeDNS(w mdns.ResponseWriter, query *mdns.Msg) {
	if reply := g.gate.Reply(w.RemoteAddr(), query); reply != nil {
		_, _ = w.Write(reply) // a client that has gone is no fault of the gate's
	}
}

// Track wraps the target that enforces the gate's set, so that the gate sees what each
// Apply installs. Any stages may lie between the two. With several targets, an answer
// waits for them all.
//
// A value can be overtaken on its way: an address expires, and an answer renews it
// before the removal reaches the target. The wrapper then turns that value away with
// [watcher.NotYet], and the Sync comes back with a newer one. It does so only for an
// address that was already installed when the gate learned it, and for no longer than
// MaxHold after that.
func (g *Gate) Track(target watcher.Target[setutil.Set]) watcher.Target[setutil.Set] {
	return TrackFunc(g, target, func(set setutil.Set, _ string, addr netip.Addr) bool { return set.Contains(addr) })
}

// TrackFunc is [Gate.Track] for a target of any type, such as a policy of many rules.
//
// The function admits reports whether value lets clients reach addr on behalf of the
// entry name, which is a key of [Gate.ByName]. It should report true for an entry that
// is not this target's concern. It must be quick, and must not call the gate.
func TrackFunc[T any](g *Gate, target watcher.Target[T], admits func(value T, name string, addr netip.Addr) bool) watcher.Target[T] {
	if g == nil || target == nil || admits == nil {
		return nil // which Sync refuses
	}
	return gate.Track(g.gate, target, admits)
}

// GateConfig says which names a gate admits, and whom it serves. Names and Servers are
// required.
type GateConfig struct {
	// Names gives the list of names, in any letter case. "*.example.com" stands for
	// every name beneath example.com, at any depth, and not for example.com itself.
	// The gate owns the watcher. A name that is not valid is trouble, and the others
	// still count.
	Names watcher.Watcher[[]string]

	// Servers are the recursive name servers to forward to. Each query goes to them
	// in this order. There is no default, since the system's own setting usually
	// points at the gate.
	Servers []netip.AddrPort

	// Dial, unless nil, opens the connections to the servers.
	Dial DialFunc

	// Timeout is how long a silent server has before it is asked again, and the next
	// one too. Its reply counts for three times as long. The default is 2 s.
	Timeout time.Duration

	// Listen, if set, is where the gate serves UDP and TCP. Port 0 picks a free
	// port: see [Gate.Addr]. Without it, give the gate to a server as its handler.
	Listen netip.AddrPort

	// Clients, unless nil, holds the only addresses that are served. The default is
	// loopback.
	Clients *setutil.Set

	// ForwardOthers answers for names that are not in the list, which otherwise get
	// NXDOMAIN or an empty answer. They admit nothing either way.
	ForwardOthers bool

	// MaxHold is how long an answer waits for its addresses to be enforced. The
	// default is 1 s. A negative time sends each answer at once, and needs no
	// [Gate.Track].
	MaxHold time.Duration

	// FailUnenforced sends SERVFAIL in place of an answer that was not enforced
	// within MaxHold, or that met one of the Limits. By default a late answer is sent,
	// and the client's first packets may be refused. One that met a limit is sent without
	// the addresses that are left out, or fails if it has no other or is signed.
	FailUnenforced bool

	// Grace is how long an address stays after its TTL has ended, since clients use
	// answers for longer than they should. The default is 5 minutes.
	Grace time.Duration

	// InUse, unless nil, returns the addresses to which connections are open, for
	// [Gate.ByConnection]. While any address is kept past its grace, it is called once a
	// minute, or once each Grace if that is shorter. If it fails, those addresses stay.
	InUse func(context.Context) (setutil.Set, error)

	// MaxTTL caps the TTL that is believed and that is passed on to the client. The
	// default is a day.
	MaxTTL time.Duration

	// Bounds, unless nil, holds the only addresses that an answer may bring in. The
	// client still gets the others, and does not wait for them.
	Bounds *setutil.Set

	// AllowSpecial holds the private, loopback, link-local and other special
	// addresses that an answer may bring in, within Bounds. By default there are none.
	AllowSpecial setutil.Set

	// StateFile, if set, keeps what was learned across restarts. It is written
	// within about a second of a change, and when the gate stops. Until then a
	// new answer is in a journal beside it, for which it waits as for the target.
	StateFile string

	// MaxQueries is the most queries in progress, and the most TCP connections to
	// Listen. Past it, the entry with the most unanswered queries loses its oldest to
	// SERVFAIL. The default is 1,024.
	MaxQueries int

	// Limits bounds the names and the addresses.
	Limits Limits
}

func (c GateConfig) validate() error {
	switch {
	case len(c.Servers) == 0:
		return errors.NotValidf("empty Servers")
	case min(c.Timeout, c.Grace, c.MaxTTL) < 0:
		return errors.NotValidf("negative Timeout, Grace or MaxTTL")
	case c.MaxQueries < 0 || c.Limits.negative():
		return errors.NotValidf("negative MaxQueries or Limits")
	case c.FailUnenforced && c.MaxHold < 0:
		return errors.NotValidf("FailUnenforced with a negative MaxHold")
	}
	for _, server := range c.Servers {
		local := c.Listen.Addr().IsUnspecified() && server.Addr().IsLoopback()
		if c.Listen.IsValid() && server.Port() == c.Listen.Port() && (local || server.Addr() == c.Listen.Addr()) {
			return errors.NewNotValid(nil, fmt.Sprintf("the server %v is the gate itself", server))
		}
	}
	return validateServers(c.Servers)
}

func (c GateConfig) withDefaults() gate.Config {
	return gate.Config{
		Table:          table.Config{Limits: c.Limits.withDefaults(), Bounds: c.Bounds, AllowSpecial: c.AllowSpecial},
		Upstream:       upstream.New(c.Dial, c.Timeout),
		Servers:        slices.Clone(c.Servers),
		Listen:         c.Listen,
		Clients:        *cmp.Or(c.Clients, new(setutil.MustParse("127.0.0.0/8", "::1"))),
		StateFile:      c.StateFile,
		MaxQueries:     cmp.Or(c.MaxQueries, 1024),
		InUse:          c.InUse,
		ForwardOthers:  c.ForwardOthers,
		FailUnenforced: c.FailUnenforced,
		MaxHold:        cmp.Or(c.MaxHold, time.Second),
		Grace:          cmp.Or(c.Grace, 5*time.Minute),
		MaxTTL:         cmp.Or(c.MaxTTL, 24*time.Hour),
	}
}
