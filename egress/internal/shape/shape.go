// Package shape unites sets, lingers, excludes, bounds and fits a quota, in that order.
package shape

import (
	"fmt"
	"math/big"
	"net/netip"
	"time"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/egress/internal/diff"
	"github.com/cidrwatch/cidrwatch/egress/internal/join"
	"github.com/cidrwatch/cidrwatch/internal/agenda"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// Config is egress.ShapeConfig.
type Config struct {
	Inputs                     []watcher.Watcher[setutil.Set]
	Linger                     time.Duration
	Exclude                    watcher.Watcher[setutil.Set]
	Bounds                     *setutil.Set
	MaxIPv4Addrs, MaxIPv6Addrs *big.Int
	Quota                      setutil.Quota
}

// Shaper is the state of a stage that shapes sets, all by the same rules.
type Shaper struct {
	join.Join[*shapedSet]
	Config
	expiry *agenda.Schedule[string]

	// The inputs of each set: its group, if it is one, and then those that all have in common.
	names   []string
	sources []catacomb.Worker
	inputs  []setutil.Set

	beyond   setutil.Set // every address that the bounds lack
	listed   setutil.Set // the exclusions that are watched
	excluded setutil.Set // those, and the quota's
	stale    error       // why the exclusions may be out of date
}

// NewOne makes the stage shape one set.
func NewOne(stage *watcher.Stage[setutil.Set], cfg Config) (*Shaper, error) {
	s := new(Shaper)
	err := start(s, stage, join.Emit{One: stage.Emit}, cfg)
	if s.add(""); len(cfg.Inputs) == 0 {
		err = errors.NotValidf("empty Inputs")
	}
	return s, err
}

// NewMany makes the stage shape each of the groups.
func NewMany(stage *watcher.Stage[join.Sets], groups watcher.Watcher[join.Sets], cfg Config) (*Shaper, error) {
	s := new(Shaper)
	s.addInput("groups", groups)
	join.Follow(&s.Join, stage, "groups", groups, s.applyGroups, nil)
	return s, start(s, stage, join.Emit{Many: stage.Emit}, cfg)
}

func start[T any](s *Shaper, stage *watcher.Stage[T], emit join.Emit, cfg Config) error {
	join.Start(&s.Join, stage, emit, s.step)
	s.Config, s.excluded = cfg, cfg.Quota.Forbidden
	if cfg.Bounds != nil {
		s.beyond = everything.Subtract(*cfg.Bounds)
	}
	s.expiry = agenda.NewSchedule(stage.Timer, func(due []string) error {
		for _, name := range due {
			t := s.Sets.At(name)
			for _, p := range t.united.deadlines.TakeDue(time.Now()) {
				d, _ := t.united.drop(p)
				t.noteExpiry(p, d)
			}
			s.Touch(t)
		}
		return s.Request()
	})
	for i, w := range cfg.Inputs {
		input := s.addInput(fmt.Sprintf("inputs[%d]", i), w)
		join.Follow(&s.Join, stage, s.names[input], w, func(set setutil.Set) {
			s.inputs[input] = set
			for _, t := range s.Sets.All() {
				if !t.Gone {
					t.replace(input, set)
				}
			}
		}, nil)
	}
	if cfg.Exclude != nil {
		join.Follow(&s.Join, stage, "exclude", cfg.Exclude, s.applyExclusions, s.noteStale)
	}
	s.MaxIPv4Addrs, s.MaxIPv6Addrs, s.Quota.MaxExtra = clone(cfg.MaxIPv4Addrs), clone(cfg.MaxIPv6Addrs), clone(cfg.Quota.MaxExtra)
	switch negative := func(n *big.Int) bool { return n != nil && n.Sign() < 0 }; {
	case cfg.Linger < 0:
		return errors.NotValidf("negative Linger")
	case negative(cfg.MaxIPv4Addrs), negative(cfg.MaxIPv6Addrs):
		return errors.NotValidf("negative address limit")
	case cfg.Quota.MaxPrefixes < 0, negative(cfg.Quota.MaxExtra):
		return errors.NotValidf("negative Quota")
	}
	return s.Err
}

func clone(n *big.Int) *big.Int {
	if n == nil {
		return nil
	}
	return new(big.Int).Set(n)
}

func (s *Shaper) addInput(name string, w catacomb.Worker) int {
	s.names, s.sources, s.inputs = append(s.names, name), append(s.sources, w), append(s.inputs, setutil.Set{})
	return len(s.names) - 1
}

func (s *Shaper) add(name string) *shapedSet {
	t := &shapedSet{Set: join.Set{Name: name}, shaper: s, united: union{inputs: make([]setutil.Set, len(s.inputs)), grace: s.Linger}}
	s.Sets.Set(name, t)
	return t
}

func (s *Shaper) applyGroups(d join.Sets) {
	for name, set := range d.Changed {
		t, known := s.Sets.Get(name)
		if !known {
			t = s.add(name)
		}
		arrives := !known || t.Gone
		t.Gone = false
		t.replace(0, set)
		for i := 1; arrives && i < len(s.inputs); i++ {
			t.replace(i, s.inputs[i])
		}
	}
	for _, name := range d.Removed {
		if t, ok := s.Sets.Get(name); ok {
			t.Gone = true
			for i := range s.inputs {
				t.replace(i, setutil.Set{})
			}
		}
	}
}

func (s *Shaper) applyExclusions(listed setutil.Set) {
	c := diff.Between(s.listed, listed)
	c.Removed = c.Removed.Subtract(s.Quota.Forbidden)
	s.listed, s.excluded = listed, s.excluded.Subtract(c.Removed).Union(c.Added)
	for _, t := range s.Sets.All() {
		t.exclude(c)
	}
}

func (s *Shaper) noteStale(staleness watcher.Staleness) {
	if (s.stale == nil) != (staleness.Any.Err == nil) {
		s.TouchAll()
	}
	if s.stale = nil; staleness.Any.Err != nil {
		s.stale = fmt.Errorf("the exclusions are stale: %v", staleness.Any)
	}
}

func (s *Shaper) step(step watcher.Step) {
	if !s.Ready() {
		s.CatchUp.NothingToAdd()
		return
	}
	adding := s.Step(step, func(t *shapedSet) bool {
		adding := t.step(step)
		_, expires, _ := t.united.deadlines.First()
		if s.expiry.At(t.Name, expires); step != watcher.StepWait {
			t.publish()
		}
		return adding
	})
	var held error
	if adding && s.stale != nil {
		held = fmt.Errorf("%w; repair that source or, if it is well again, the watcher after it that is not ready", s.stale)
	}
	s.Faults.Set(join.HeldSubject, held)
	s.Conclude(step, s.stale == nil, adding && s.stale == nil)
}

// Explain says why addr is in the named set, or why it is out.
func (s *Shaper) Explain(name string, addr netip.Addr) join.Answer {
	a := s.Answer(name, func(t *shapedSet) join.Answer { return t.explain(addr) })
	if a.Reason != join.NoGroup {
		a.Inputs = s.sources
	}
	return a
}
