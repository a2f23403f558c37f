package egress_test

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/juju/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/egress"
	"github.com/cidrwatch/cidrwatch/egress/egresstest"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
	"github.com/cidrwatch/cidrwatch/watcher/watchertest"
)

const u0, u1 = "web/0", "web/1"

// model is an in-memory backend that logs its calls. u0 is on m0 with address a,
// and u1 on m1 with b.
type model struct {
	*egresstest.Backend
	resolver egress.Resolver
	machine  func() watcher.Watcher[struct{}] // if set, it gives each machine's watcher
	absent   error                            // what UnitAddress gives for no address
	hang     bool                             // UnitAddress does not answer

	mu       sync.Mutex
	calls    []string
	watchers []catacomb.Worker
}

func newModel() *model {
	m := &model{Backend: egresstest.NewBackend()}
	m.SetUnit(u0, "m0", a)
	m.SetUnit(u1, "m1", b)
	return m
}

func (m *model) WatchMachine(ctx context.Context, id string) (w watcher.Watcher[struct{}], err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.calls = append(m.calls, "watch "+id)
	if m.machine != nil {
		w = m.machine()
	} else {
		w, err = m.Backend.WatchMachine(ctx, id)
	}
	if err == nil {
		m.watchers = append(m.watchers, w)
	}
	return w, err
}

func (m *model) UnitAddress(ctx context.Context, unit string) (string, error) {
	m.mu.Lock()
	m.calls = append(m.calls, "read "+unit)
	m.mu.Unlock()
	if m.hang {
		<-ctx.Done()
		return "", ctx.Err()
	}
	address, err := m.Backend.UnitAddress(ctx, unit)
	if address == "" && err == nil {
		err = m.absent
	}
	return address, err
}

// log returns the calls so far.
func (m *model) log() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.calls)
}

// watched returns the number of machine watchers that are running.
func (m *model) watched() (n int) {
	synctest.Wait()
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, w := range m.watchers {
		if catacomb.Inspect(w).State == catacomb.Running {
			n++
		}
	}
	return n
}

func (m *model) watch(t *testing.T) *egress.Watcher {
	t.Helper()
	w, err := egress.NewFromBackend(egress.BackendConfig{Backend: m, Relation: m, Application: "web", Resolver: m.resolver})
	return started(t, w, err)
}

// start watches with the given units in the first event, and checks its result.
func (m *model) start(t *testing.T, units []string, want ...string) *egress.Watcher {
	t.Helper()
	m.Enter(units...)
	w := m.watch(t)
	emits(t, w, want...)
	return w
}

func TestNewFromBackendConforms(t *testing.T) {
	fixture := func(t *testing.T) (*egress.Watcher, func(int), func(error)) {
		m := newModel()
		set := func(n int) {
			m.SetUnit(u0, "m0", nth(n))
			m.NotifyMachine("m0")
		}
		set(0)
		m.Enter(u0)
		return m.watch(t), set, m.Fail
	}
	watchertest.Conform(t, watchertest.Suite[setutil.Set, setutil.Set]{Want: nthSet, Start: func(t *testing.T) watchertest.Fixture[setutil.Set] {
		w, set, fail := fixture(t)
		return watchertest.Fixture[setutil.Set]{Watcher: w, Set: set, Fail: fail}
	}})
	watchertest.Conform(t, watchertest.Suite[[]string, []string]{
		Want: func(n int) []string { return nthSet(n).Strings() },
		Start: func(t *testing.T) watchertest.Fixture[[]string] {
			w, set, fail := fixture(t)
			return watchertest.Fixture[[]string]{Watcher: egress.Strings(w), Set: set, Fail: fail}
		},
	})
}

