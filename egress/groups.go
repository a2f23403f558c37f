package egress

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/cidrwatch/cidrwatch/egress/internal/fleet"
	"github.com/cidrwatch/cidrwatch/egress/internal/join"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// Group chooses units by their labels. A group with neither Labels nor Where has
// no units: an empty selector never means everyone.
type Group struct {
	// Labels are those that a unit must all have.
	Labels map[string]string

	// Where, if it is set, is a test that a unit must also pass. Its answer may
	// depend only on its arguments. A group with only Where is asked about every
	// unit when it is new, and about every unit that changes.
	Where func(name string, unit Unit) bool

	// Overrides are in order of precedence, ahead of the fleet's.
	Overrides []setutil.Set
}

// GroupsConfig holds the inputs of [NewGroups].
type GroupsConfig struct {
	// Units, Machines and Overrides are as in [Config].
	Units     watcher.Watcher[watcher.Delta[string, Unit]]
	Machines  watcher.Watcher[watcher.Delta[string, Machine]]
	Overrides []watcher.Watcher[setutil.Set]

	// Groups gives the groups by name.
	Groups watcher.Watcher[watcher.Delta[string, Group]]
}

// NewGroups returns a watcher of many sets over one fleet. Each group's set is what
// [New] would give for its units, and all that New promises holds for each. It owns
// the inputs: if it returns an error, it has stopped them.
//
// An event holds only the groups that are new, changed or gone, and a unit that moves
// between groups is one event. A change to a unit costs the groups that it is in or may
// be in, a change to a machine those of its units, and a new or changed group its units
// and the distinct sets of labels that include its rarest.
//
//	units   ─{a app=web, b app=db}──{b app=web}───────────────
//	groups  ─{web, db}─────────────────────────────────{-db}─
//	out     ─{web:[a] db:[b]}───────{web:[a b] db:[]}──{-db}─
func NewGroups(cfg GroupsConfig) (*Groups, error) {
	return startGroups("groups", func(s *watcher.Stage[join.Sets]) (groupsState, error) {
		return fleet.NewGrouped(s, fleet.Config[Unit, Machine]{Units: cfg.Units, Machines: cfg.Machines, Overrides: cfg.Overrides}, cfg.Groups)
	})
}

// Groups is a [watcher.Watcher] of address sets by name that can explain itself.
type Groups struct {
	running[watcher.Delta[string, setutil.Set]]
	sets groupsState
}

type groupsState interface {
	state
	Containing(addr netip.Addr) []string
}

func startGroups(name string, setup func(*watcher.Stage[join.Sets]) (groupsState, error)) (*Groups, error) {
	g := new(Groups)
	if err := g.start(name, func(s *watcher.Stage[join.Sets]) (_ state, err error) {
		watcher.EmitDistinctRows(s, setutil.Set.Equal)
		g.sets, err = setup(s)
		return g.sets, err
	}); err != nil {
		return nil, err
	}
	return g, nil
}

// Changes returns the channel of changes to the sets. It is closed when the watcher
// stops.
func (g *Groups) Changes() <-chan watcher.Delta[string, setutil.Set] { return g.worker.Changes() }

// Containing returns the names of the groups whose newest set has addr, in order. It
// looks at every group, and the watcher waits meanwhile.
func (g *Groups) Containing(addr netip.Addr) (names []string) {
	g.stage.Do(func() error {
		names = g.sets.Containing(plain(addr))
		return nil
	})
	slices.Sort(names)
	return names
}

// ExplainGroup says why addr is in the newest set of a group, or why it is out. The
// watcher waits meanwhile, so it is for people and not for hot paths.
func (g *Groups) ExplainGroup(name string, addr netip.Addr) Explanation {
	e, inputs := g.explain(name, addr)
	for _, input := range inputs {
		for _, explainer := range explainers(input) {
			if groups, ok := explainer.(*Groups); ok {
				if inner := groups.ExplainGroup(name, addr); inner.Reason != NoGroup {
					e.Inputs = append(e.Inputs, inner)
					continue
				}
			}
			e.Inputs = append(e.Inputs, explainer.Explain(e.Addr))
		}
	}
	return e
}

// Explain says whether addr is in any group. Its Inputs hold what
// [Groups.ExplainGroup] says for each group that has it.
func (g *Groups) Explain(addr netip.Addr) Explanation {
	names := g.Containing(addr)
	e := Explanation{Addr: plain(addr), In: len(names) > 0, Reason: InNoGroup}
	if e.In {
		e.Reason, e.Detail = InGroup, strings.Join(names, ", ")
	} else if g.stage.Context().Err() != nil {
		e.Reason = Stopped
	}
	for _, name := range names {
		e.Inputs = append(e.Inputs, g.ExplainGroup(name, addr))
	}
	return e
}

// GroupSubject returns the subject of a group's trouble. Give it to [watcher.SyncRows]
// as the Subject, so that the two agree.
func GroupSubject(name string) string { return join.GroupSubject(name) }

// ShareGroups lets groups be watched one at a time, and owns them. Each WatchRow is a
// plain watcher of one set, which no other group's change wakes and no other group's
// trouble reaches. A group that does not exist has the empty set.
func ShareGroups(groups watcher.Watcher[watcher.Delta[string, setutil.Set]]) *watcher.SharedRows[string, setutil.Set] {
	return watcher.ShareRows(groups, func(subject string) (string, bool) { return strings.CutPrefix(subject, GroupSubject("")) })
}
