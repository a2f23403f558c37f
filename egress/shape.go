package egress

import (
	"math/big"
	"time"

	"github.com/cidrwatch/cidrwatch/egress/internal/join"
	"github.com/cidrwatch/cidrwatch/egress/internal/shape"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// ShapeConfig holds the steps of [Shape], in the order in which they apply. All
// but Inputs are optional.
type ShapeConfig struct {
	// Inputs are the sets to unite.
	Inputs []watcher.Watcher[setutil.Set]

	// Linger keeps an address for this long after it has left the inputs, so
	// that a rolling move cuts no connection. A new address passes at once, and
	// one that was out when it left, or is excluded since, stays out. The units'
	// addresses linger too when an override takes their place.
	Linger time.Duration

	// Exclude gives addresses that never pass. They go at once, lingering or
	// not. While any watcher in its tree is in trouble, the exclusions may be
	// stale, and only removals pass, unless that is [watcher.ErrHarmless].
	Exclude watcher.Watcher[setutil.Set]

	// Bounds, unless nil, holds the only addresses that may pass. Any others
	// are reported as trouble.
	Bounds *setutil.Set

	// MaxIPv4Addrs and MaxIPv6Addrs, unless nil, limit the number of addresses in each
	// family, before any widening.
	MaxIPv4Addrs, MaxIPv6Addrs *big.Int

	// Quota fits the set into a number of CIDRs, widening it as little as
	// possible, and never into the exclusions or out of the bounds. Its
	// Forbidden addresses count as exclusions. With a quota, a change to a set
	// that is over it costs O(n) or more; without, the cost does not depend on
	// the size of the set.
	Quota setutil.Quota
}

// Shape returns a watcher of the inputs after the steps of cfg, which are safe
// in that order only. It owns the inputs: if it returns an error, it has stopped
// them. The first event comes once every input has had its own, and each later
// one differs from the one before.
//
// Over a limit or a quota, it reports trouble and adds nothing, but still
// revokes what it can. With no good set yet it is not ready. It never truncates,
// and never emits an excluded address: if an exclusion splits the set beyond its
// quota, the set that it emits is over the quota.
//
//	input    ─{a}──{a b}──{b}────────────{b c}────────
//	exclude  ─{}─────────────────────────────────{b}──
//	out      ─{a}──{a b}──────────{b}────{b c}───{c}──
//	                      └linger┘
func Shape(cfg ShapeConfig) (*Watcher, error) {
	return startSets("shape", func(s *watcher.Stage[setutil.Set]) (state, error) { return shape.NewOne(s, shape.Config(cfg)) })
}

// ShapeGroups is [Shape] for each set of a changing table, in one stage. The Inputs of
// cfg are optional here, and are united into every group. It owns groups and the inputs:
// if it returns an error, it has stopped them.
//
// A group that is over a limit or the quota is trouble with its [GroupSubject],
// and holds back no other. With no good set yet it has no row. A group that is removed
// keeps its row for as long as its addresses linger.
//
// A change to a group costs what it does in Shape. A change to the exclusions or to one
// of the Inputs costs that for every group.
func ShapeGroups(groups watcher.Watcher[watcher.Delta[string, setutil.Set]], cfg ShapeConfig) (*Groups, error) {
	return startGroups("shape groups", func(s *watcher.Stage[join.Sets]) (groupsState, error) {
		return shape.NewMany(s, groups, shape.Config(cfg))
	})
}
