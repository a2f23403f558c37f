package watcher

import "sync"

// outbox is how every event in this package is delivered: through a channel
// with room for one. A writer takes back the event that is still unread, folds
// it into the new one, and offers the result.
//
// So a write never blocks and needs no goroutine, and once it has returned, no
// older event is on offer.
type outbox[T any] struct {
	mu     sync.Mutex
	ch     chan T
	policy policy[T]
	closed bool
	ready  bool // an event has been offered
}

// policy decides what an outbox offers.
type policy[T any] interface {
	// fold returns the event to offer, if any, given the next one and the one
	// that was taken back, if recalled. Whole says that next is the whole truth.
	fold(next T, whole bool, unread T, recalled bool) (T, bool)
}

func newOutbox[T any]() *outbox[T] {
	o := &outbox[T]{ch: make(chan T, 1), policy: replacing[T]{}}
	if kind, ok := asDelta[T](); ok {
		o.policy = kind.newPolicy()
	}
	return o
}

func (o *outbox[T]) put(next T, whole bool) {
	o.swap(func(unread T, recalled bool) (T, bool) { return o.policy.fold(next, whole, unread, recalled) })
}

// swap takes back the unread event, and offers what fold makes of it.
func (o *outbox[T]) swap(fold func(unread T, recalled bool) (T, bool)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return
	}
	if event, ok := fold(o.take()); ok {
		o.ready = true
		o.ch <- event
	}
}

// take returns the unread event, if there is one.
func (o *outbox[T]) take() (event T, ok bool) {
	select {
	case event, ok = <-o.ch:
	default:
	}
	return event, ok
}

func (o *outbox[T]) isReady() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.ready
}

// close withdraws the unread event and closes the channel.
func (o *outbox[T]) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.closed {
		o.take()
		close(o.ch)
		o.closed, o.policy = true, nil
	}
}

// replacing is the policy for states: the newest wins.
type replacing[T any] struct{}

func (replacing[T]) fold(next T, _ bool, _ T, _ bool) (T, bool) { return next, true }

// differing is the policy for states that must differ from the one that the
// reader last took. A to B and back to A, unread, is no event.
type differing[T any] struct {
	equal             func(a, b T) bool
	offered, taken    T
	onOffer, anyTaken bool
}

func (d *differing[T]) fold(next T, _ bool, _ T, recalled bool) (T, bool) {
	if d.onOffer && !recalled {
		d.taken, d.anyTaken = d.offered, true
	}
	d.offered, d.onOffer = next, !d.anyTaken || !d.equal(d.taken, next)
	if !d.onOffer {
		d.taken = next // later states may be cheaper to compare with this one
	}
	return next, d.onOffer
}
