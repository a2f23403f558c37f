package fleet

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/cidrwatch/cidrwatch/egress/internal/diff"
	"github.com/cidrwatch/cidrwatch/egress/internal/join"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// Config holds the inputs of a join.
type Config[U ~Unit, M ~Machine] struct {
	Units     watcher.Watcher[watcher.Delta[string, U]]
	Machines  watcher.Watcher[watcher.Delta[string, M]]
	Overrides []watcher.Watcher[setutil.Set]
}

func start[T any, U ~Unit, M ~Machine](f *Fleet, s *watcher.Stage[T], cfg Config[U, M], applyUnits func(watcher.Delta[string, U])) {
	f.lockstep.timer = s.Timer(func() error {
		f.lockstep.phase = revoking
		f.TouchAll()
		return f.Request()
	})
	join.Follow(&f.Join, s, "units", cfg.Units, func(d watcher.Delta[string, U]) {
		f.applyListing()
		if !f.lockstep.units.heard && len(d.Changed) > fewUnits {
			f.listing = func() { applyUnits(d) }
		} else {
			applyUnits(d)
		}
		f.lockstep.hear(&f.lockstep.units)
	}, f.lockstep.units.note)
	if f.lockstep.machines.heard = cfg.Machines == nil; cfg.Machines != nil {
		join.Follow(&f.Join, s, "machines", cfg.Machines, func(d watcher.Delta[string, M]) {
			f.lockstep.hear(&f.lockstep.machines)
			applyMachines(f, d)
		}, f.lockstep.machines.note)
	}
	f.overrides = make([]setutil.Set, len(cfg.Overrides))
	for i, w := range cfg.Overrides {
		join.Follow(&f.Join, s, overrideName(i), w, func(set setutil.Set) {
			before, _ := firstSet(f.overrides)
			f.overrides[i] = set
			if after, _ := firstSet(f.overrides); !after.Equal(before) {
				f.TouchAll()
			}
		}, nil)
	}
}

func (f *Fleet) applyListing() {
	if apply := f.listing; apply != nil {
		f.listing = nil
		apply()
	}
}

func overrideName(i int) string { return fmt.Sprintf("overrides[%d]", i) }

// step emits what the step allows.
func (f *Fleet) step(step watcher.Step) {
	if f.Ready() {
		f.applyListing()
	}
	current := f.lockstep.advance()
	if f.frozen && current {
		f.TouchAll()
	}
	f.frozen = !current
	f.Faults.Set(join.HeldSubject, f.lockstep.trouble())
	f.counted = f.counted || f.Ready() && current
	adding := f.counted && f.Step(step, func(t *group) bool { return f.stepGroup(t, step) })
	f.Conclude(step, f.counted && current, adding)
}

// stepGroup brings a set as far up to date as the step allows, and reports whether it still lacks something.
func (f *Fleet) stepGroup(t *group, step watcher.Step) (adding bool) {
	addresses := t.counted.Snapshot()
	switch {
	case !f.frozen || t.Gone:
		t.addresses = addresses
	case !t.Open:
		return false
	case f.lockstep.phase == revoking:
		t.addresses = keep(t.addresses, addresses)
	}
	wanted := f.wanted(t)
	if f.frozen && wanted.Equal(t.addresses) {
		// Overrides do not wait, but lifting one must not uncover an address that has gone.
		wanted = keep(wanted, t.Out.Union(addresses))
	}
	if f.commitNotes(t, wanted); step == watcher.StepCommit {
		t.Commit(wanted, wanted)
	} else if adding = t.Want(wanted); step == watcher.StepWait {
		return adding
	}
	if t.Revoke(); t.Gone {
		f.Remove(&t.Set)
	} else {
		f.Publish(&t.Set)
	}
	return adding
}

// wanted returns what the set should be.
func (f *Fleet) wanted(t *group) setutil.Set {
	if set, rank := f.override(t); rank >= 0 && !t.addresses.IsEmpty() {
		return set
	}
	return t.addresses
}

// override returns the first that is not empty, of the set's own and then the fleet's, and its
// place among those, or -1.
func (f *Fleet) override(t *group) (set setutil.Set, rank int) {
	if set, rank = firstSet(t.overrides); rank >= 0 {
		return set, rank
	}
	if set, rank = firstSet(f.overrides); rank >= 0 {
		rank += len(t.overrides)
	}
	return set, rank
}

// nameOverride returns the name of the override at a rank, and of the input that gives it.
func (t *group) nameOverride(rank int) (name, input string) {
	switch {
	case rank < 0:
		return "", ""
	case rank < len(t.overrides):
		return "the group's " + overrideName(rank), "groups"
	}
	name = overrideName(rank - len(t.overrides))
	return name, name
}

// firstSet returns the first set that is not empty and its index, or -1.
func firstSet(sets []setutil.Set) (setutil.Set, int) {
	i := slices.IndexFunc(sets, func(s setutil.Set) bool { return !s.IsEmpty() })
	if i < 0 {
		return setutil.Set{}, i
	}
	return sets[i], i
}

// keep is Intersect for sets that are related, at the cost of their difference.
func keep(set, wanted setutil.Set) setutil.Set {
	return set.Subtract(diff.Between(set, wanted).Removed)
}

// Explain says why addr is in the named set, or why it is out.
func (f *Fleet) Explain(name string, addr netip.Addr) join.Answer {
	return f.Answer(name, func(t *group) join.Answer { return f.explain(t, addr) })
}

func (f *Fleet) explain(t *group, addr netip.Addr) join.Answer {
	e := join.Answer{In: t.Out.Contains(addr)}
	for name, u := range f.unitsOf(t) {
		if slices.ContainsFunc(f.addressesOf(u), func(a netip.Addr) bool { return usable(a) && a.Unmap() == addr }) {
			e.Units = append(e.Units, join.Placement{Unit: name, Machine: u.Machine})
		}
	}
	slices.SortFunc(e.Units, func(a, b join.Placement) int { return cmp.Compare(a.Unit, b.Unit) })
	_, rank := f.override(t)
	override, _ := t.nameOverride(rank)
	has := func(s setutil.Set) bool { return s.Contains(addr) }
	switch empty := t.addresses.IsEmpty(); {
	case !f.counted:
		e.Reason, e.Detail = join.NotReady, notInStep
	case !t.Open:
		e.Reason, e.Detail = join.NotReady, join.CatchingUp
	case e.In != has(f.wanted(t)):
		e.Reason, e.Detail = join.Held, join.CatchingUp
	case override != "" && e.In:
		e.Reason, e.Detail = join.InOverride, override
	case override != "" && !empty:
		e.Reason, e.Detail = join.Overridden, override
	case e.In != (len(e.Units) > 0):
		e.Reason, e.Detail = join.Held, notInStep
	case e.In:
		e.Reason = join.HasUnit
	case empty && (slices.ContainsFunc(t.overrides, has) || slices.ContainsFunc(f.overrides, has)):
		e.Reason = join.NoAddresses
	default:
		e.Reason = join.NoUnit
	}
	return e
}
