package engine

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/internal/wrapped"
)

// state is where an input is in its life. It only moves to the right:
//
//	open ──the stream ends──► closed ──OnEnd has run──► stopped
//	  └────────────────────────Stop────────────────────────┘
//
// While it is open, its events and troubles are handled. It is closed once all that
// came before the end has been. Unless OnClose or OnEnd takes over, that fails the
// stage, and the input stays closed. Once it is stopped it is forgotten, along with
// its troubles and its error. When the stage is dying, no handler runs in any state.
type state int32

const (
	open state = iota
	closed
	stopped
)

// Input is a watcher that a stage follows.
type Input struct {
	node   *Node
	worker catacomb.Worker // nil for a bare channel
	label  string          // leads the sources of its troubles
	ending ending

	followedAt, cause stamp // see restamp

	// It reads from the outbox of a stage, from a channel, or from both if a host's
	// goroutine relays the one to the other.
	upstream *Node
	channel  *channel
	wake     chan struct{} // signals the channel's reader, and is nil without one

	current   atomic.Int32  // the state, which changes under node.mu
	notOpen   chan struct{} // closed when it leaves that state
	heard     atomic.Bool   // the first event has come
	ended     atomic.Bool   // the worker has, perhaps without closing its channel
	activated atomic.Bool   // it is active, and so is the path from it to the root

	// These belong to the handlers.
	serve     func() error // runs when the input's turn in the queue comes
	listeners []func() error
	holds     []*Hold // oldest first
	recovered news    // the recoveries that no hold keeps, which the stage has yet to take in
	onClose   func(ending error)
	release   func()                            // of the hold on its end, which lasts from conclude until forget
	onEnd     atomic.Pointer[func(error) error] // also read once no handler can run

	// node.mu guards these.
	freshness
	queued bool
}

func (in *Input) state() state { return state(in.current.Load()) }

// advance moves the input on to a state, and reports whether it was before it.
func (in *Input) advance(to state) bool {
	in.node.mu.Lock()
	from := in.state()
	if from < to {
		in.current.Store(int32(to))
		in.deactivateLocked()
	}
	if from < to && to == stopped {
		in.node.inputs.Delete(in)
		if in.troubles.Len() > 0 || from == closed {
			// They end after the handler that stops it has emitted, and after the troubles of
			// an input that has taken its place have come in. So this goes last in the queue,
			// wherever the input itself stands.
			(&Input{node: in.node, serve: in.forget}).enqueueLocked()
		}
	}
	in.node.mu.Unlock()
	if from == open {
		if in.upstream != nil {
			in.upstream.feed(nil)
		}
		close(in.notOpen)
		in.node.inputMoved()
		signal(in.wake)
	}
	return from < to
}

// Stop kills the input and forgets it. Called from a handler, it ensures that the
// input's handlers do not run again.
func (in *Input) Stop() {
	in.skipAhead()
	in.advance(stopped)
	in.killWorker()
}

func (in *Input) killWorker() {
	if in.worker != nil {
		in.worker.Kill()
	}
}

// OnClose calls handler when the input's stream has ended, in place of failing the
// stage. The input's Wait may take long to give the cause, so the error stands for
// it, and unwraps to it once it is known. Only a handler may call OnClose.
func (in *Input) OnClose(handler func(ending error)) { in.onClose = handler }

// OnEnd lets the stage outlive the input: handler gets the error from its Wait, and
// the stage ends only if handler returns one. Only a handler may call OnEnd.
func (in *Input) OnEnd(handler func(err error) error) { in.onEnd.Store(&handler) }

// Failed reports whether the input is a stage that [Node.Failed].
func (in *Input) Failed() bool {
	n := NodeOf(in.worker)
	return n != nil && n.Failed()
}

// notify says that the upstream's port has something to take.
func (in *Input) notify() {
	if in.activate(); in.channel != nil {
		signal(in.wake)
	} else {
		in.enqueue()
	}
}

// deliver handles the new troubles and then the event. It leaves the recoveries in changes.
func deliver[T any](in *Input, changes news, event T, hasEvent bool, handle func(T) error) error {
	if in.state() == stopped {
		clear(changes)
		return nil
	}
	if err := in.takeTroubles(changes); err != nil || !hasEvent || in.state() != open {
		return err
	}
	in.heard.Store(true)
	in.node.serving.Store(in)
	err := handle(event)
	in.node.mu.Lock() // a task may be in [Node.Hold]
	in.node.serving.Store(nil)
	in.node.mu.Unlock()
	return err
}

