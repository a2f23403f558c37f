// Package watchertest has assertions for tests that use watchers, a [Target] that records
// and fails, and a conformance suite for the authors of new ones.
//
// The assertions work in real time and in a testing/synctest bubble, where
// waiting costs nothing. Each gives up after a minute.
package watchertest

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/watcher"
)

const patience = time.Minute

// Next returns the next event of w. It fails the test if w ends, or stays
// silent.
func Next[T any](tb testing.TB, w watcher.Watcher[T]) T {
	tb.Helper()
	return Await(tb, w, func(T) bool { return true })
}

// Await reads the events of w until one satisfies done, and returns it. It fails
// the test if w ends, or no such event comes.
func Await[T any](tb testing.TB, w watcher.Watcher[T], done func(event T) bool) T {
	tb.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var last T
	for seen := 0; ; seen++ {
		event, err := watcher.Next(ctx, w)
		if err != nil {
			tb.Fatalf("still waiting after %d events, the last being %v: %v\n%v", seen, last, err, catacomb.Inspect(w))
		}
		if done(event) {
			return event
		}
		last = event
	}
}

// Quiet fails the test if w has an event or ends within d.
func Quiet[T any](tb testing.TB, w watcher.Watcher[T], d time.Duration) {
	tb.Helper()
	var (
		event T
		open  bool
	)
	select {
	case event, open = <-w.Changes():
	case <-time.After(d):
		select {
		case event, open = <-w.Changes():
		default:
			return
		}
	}
	if !open {
		tb.Fatalf("the watcher ended: %v", wait(tb, w))
	}
	tb.Fatalf("unexpected event: %v", event)
}

// AwaitTroubles waits until the troubles in the tree of root satisfy done, and
// returns them.
func AwaitTroubles(tb testing.TB, root catacomb.Worker, done func([]catacomb.Trouble) bool) []catacomb.Trouble {
	tb.Helper()
	w := watcher.Troubles(root)
	defer Stop(tb, w)
	return Await(tb, w, done)
}

// Stop kills w, and fails the test unless it stops cleanly.
func Stop(tb testing.TB, w catacomb.Worker) {
	tb.Helper()
	w.Kill()
	if err := wait(tb, w); err != nil {
		tb.Errorf("it did not stop cleanly: %v", err)
	}
}

// Fails waits for w to end by itself, and returns its error. It fails the test
// unless that error is, or wraps, cause.
func Fails(tb testing.TB, w catacomb.Worker, cause error) error {
	tb.Helper()
	err := wait(tb, w)
	if err == nil || !errors.Is(err, cause) {
		tb.Fatalf("it ended with %v, want %v", err, cause)
	}
	return err
}

func wait(tb testing.TB, w catacomb.Worker) error {
	tb.Helper()
	result := make(chan error, 1)
	go func() { result <- w.Wait() }()
	select {
	case err := <-result:
		return err
	case <-time.After(patience):
		report := catacomb.Inspect(w)
		w.Kill()
		tb.Fatalf("it has not ended:\n%v", report)
		return nil
	}
}
