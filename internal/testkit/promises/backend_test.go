package promises

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cidrwatch/cidrwatch/egress"
	"github.com/cidrwatch/cidrwatch/egress/egresstest"
	"github.com/cidrwatch/cidrwatch/setutil"
)

// backend is a model that a test can change.
type backend interface {
	egress.Backend
	egress.Relation
	SetUnit(name, machine, address string)
	NotifyMachine(id string)
	Enter(units ...string)
	Leave(units ...string)
	SetModelEgress(cidrs ...string)
	SetRelationEgress(cidrs ...string)
}

func watchBackend(t *testing.T, model backend) *recorder[set] {
	out := record(t, must(egress.NewFromBackend(egress.BackendConfig{Backend: model, Relation: model, Application: "web"})))
	rest()
	return out
}

func onEachBackend(t *testing.T, run func(model backend, out *recorder[set]) error) {
	for name, build := range map[string]func() backend{
		"library watchers":    func() backend { return egresstest.NewBackend() },
		"buffered channels":   func() backend { return newChannelBackend(4) },
		"unbuffered channels": func() backend { return newChannelBackend(0) },
	} {
		t.Run(name, func(t *testing.T) {
			repeat(t, races/2, func(t *testing.T, _ int) error {
				model := build()
				model.SetUnit("web/0", "0", "192.0.2.1")
				model.SetUnit("web/1", "1", "203.0.113.66")
				return run(model, watchBackend(t, model))
			})
		})
	}
}

func TestTheRelationsOverrideIsNotOvertakenByTheFirstUnit(t *testing.T) {
	onEachBackend(t, func(model backend, out *recorder[set]) error {
		model.SetModelEgress("10.1.0.0/16")
		rest()
		model.SetRelationEgress("10.2.0.0/24")
		model.Enter("web/0")
		rest()
		return exactly(out, nothing, setutil.MustParse("10.2.0.0/24"))
	})
}

func TestTheModelsOverrideIsNotOvertakenByTheFirstUnit(t *testing.T) {
	onEachBackend(t, func(model backend, out *recorder[set]) error {
		model.SetModelEgress("10.1.0.0/16")
		model.Enter("web/0")
		rest()
		return exactly(out, nothing, setutil.MustParse("10.1.0.0/16"))
	})
}

func TestADepartureIsNotOvertakenByANeighboursChange(t *testing.T) {
	onEachBackend(t, func(model backend, out *recorder[set]) error {
		model.Enter("web/0", "web/1")
		rest()
		model.Leave("web/1")
		model.SetUnit("web/0", "0", "192.0.2.3")
		model.NotifyMachine("0")
		rest()
		for _, event := range out.all() {
			if event.ContainsSet(b.Union(x)) {
				return fmt.Errorf("the departed address is beside the new one in %q", out.all())
			}
		}
		return never(out, nothing, b)
	})
}

// slowBackend takes a time over each question about an address.
type slowBackend struct {
	*egresstest.Backend
	delay atomic.Int64
}

func (s *slowBackend) UnitAddress(ctx context.Context, unit string) (string, error) {
	if d := time.Duration(s.delay.Load()); d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
	return s.Backend.UnitAddress(ctx, unit)
}

func TestADepartureWaitsForNoQuestion(t *testing.T) {
	for machines, delay := range map[int]time.Duration{1000: 10 * time.Millisecond, 1: 30 * time.Second} {
		t.Run(fmt.Sprintf("%d of %v", machines, delay), func(t *testing.T) {
			repeat(t, 1, func(t *testing.T, _ int) error {
				model := &slowBackend{Backend: egresstest.NewBackend()}
				model.SetUnit("web/gone", "gone", "203.0.113.66")
				units := []string{"web/gone"}
				for i := range machines {
					units = append(units, fmt.Sprint("web/", i))
					model.SetUnit(units[i+1], strconv.Itoa(i), nth(i).String())
				}
				model.Enter(units...)
				out := watchBackend(t, model)
				before := out.last()
				if before.Len() != len(units) {
					return fmt.Errorf("began with %d addresses, want %d", before.Len(), len(units))
				}

				model.delay.Store(int64(delay))
				for i := range machines {
					model.NotifyMachine(strconv.Itoa(i))
				}
				sleep(time.Millisecond)
				model.Leave("web/gone")
				if took := until(func() bool { return out.last().Equal(before.Subtract(x)) }); took > patience {
					return fmt.Errorf("the departure took %v", took)
				}
				return nil
			})
		})
	}
}

func TestAnAnswerAboutADepartedUnitAddsNothing(t *testing.T) {
	repeat(t, races/10, func(t *testing.T, _ int) error {
		model := &slowBackend{Backend: egresstest.NewBackend()}
		model.SetUnit("web/0", "0", "192.0.2.1")
		model.SetUnit("web/1", "1", "192.0.2.3")
		model.Enter("web/0", "web/1")
		out := watchBackend(t, model)
		model.delay.Store(int64(time.Second))
		model.NotifyMachine("1")
		sleep(time.Millisecond)
		model.Leave("web/1")
		model.SetUnit("web/1", "1", "203.0.113.66")
		sleep(time.Minute)
		return never(out, x, a)
	})
}

// lateBackend takes a while to send its answer about one unit's machine.
type lateBackend struct {
	*egresstest.Backend
	unit string
}

func (l lateBackend) UnitMachine(ctx context.Context, unit string) (string, error) {
	if unit == l.unit {
		defer time.Sleep(100 * ms)
	}
	return l.Backend.UnitMachine(ctx, unit)
}

// The machine that the unit leaves is watched already, and notifies before the unit is known to be on it.
func TestAUnitThatMovesWhileItIsAskedAboutIsFollowed(t *testing.T) {
	repeat(t, 1, func(t *testing.T, _ int) error {
		model := lateBackend{egresstest.NewBackend(), "web/1"}
		model.SetUnit("web/0", "0", "192.0.2.1")
		model.SetUnit("web/1", "0", "203.0.113.66")
		model.Enter("web/0")
		out := watchBackend(t, model)
		rest()
		model.Enter("web/1")
		sleep(ms)
		model.SetUnit("web/1", "1", "203.0.113.66")
		model.NotifyMachine("0")
		rest()
		model.SetUnit("web/1", "1", "192.0.2.3")
		model.NotifyMachine("1")
		rest()
		return never(out, nothing, a.Union(b))
	})
}

// The first unit's machine notifies at once, so that unit is asked about twice before the second is answered.
func TestUnitsThatEnterTogetherAreOneEvent(t *testing.T) {
	repeat(t, 3, func(t *testing.T, _ int) error {
		model := lateBackend{egresstest.NewBackend(), "web/1"}
		model.SetUnit("web/0", "0", "192.0.2.1")
		model.SetUnit("web/1", "1", "192.0.2.3")
		out := watchBackend(t, model)
		rest()
		model.Enter("web/0", "web/1")
		rest()
		return exactly(out, nothing, a.Union(b))
	})
}
