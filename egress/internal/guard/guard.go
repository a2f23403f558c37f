// Package guard holds back large changes to a set. It is the inside of egress.Guard.
package guard

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/egress/internal/audit"
	"github.com/cidrwatch/cidrwatch/egress/internal/diff"
	"github.com/cidrwatch/cidrwatch/egress/internal/join"
	"github.com/cidrwatch/cidrwatch/internal/cause"
	"github.com/cidrwatch/cidrwatch/internal/ident"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// The errors that egress exports.
const (
	ErrHeld       = errors.ConstError("a change is held")
	ErrNotPending = errors.ConstError("that change is not pending")
)

// Config is egress.GuardConfig, with its defaults filled in.
type Config struct {
	MaxRemoved, MaxAdded float64
	Floor                int
	Window, PassAfter    time.Duration
}

// Status is what can be read of a guard at any time.
type Status struct {
	Ready              bool
	Accepted, Proposed setutil.Set

	// These describe the change between the two, and are zero if there is none.
	ID, Reason string
	Since      time.Time

	keptSince       time.Time // when Accepted was last current, while a removal is held
	staleSince      time.Time // of the input, or zero
	holds, approved int
}

// Guard is the state of a stage's handlers. Status and Approve are for other goroutines.
type Guard struct {
	audit.Journal
	input     catacomb.Worker
	stage     *watcher.Stage[setutil.Set]
	catchUp   *watcher.CatchUp
	pass      *watcher.Timer
	passAfter time.Duration
	approvals []approval // those that wait for the input to catch up
	restored  bool       // the window began with a baseline

	mu     sync.Mutex // held to write these, and to read them outside a handler
	status Status
	window window
}

// approval is a call of Approve, or the end of PassAfter.
type approval struct {
	id, cause string
	result    chan error
}

// New makes stage a guard of input. It is part of the stage's setup.
func New(stage *watcher.Stage[setutil.Set], input watcher.Watcher[setutil.Set], cfg Config) *Guard {
	g := &Guard{stage: stage, input: input, passAfter: cfg.PassAfter}
	g.window = window{limits: limits{removed: cfg.MaxRemoved, added: cfg.MaxAdded, floor: float64(cfg.Floor)}, length: cfg.Window}
	g.catchUp = stage.CatchUp(g.decide)
	g.pass = stage.Timer(func() error {
		return g.request(approval{g.status.ID, "held change passed by itself", make(chan error, 1)})
	})
	stage.SetMetrics(g.metrics)
	watcher.Follow(stage, "", input, g.onSet).OnStale(func(s watcher.Staleness) error {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.status.staleSince = s.Source.Since
		return nil
	})
	return g
}

// Describe notes why each address is there.
func (g *Guard) Describe() {
	g.Note("", cause.Gained, g.status.Accepted, cause.Cause{})
	g.Note("", cause.Gained, g.status.Accepted.Subtract(g.status.Proposed), cause.Cause{Text: "its removal is held", Final: true})
}

// Status returns the guard's present state.
func (g *Guard) Status() Status {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.status
}

// Explain says why addr is in the accepted set, or why it is out.
func (g *Guard) Explain(_ string, addr netip.Addr) join.Answer {
	s := g.status
	a := join.Answer{In: s.Accepted.Contains(addr), Reason: join.NoInput, Inputs: []catacomb.Worker{g.input}}
	switch listed := s.Proposed.Contains(addr); {
	case !s.Ready:
		a.Reason, a.Detail = join.NotReady, "waiting for the guard's input"
	case a.In && !listed:
		a.Reason, a.Detail = join.Held, fmt.Sprintf("its removal awaits approval as %s: %s", s.ID, s.Reason)
	case !a.In && listed:
		a.Reason, a.Detail = join.Held, fmt.Sprintf("its addition awaits approval as %s: %s", s.ID, s.Reason)
	case a.In:
		a.Reason = join.InInput
	}
	return a
}

func (g *Guard) metrics() map[string]float64 {
	s := g.Status()
	return map[string]float64{
		"held":            float64(min(len(s.ID), 1)),
		"size":            float64(s.Accepted.Len()),
		"input_size":      float64(s.Proposed.Len()),
		"holds_total":     float64(s.holds),
		"approvals_total": float64(s.approved),
	}
}

