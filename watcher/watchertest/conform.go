package watchertest

import (
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/cidrwatch/cidrwatch/watcher"
)

// Fixture is a running watcher of events T, and the means to drive it.
type Fixture[T any] struct {
	// Watcher is the watcher under test. The suite stops it.
	Watcher watcher.Watcher[T]

	// Set makes state n the truth, and must not wait for a reader. The suite
	// counts up from 0, to 40 at most.
	Set func(n int)

	// Fail makes an input fail with err. Leave it nil if that cannot be done.
	Fail func(err error)
}

// Suite describes a watcher whose events are T and whose state is S: the same
// type for [Conform], a Delta and a map for [ConformRows].
type Suite[T, S any] struct {
	// Start returns a new fixture whose truth is state 0. It is called for each
	// check, and tidies up through t.Cleanup.
	Start func(t *testing.T) Fixture[T]

	// Want returns state n. Rows should come and go as n grows.
	Want func(n int) S

	// Format writes a state so that two are equal if their texts are. The
	// default is fmt.Sprint.
	Format func(S) string

	// Late says that a new fixture is not ready until Set(0).
	Late bool

	// RealTime runs the checks outside a testing/synctest bubble, for a watcher
	// that uses files or the network.
	RealTime bool
}

// Conform checks that a watcher of states keeps the contract of package watcher.
func Conform[T any](t *testing.T, suite Suite[T, T]) {
	t.Helper()
	conform(t, suite, func(*testing.T) func(T) T { return func(event T) T { return event } })
}

// ConformRows is [Conform] for a watcher of deltas.
func ConformRows[K comparable, V any](t *testing.T, suite Suite[watcher.Delta[K, V], map[K]V]) {
	t.Helper()
	conform(t, suite, func(t *testing.T) func(watcher.Delta[K, V]) map[K]V {
		rows := make(map[K]V)
		return func(d watcher.Delta[K, V]) map[K]V {
			for _, key := range d.Removed {
				if _, both := d.Changed[key]; both {
					t.Errorf("%v is both changed and removed", key)
				}
			}
			d.ApplyTo(rows)
			return rows
		}
	})
}

// conform runs each check. newView returns the function that takes in an event
// and gives the state that its reader then holds.
func conform[T, S any](t *testing.T, suite Suite[T, S], newView func(*testing.T) func(T) S) {
	t.Helper()
	if suite.Format == nil {
		suite.Format = func(state S) string { return fmt.Sprint(state) }
	}
	for _, check := range checks[T, S]() {
		body := func(t *testing.T) {
			r := &run[T, S]{t: t, suite: suite, view: newView(t)}
			r.Fixture = suite.Start(t)
			defer r.finish()
			check.run(r)
		}
		t.Run(check.name, func(t *testing.T) {
			if suite.RealTime {
				withLeakCheck(t, body)
			} else {
				synctest.Test(t, body) // which fails if a goroutine is left
			}
		})
	}
}
