package fleet

import (
	"maps"
	"net/netip"
	"slices"
	"sync"

	"github.com/cidrwatch/cidrwatch/internal/cause"
	"github.com/cidrwatch/cidrwatch/internal/compact"
)

// fewUnits is the most units of a first event that are taken in one by one.
const fewUnits = 64

// addAll gives each of the addresses a reference, and builds the set in one pass.
func (t *group) addAll(lists [][]netip.Addr) {
	t.counted.AddAll(func(yield func(netip.Prefix) bool) {
		for _, addresses := range lists {
			hosts(addresses)(yield) // AddAll never stops early
		}
	})
}

// listUnits takes in a listing of units where there were none.
func (u *all[U]) listUnits(units map[string]U) {
	var copying sync.WaitGroup
	defer copying.Wait()
	copying.Go(func() { u.units = compact.From(maps.Clone(units)) })

	lists := make([][]netip.Addr, 0, len(units))
	for name, unit := range units {
		u.noteUnit(&u.set, cause.Gained, unitCame, name, Unit(unit))
		u.check("unit", name, nil, Unit(unit).Addresses)
		lists = append(lists, u.use(&u.set, Unit(unit), +1))
	}
	u.set.addAll(lists)
}

// listUnits takes in a listing of units where there were none. It sorts them into their
// cohorts and finds each group's addresses, while a second goroutine indexes the units
// and builds the sets.
func listUnits[U ~Unit](g *grouped, units map[string]U) {
	listed := sortIntoCohorts(g, units)
	builds := make(chan func(), g.Sets.Len())
	var building sync.WaitGroup
	defer building.Wait()
	defer close(builds)
	building.Go(func() {
		g.selection.units.Reserve(len(listed))
		for i := range listed {
			g.selection.units.Set(listed[i].name, listed[i].place)
		}
		for build := range builds {
			build()
		}
	})
	for _, s := range g.Sets.All() {
		lists := g.admitAll(s)
		builds <- func() { s.addAll(lists) }
	}
}

// admitAll admits a group's units, and returns the addresses that gain a reference.
func (g *grouped) admitAll(s *group) (lists [][]netip.Addr) {
	for _, c := range g.selection.cohortsOf(s) {
		lists = slices.Grow(lists, len(c.units))
		for _, u := range c.units {
			if unit := c.unit(u); s.admit(u.name, unit) {
				g.noteUnit(s, cause.Gained, unitCame, u.name, unit)
				lists = append(lists, g.use(s, unit, +1))
			}
		}
	}
	return lists
}

type listedUnit struct {
	cohortUnit
	place
}

// sortIntoCohorts counts the units of each cohort first, so that its list has no room to spare.
func sortIntoCohorts[U ~Unit](g *grouped, units map[string]U) []listedUnit {
	listed, key := make([]listedUnit, 0, len(units)), []byte(nil)
	for name, unit := range units {
		u := Unit(unit)
		key = appendKey(key[:0], u.Labels)
		c := g.selection.cohortOf(u.Labels, key)
		g.check("unit", name, nil, u.Addresses)
		listed = append(listed, listedUnit{cohortUnit{name, u.Machine, u.Addresses}, place{c, c.listed}})
		c.listed++
	}
	for _, u := range listed {
		if u.at == 0 {
			u.cohort.units = make([]cohortUnit, u.cohort.listed)
		}
		u.cohort.units[u.at] = u.cohortUnit
	}
	return listed
}
