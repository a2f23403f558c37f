package gate

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/adapters/dns/internal/table"
	"github.com/cidrwatch/cidrwatch/adapters/dns/internal/upstream"
)

// outcome is the result of admitting an answer.
type outcome int

const (
	enforced   outcome = iota // every address that may be admitted is in force
	unenforced                // one is not, for a limit or a target
	withdrawn                 // the name has left the list
	stopped                   // the gate has
)

// holdState is the part of a lease that only a gate uses.
type holdState struct {
	entered time.Time // when it entered the sets of its entries
	overdue bool      // an answer has waited for it in vain
	raced   bool      // a value from before it entered may lack it: see track.go
}

// heldAnswer is an answer that waits for its leases to be enforced.
type heldAnswer struct {
	leases   []*lease
	life     time.Duration // the TTL and the grace
	surplus  []netip.Addr  // those that a limit kept out
	outcome  outcome
	released chan struct{}
}

// admit learns the addresses of an answer, and waits until it may be sent. It also returns
// those that a limit kept out.
func (g *Gate) admit(name string, a upstream.Answer) (outcome, []netip.Addr) {
	h := &heldAnswer{life: time.Duration(a.TTL)*time.Second + g.cfg.Grace, outcome: stopped}
	var unwritten table.Batch
	if !g.Table.Do(func() {
		g.learn(name, a, h)
		unwritten = g.Table.Unwritten()
	}) {
		return stopped, nil
	}
	if unwritten.Written != nil {
		defer g.awaitJournal(unwritten)
	}
	if h.released == nil {
		return h.outcome, h.surplus
	}
	timeout := time.NewTimer(g.cfg.MaxHold)
	defer timeout.Stop()
	select {
	case <-h.released:
		return h.outcome, h.surplus
	case <-timeout.C:
	case <-g.stage.Context().Done():
	}
	if !g.Table.Do(func() { g.giveUp(h) }) {
		return stopped, nil
	}
	return h.outcome, h.surplus
}

// awaitJournal holds an answer until a crash would not lose it. A disk that has kept one answer
// for MaxHold keeps no more.
func (g *Gate) awaitJournal(b table.Batch) {
	select {
	case <-b.Written:
	case <-time.After(time.Until(b.Since.Add(g.cfg.MaxHold))):
	case <-g.stage.Context().Done():
	}
}

// learn adds or renews the leases and aliases of an answer. It gives h its outcome, or holds it.
func (g *Gate) learn(name string, a upstream.Answer, h *heldAnswer) {
	now, added := time.Now(), false
	owners := g.ownersOf(name, now)
	if len(owners) == 0 {
		h.outcome = withdrawn
		return
	}
	for _, o := range owners {
		g.learnTargets(o, a.Targets, now.Add(h.life))
		for _, addr := range a.Addrs {
			l, isNew, err := g.Table.Obtain(o.name, addr, now.Add(h.life))
			switch {
			case errors.Is(err, errors.QuotaLimitExceeded):
				g.Table.Notices.Add("limits", err)
				h.surplus = append(h.surplus, addr)
				continue
			case err != nil:
				g.Table.Notices.Add(table.Subject(o.entry), err)
				continue
			case isNew:
				added = true
				g.noteEntry(l, now)
			}
			h.leases = append(h.leases, l)
		}
	}
	h.surplus = slices.DeleteFunc(h.surplus, func(addr netip.Addr) bool { // another owner had room
		return slices.ContainsFunc(h.leases, func(l *lease) bool { return l.Addr == addr })
	})
	g.renew(h, now)
	if added {
		g.Table.Publish()
	}
	if g.cfg.MaxHold < 0 {
		h.outcome = enforced
	} else if !g.decide(h, now) {
		h.released = make(chan struct{})
		g.held.Set(h, struct{}{})
		for _, l := range h.leases {
			l.Pins++ // its TTL starts only when the client has the answer
		}
	}
}

// renew never shortens a lease, since another client may have had a longer TTL.
func (g *Gate) renew(h *heldAnswer, now time.Time) {
	until := now.Add(h.life)
	for _, l := range h.leases {
		if l.Queued() && until.After(l.Due()) {
			g.Table.SetExpiry(l, until)
		}
	}
}

// decide gives an answer its outcome, unless it has to wait on.
func (g *Gate) decide(h *heldAnswer, now time.Time) bool {
	if len(h.leases) > 0 {
		if h.leases = slices.DeleteFunc(h.leases, func(l *lease) bool { return !l.Queued() }); len(h.leases) == 0 {
			h.outcome = withdrawn
			return true
		}
	}
	var leftOut *lease
	for _, l := range h.leases {
		switch {
		case g.isEnforced(l):
			l.State.overdue = false
		case l.State.overdue && g.targetsIdle():
			leftOut = l // something on the way excludes it, so waiting again is no use
		default:
			return false
		}
	}
	if h.outcome = enforced; len(h.surplus) > 0 || leftOut != nil {
		h.outcome = unenforced
	}
	if leftOut != nil {
		g.reportUnenforced(leftOut)
	}
	g.promise(h.leases, now)
	return true
}

// releaseAnswers lets go of the answers that need wait no longer.
func (g *Gate) releaseAnswers() {
	now := time.Now()
	for h := range g.held.Keys() {
		if g.decide(h, now) {
			g.release(h, now)
		}
	}
}

// giveUp ends the hold of an answer whose time is up.
func (g *Gate) giveUp(h *heldAnswer) {
	if !g.held.Has(h) {
		return
	}
	for _, l := range h.leases {
		if !g.isEnforced(l) {
			l.State.overdue = true
			g.reportUnenforced(l)
		}
	}
	h.outcome = unenforced
	g.release(h, time.Now())
}

func (g *Gate) release(h *heldAnswer, now time.Time) {
	g.renew(h, now)
	for _, l := range h.leases {
		l.Pins--
	}
	g.held.Delete(h)
	close(h.released)
}

func (g *Gate) reportUnenforced(l *lease) {
	cause := "the target is slow or failing, or the address is excluded on its way there"
	if len(g.targets) == 0 {
		cause = "no target is wrapped with Track"
	}
	g.Table.Notices.Add("hold", fmt.Errorf("%v of %s was not enforced within %v: %s", l.Addr, l.Host.Name, g.cfg.MaxHold, cause))
}
