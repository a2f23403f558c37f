package fleet

import (
	"iter"

	"github.com/cidrwatch/cidrwatch/egress/internal/join"
	"github.com/cidrwatch/cidrwatch/internal/compact"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// Group is the underlying type of egress.Group.
type Group[U any] = struct {
	Labels    map[string]string
	Where     func(name string, unit U) bool
	Overrides []setutil.Set
}

// grouped is a fleet with a set for each group.
type grouped struct {
	Fleet
	selection selection
	scratch   []*group
}

// NewGrouped makes the stage such a join.
func NewGrouped[U ~Unit, M ~Machine, G ~Group[U]](
	s *watcher.Stage[join.Sets], cfg Config[U, M], groups watcher.Watcher[watcher.Delta[string, G]],
) (*Fleet, error) {
	g := new(grouped)
	g.unitsOf = func(t *group) iter.Seq2[string, Unit] { return unitsOf(g.selection.cohortsOf(t), t.has) }
	join.Start(&g.Join, s, join.Emit{Many: s.Emit}, g.step)
	start(&g.Fleet, s, cfg, func(d watcher.Delta[string, U]) { applyUnits(g, d) })
	join.Follow(&g.Join, s, "groups", groups, func(d watcher.Delta[string, G]) { applyGroups(g, d) }, nil)
	return &g.Fleet, g.Err
}

func applyUnits[U ~Unit](g *grouped, d watcher.Delta[string, U]) {
	if g.selection.units.Len() == 0 && len(d.Changed) > fewUnits {
		listUnits(g, d.Changed)
		d.Changed = nil
	}
	for name, unit := range d.Changed {
		g.replaceUnit(name, Unit(unit), unitChanged)
	}
	for _, name := range d.Removed {
		g.replaceUnit(name, Unit{}, unitLeft)
	}
}

// replaceUnit moves a unit from the groups of its old version to those of the new, unless it has left.
func (g *grouped) replaceUnit(name string, unit Unit, why string) {
	var old Unit
	was := g.scratch
	if p, ok := g.selection.units.Get(name); ok {
		old = p.unit()
		for t := range g.selection.groupsOf(p.cohort) {
			if t.dismiss(name) {
				was = append(was, t)
			}
		}
	} else if why == unitChanged {
		why = unitCame
	}
	if why == unitLeft {
		g.selection.remove(name)
	} else {
		for t := range g.selection.groupsOf(g.selection.set(name, unit)) {
			if t.admit(name, unit) {
				g.gain(t, why, name, unit)
			}
		}
	}
	for _, t := range was {
		g.lose(t, why, name, old)
	}
	g.scratch = compact.Emptied(was)
	g.check("unit", name, old.Addresses, unit.Addresses)
}

func applyGroups[U ~Unit, G ~Group[U]](g *grouped, d watcher.Delta[string, G]) {
	g.Sets.Reserve(len(d.Changed))
	changed := make([]*group, 0, len(d.Changed))
	for name, changedGroup := range d.Changed {
		given := Group[U](changedGroup)
		t, ok := g.Sets.Get(name)
		if !ok {
			t = &group{Set: join.Set{Name: name}}
			g.Sets.Set(name, t)
		}
		g.empty(t)
		t.overrides, t.Gone = given.Overrides, false
		if g.selection.define(t, given.Labels); given.Where != nil {
			t.where = func(name string, unit Unit) bool { return given.Where(name, U(unit)) }
		}
		changed = append(changed, t)
	}
	for _, t := range changed {
		why := unitCame
		if t.Open {
			why = "" // the journal has it that the group changed
		}
		for name, unit := range unitsOf(g.selection.index(t), t.admit) {
			g.gain(t, why, name, unit)
		}
	}
	for _, name := range d.Removed {
		if t, ok := g.Sets.Get(name); ok {
			g.empty(t)
			t.Gone = true
		}
	}
}

// empty takes away a group's units and its selector.
func (g *grouped) empty(t *group) {
	g.Touch(t)
	g.noteRedefined(t)
	cohorts := g.selection.cohortsOf(t)
	for name, unit := range unitsOf(cohorts, t.has) {
		g.lose(t, "", name, unit)
	}
	g.selection.undefine(t, cohorts)
}
