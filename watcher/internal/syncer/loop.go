// Package syncer is the loop behind watcher.SyncRows, and behind watcher.Sync, which is
// the same with one key.
//
// The stage's handlers only note each key's newest value in its job, so a slow target never
// holds up the input. A fixed number of goroutines make the calls. After each change a job
// goes to the lane that its state calls for, and the scheduler chooses among the lanes.
package syncer

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/internal/compact"
	"github.com/cidrwatch/cidrwatch/watcher/internal/backoff"
	"github.com/cidrwatch/cidrwatch/watcher/internal/engine"
)

// Target is watcher.Target.
type Target[V any] interface {
	Apply(ctx context.Context, value V) error
}

// Config is watcher.SyncRowsConfig, with its defaults filled in.
type Config[K comparable, V any] struct {
	Name            string
	Timeout, Resync time.Duration
	Backoff         backoff.Backoff
	DenyOnFailure   bool
	Parallel        int

	Only    Target[V] // the target of a plain Sync, which has none of the next four
	Target  func(context.Context, K) (Target[V], error)
	Remove  func(context.Context, K) error
	List    func(context.Context) (map[K]Target[V], error)
	Deny    func(K) V
	Subject func(K) string

	Node  *engine.Node           // the stage that the loop runs in
	Input catacomb.Worker        // the watcher that it follows
	Ready func()                 // is called once, when the first event has been applied
	Stale func() map[string]bool // the subjects of the input's troubles, but for harmless ones
}

// Loop keeps targets equal to the values that it is given.
type Loop[K comparable, V any] struct {
	Config[K, V]
	observers observerQueue

	mu      sync.Mutex
	jobs    compact.Map[K, *job[K, V]]
	only    *job[K, V] // that of a plain Sync
	listing *job[K, V] // the search for leftover targets, which is paced like a key
	ended   map[K]bool // the keys that were forgotten while List ran
	sched   scheduler[*job[K, V]]
	counts  counts

	heard, ready bool  // the input has had its first event, and that has been applied
	failure      error // of the input
	lastTry      bool  // each job that is behind gets one more call
	done         bool  // no call is to start
	awaited      int   // the jobs that readiness waits for or, once the input has failed, the end does
	fatal        error

	// These are for the last tries.
	firstErr error
	progress time.Time
}

// New returns a loop, which makes no call until Run.
func New[K comparable, V any](cfg Config[K, V]) *Loop[K, V] {
	l := &Loop[K, V]{Config: cfg}
	l.sched.parallel, l.sched.idle.L = cfg.Parallel, &l.mu
	if cfg.Only != nil {
		l.only = l.jobOf(*new(K)) // it can deny even before the first event
	} else if cfg.List != nil {
		l.listing = newJob[K, V]("listing the targets")
	}
	return l
}

// Set takes in an event of a plain Sync.
func (l *Loop[K, V]) Set(value V) {
	l.update(func(now time.Time) { l.want(l.only, value, now) })
}

// SetRows takes in an event of rows.
func (l *Loop[K, V]) SetRows(changed map[K]V, removed []K) {
	l.update(func(now time.Time) {
		for key, value := range changed {
			j := l.jobOf(key)
			j.gone, j.kept = false, false
			l.want(j, value, now)
		}
		for _, key := range removed {
			if j := l.jobs.At(key); j != nil && !j.gone {
				j.gone = true
				l.deny(j, now)
			}
		}
		if !l.heard {
			l.listAgain(now)
		}
	})
}

func (l *Loop[K, V]) update(change func(now time.Time)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	change(now)
	l.heard = true
	l.checkAwaited()
	l.sched.advance(now)
}

// InputFailed starts the denial of every key, or else ends the ordinary calls.
func (l *Loop[K, V]) InputFailed(err error) {
	l.update(func(now time.Time) {
		if l.failure != nil {
			return
		}
		if l.failure = err; !l.DenyOnFailure {
			if l.stop(); l.Only == nil {
				l.sched.cancelAll(now) // or one that hangs would hold up the last tries of all
			}
			return
		}
		for _, j := range l.jobs.All() {
			l.deny(j, now)
		}
		l.listAgain(now)
	})
}

func (l *Loop[K, V]) denying() bool { return l.failure != nil && l.DenyOnFailure }

