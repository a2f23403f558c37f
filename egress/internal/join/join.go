// Package join has what the stages of egress share that wait for their inputs to catch up.
package join

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/egress/internal/audit"
	"github.com/cidrwatch/cidrwatch/egress/internal/diff"
	"github.com/cidrwatch/cidrwatch/internal/cause"
	"github.com/cidrwatch/cidrwatch/internal/compact"
	"github.com/cidrwatch/cidrwatch/internal/faults"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// HeldSubject is the subject of the trouble that says why additions are held.
const HeldSubject = "held additions"

// Sets is a change to sets by name. A stage with only one set names it "".
type Sets = watcher.Delta[string, setutil.Set]

// Join holds the sets of a stage, each an S that embeds a [Set]. A step costs only the sets
// that may differ from what is wanted.
type Join[S interface{ set() *Set }] struct {
	audit.Journal
	Sets    compact.Map[string, S] // one that is gone stays until that is emitted
	CatchUp *watcher.CatchUp
	Faults  faults.Batch
	Err     error // says that an input is nil

	setTrouble func(subject string, err error)
	emit       Emit
	awaited    []string // the inputs that have yet to have their first event

	touched []S // what is wanted of them has changed since the last step
	waiting []S // it has since the last StepCommit
	adding  int // how many of those lack something
	last    watcher.Step
	next    Sets
	only    *Set // in place of next, with Emit.One
	started bool
}

// Emit has One for a stage with only one set, and otherwise Many.
type Emit struct {
	One  func(setutil.Set)
	Many func(Sets)
}

// Start makes j the join of a stage, which runs step and emits through emit.
func Start[S interface{ set() *Set }, T any](j *Join[S], s *watcher.Stage[T], emit Emit, step func(watcher.Step)) {
	j.setTrouble, j.emit = s.SetTrouble, emit
	j.CatchUp = s.CatchUp(func(next watcher.Step) error {
		step(next)
		return nil
	})
}

// Follow hands the events of w to apply and, unless it is nil, its staleness to onStale.
func Follow[S interface{ set() *Set }, T, E any](
	j *Join[S], s *watcher.Stage[T], name string, w watcher.Watcher[E], apply func(E), onStale func(watcher.Staleness),
) {
	if w == nil {
		j.Err = errors.NotValidf("nil input %s", name)
		return
	}
	j.awaited = append(j.awaited, name)
	input := watcher.Follow(s, name, w, func(event E) error {
		apply(event)
		if i := slices.Index(j.awaited, name); i >= 0 {
			j.awaited = slices.Delete(j.awaited, i, i+1)
		}
		return j.Request()
	})
	if onStale != nil {
		input.OnStale(func(s watcher.Staleness) error {
			onStale(s)
			return j.Request()
		})
	}
}

// Request ends a handler after which the stage may have something to emit.
func (j *Join[S]) Request() error {
	j.CatchUp.Request()
	return nil
}

// Ready reports whether each input has had its first event.
func (j *Join[S]) Ready() bool { return len(j.awaited) == 0 }

// Touch says that what is wanted of s has changed.
func (j *Join[S]) Touch(s S) {
	if t := s.set(); !t.touched {
		t.touched, j.touched = true, append(j.touched, s)
	}
}

// TouchAll touches every set.
func (j *Join[S]) TouchAll() {
	for _, s := range j.Sets.All() {
		j.Touch(s)
	}
}

// Step calls visit for each set that the step concerns. Visit brings the set as far up to date
// as the step allows, and reports whether it still lacks something. Step reports whether any does.
func (j *Join[S]) Step(step watcher.Step, visit func(S) (adding bool)) bool {
	for _, s := range j.touched {
		t := s.set()
		if t.touched = false; !t.waiting {
			t.waiting, j.waiting = true, append(j.waiting, s)
		}
	}
	sets := j.touched
	if step == watcher.StepCommit || step == watcher.StepRevoke && j.last != step {
		sets = j.waiting
	}
	for _, s := range sets {
		t := s.set()
		if t.adding {
			j.adding--
		}
		if t.waiting, t.adding = step != watcher.StepCommit, !t.removed && visit(s); t.adding {
			j.adding++
		}
	}
	if j.touched, j.last = compact.Emptied(j.touched), step; step == watcher.StepCommit {
		j.waiting = compact.Emptied(j.waiting)
	}
	return j.adding > 0 || !j.started
}

// Publish puts the set into the next event, if it has had a value.
func (j *Join[S]) Publish(t *Set) {
	switch {
	case !t.Open:
	case j.emit.One != nil:
		j.only = t
	case j.next.Changed == nil:
		j.next.Changed = map[string]setutil.Set{t.Name: t.Out}
	default:
		j.next.Changed[t.Name] = t.Out
	}
}

