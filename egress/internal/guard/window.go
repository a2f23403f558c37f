package guard

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/cidrwatch/cidrwatch/setutil"
)

// slots is how many parts a window has. The steps in one part share an earlier set.
const slots = 6

// earlierSet is the underlying type of egress.EarlierSet.
type earlierSet = struct {
	Set                      setutil.Set
	From, To                 time.Time
	HoldsAdded, HoldsRemoved bool
}

// window judges each set of a guard's input against those accepted lately.
type window struct {
	limits limits
	length time.Duration

	proposed setutil.Set // the set to which every distance is measured
	step     distance    // from the accepted set
	marks    []mark      // oldest first
}

// mark is a set that was accepted, and from which later steps add up.
type mark struct {
	distance
	first, last time.Time // the steps of its slot

	// It is what additions or removals are held for. It then counts in that direction
	// however old it gets, or else waiting would approve a leak.
	holdsAdded, holdsRemoved bool
}

// verdict says why the removals of a change are too large, and why its additions are.
type verdict struct{ removed, added string }

// reset accepts set, and forgets all before it.
func (w *window) reset(set setutil.Set) {
	w.proposed, w.step, w.marks = set, distance{from: set}, nil
}

// Restore starts a new guard from what [Baseline] returned. It is part of the stage's setup.
func Restore[E ~earlierSet](g *Guard, set setutil.Set, confirmed time.Time, earlier []E) {
	g.window.reset(set)
	g.restored, g.status.keptSince = true, confirmed
	for i := 0; i < len(earlier) && g.window.length >= 0; i++ {
		e := earlierSet(earlier[i])
		m := mark{distance{from: e.Set}, e.From, e.To, e.HoldsAdded, e.HoldsRemoved}
		m.move(moveBetween(e.Set, set))
		g.window.marks = append(g.window.marks, m)
	}
}

// Baseline returns the fields of an egress.Baseline, which are zero before the first set.
func Baseline[E ~earlierSet](g *Guard) (set setutil.Set, confirmed time.Time, earlier []E) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.status.Ready {
		return set, confirmed, nil
	}
	for _, m := range g.window.marks {
		earlier = append(earlier, E{m.from, m.first, m.last, m.holdsAdded, m.holdsRemoved})
	}
	return g.status.Accepted, cmp.Or(g.status.keptSince, g.status.staleSince, time.Now()), earlier
}

// propose accepts as much of m as it may: all of it, or only its removals if the verdict
// is against the additions alone, or nothing.
func (w *window) propose(m *move) (v verdict) {
	now, keptAny := time.Now(), !w.step.removed.isZero()
	w.marks = slices.DeleteFunc(w.marks, func(m mark) bool { return w.expired(m, now) && !m.holdsAdded && !m.holdsRemoved })
	w.proposed = m.after
	w.step.move(m)
	for i := range w.marks {
		w.marks[i].move(m)
	}

	// Going back to a set of this window undoes the steps since. That is no reason to
	// pass a removal if additions have no limit: a set that has grown from nothing could
	// then fall back to nothing.
	back := slices.IndexFunc(w.marks, func(m mark) bool { return m.isZero() })
	if back >= 0 && !w.step.isZero() && (w.limits.added > 0 || w.step.removed.isZero()) {
		w.marks, w.step = slices.Delete(w.marks, back+1, len(w.marks)), distance{from: m.after}
		w.record(now)
	}
	v.removed = w.judge(now, w.limits.excessRemoved, !w.step.removed.isZero(), func(m *mark) *bool { return &m.holdsRemoved })
	v.added = w.judge(now, w.limits.excessAdded, !w.step.added.isZero(), func(m *mark) *bool { return &m.holdsAdded })

	switch {
	case v == verdict{} && !w.step.isZero():
		w.record(now)
		w.step = distance{from: m.after}
	case v.removed == "" && !w.step.removed.isZero():
		w.record(now)
		accepted := w.step.from.Subtract(m.Removed)
		if keptAny {
			accepted = accepted.Intersect(m.after)
		}
		w.step = distance{from: accepted, added: w.step.added}
	}
	return v
}

// judge says why the step is too large in one direction, alone or with those before it.
func (w *window) judge(now time.Time, excess func(distance) string, moves bool, holds func(*mark) *bool) (reason string) {
	for i := range w.marks {
		m := &w.marks[i]
		counts := moves && reason == "" && (*holds(m) || !w.expired(*m, now))
		if *holds(m) = counts && excess(m.distance) != ""; *holds(m) {
			reason = fmt.Sprintf("with the steps since %s it %s", m.first.UTC().Format(time.RFC3339), excess(m.distance))
		}
	}
	if alone := excess(w.step); alone != "" {
		return "it " + alone
	}
	return reason
}

func (w *window) expired(m mark, now time.Time) bool { return now.Sub(m.last) >= w.length }

// record enters an accepted step.
func (w *window) record(now time.Time) {
	switch n := len(w.marks); {
	case w.length < 0:
	case n > 0 && now.Sub(w.marks[n-1].first) < max(w.length/slots, 1):
		w.marks[n-1].last = now
	default:
		w.marks = append(w.marks, mark{distance: w.step, first: now, last: now})
	}
}
