package catacomb_test

import (
	"fmt"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/juju/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gopkg.in/tomb.v2"

	"github.com/cidrwatch/cidrwatch/catacomb"
)

func TestAnyReturnFromWorkStartsTheShutdown(t *testing.T) {
	for _, want := range []error{nil, errFirst} {
		bubble(t, fmt.Sprint(want), func(t *testing.T) {
			c := newChild()
			p := start(t, "", func(*parent) error { return want }, c)
			assert.Equal(t, want, p.Wait())
			assert.True(t, closed(c.killed))
		})
	}
	bubble(t, "Goexit", func(t *testing.T) {
		p := start(t, "", func(*parent) error { runtime.Goexit(); return nil }, newChild())
		assert.ErrorContains(t, p.Wait(), "Goexit")
	})
}

func TestDeadWaitsForWorkAndEveryChild(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, release := newChild(), make(chan struct{})
		c.stubborn = true
		p := start(t, "", func(*parent) error { <-release; return nil }, c)
		assert.Equal(t, tomb.ErrStillAlive, p.Err())
		assert.False(t, closed(p.Dying()))

		p.Kill()
		assert.NoError(t, p.Err())
		assert.True(t, closed(p.Dying()))
		assert.True(t, closed(c.killed), "children are killed without waiting for Work")
		close(release)
		assert.False(t, closed(p.Dead()))
		c.end(nil)
		assert.True(t, closed(p.Dead()))
	})
}

func TestChildren(t *testing.T) {
	bubble(t, "an error kills the parent and the siblings", func(t *testing.T) {
		a, b := newChild(), newChild()
		b.stopErr = errSecond
		p := start(t, "", nil, a)
		require.NoError(t, p.Add(b))
		a.end(errFirst)
		assert.Equal(t, errFirst, p.Wait())
	})
	bubble(t, "an error while stopping replaces a clean result", func(t *testing.T) {
		c := newChild()
		c.stopErr = errFirst
		assert.Equal(t, errFirst, catacomb.Stop(start(t, "", nil, c)))
	})
	bubble(t, "a clean exit is forgotten", func(t *testing.T) {
		p := start(t, "", nil)
		for range 1000 {
			c := newChild()
			require.NoError(t, p.Add(c))
			c.end(nil)
		}
		assert.False(t, closed(p.Dying()))
		assert.Empty(t, p.Report().Children)
		assert.NoError(t, catacomb.Stop(p))
	})
	bubble(t, "each costs one goroutine", func(t *testing.T) {
		p := start(t, "", nil)
		synctest.Wait()
		before := runtime.NumGoroutine()
		for range 1000 {
			require.NoError(t, p.Add(newChild()))
		}
		synctest.Wait()
		assert.LessOrEqual(t, runtime.NumGoroutine()-before, 1000)
		assert.NoError(t, catacomb.Stop(p))
	})
	bubble(t, "one may be added twice", func(t *testing.T) {
		c := newChild()
		p := start(t, "", nil, c, c)
		assert.NoError(t, catacomb.Stop(p))
	})
}

func TestAddAlwaysTakesOwnership(t *testing.T) {
	bubble(t, "too late", func(t *testing.T) {
		p := start(t, "", nil)
		require.NoError(t, catacomb.Stop(p))
		clean, failing := newChild(), newChild()
		failing.stopErr = errFirst
		assert.Equal(t, p.ErrDying(), p.Add(clean))
		assert.Equal(t, errFirst, p.Add(failing))
		assert.True(t, closed(clean.done))
		assert.NoError(t, p.Wait())
	})
	bubble(t, "never invoked", func(t *testing.T) {
		var site catacomb.Catacomb
		c := newChild()
		assert.ErrorContains(t, site.Add(c), "not been invoked")
		assert.ErrorContains(t, site.Wait(), "not been invoked")
		assert.True(t, closed(c.done))
	})
	bubble(t, "nil", func(t *testing.T) {
		p := start(t, "", nil)
		assert.ErrorIs(t, p.Add(nil), errors.NotValid)
		assert.NoError(t, catacomb.Stop(p))
	})
	bubble(t, "racing with Kill", func(t *testing.T) {
		for range 200 {
			p := start(t, "", nil)
			children := []*child{newChild(), newChild(), newChild()}
			var adders sync.WaitGroup
			for _, c := range children {
				adders.Go(func() { _ = p.Add(c) })
			}
			adders.Go(p.Kill)
			adders.Wait()
			require.NoError(t, p.Wait())
			for _, c := range children {
				require.True(t, closed(c.done))
			}
		}
	})
}

func TestInvokeAlwaysTakesOwnership(t *testing.T) {
	work := func() error { return nil }
	for cause, spoil := range map[string]func(*catacomb.Plan){
		"nil Site":        func(p *catacomb.Plan) { p.Site = nil },
		"nil Work":        func(p *catacomb.Plan) { p.Work = nil },
		"nil Init item 1": func(p *catacomb.Plan) { p.Init = append(p.Init, nil) },
	} {
		bubble(t, cause, func(t *testing.T) {
			c := newChild()
			plan := catacomb.Plan{Site: new(catacomb.Catacomb), Work: work, Init: []catacomb.Worker{c}}
			require.NoError(t, plan.Validate())
			spoil(&plan)
			err := catacomb.Invoke(plan)
			assert.ErrorIs(t, err, errors.NotValid)
			assert.ErrorContains(t, err, cause)
			assert.True(t, closed(c.done))
		})
	}
	bubble(t, "a site in use", func(t *testing.T) {
		p, c := start(t, "", nil), newChild()
		err := catacomb.Invoke(catacomb.Plan{Site: &p.Catacomb, Work: work, Init: []catacomb.Worker{c}})
		assert.ErrorContains(t, err, "already been invoked")
		assert.True(t, closed(c.done))
		assert.False(t, closed(p.Dying()), "the first plan runs on")
		assert.NoError(t, catacomb.Stop(p))
	})
	bubble(t, "a site that is already killed", func(t *testing.T) {
		var site catacomb.Catacomb
		site.Kill(errFirst)
		c := newChild()
		require.NoError(t, catacomb.Invoke(catacomb.Plan{Site: &site, Work: work, Init: []catacomb.Worker{c}}))
		assert.Equal(t, errFirst, site.Wait())
		assert.True(t, closed(c.done))
	})
}

// tombWorker is a worker of the kind that is written without this package.
type tombWorker struct{ tomb.Tomb }

func (w *tombWorker) Kill() { w.Tomb.Kill(nil) }

func TestAWorkerOnATombFits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := new(tombWorker)
		w.Go(func() error {
			<-w.Dying()
			return tomb.ErrDying
		})
		assert.NoError(t, catacomb.Stop(start(t, "", nil, w)))
		assert.True(t, closed(w.Dead()))
	})
}
