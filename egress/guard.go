package egress

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/egress/internal/guard"
	"github.com/cidrwatch/cidrwatch/egress/internal/join"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

const (
	// ErrHeld is the cause of the trouble of a [Guard] that holds a change back.
	ErrHeld = guard.ErrHeld

	// ErrNotPending is the cause when [Guard.Approve] refuses an ID.
	ErrNotPending = guard.ErrNotPending

	// ErrStopped is the cause when a [Guard] or [Grants] is asked to act after its end.
	ErrStopped = join.ErrStopped
)

// GuardConfig says which changes a [Guard] holds back. It needs at least one limit.
type GuardConfig struct {
	// MaxRemoved and MaxAdded are shares of the accepted set: 0.2 is a fifth. Zero
	// means no limit in that direction. MaxRemoved is at most 1.
	//
	// Each limits three numbers: the IPv4 addresses, the IPv6 addresses, and the
	// CIDRs that come or go whole. So losing 100 hosts beside a /16 is too large, and
	// so is gaining ::/0 in an IPv4 list. A CIDR that only grows, shrinks or splits
	// counts by its addresses alone.
	MaxRemoved, MaxAdded float64

	// Floor is how far each of the three numbers may go whatever its share, so that a
	// few hosts can change freely. The default is 4, and a negative number means none.
	Floor int

	// Window is how long steps add up, so that a slow leak is held too. An address
	// that leaves and comes back counts for nothing. A step may be remembered for a
	// sixth longer, and steps that a change is held for are not forgotten. The default
	// is an hour, and a negative time means that each step is judged alone.
	Window time.Duration

	// PassAfter, unless zero, approves a change that has been held for this long. The
	// time starts again whenever the held change does, and at a restart.
	PassAfter time.Duration

	// Baseline, unless nil, is what the guard had accepted before a restart, as
	// file.ReadRemembered returns it. The first set is judged against it. With none,
	// the first set is accepted whatever it is.
	Baseline *Baseline
}

// Baseline is the state that a [Guard] needs to carry on after a restart. The zero
// value has accepted the empty set, so it suits a file that was damaged: with MaxAdded,
// nothing beyond the floor is admitted until it is approved.
type Baseline struct {
	// Set is the accepted set.
	Set setutil.Set

	// Confirmed is when Set was last known to be current. If the first set is held,
	// its trouble dates from then.
	Confirmed time.Time

	// Earlier is the guard's window: the sets that later steps add up from, oldest first.
	Earlier []EarlierSet
}

// EarlierSet is a set that a [Guard] had accepted before some steps.
type EarlierSet struct {
	Set setutil.Set

	// From and To are the times of the first of those steps and the last.
	From, To time.Time

	// HoldsAdded and HoldsRemoved say that a change is held for its distance from Set.
	HoldsAdded, HoldsRemoved bool
}

// Guard is a [watcher.Watcher] of address sets that holds back large changes. Its
// methods are safe for concurrent use.
//
// Its report has these metrics:
//
//	held             1 while a change is held, or else 0
//	size             the CIDRs in the accepted set
//	input_size       the CIDRs in the newest set of the input
//	holds_total      how often a hold has begun
//	approvals_total  the changes released by Approve or PassAfter
type Guard struct {
	*Watcher
	guard *guard.Guard
}

