package watchertest

import (
	"context"
	"errors"
	"fmt"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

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
	check := func(name string, steps func(*run[T, S])) {
		body := func(t *testing.T) {
			r := &run[T, S]{Fixture: suite.Start(t), t: t, suite: suite, view: newView(t)}
			defer r.finish()
			steps(r)
		}
		t.Run(name, func(t *testing.T) {
			if suite.RealTime {
				withLeakCheck(t, body)
			} else {
				synctest.Test(t, body) // which fails if a goroutine is left
			}
		})
	}
	check("the first event is the whole truth", (*run[T, S]).begin)
	check("each change is followed", (*run[T, S]).eachChange)
	check("a slow consumer blocks nobody and loses nothing", (*run[T, S]).slowConsumer)
	check("it converges beside a busy input", (*run[T, S]).busyInput)
	check("it stops at once", (*run[T, S]).stop)
	check("it stops with an event unread", (*run[T, S]).stopUnread)
	check("a failure gives its cause", (*run[T, S]).failure)
}

const lastState = 40

// run is one check of one fixture.
type run[T, S any] struct {
	Fixture[T]
	t     *testing.T
	suite Suite[T, S]
	view  func(T) S
	holds string // the state that the reader holds

	events []T
	texts  []string // of each event when it came
}

func (r *run[T, S]) want(n int) string { return r.suite.Format(r.suite.Want(n)) }

func (r *run[T, S]) take(event T) {
	r.events, r.texts = append(r.events, event), append(r.texts, fmt.Sprint(event))
	r.holds = r.suite.Format(r.view(event))
}

// pause is long enough for anything that is on its way to arrive.
func (r *run[T, S]) pause() time.Duration {
	if r.suite.RealTime {
		return 50 * time.Millisecond
	}
	return patience
}

func (r *run[T, S]) begin() {
	if r.suite.Late {
		Quiet(r.t, r.Watcher, r.pause())
		r.Set(0)
	}
	r.take(Next(r.t, r.Watcher))
	if r.holds != r.want(0) {
		r.t.Fatalf("the first event gives %s, want %s", r.holds, r.want(0))
	}
}

// reach reads until the reader holds state n.
func (r *run[T, S]) reach(n int) {
	r.t.Helper()
	if r.holds != r.want(n) {
		Await(r.t, r.Watcher, func(event T) bool {
			r.take(event)
			return r.holds == r.want(n)
		})
	}
}

// stay checks that the reader is left holding state n.
func (r *run[T, S]) stay(n int) {
	r.t.Helper()
	for quiet := time.After(r.pause()); ; {
		select {
		case event, ok := <-r.Watcher.Changes():
			if !ok {
				r.t.Fatalf("the watcher ended: %v", wait(r.t, r.Watcher))
			}
			r.take(event)
		case <-quiet:
			r.reach(n)
			return
		}
	}
}

func (r *run[T, S]) eachChange() {
	r.begin()
	for n := 1; n <= 5; n++ {
		r.Set(n)
		r.reach(n)
	}
	r.stay(5)
}

// setAll goes through every state on another goroutine, and closes the result
// when it has.
func (r *run[T, S]) setAll() <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		for n := 1; n <= lastState; n++ {
			r.Set(n)
		}
	}()
	return done
}

func (r *run[T, S]) slowConsumer() {
	r.begin()
	select {
	case <-r.setAll():
	case <-time.After(lastState * patience):
		r.t.Fatal("Set is blocked by the consumer")
	}
	<-time.After(r.pause())
	before := len(r.events)
	r.reach(lastState)
	if n := len(r.events) - before; n > 1 && !r.suite.RealTime {
		r.t.Errorf("it took %d events to catch up: they queue, and should coalesce", n)
	}
	r.stay(lastState)
}

func (r *run[T, S]) busyInput() {
	r.begin()
	done := r.setAll()
	defer func() { <-done }()
	r.reach(lastState)
	<-done
	r.stay(lastState)
}

func (r *run[T, S]) stop() {
	Stop(r.t, r.Watcher)
	r.closed()
	Stop(r.t, r.Watcher) // a second time is harmless
}

func (r *run[T, S]) stopUnread() {
	r.begin()
	r.Set(1)
	<-time.After(r.pause())
	r.stop()
}

func (r *run[T, S]) failure() {
	if r.Fail == nil {
		r.t.Skip("the fixture has no Fail")
	}
	r.begin()
	cause := errors.New("the suite's failure")
	r.Fail(cause)
	_ = Fails(r.t, r.Watcher, cause)
	if len(r.Watcher.Changes()) == 1 {
		r.take(Next(r.t, r.Watcher)) // what it emitted before the failure may still be on offer
	}
	r.closed()
	r.Watcher.Kill()
	_ = Fails(r.t, r.Watcher, cause) // the result is final
}

func (r *run[T, S]) closed() {
	r.t.Helper()
	select {
	case event, ok := <-r.Watcher.Changes():
		if ok {
			r.t.Errorf("after its end it offers %v", event)
		}
	default:
		r.t.Error("after its end the channel is still open")
	}
}

// finish stops the watcher, and checks that no event was modified after it was
// delivered.
func (r *run[T, S]) finish() {
	r.Watcher.Kill()
	_ = wait(r.t, r.Watcher) // the check has judged the result
	for i, event := range r.events {
		if now := fmt.Sprint(event); now != r.texts[i] {
			r.t.Errorf("event %d was %s, and has become %s", i, r.texts[i], now)
		}
	}
}

var leakChecks atomic.Int64

// withLeakCheck runs body, and fails the test if a goroutine that it started is
// still in a catacomb or a watcher after the test's cleanups. Goroutines are
// traced by a profiler label, which they inherit, so parallel tests do not
// disturb it.
func withLeakCheck(t *testing.T, body func(*testing.T)) {
	id := strconv.FormatInt(leakChecks.Add(1), 10)
	t.Cleanup(func() {
		// A goroutine takes a moment to go after its last statement.
		left, start := labelled(id), time.Now()
		for ; left != "" && time.Since(start) < patience; left = labelled(id) {
			<-time.After(time.Millisecond)
		}
		if left != "" {
			t.Errorf("goroutines are left:\n%s", left)
		}
	})
	pprof.Do(context.Background(), pprof.Labels("watchertest", id), func(context.Context) { body(t) })
}

func labelled(id string) string {
	var profile, left strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a Builder cannot fail
	for stack := range strings.SplitSeq(profile.String(), "\n\n") {
		ours := strings.Contains(stack, "cidrwatch/catacomb.") || strings.Contains(stack, "cidrwatch/watcher.")
		if ours && strings.Contains(stack, `"watchertest":"`+id+`"`) {
			left.WriteString(stack + "\n\n")
		}
	}
	return left.String()
}
