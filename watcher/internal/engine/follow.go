package engine

import (
	"cmp"
	"slices"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/internal/wrapped"
)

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
	}
	raise(&n.lastFollow, now)
	if err := catacomb.Try(func() error { return connect(in, changes, handle) }); err != nil {
		n.Kill(Prefixed(name, err))
	}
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
	return deliver(in, h, event, ok, handle)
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
