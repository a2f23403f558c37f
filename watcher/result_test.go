package watcher_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/watcher"
	"github.com/cidrwatch/cidrwatch/watcher/watchertest"
)

// slowToStop returns a source of 7 whose shutdown takes an hour, and its stage.
func slowToStop() (ints, *watcher.Stage[int]) {
	w, stage := manual[int]("source")
	stage.Emit(7)
	stage.Go(func(ctx context.Context) error {
		<-ctx.Done()
		<-time.After(time.Hour)
		return nil
	})
	return w, stage
}

// failsOnStopping returns a source of 7 that ends with err when it is killed.
func failsOnStopping(err error) ints {
	return watcher.Func("stream", func(ctx context.Context, s *watcher.Stage[int]) error {
		s.Emit(7)
		<-ctx.Done()
		return err
	})
}

func TestAnInputThatIsSlowToStopLeavesNoFrozenView(t *testing.T) {
	for name, wrap := range stateParts() {
		bubble(t, "through "+name, func(t *testing.T) {
			source, stage := slowToStop()
			latest := watcher.Hold(watcher.Combine(failsOnStopping(errors.New("closed")), wrap(source)))
			synctest.Wait()
			stage.Kill(errBoom)
			synctest.Wait()
			_, ok := latest.Load()
			assert.False(t, ok)
			assert.ErrorIs(t, latest.Wait(), errBoom, "the other input's error came sooner, but is not the cause")
		})
	}
	bubble(t, "a Sync denies at once", func(t *testing.T) {
		source, stage := slowToStop()
		g := new(target)
		s := watcher.Sync(watcher.MaxStale(source, time.Second), g, watcher.SyncOptions{DenyOnFailure: true})
		synctest.Wait()
		stage.SetTrouble("", errBoom)
		advance(time.Second)
		assert.Equal(t, []string{"7", "0"}, g.take())
		assert.ErrorIs(t, s.Wait(), watcher.ErrStale)
	})
	bubble(t, "a Restart reports trouble", func(t *testing.T) {
		source, stage := slowToStop()
		w := watcher.Restart("restart", inTurn(source), watcher.Backoff{})
		synctest.Wait()
		failedAt := time.Now()
		stage.Kill(errBoom)
		advance(time.Second)
		assert.Equal(t, failedAt, troubles(w)[0].Since)
		assert.NoError(t, catacomb.Stop(w))
	})
}

func TestAnErrorThatComesOfStoppingDeniesNobody(t *testing.T) {
	for name, wrap := range stateParts() {
		bubble(t, name, func(t *testing.T) {
			g := new(target)
			s := watcher.Sync(wrap(failsOnStopping(errBoom)), g, watcher.SyncOptions{DenyOnFailure: true})
			synctest.Wait()
			_ = catacomb.Stop(s) // which error it gives is tested elsewhere
			assert.Equal(t, []string{"7"}, g.take())
		})
	}
}

func TestTheHostsCancellationDoesNotHideTheCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		group, cancel := context.WithCancel(t.Context())
		failing := watcher.Func("database", func(context.Context, *watcher.Stage[int]) error {
			cancel()
			<-time.After(time.Second)
			return errBoom
		})
		cancelled := watcher.Func("queue", func(context.Context, *watcher.Stage[int]) error {
			<-group.Done()
			return group.Err()
		})
		assert.ErrorContains(t, watchertest.Fails(t, watcher.Combine(cancelled, failing), errBoom), "input 1: database: boom")
	})
}

// unkillable panics in Kill.
type unkillable struct{ *foreign[int] }

func (unkillable) Kill() { panic(errBoom) }

func TestAPanicInKillIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := unkillable{newForeign[int]()}
		defer w.end(nil)
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		assert.ErrorIs(t, watcher.Run(ctx, w), errBoom)
		assert.ErrorIs(t, catacomb.Stop(watcher.Group("root", w)), errBoom)
		assert.ErrorIs(t, catacomb.Stop(watcher.Map(w, identity)), errBoom)
	})
}