// NewGuard returns a watcher that passes on the sets of w, unless one differs too much
// from those that it has accepted. It owns w: if it returns an error, it has stopped it.
//
// A held change is trouble with the cause [ErrHeld], which gives the numbers. The hold ends
// when the change is approved, or when w gives a set that is within the limits.
//
// If a change removes too much, it is held whole, and the accepted set is out of date. If it
// only adds too much, its removals pass, and so do later ones that are within the limit. That
// trouble has the subject "additions", so Fallback and MaxStale pass over it.
//
//	w    ─{a…z}──{}────────{a…y}──{a}───────────────
//	out  ─{a…z}────────────{a…y}───────────────{a}──
//	             └─ held ─┘       └─ held ─ Approve
//
// Holding a removal keeps access open, for every address that has left w since the
// hold began. An exclusion in a [Shape] after the guard still acts at once. Guard each
// source alone, and put the parts in this order:
//
//	Shape(Fallback(Remember(Guard(source))))
//
// Remember then keeps the [Baseline], and Fallback limits how long a held removal keeps access
// open, as it does an outage. The other orders mean something else:
//
//	Guard(Fallback(w))   The fallback's empty set is held like any other, so a
//	                     source that is down stays admitted until that is approved.
//	Guard(Remember(w))   The file has what the guard held, so it is no baseline.
//	Guard(Shape(w))      Exclusions are held too, and one wrong input holds all.
//	Exclude: Guard(w)    A held exclusion does not act, and Shape adds nothing meanwhile.
//
// A change costs the CIDRs that change, also during a hold. The window keeps at most
// nine earlier sets, which share what they have in common.
func NewGuard(w watcher.Watcher[setutil.Set], cfg GuardConfig) (_ *Guard, err error) {
	inner := guard.Config{
		MaxRemoved: cfg.MaxRemoved, MaxAdded: cfg.MaxAdded, Floor: max(cmp.Or(cfg.Floor, 4), 0),
		Window: cmp.Or(cfg.Window, time.Hour), PassAfter: cfg.PassAfter,
	}
	g := new(Guard)
	g.Watcher, err = startSets("guard", func(stage *watcher.Stage[setutil.Set]) (state, error) {
		if w == nil {
			return nil, errors.NotValidf("nil input")
		}
		if g.guard = guard.New(stage, w, inner); cfg.Baseline != nil {
			guard.Restore(g.guard, cfg.Baseline.Set, cfg.Baseline.Confirmed, cfg.Baseline.Earlier)
		}
		return g.guard, cfg.validate()
	})
	if err != nil {
		return nil, err
	}
	return g, nil
}

func (cfg GuardConfig) validate() error {
	switch {
	case !(cfg.MaxRemoved >= 0 && cfg.MaxRemoved <= 1):
		return errors.NotValidf("MaxRemoved of %v, which is not a share from 0 to 1,", cfg.MaxRemoved)
	case !(cfg.MaxAdded >= 0) || math.IsInf(cfg.MaxAdded, 0):
		return errors.NotValidf("MaxAdded of %v, which is not a finite share of 0 or more,", cfg.MaxAdded)
	case cfg.MaxRemoved == 0 && cfg.MaxAdded == 0:
		return errors.NotValidf("a guard with neither MaxRemoved nor MaxAdded")
	case cfg.PassAfter < 0:
		return errors.NotValidf("negative PassAfter")
	}
	return nil
}

// PendingChange is a change that a [Guard] holds back.
type PendingChange struct {
	// ID stands for exactly this change. Any other gets a new one.
	ID string `json:"id"`

	// Change is what approval would do to the accepted set.
	Change

	// Reason says which limit it is over, with the numbers.
	Reason string `json:"reason"`

	// Since is when the input first asked for it.
	Since time.Time `json:"since"`
}

// String returns the ID and the reason, and then the lines of [Change.String].
func (p PendingChange) String() string { return fmt.Sprintf("%s: %s\n%v", p.ID, p.Reason, p.Change) }

// Pending returns the change that is held, if there is one and the guard is running.
func (g *Guard) Pending() (PendingChange, bool) {
	s := g.guard.Status()
	if s.ID == "" || g.stage.Context().Err() != nil {
		return PendingChange{}, false
	}
	return PendingChange{ID: s.ID, Change: ChangeBetween(s.Accepted, s.Proposed), Reason: s.Reason, Since: s.Since}, true
}

// Approve releases the held change with that ID, and starts a new window from the
// result. If the change is now another, it releases nothing and the cause is
// [ErrNotPending]. A set that is already on its way to the guard counts as a change:
// Approve waits up to 50 ms for it.
func (g *Guard) Approve(id string) error { return g.guard.Approve(id) }

// Baseline returns what a guard after a restart should start from, or nil before the
// first event. It still works once the guard has stopped. file.Remember calls it.
func (g *Guard) Baseline() *Baseline {
	if set, confirmed, earlier := guard.Baseline[EarlierSet](g.guard); !confirmed.IsZero() {
		return &Baseline{set, confirmed, earlier}
	}
	return nil
}
