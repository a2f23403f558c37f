package watcher_test

import (
	"errors"
	"log/slog"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/watcher"
	"github.com/cidrwatch/cidrwatch/watcher/watchertest"
)

type (
	rows  = map[int]int
	delta = watcher.Delta[int, int]
)

var errBoom = errors.New("boom")

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	os.Exit(m.Run())
}

// bubble runs a subtest in fake time. It fails if a goroutine is left.
func bubble(t *testing.T, name string, body func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, body) })
}

// advance lets d of fake time pass, and everything settle.
func advance(d time.Duration) {
	<-time.After(d)
	synctest.Wait()
}

// running stops w when the test ends, and checks that it stops cleanly.
func running[W catacomb.Worker](t *testing.T, w W) W {
	t.Cleanup(func() { watchertest.Stop(t, w) })
	return w
}

// offered returns the event on offer once everything has settled. No time passes.
func offered[T any](t *testing.T, w watcher.Watcher[T]) T {
	t.Helper()
	synctest.Wait()
	select {
	case event, ok := <-w.Changes():
		if !ok {
			t.Fatalf("the watcher ended: %v", w.Wait())
		}
		return event
	default:
		t.Fatalf("there is no event:\n%v", catacomb.Inspect(w))
		panic("unreachable")
	}
}

// silent checks that there is no event once everything has settled.
func silent[T any](t *testing.T, w watcher.Watcher[T]) {
	t.Helper()
	synctest.Wait()
	watchertest.Quiet(t, w, 0)
}

// offeredDelta checks the delta on offer.
func offeredDelta(t *testing.T, w watcher.Watcher[delta], changed rows, removed ...int) {
	t.Helper()
	d := offered(t, w)
	if len(changed)+len(d.Changed) > 0 {
		require.Equal(t, changed, d.Changed)
	}
	require.ElementsMatch(t, removed, d.Removed)
}

func troubles(w catacomb.Worker) []catacomb.Trouble {
	synctest.Wait()
	return catacomb.Inspect(w).AllTroubles()
}

func same[T comparable](a, b T) bool { return a == b }
func identity[T any](v T) (T, error) { return v, nil }

// foreign is a watcher written without this package. It never closes its
// channel by itself.
type foreign[T any] struct {
	ch   chan T
	done chan struct{}
	once sync.Once
	err  error
}

func newForeign[T any]() *foreign[T] { return &foreign[T]{ch: make(chan T), done: make(chan struct{})} }

func (f *foreign[T]) Changes() <-chan T { return f.ch }
func (f *foreign[T]) Kill()             { f.end(nil) }

func (f *foreign[T]) Wait() error {
	<-f.done
	return f.err
}

func (f *foreign[T]) end(err error) {
	f.once.Do(func() {
		f.err = err
		close(f.done)
	})
}

func (f *foreign[T]) ended() bool {
	select {
	case <-f.done:
		return true
	default:
		return false
	}
}

// manual returns a source, and its stage for the test to drive.
func manual[T any](name string) (watcher.Watcher[T], *watcher.Stage[T]) {
	var stage *watcher.Stage[T]
	w := watcher.New(name, func(s *watcher.Stage[T]) error {
		stage = s
		return nil
	})
	return w, stage
}