// checkAwaited acts once no job is awaited.
func (l *Loop[K, V]) checkAwaited() {
	switch {
	case l.awaited > 0:
	case l.denying() || l.lastTry:
		l.stop()
	case l.heard && !l.ready && l.failure == nil && !l.Node.Dying():
		l.ready = true
		l.Ready()
	}
}

func (l *Loop[K, V]) stop() {
	l.done = true
	l.sched.clear()
	l.sched.idle.Broadcast()
}

// Run makes the calls, and returns the result of the Sync. If the input has failed, each
// target that lacks what it should have gets one last try, which Kill does not cut short.
func (l *Loop[K, V]) Run(ctx context.Context) error {
	defer l.observers.end()
	context.AfterFunc(ctx, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if !l.lastTry {
			l.stop()
		}
	})
	l.serve(ctx)
	var failure error
	l.locked(func() {
		l.stop() // the function above may have yet to run
		failure = l.failure
	})
	if l.fatal != nil {
		l.Node.Kill(l.fatal)
	}
	// The input may have failed unnoticed: a Sync beside this one, on the same
	// source, can fail first and have their parent kill this one.
	if failure == nil {
		failure = catacomb.Stop(l.Input)
		if upstream := engine.NodeOf(l.Input); upstream == nil || !upstream.Failed() {
			return failure
		}
		l.InputFailed(engine.EndReason(failure))
	}
	var err error
	if ctx = context.WithoutCancel(ctx); l.DenyOnFailure {
		err = engine.Prefixed("could not deny", l.tryOnceMore(ctx))
	} else if l.fatal == nil {
		err = engine.Prefixed("could not apply the last value", l.tryOnceMore(ctx))
	}
	if err == nil {
		return failure
	}
	return fmt.Errorf("%w; and %s %w", engine.EndReason(catacomb.Stop(l.Input)), l.Name, err)
}

func (l *Loop[K, V]) tryOnceMore(ctx context.Context) error {
	l.locked(func() {
		l.done, l.lastTry, l.sched.strict, l.awaited, l.progress = false, true, true, 0, time.Now()
		for _, j := range l.jobs.All() {
			l.awaitLastTry(j)
		}
		if l.listing != nil && l.DenyOnFailure {
			l.awaitLastTry(l.listing)
		}
		l.checkAwaited()
	})
	l.serve(ctx)
	l.mu.Lock()
	defer l.mu.Unlock()
	behind := 0
	for _, j := range l.jobs.All() {
		if j.applied != j.version {
			behind++
		}
	}
	if l.firstErr != nil && behind > 1 {
		return fmt.Errorf("%w (and %d more)", l.firstErr, behind-1)
	}
	return l.firstErr
}

func (l *Loop[K, V]) awaitLastTry(j *job[K, V]) {
	if j.awaited = j.applied != j.version; j.awaited {
		l.awaited++
		l.schedule(j)
	}
}

// lastTryFailed gives up once only sick targets are left, and no call has succeeded for the
// Timeout. A server that hangs would otherwise hold up the end by that time for each key.
func (l *Loop[K, V]) lastTryFailed(j *job[K, V], err error, now time.Time) {
	err = engine.Prefixed(j.subject, err)
	if l.firstErr = cmp.Or(l.firstErr, err); l.sched.urgentWaiting() == 0 && now.Sub(l.progress) >= l.Timeout {
		l.stop()
	}
}

// serve makes calls until the loop is done. A panic ends the Sync.
func (l *Loop[K, V]) serve(ctx context.Context) {
	var callers sync.WaitGroup
	for range l.Parallel {
		callers.Go(func() {
			defer l.locked(l.stop)
			l.Node.Try(func() error { l.makeCalls(ctx); return nil })
		})
	}
	callers.Wait()
}

// makeCalls is the loop of one goroutine.
func (l *Loop[K, V]) makeCalls(ctx context.Context) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for !l.done && ctx.Err() == nil {
		now := time.Now()
		if next := l.sched.start(now); next != nil {
			l.attempt(ctx, next.job, now)
		} else {
			l.sched.advance(now)
			l.sched.idle.Wait()
		}
	}
}

func (l *Loop[K, V]) locked(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
}