// Remove takes a set away, with the next event.
func (j *Join[S]) Remove(t *Set) {
	t.removed = j.Sets.Delete(t.Name)
	if delete(j.next.Changed, t.Name); j.started {
		j.next.Removed = append(j.next.Removed, t.Name)
	}
}

// Conclude ends a step. It emits if the step allows, between the faults and the recoveries that go with
// that. Whole says that the event may be the first, and adding that something waits for StepCommit.
func (j *Join[S]) Conclude(step watcher.Step, whole, adding bool) {
	switch step {
	case watcher.StepCommit:
		j.started = j.started || whole
		j.Faults.Flush(j.setTrouble, j.flush)
	case watcher.StepRevoke:
		j.Faults.Raise(j.setTrouble)
		j.flush()
	}
	if !adding && !j.Faults.Recovering() {
		j.CatchUp.NothingToAdd()
	}
}

func (j *Join[S]) flush() {
	switch {
	case !j.started:
	case j.only != nil:
		j.emit.One(j.only.Out)
		j.only = nil
	case j.emit.Many != nil:
		j.emit.Many(j.next)
		// The policy of the stage has copied it, so a small map can serve again.
		if j.next.Removed = nil; len(j.next.Changed) > 8 {
			j.next.Changed = nil
		}
		clear(j.next.Changed)
	}
}

// Containing returns the names of the sets that have addr.
func (j *Join[S]) Containing(addr netip.Addr) (names []string) {
	for name, s := range j.Sets.All() {
		if s.set().Out.Contains(addr) {
			names = append(names, name)
		}
	}
	return names
}

// Answer returns what explain says of the named set, once there is one.
func (j *Join[S]) Answer(name string, explain func(S) Answer) Answer {
	s, ok := j.Sets.Get(name)
	switch {
	case !j.Ready():
		return Answer{Reason: NotReady, Detail: "waiting for " + strings.Join(j.awaited, ", ")}
	case !ok:
		return Answer{Reason: NoGroup}
	}
	return explain(s)
}

// Set is one set of a join. Its output follows what is wanted, at the cost of each change.
type Set struct {
	Name string
	Out  setutil.Set // what the stage emits
	Open bool        // it has had a value
	Gone bool        // its group has been removed

	touched, waiting, adding, removed bool

	wanted  setutil.Set // as of the last step
	pending diff.Change // what would make Out that
}

func (t *Set) set() *Set { return t }

// Commit makes out the output, which has all that is wanted.
func (t *Set) Commit(wanted, out setutil.Set) {
	t.Out, t.Open, t.wanted, t.pending = out, true, wanted, diff.Change{}
}

// Want records what is wanted, and reports whether the output lacks some of it.
func (t *Set) Want(wanted setutil.Set) (adding bool) {
	c, p := diff.Between(t.wanted, wanted), &t.pending
	t.wanted = wanted
	p.Added = p.Added.Subtract(c.Removed).Union(c.Added.Subtract(t.Out))
	p.Removed = p.Removed.Subtract(c.Added).Union(c.Removed.Intersect(t.Out))
	return !t.Gone && (!t.Open || !p.Added.IsEmpty())
}

// Revoke takes out of the output what is no longer wanted.
func (t *Set) Revoke() { t.Out, t.pending.Removed = t.Out.Subtract(t.pending.Removed), setutil.Set{} }

// Answer is an egress.Explanation, with the inputs that may have more to say.
type Answer struct {
	In             bool
	Reason, Detail string
	Units          []Placement
	Inputs         []catacomb.Worker
}

// Placement is an egress.Placement.
type Placement struct{ Unit, Machine string }

// The reasons of an Answer.
const (
	HasUnit     = "a unit has it"
	InOverride  = "the override in force has it"
	InInput     = "an input has it"
	Granted     = "a grant admits it"
	Lingering   = "it has left, and its grace has not run out"
	Widened     = "the set was widened to fit its quota"
	NotReady    = "there is no set yet"
	NoUnit      = "no unit has it"
	NoAddresses = "no unit has an address, so no override applies"
	Overridden  = "the override in force lacks it"
	NoInput     = "no input has it"
	NoGrant     = "no grant has it"
	NoGroup     = "there is no such group"
	Excluded    = "it is excluded"
	OutOfBounds = "it is outside the bounds"
	Held        = "the change is held back"
)

// ErrStopped is egress.ErrStopped.
const ErrStopped = errors.ConstError("the watcher has stopped")

// CatchingUp is the detail of a change that waits for the inputs.
const CatchingUp = "an input has yet to catch up"

// GroupSubject returns the subject of a group's trouble.
func GroupSubject(name string) string { return "group " + name }

// GroupRemoved is the cause when a whole group has gone.
var GroupRemoved = cause.Cause{Text: "group was removed", Input: "groups", Final: true}
