package fleet

import (
	"iter"

	"github.com/cidrwatch/cidrwatch/egress/internal/diff"
	"github.com/cidrwatch/cidrwatch/egress/internal/join"
	"github.com/cidrwatch/cidrwatch/internal/compact"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// all is a fleet with one set, of every unit.
type all[U ~Unit] struct {
	Fleet
	units compact.Map[string, U]
	set   group

	awaitAnswers func() bool
	overridden   bool // an override has hidden the units' addresses since the last StepCommit
}

// NewAll makes the stage such a join. AwaitAnswers is nil unless the units come of questions
// to a backend. It makes the stage wait for those that are open, and reports whether any is.
func NewAll[U ~Unit, M ~Machine](s *watcher.Stage[setutil.Set], cfg Config[U, M], awaitAnswers func() bool) (*Fleet, error) {
	u := &all[U]{awaitAnswers: awaitAnswers}
	u.unitsOf = func(*group) iter.Seq2[string, Unit] { return u.each }
	u.Sets.Set("", &u.set)
	u.TouchAll()
	join.Start(&u.Join, s, join.Emit{One: s.Emit}, u.step)
	start(&u.Fleet, s, cfg, u.applyUnits)
	return &u.Fleet, u.Err
}

func (u *all[U]) step(step watcher.Step) {
	if u.awaitAnswers == nil {
		u.Fleet.step(step)
		return
	}
	if _, override := firstSet(u.overrides); override >= 0 {
		u.overridden = true
	} else if u.overridden && step == watcher.StepCommit {
		// Lifting the override must not uncover an address that is being asked about.
		if u.overridden = false; u.awaitAnswers() {
			u.CatchUp.Request()
			step = watcher.StepWait
		}
	}
	// A departure does not wait for the inputs, which may be waiting for the backend. It
	// cannot be half of a move, since each unit brings its own addresses.
	before := u.set.addresses
	if u.Fleet.step(step); step == watcher.StepWait && u.set.Open {
		if c := diff.Between(before, u.set.addresses); c.Added.IsEmpty() && !c.Removed.IsEmpty() {
			u.Fleet.step(watcher.StepRevoke)
		}
	}
}

func (u *all[U]) applyUnits(d watcher.Delta[string, U]) {
	if u.units.Len() == 0 && len(d.Changed) > fewUnits {
		u.listUnits(d.Changed)
		d.Changed = nil
	}
	for name, unit := range d.Changed {
		why := unitChanged
		old, had := u.units.Get(name)
		if u.units.Set(name, unit); !had {
			why = unitCame
		}
		u.gain(&u.set, why, name, Unit(unit))
		u.lose(&u.set, why, name, Unit(old))
		u.check("unit", name, Unit(old).Addresses, Unit(unit).Addresses)
	}
	for _, name := range d.Removed {
		old := Unit(u.units.At(name))
		u.units.Delete(name)
		u.lose(&u.set, unitLeft, name, old)
		u.check("unit", name, old.Addresses, nil)
	}
}

func (u *all[U]) each(yield func(string, Unit) bool) {
	for name, unit := range u.units.All() {
		if !yield(name, Unit(unit)) {
			return
		}
	}
}