func TestBackendScenarios(t *testing.T) {
	bubble(t, "the first event has a unit", func(t *testing.T) { newModel().start(t, []string{u0}, a) })
	bubble(t, "the first event departs an unseen unit", func(t *testing.T) {
		m := newModel()
		w, err := egress.NewFromBackend(egress.BackendConfig{Backend: m, Application: "web", Relation: relation{
			Relation: m, units: newForeign(watcher.Delta[string, struct{}]{Removed: []string{u0}}),
		}})
		emits(t, started(t, w, err))
	})
	bubble(t, "units enter and leave", func(t *testing.T) {
		m := newModel()
		w := m.start(t, nil)
		m.Enter(u0)
		emits(t, w, a)
		m.Enter("web/unknown", "db/0")
		silent(t, w)
		m.Enter(u1)
		emits(t, w, a, b)
		m.Leave(u0)
		emits(t, w, b)
	})
	bubble(t, "two that enter at once are one event", func(t *testing.T) {
		m := newModel()
		w := m.start(t, nil)
		m.Enter(u0, u1)
		assert.Equal(t, []string{a + "/32", b + "/32"}, watchertest.Next(t, w).Strings())
		silent(t, w)
	})
	for name, machine := range map[string]string{"without an address": "m0", "unassigned": ""} {
		bubble(t, "a unit "+name, func(t *testing.T) {
			m := newModel()
			m.SetUnit(u0, machine, "")
			w := m.start(t, []string{u0})
			m.Enter(u0)
			silent(t, w)
		})
	}
	bubble(t, "two units share an address", func(t *testing.T) {
		m := newModel()
		m.SetUnit(u1, "m0", a)
		w := m.start(t, []string{u0, u1}, a)
		assert.Equal(t, 1, m.watched())
		m.Leave(u0)
		silent(t, w)
		m.Leave(u1)
		emits(t, w)
		assert.Zero(t, m.watched())
	})
	bubble(t, "a machine changes address", func(t *testing.T) {
		m := newModel()
		w := m.start(t, []string{u0}, a)
		m.NotifyMachine("m0")
		silent(t, w)
		m.SetUnit(u1, "m0", "")
		m.Enter(u1)
		silent(t, w)
		m.SetUnit(u0, "m0", c)
		m.SetUnit(u1, "m0", c)
		m.NotifyMachine("m0")
		emits(t, w, c)
	})
	bubble(t, "a machine is still watched after one of its units leaves", func(t *testing.T) {
		m := newModel()
		m.SetUnit(u1, "m0", a)
		w := m.start(t, []string{u0, u1}, a)
		m.Leave(u1)
		m.SetUnit(u0, "m0", c)
		m.NotifyMachine("m0")
		emits(t, w, c)
	})
	bubble(t, "the model's subnets override the units", func(t *testing.T) {
		m := newModel()
		m.SetModelEgress("10.0.0.1/16")
		w := m.start(t, nil)
		m.Enter(u0)
		emits(t, w, "10.0.0.0/16")
		m.SetModelEgress("192.168.0.1/16")
		emits(t, w, "192.168.0.0/16")
		m.SetModelEgress()
		emits(t, w, a)
	})
	bubble(t, "the relation's override the model's", func(t *testing.T) {
		m := newModel()
		m.SetModelEgress("10.0.0.1/16")
		m.SetRelationEgress("198.51.100.0/24")
		w := m.start(t, nil)
		m.Enter(u0)
		emits(t, w, "198.51.100.0/24")
		m.SetModelEgress("192.168.0.1/16")
		silent(t, w)
		m.SetRelationEgress("203.0.113.0/24")
		emits(t, w, "203.0.113.0/24")
	})
}

// relation answers WatchUnits with its own watcher or error.
type relation struct {
	egress.Relation
	units watcher.Watcher[watcher.Delta[string, struct{}]]
	err   error
}

func (r relation) WatchUnits(context.Context, string) (watcher.Watcher[watcher.Delta[string, struct{}]], error) {
	return r.units, r.err
}

func TestBackendEnds(t *testing.T) {
	bubble(t, "cleanly when the relation goes", func(t *testing.T) {
		m := newModel()
		w := egress.Strings(m.start(t, []string{u0}, a))
		m.RemoveRelation()
		assert.NoError(t, w.Wait())
		assert.NoError(t, w.Err())
	})
	for cause, want := range map[error]error{errors.NotFoundf("relation"): nil, errBoom: errBoom} {
		bubble(t, "at the start with "+cause.Error(), func(t *testing.T) {
			m := newModel()
			w, err := egress.NewFromBackend(egress.BackendConfig{Backend: m, Relation: relation{Relation: m, err: cause}, Application: "web"})
			assert.ErrorIs(t, started(t, w, err).Wait(), want)
		})
	}
	bubble(t, "promptly while the backend hangs", func(t *testing.T) {
		m := newModel()
		m.hang = true
		m.Enter(u0)
		w := m.watch(t)
		silent(t, w)
		assert.NoError(t, w.Stop())
		assert.Zero(t, m.watched())
	})
	bubble(t, "with an error if it hangs for too long", func(t *testing.T) {
		m := newModel()
		m.hang = true
		m.Enter(u0)
		assert.ErrorContains(t, m.watch(t).Wait(), "unit web/0: the backend has not answered in 1m0s")
	})
	bubble(t, "with an input's error on stopping", func(t *testing.T) {
		units := watcher.Func("units", func(ctx context.Context, _ *watcher.Stage[watcher.Delta[string, egress.Unit]]) error {
			<-ctx.Done()
			return errBoom
		})
		w, err := egress.New(egress.Config{Units: units})
		assert.ErrorIs(t, egress.Strings(started(t, w, err)).Stop(), errBoom)
	})
	t.Run("before it starts, if its config is incomplete", func(t *testing.T) {
		m := newModel()
		for _, cfg := range []egress.BackendConfig{
			{Relation: m, Application: "web"}, {Backend: m, Application: "web"}, {Backend: m, Relation: m},
		} {
			_, err := egress.NewFromBackend(cfg)
			assert.ErrorIs(t, err, errors.NotValid)
		}
	})
}

