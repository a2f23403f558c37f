package engine

import (
	"slices"
	"sync"
	"sync/atomic"
)

// A stamp is the place of a write in the order of all writes. Zero is no write.
type stamp = uint64

// firstStamp is older than every write.
const firstStamp stamp = 1

var clock atomic.Uint64

func newStamp() stamp { return firstStamp + clock.Add(1) }

// older returns the older of two stamps, either of which may be zero.
func older(a, b stamp) stamp {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}

// raise makes s at least to.
func raise(s *atomic.Uint64, to stamp) {
	for old := s.Load(); old < to && !s.CompareAndSwap(old, to); {
		old = s.Load()
	}
}

// span covers the writes that something follows from.
type span struct{ oldest, newest stamp }

// progress says how far a stage has come with the writes upstream. A stamp that
// moves is stored in its new place before it leaves the old, and a scan upstream
// reads the places in the same order, so it misses none. One move goes the other way: see markRewired.
type progress struct {
	handling atomic.Uint64 // the oldest write that the running handler deals with
	writing  atomic.Uint64 // see BeginWrite
	held     atomic.Uint64 // the oldest of holds
	newest   atomic.Uint64 // the newest write taken in

	// filtered is the newest write that led to no event, here or upstream. A join must
	// still wait for its other effects: it may have undone an earlier write.
	filtered atomic.Uint64

	concurrent atomic.Bool // see EmitsFromTasks
	hasWaiters atomic.Bool

	mu      sync.Mutex
	holds   []stamp // in order
	waiters []*Node // the joins to wake when the stage moves on
}

// inHand returns the oldest write that is in the stage itself. A stamp moves from
// handling to held and back, so handling is read on both sides.
func (p *progress) inHand() stamp {
	return older(older(p.handling.Load(), p.held.Load()), older(p.handling.Load(), p.writing.Load()))
}

// cause returns the writes that an event which is emitted now follows from. Outside
// the handling of an input, the event is a write itself.
func (n *Node) cause() span {
	p := &n.progress
	if hub := n.hub.Load(); hub != nil && n.started.Load() {
		return hub.cause()
	} else if hub != nil { // a new subscriber is given what the hub has
		newest := max(hub.progress.newest.Load(), firstStamp)
		return span{newest, newest}
	}
	if w := p.writing.Load(); w != 0 {
		return span{w, w}
	}
	handling := p.handling.Load()
	oldest := older(handling, p.held.Load())
	if handling != 0 && !p.concurrent.Load() {
		return span{oldest, p.newest.Load()}
	}
	now := newStamp()
	return span{older(oldest, now), now}
}

// EmitsFromTasks says that an event may be emitted beside a handler, and have
// nothing to do with it. Each event then counts as newer than all before it.
func (n *Node) EmitsFromTasks() { n.progress.concurrent.Store(true) }

// begin records that the running handler deals with the writes.
func (n *Node) begin(writes span) {
	raise(&n.progress.newest, writes.newest)
	n.progress.handling.Store(writes.oldest)
}

// settle records that the running handler is done with its writes.
func (n *Node) settle() {
	p := &n.progress
	if newest := p.newest.Load(); newest > n.out.sent.Load() {
		raise(&p.filtered, newest)
	}
	p.handling.Store(0)
}

// finish follows each handler, and gives up its lock.
func (n *Node) finish() {
	n.settle()
	n.wakeWaiters()
	n.started.Store(true)
	<-n.handlerLock
}

// moveHold replaces one hold with another. Either may be zero.
func (n *Node) moveHold(from, to stamp) {
	if from == to {
		return
	}
	p := &n.progress
	p.mu.Lock()
	if to != 0 {
		i, _ := slices.BinarySearch(p.holds, to)
		p.holds = slices.Insert(p.holds, i, to)
	}
	if i, ok := slices.BinarySearch(p.holds, from); ok && i == 0 {
		p.holds = p.holds[1:]
	} else if ok {
		p.holds = slices.Delete(p.holds, i, i+1)
	}
	if len(p.holds) == 0 {
		p.held.Store(0)
	} else {
		p.held.Store(p.holds[0])
	}
	p.mu.Unlock()
	n.out.activate()
	n.wakeWaiters()
}

// Write is one write to a source that has several watchers. Begin it on them all
// before it is emitted on any, so that no reader sees it on one and misses it on
// another. The zero Write comes before all others.
type Write struct{ stamp stamp }

// NewWrite returns a write that comes after all before it.
func NewWrite() Write { return Write{newStamp()} }

// BeginWrite makes what the stage emits belong to w, until EndWrite. It is for a
// stage with no inputs.
func (n *Node) BeginWrite(w Write) {
	if n.hub.Load() == nil {
		n.progress.writing.Store(max(w.stamp, firstStamp))
		n.out.activate()
	}
}

// EndWrite ends what BeginWrite began.
func (n *Node) EndWrite() {
	n.progress.writing.Store(0)
	n.wakeWaiters()
}
