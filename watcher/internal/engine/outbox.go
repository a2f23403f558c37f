package engine

import (
	"sync"
	"sync/atomic"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/internal/compact"
)

// Outbox is how every event is delivered: through a channel with room for one. A
// writer takes back the event that is still unread, folds it into the new one, and
// offers the result. So a write never blocks and needs no goroutine.
type Outbox[T any] struct {
	port
	ch     chan T
	policy Policy[T]
	Ready  atomic.Bool // an event has been offered, or the stage says so itself

	newBuffer func() Buffer[T]
	buffer    Buffer[T] // the events that a pause keeps, if any
}

// Policy returns the event to offer, if any, given the next one and the one that
// was taken back, if recalled. Whole says that next is the whole truth.
type Policy[T any] = func(next T, whole bool, unread T, recalled bool) (T, bool)

// Buffer adds up events that no policy has seen yet.
type Buffer[T any] interface {
	Add(next T, whole bool)
	Sum() (event T, whole bool)
}

// port is the part of an outbox that does not depend on the event type: all that
// waits for the reader beside the event.
type port struct {
	node   *Node
	outbox interface {
		offerKept(cause span)
		closeChannel()
	}
	reader atomic.Pointer[Input] // nil unless a stage follows this one

	oldest     atomic.Uint64 // of the writes that the reader has yet to take
	oldestKept atomic.Uint64 // of those that a pause keeps from it
	sent       atomic.Uint64 // the newest write that has ever been among either

	mu             sync.Mutex
	newest         stamp // of the writes that the reader has been offered
	news, keptNews compact.Map[troubleKey, trouble]
	endedAt        stamp
	offered        int                             // the events that have been read, or still can be
	fanOut         func(troubleKey, trouble, span) // nil unless the stage is a hub
	subject        string                          // see ConfineTrouble
}

// handover is what a reader takes from a port, beside the event.
type handover struct {
	writes  span
	news    news
	endedAt stamp
}

// Changes returns the channel.
func (o *Outbox[T]) Changes() <-chan T { return o.ch }

// SetPolicy replaces the policy. Call it before the first Put.
func (o *Outbox[T]) SetPolicy(policy Policy[T]) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.policy = policy
}

// Put offers what the policy makes of next. A writer that knows a quicker one may give that.
func (o *Outbox[T]) Put(next T, whole bool, quicker Policy[T]) {
	if o.put(next, whole, quicker) {
		o.notify()
	} else {
		o.activate()
	}
}

// put reports whether the reader has something to take.
func (o *Outbox[T]) put(next T, whole bool, policy Policy[T]) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.endedAt != 0 {
		return false
	}
	cause := o.node.cause()
	if !o.keeps(cause) {
		o.offer(next, whole, policy, cause)
		return o.oldest.Load() != 0
	}
	if o.buffer == nil {
		o.buffer = o.newBuffer()
	}
	o.buffer.Add(next, whole)
	return false
}

func (o *Outbox[T]) offer(next T, whole bool, policy Policy[T], cause span) {
	event, recalled := o.receive()
	if recalled {
		o.offered--
	}
	if policy == nil {
		policy = o.policy
	}
	event, ok := policy(next, whole, event, recalled)
	if !ok && !recalled {
		raise(&o.node.progress.filtered, cause.newest)
		return
	}
	if o.stamp(cause); ok {
		o.offered++
		o.Ready.Store(true)
		o.ch <- event
	}
}

func (o *Outbox[T]) offerKept(cause span) {
	if buffer := o.buffer; buffer != nil {
		o.buffer = nil
		event, whole := buffer.Sum()
		o.offer(event, whole, nil, cause)
	}
}

func (o *Outbox[T]) closeChannel() {
	close(o.ch)
	o.policy = nil
}

// receive returns the unread event, if there is one.
func (o *Outbox[T]) receive() (event T, ok bool) {
	select {
	case event, ok = <-o.ch:
	default:
	}
	return event, ok
}

// Stop ends the stage cleanly, and withdraws the unread event.
func (o *Outbox[T]) Stop() {
	at := o.node.unsent()
	o.node.moveHold(0, at)
	o.node.catacomb.Kill(nil)
	o.mu.Lock()
	if _, unread := o.receive(); unread || o.buffer != nil {
		at, o.buffer = older(at, o.pending()), nil
	}
	o.closeLocked(at)
	o.mu.Unlock()
	o.node.Kill(nil)
}

// pending returns the oldest write that the reader has yet to take.
func (p *port) pending() stamp {
	kept := p.oldestKept.Load()
	return older(kept, p.oldest.Load())
}

// stamp records that the reader has something to take. The caller holds p.mu.
func (p *port) stamp(cause span) {
	raise(&p.sent, cause.newest)
	p.newest = max(p.newest, cause.newest)
	p.oldest.Store(older(p.oldest.Load(), cause.oldest))
}

// keeps reports whether a pause keeps a write from the reader. If not, it offers what was
// kept before, which must go first. The caller holds p.mu.
func (p *port) keeps(cause span) bool {
	if in := p.reader.Load(); in != nil && in.paused(cause.oldest) {
		raise(&p.sent, cause.newest)
		p.oldestKept.Store(older(p.oldestKept.Load(), cause.oldest))
		// Either the end of the pause finds the input active, or this sees that end.
		if in.activate(); in.paused(cause.oldest) {
			return true
		}
	}
	p.releaseKept()
	return false
}

func (p *port) releaseKept() {
	kept := span{p.oldestKept.Load(), p.sent.Load()}
	if kept.oldest == 0 {
		return
	}
	p.stamp(kept)
	for key, t := range p.keptNews.Take() {
		addNews(&p.news, key, t, p.reader.Load())
	}
	p.oldestKept.Store(0)
	p.outbox.offerKept(kept)
}

// resume offers what a pause has kept. It may run the host's test of equality.
func (p *port) resume() {
	p.node.Try(func() error {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.releaseKept()
		return nil
	})
	if p.oldest.Load() != 0 {
		p.notify()
	}
}

// take empties the port. It first hands the stamps to keep, so that they are never
// out of sight. The caller holds p.mu.
func (p *port) take(keep func(span)) handover {
	h := handover{endedAt: p.endedAt}
	if oldest := p.oldest.Load(); oldest != 0 {
		h.writes = span{oldest, p.newest}
		keep(h.writes)
		p.oldest.Store(0)
	}
	if p.news.Len() > 0 {
		h.news = p.news.Take()
	}
	return h
}

// notify tells the reader that there is something to take.
func (p *port) notify() {
	if in := p.reader.Load(); in != nil {
		in.notify()
	}
}

func (p *port) activate() {
	if in := p.reader.Load(); in != nil {
		in.activate()
	}
}

func (p *port) close(at stamp) {
	p.mu.Lock()
	p.closeLocked(at)
	p.mu.Unlock()
	p.notify()
}

func (p *port) closeLocked(at stamp) {
	if p.endedAt == 0 {
		_ = catacomb.Try(func() error { p.releaseKept(); return nil }) // the stage ends in any case
		p.endedAt = at
		p.stamp(span{oldest: at})
		p.outbox.closeChannel()
	}
}
