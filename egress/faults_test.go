package egress_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/cidrwatch/cidrwatch/egress"
	"github.com/cidrwatch/cidrwatch/watcher"
	"github.com/cidrwatch/cidrwatch/watcher/watchertest"
)

// TestFaultsOfJujusWatcher has one case for each fault that was reproduced in
// Juju's egress watcher. Its quadratic costs are in cost_test.go.
func TestFaultsOfJujusWatcher(t *testing.T) {
	bubble(t, "no stale event follows a change that was undone", func(t *testing.T) {
		m := newModel()
		w := m.start(t, []string{u0}, a)
		for _, address := range []string{b, a} {
			m.SetUnit(u0, "m0", address)
			m.NotifyMachine("m0")
			synctest.Wait()
		}
		silent(t, w)
	})
	bubble(t, "a lost address keeps no override in force", func(t *testing.T) {
		m := newModel()
		m.SetModelEgress("10.0.0.0/16")
		w := m.start(t, []string{u0}, "10.0.0.0/16")
		m.SetUnit(u0, "m0", "")
		m.NotifyMachine("m0")
		emits(t, w)
	})
	bubble(t, "a unit announced again without an address loses the old one", func(t *testing.T) {
		m := newModel()
		w := m.start(t, []string{u0}, a)
		m.SetUnit(u0, "m0", "")
		m.Enter(u0)
		emits(t, w)
	})
	bubble(t, "a moved unit leaves no watcher to bring its address back", func(t *testing.T) {
		m := newModel()
		w := m.start(t, []string{u0}, a)
		m.SetUnit(u0, "m2", c)
		m.Enter(u0)
		emits(t, w, c)
		assert.Equal(t, 1, m.watched())
		m.Leave(u0)
		emits(t, w)
		m.NotifyMachine("m0")
		m.NotifyMachine("m2")
		silent(t, w)
		assert.Zero(t, m.watched())
	})
	bubble(t, "one missing machine does not end it", func(t *testing.T) {
		m := newModel()
		w := m.start(t, []string{u0, u1}, a, b)
		m.RemoveMachine("m0")
		emits(t, w, b)
		advance(time.Hour)
		silent(t, w)
	})
	bubble(t, "a closed machine channel does not spin", func(t *testing.T) {
		m, machine := newModel(), newForeign(struct{}{})
		m.machine = func() watcher.Watcher[struct{}] { return machine }
		w := m.start(t, []string{u0}, a)
		close(machine.ch)
		assert.ErrorContains(t, watchertest.Fails(t, w, watcher.ErrEnded), "machine m0")
	})
	for name, c := range map[string]struct {
		closes    bool
		err, want error
	}{
		"a closed input does not hide the real error":    {true, errBoom, errBoom},
		"an input that exits without closing is noticed": {false, nil, watcher.ErrEnded},
	} {
		bubble(t, name, func(t *testing.T) {
			m, units := newModel(), newForeign(watcher.Delta[string, struct{}]{})
			w, err := egress.NewFromBackend(egress.BackendConfig{Backend: m, Relation: relation{Relation: m, units: units}, Application: "web"})
			emits(t, started(t, w, err))
			if units.end(c.err); c.closes {
				close(units.ch)
			}
			assert.ErrorContains(t, watchertest.Fails(t, w, c.want), "relation units")
		})
	}
	bubble(t, "the CIDRs are in order, merged and without duplicates", func(t *testing.T) {
		m := newModel()
		for i, address := range []string{"2001:db8::1", "192.0.2.11", "192.0.2.10", "192.0.2.2", "192.0.2.2", "10.0.0.1"} {
			name := fmt.Sprint("web/", i)
			m.SetUnit(name, fmt.Sprint("m", i), address)
			m.Enter(name)
		}
		w := egress.Strings(m.watch(t))
		assert.Equal(t, []string{"10.0.0.1/32", "192.0.2.2/32", "192.0.2.10/31", "2001:db8::1/128"}, watchertest.Next(t, w))
		assert.NoError(t, w.Stop())
	})
}