func (g *Guard) onSet(set setutil.Set) error {
	old := g.status
	if old.ID != "" && set.Equal(old.Proposed) {
		return nil
	}
	g.mu.Lock()
	if !old.Ready && !g.restored {
		g.window.reset(set)
	}
	m := moveBetween(g.window.proposed, set)
	v, s, now := g.window.propose(m), &g.status, time.Now()
	s.Ready, s.Accepted, s.Proposed, s.Reason = true, g.window.step.from, set, cmp.Or(v.removed, v.added)
	if s.keptSince = (time.Time{}); v.removed != "" {
		s.keptSince = slices.MinFunc([]time.Time{cmp.Or(old.staleSince, now), cmp.Or(old.keptSince, now), now}, time.Time.Compare)
	}
	// Removals that pass leave the held additions as they were.
	same := old.ID != "" && old.keptSince.IsZero() && v.removed == "" && m.Added.IsEmpty() && old.Accepted.ContainsSet(m.Removed)
	if s.Reason == "" {
		s.ID, s.Since = "", time.Time{}
	} else if !same {
		if s.ID, s.Since = ident.New(), now; old.ID == "" {
			s.holds++
		}
	}
	g.mu.Unlock()
	g.publish(old, cause.Cause{})
	return nil
}

// publish emits the accepted set. A new trouble goes before it, and the end of one after.
func (g *Guard) publish(old Status, why cause.Cause) {
	s := g.status
	if s.ID != "" {
		g.stage.SetTroubleSince(s.subject(), fmt.Errorf("%w (%s): %s", ErrHeld, s.ID, s.Reason), s.keptSince)
	}
	if g.Audited() && !old.Ready {
		g.Describe()
	} else if g.Audited() {
		c := diff.Between(old.Accepted, s.Accepted)
		g.Note("", cause.Gained, c.Added, why)
		g.Note("", cause.Lost, c.Removed, why)
	}
	if s.ID == "" || !old.Ready || !s.Accepted.Equal(old.Accepted) {
		g.stage.Emit(s.Accepted)
	}
	if old.ID != "" && (s.ID == "" || s.subject() != old.subject()) {
		g.stage.SetTrouble(old.subject(), nil)
	}
	if s.ID == "" {
		g.pass.Stop()
	} else if s.ID != old.ID && g.passAfter > 0 {
		g.pass.Reset(g.passAfter)
	}
}

// subject is that of the trouble of a held change. Only a held removal makes the set as a
// whole out of date: without one, the input still lists every address in it.
func (s Status) subject() string {
	if s.keptSince.IsZero() {
		return "additions"
	}
	return ""
}

// Approve releases the change with that ID.
func (g *Guard) Approve(id string) error {
	a := approval{id, "held change was approved", make(chan error, 1)}
	g.stage.Do(func() error { return g.request(a) })
	select {
	case err := <-a.result:
		return err
	case <-g.stage.Context().Done():
		if len(a.result) > 0 {
			return <-a.result
		}
		return join.ErrStopped
	}
}

func (g *Guard) request(a approval) error {
	g.approvals = append(g.approvals, a)
	g.catchUp.Request()
	return nil
}

// decide answers the approvals, once the sets that came before them have been taken in.
func (g *Guard) decide(step watcher.Step) error {
	if step != watcher.StepWait {
		for _, a := range g.approvals {
			a.result <- g.approve(a)
		}
		g.approvals = nil
	}
	return nil
}

func (g *Guard) approve(a approval) error {
	old := g.status
	if old.ID == "" {
		return fmt.Errorf("approve %q: %w: no change is held", a.id, ErrNotPending)
	} else if old.ID != a.id {
		return fmt.Errorf("approve %q: %w: another is held, so look at it again", a.id, ErrNotPending)
	}
	g.mu.Lock()
	g.window.reset(old.Proposed)
	g.status = Status{Ready: true, Accepted: old.Proposed, Proposed: old.Proposed, staleSince: old.staleSince, holds: old.holds, approved: old.approved + 1}
	g.mu.Unlock()
	g.publish(old, cause.Cause{Text: a.cause, Key: "approval", Name: a.id})
	return nil
}
