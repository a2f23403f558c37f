package syncer

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/internal/compact"
	"github.com/cidrwatch/cidrwatch/internal/faults"
	"github.com/cidrwatch/cidrwatch/watcher/internal/backoff"
	"github.com/cidrwatch/cidrwatch/watcher/internal/engine"
)

const (
	driftSubject = "drift watch"

	// soundWatch is how long a drift watch must last to be taken to work.
	soundWatch = 5 * time.Second
)

// Link is what one target reaches of its Sync, through the context of a call.
type Link struct {
	node    *engine.Node
	subject string // of the key, if there is one
	backoff backoff.Backoff
	drifted func()
	repairs *atomic.Int64
	queue   *observerQueue

	mu            sync.Mutex
	closed        bool
	watching      context.Context // made for the first drift watch
	stopWatching  func()
	watchFailures backoff.Failures
	warnings      compact.Map[string, struct{}] // their subjects
	observers     []Observer
}

type linkKey struct{}

// LinkOf returns the link of the call that ctx was made for, or nil outside a Sync.
func LinkOf(ctx context.Context) *Link {
	k, _ := ctx.Value(linkKey{}).(*Link)
	return k
}

// close ends the target's drift watches and its warnings.
func (k *Link) close() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.closed = true; k.stopWatching != nil {
		k.stopWatching()
	}
	for subject := range k.warnings.Take() {
		k.node.SetTrouble(subject, nil, time.Time{})
	}
}

// Repaired counts and logs a repair.
func (k *Link) Repaired(what string) {
	k.repairs.Add(1)
	log := catacomb.Logger(k.node.Catacomb())
	if k.subject != "" {
		log = log.With("subject", k.subject)
	}
	log.Warn("repaired drift", "drift", what)
}

// Warn sets or ends a harmless trouble.
func (k *Link) Warn(subject string, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.warn(subject, err)
}

func (k *Link) warn(subject string, err error) {
	if subject = cmp.Or(subject, "target"); k.subject != "" {
		subject = k.subject + ": " + subject
	}
	switch {
	case k.closed:
		return
	case err == nil:
		k.warnings.Delete(subject)
	default:
		k.warnings.Set(subject, struct{}{})
	}
	k.node.SetTrouble(subject, errors.WithType(err, faults.ErrHarmless), time.Time{})
}

// WatchDrift is watcher.WatchDrift.
func (k *Link) WatchDrift(watch func(ctx context.Context, drifted func()) error) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.closed {
		return false
	}
	if k.watching == nil {
		k.watching, k.stopWatching = context.WithCancel(k.node.Context())
	}
	ctx, failuresBefore := k.watching, k.watchFailures
	return k.node.Go(func() error {
		sound := time.AfterFunc(soundWatch, func() { k.watchWorks(failuresBefore) })
		err := watch(ctx, k.drifted)
		if sound.Stop(); ctx.Err() == nil && backoff.Sleep(ctx, k.watchEnded(err)) {
			k.drifted()
		}
		return nil
	})
}

// watchWorks ends the trouble of earlier watches, unless another has failed since.
func (k *Link) watchWorks(failuresBefore backoff.Failures) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.watchFailures == failuresBefore {
		k.watchFailures = 0
		k.warn(driftSubject, nil)
	}
}

// watchEnded returns the pause before the resync that follows the end of a watch.
func (k *Link) watchEnded(err error) time.Duration {
	if err == nil {
		return k.backoff.Delay(1)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.warn(driftSubject, err)
	pause, _ := k.watchFailures.Add(k.backoff, 0, backoff.AdviceOf(err))
	return pause
}

// observerGrace is how long a Sync that ends waits for its observers.
const observerGrace = 5 * time.Second

// Observer is an observed target of any type.
type Observer interface {
	Removed(link *Link, start time.Time, err error)
}

// AddObserver has o told when the target is removed, which is no call to it.
func (k *Link) AddObserver(o Observer) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !slices.Contains(k.observers, o) {
		k.observers = append(k.observers, o)
	}
}

func (k *Link) removed(start time.Time, err error) {
	k.mu.Lock()
	observers := k.observers
	k.mu.Unlock()
	for _, o := range observers {
		o.Removed(k, start, err)
	}
}

// observerQueue runs the observers of a Sync, on one goroutine, which starts when
// first needed. It is not a task of the stage, which would wait for ever for a stuck observer.
type observerQueue struct {
	mu      sync.Mutex
	waiting []func()
	ending  bool          // the Sync has ended, so the goroutine ends when nothing waits
	changed sync.Cond     // signals a change of waiting or ending
	idle    chan struct{} // nil unless the goroutine runs, and closed when it ends
}

// Tell runs tell on the goroutine of the Sync's observers.
func (k *Link) Tell(tell func()) {
	q := k.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.waiting = append(q.waiting, tell); q.idle != nil {
		q.changed.Signal()
		return
	}
	q.changed.L, q.idle = &q.mu, make(chan struct{})
	go q.run(k.node, q.idle)
}

func (q *observerQueue) run(n *engine.Node, idle chan struct{}) {
	defer close(idle)
	for batch := q.take(); batch != nil; batch = q.take() {
		for _, tell := range batch {
			n.Try(func() error { return engine.Prefixed("observer", catacomb.Try(func() error { tell(); return nil })) })
		}
	}
}

// take waits for calls to make. If it returns none, the goroutine must end.
func (q *observerQueue) take() (batch []func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.waiting == nil && !q.ending {
		q.changed.Wait()
	}
	if batch, q.waiting = q.waiting, nil; batch == nil {
		q.idle = nil
	}
	return batch
}

// end lets the observers hear what waits, for up to observerGrace.
func (q *observerQueue) end() {
	q.mu.Lock()
	q.ending = true
	q.changed.Signal()
	idle := q.idle
	q.mu.Unlock()
	if idle == nil {
		return
	}
	select {
	case <-idle:
	case <-time.After(observerGrace):
	}
}