func TestAMachineIsWatchedBeforeItsUnitIsRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newModel()
		m.start(t, []string{u0}, a)
		assert.Equal(t, []string{"watch m0", "read " + u0}, slices.Compact(m.log()))
	})
}

func TestAUnitThatNothingWouldAnnounceIsAskedForAgain(t *testing.T) {
	for name, spoil := range map[string]func(*model){
		"not found":    func(m *model) { m.RemoveUnit(u0) },
		"not assigned": func(m *model) { m.SetUnit(u0, "", "") },
		"no machine":   func(m *model) { m.RemoveMachine("m0") },
	} {
		bubble(t, name, func(t *testing.T) {
			m := newModel()
			spoil(m)
			w := m.start(t, []string{u0, u1}, b)
			advance(time.Hour)
			assert.Less(t, len(m.log()), 200, "it backs off")
			m.SetUnit(u0, "m0", a)
			advance(31 * time.Second)
			emits(t, w, a, b)
		})
	}
}

func TestAUnitThatIsNotProvisionedFollowsItsMachine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newModel()
		m.absent = errors.NotProvisionedf("machine")
		m.SetUnit(u0, "m0", "")
		w := m.start(t, []string{u0})
		advance(time.Hour)
		m.SetUnit(u0, "m0", a)
		m.NotifyMachine("m0")
		emits(t, w, a)
	})
}

func TestAMachineThatIsGoneDoesNotFlap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var back atomic.Bool
		m := newModel()
		m.machine = func() watcher.Watcher[struct{}] { // it never notifies, and takes a moment to fail
			return watcher.Func("machine", func(ctx context.Context, _ *watcher.Stage[struct{}]) error {
				if <-time.After(5 * time.Millisecond); back.Load() {
					<-ctx.Done()
					return nil
				}
				return errors.NotFoundf("machine")
			})
		}
		w := m.start(t, []string{u0}, a)
		assert.True(t, watchertest.Next(t, w).IsEmpty())
		watchertest.Quiet(t, w, 10*time.Minute)
		assert.LessOrEqual(t, m.watched(), 1)
		assert.Less(t, len(m.log()), 100, "it backs off")
		m.mu.Lock()
		assert.Less(t, len(m.watchers), 40, "it backs off")
		m.mu.Unlock()

		back.Store(true)
		advance(61 * time.Second)
		emits(t, w, a)
	})
}

func TestABadOverrideNeverFallsThrough(t *testing.T) {
	for name, set := range map[string]func(*egresstest.Backend, ...string){
		"relation egress": (*egresstest.Backend).SetRelationEgress,
		"model egress":    (*egresstest.Backend).SetModelEgress,
	} {
		bubble(t, name+" keeps the last good one", func(t *testing.T) {
			m := newModel()
			set(m.Backend, "203.0.113.0/24")
			w := m.start(t, []string{u0}, "203.0.113.0/24")
			set(m.Backend, "198.51.100.0/24", "198.51.100.300")
			silent(t, w)
			assert.Regexp(t, name+`: .*198\.51\.100\.300`, troubles(w))
			set(m.Backend, "198.51.100.0/24")
			emits(t, w, "198.51.100.0/24")
			assert.Empty(t, troubles(w))
		})
		bubble(t, name+" with no good one is an error", func(t *testing.T) {
			m := newModel()
			set(m.Backend, "nonsense")
			m.Enter(u0)
			_, err := watcher.Next(t.Context(), m.watch(t))
			require.ErrorAs(t, err, new(*setutil.EntryError))
			assert.ErrorContains(t, err, name)
		})
	}
}
