package egress

import (
	"cmp"
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/catacomb"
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
	// one that was out when it left stays out. The units' addresses linger too
	// when an override takes their place.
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
	cfg.Inputs = slices.Clone(cfg.Inputs)
	return start("shape", func(stage *watcher.Stage[setutil.Set]) (explainer, error) {
		s := &shaper{stage: stage, cfg: cfg}
		s.inputs.stage, s.inputs.update = stage, s.update
		s.united.inputs = make([]setutil.Set, len(cfg.Inputs))
		s.filter.forbidden, s.filter.excluded = cfg.Quota.Forbidden, cfg.Quota.Forbidden
		if cfg.Bounds != nil {
			s.filter.beyond = everything.Subtract(*cfg.Bounds)
		}
		s.gate = newGate(cfg)
		s.expiry = stage.Timer(func() error {
			s.update()
			return nil
		})

		for i, w := range cfg.Inputs {
			follow(&s.inputs, inputName(i), w, func(set setutil.Set) {
				s.united.replace(i, set, cfg.Linger, s.gate.out)
			}, nil)
		}
		if cfg.Exclude != nil {
			follow(&s.inputs, "exclude", cfg.Exclude, s.filter.setListed, s.noteStale)
		}
		return s, cmp.Or(s.inputs.err, cfg.validate())
	})
}

func (cfg ShapeConfig) validate() error {
	negative := func(n *big.Int) bool { return n != nil && n.Sign() < 0 }
	switch {
	case len(cfg.Inputs) == 0:
		return errors.NotValidf("empty Inputs")
	case cfg.Linger < 0:
		return errors.NotValidf("negative Linger")
	case negative(cfg.MaxIPv4Addrs), negative(cfg.MaxIPv6Addrs):
		return errors.NotValidf("negative address limit")
	case cfg.Quota.MaxPrefixes < 0, negative(cfg.Quota.MaxExtra):
		return errors.NotValidf("negative Quota")
	}
	return nil
}

func inputName(i int) string { return fmt.Sprintf("inputs[%d]", i) }

var everything = setutil.MustParse("0.0.0.0/0", "::/0")

// shaper is the state of a watcher from Shape: union, then filter, then gate.
type shaper struct {
	stage  *watcher.Stage[setutil.Set]
	cfg    ShapeConfig
	inputs inputs
	expiry *watcher.Timer
	armed  time.Time // when expiry rings

	united union
	filter filter
	gate   gate

	stale    error       // why the exclusions may be out of date
	reported setutil.Set // the addresses out of bounds, as last reported
}

func (s *shaper) noteStale(troubles []catacomb.Trouble) {
	s.stale = nil
	for _, trouble := range troubles {
		if !errors.Is(trouble.Err, watcher.ErrHarmless) {
			s.stale = fmt.Errorf("the exclusions are stale: %v", trouble)
			break
		}
	}
}

func (s *shaper) update() {
	if !s.inputs.ready() {
		return
	}
	if next := s.united.expire(); !next.Equal(s.armed) {
		if s.armed = next; !next.IsZero() {
			s.expiry.Reset(time.Until(next))
		}
	}
	s.filter.setKept(s.united.counted.Snapshot())

	over := s.gate.pass(&s.filter, s.stale)
	if s.gate.open {
		s.stage.Emit(s.gate.out)
	}
	s.stage.SetTrouble("", over)
	if outside := s.filter.outside; !outside.Equal(s.reported) {
		s.reported = outside
		s.stage.SetTrouble("bounds", outOfBounds(outside))
	}
}

func outOfBounds(outside setutil.Set) error {
	for first := range outside.All() {
		if more := outside.Len() - 1; more > 0 {
			return fmt.Errorf("left out %v and %d more CIDRs, which are outside the bounds", first, more)
		}
		return fmt.Errorf("left out %v, which is outside the bounds", first)
	}
	return nil
}