// conclude handles what follows the event: the recoveries and, unless at is zero, the end of the stream.
func (in *Input) conclude(recoveries news, at stamp) error {
	if err := in.queueBehind(in.holds, recoveries); err != nil || at == 0 || in.node.Dying() || !in.advance(closed) {
		return err
	}
	in.killWorker() // in case it closed its channel and ran on
	switch {
	case in.onClose != nil:
		in.onClose(&in.ending)
	case in.onEnd.Load() != nil:
		in.release = in.node.Hold()
	default:
		in.node.failAfterCatchingUp(in, at)
	}
	return nil
}

// unwrapped is what lies inside a worker's wrappers.
type unwrapped struct {
	worker  catacomb.Worker
	node    *Node  // if the worker is a stage
	label   string // the names on the way
	reports bool   // a worker of the host's on the way has a report of its own
}

func unwrap(w catacomb.Worker) (u unwrapped) {
	for u.worker = range wrapped.Layers(w) {
		if out, ok := u.worker.(interface{ Node() *Node }); ok {
			u.node = out.Node()
			return u
		}
		if named, ok := u.worker.(interface{ Label() string }); ok { // a wrapper that only gives a name
			u.label = joinNames(u.label, named.Label())
		} else if _, ok := u.worker.(catacomb.Reporter); ok {
			u.reports = true
		}
	}
	u.reports = true // it may have one by other means
	return u
}

// NodeOf returns the stage that w is or wraps, or nil.
func NodeOf(w catacomb.Worker) *Node { return unwrap(w).node }

// Upstream returns the watchers that the stage reads from, oldest first.
func (n *Node) Upstream() (workers []catacomb.Worker) {
	if hub := n.hub.Load(); hub != nil {
		return hub.Upstream()
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, in := range slices.SortedFunc(n.inputs.Keys(), func(a, b *Input) int { return cmp.Compare(n.inputs.At(a), n.inputs.At(b)) }) {
		if in.worker != nil {
			workers = append(workers, in.worker)
		}
	}
	return workers
}

// Follow makes the stage own w, whose events come on changes, and calls handle with
// each. The name leads the error if w ends with none. With a nil w it follows a
// bare channel.
func Follow[T any](n *Node, name string, w catacomb.Worker, changes <-chan T, handle func(T) error) *Input {
	now := newStamp()
	in := &Input{node: n, worker: w, ending: ending{name: name}, notOpen: make(chan struct{})}
	if n.started.Load() {
		in.followedAt, in.cause = now, cmp.Or(n.progress.handling.Load(), now)
	} else {
		raise(&n.setUpAt, now)
	}
	if err := catacomb.Try(func() error { return connect(in, changes, handle) }); err != nil {
		n.Kill(Prefixed(name, err))
	}
	n.markRewired(newStamp())
	n.mu.Lock()
	n.inputs.Set(in, now)
	n.mu.Unlock()
	if w != nil {
		n.Adopt(link{in})
	}
	return in
}

// connect chooses how the input is read, and starts that.
func connect[T any](in *Input, changes <-chan T, handle func(T) error) error {
	if changes == nil {
		return errors.NotValidf("nil input")
	}
	u := unwrap(in.worker)
	in.label, in.upstream = u.label, u.node
	out, isStage := u.worker.(interface{ Outbox() *Outbox[T] })
	direct := isStage && out.Outbox().Changes() == changes

	if direct && !u.reports {
		in.serve = func() error { return takeFrom(in, out.Outbox(), handle) }
	} else {
		in.channel, in.wake = &channel{in: in}, make(chan struct{}, 1)
		in.serve = in.tellListeners // of a warning
	}
	if u.node != nil && !u.node.out.reader.CompareAndSwap(nil, in) {
		if in.upstream, u.reports = nil, true; direct {
			return errors.NewNotValid(nil, "the watcher has another reader: use Share")
		}
	}
	if in.upstream != nil {
		in.upstream.feed(in.node)
	}
	if in.channel != nil {
		startReading(in.channel, changes, u.reports && in.worker != nil, handle)
	}
	in.notify()
	return nil
}

// takeFrom is the handler that takes all that a stage has for the input.
func takeFrom[T any](in *Input, out *Outbox[T], handle func(T) error) error {
	out.mu.Lock()
	h := out.take(in.begin)
	event, ok := out.receive()
	out.mu.Unlock()
	if err := deliver(in, h.news, event, ok, handle); err != nil {
		return err
	}
	return in.conclude(h.news, h.endedAt)
}

// restamp returns the stamp that a write has once it has come through the input. An input
// that a running stage adds comes with the writes that it has had so far. They count as
// part of the write that made the stage follow it.
func (in *Input) restamp(write stamp) stamp {
	if write != 0 && write <= in.followedAt {
		return in.cause
	}
	return write
}

// begin records that the running handler deals with writes that came through the input.
func (in *Input) begin(writes span) {
	in.node.begin(span{in.restamp(writes.oldest), max(writes.newest, in.cause)})
}
