package watcher

import (
	"sync"
	"sync/atomic"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/catacomb"
)

// Input is a watcher that a stage follows.
type Input struct {
	node   *node
	worker catacomb.Worker

	end     atomic.Int32 // live, asked or unasked: whichever end came first
	retired atomic.Bool  // Stop was called
	heard   atomic.Bool  // the first event has come
	onEnd   atomic.Pointer[func(error) error]

	ending ending

	// These belong to the handlers.
	beforeEvent func() error
	onClose     func(ending error) // runs ahead of onEnd, if the channel is closed first

	// The reader waits on events and on this alone, since each case of a select
	// slows every event. It is sent a channel to close once it has handled what is
	// on offer, or nil once quit is closed.
	requests   chan chan struct{}
	quit       chan struct{}
	quitOnce   sync.Once
	readerDone chan struct{}
}

const (
	live int32 = iota
	asked
	unasked
)

// Follow makes the stage own w, and calls handle with each of its events. If w
// ends unasked, the stage ends with an error that starts with the name. The name
// may be empty. Each input costs two goroutines.
func Follow[T, U any](s *Stage[T], name string, w Watcher[U], handle func(event U) error) *Input {
	in := &Input{
		node:       s.node,
		ending:     ending{name: name},
		worker:     Named(name, w),
		requests:   make(chan chan struct{}, 1),
		quit:       make(chan struct{}),
		readerDone: make(chan struct{}),
	}
	var changes <-chan U
	err := catacomb.Try(func() error {
		if w != nil {
			changes = w.Changes()
		}
		if changes == nil {
			return errors.NotValidf("nil input")
		}
		if out, ok := innermost(w).(output[U]); ok && out.Changes() == changes && out.inside().followed.Swap(true) {
			return errors.NewNotValid(nil, "the watcher has another reader: use Share")
		}
		return nil
	})
	if err != nil {
		s.Kill(prefixed(name, err))
	}

	if !s.node.spawn(func() error { return read(in, changes, handle) }) {
		close(in.readerDone)
	}
	s.node.addFeeder(in)
	s.node.adopt(link{in})
	return in
}

// read hands the input's events to handle until it is told to quit.
func read[U any](in *Input, changes <-chan U, handle func(U) error) error {
	defer close(in.readerDone)
	deliver := func(event U) bool {
		return in.node.do(func() error {
			if in.retired.Load() {
				return nil
			}
			if in.beforeEvent != nil {
				if err := in.beforeEvent(); err != nil || in.retired.Load() {
					return err
				}
			}
			in.heard.Store(true)
			return handle(event)
		})
	}
	for {
		select {
		case event, ok := <-changes:
			if !ok {
				in.noteEnd()
				in.worker.Kill() // in case it closed its channel and ran on
				in.node.do(in.closed)
				return nil
			}
			if !deliver(event) {
				return nil
			}
		case drained := <-in.requests:
			select {
			case <-in.quit:
				return nil
			default:
			}
			if event, ok := pollInput(in, changes); ok {
				deliver(event)
			}
			close(drained)
		}
	}
}

// Stop kills the input and forgets it, along with any error that it ends with.
// Called from a handler, it ensures that the input's handlers do not run again.
func (in *Input) Stop() {
	in.retired.Store(true)
	link{in}.Kill()
}

// OnEnd lets the stage outlive the input: when the input ends unasked, handler
// gets the error, and the stage ends only if handler returns one. Call OnEnd
// from the handler that called Follow.
func (in *Input) OnEnd(handler func(err error) error) { in.onEnd.Store(&handler) }

// noteEnd records that the input has ended, unasked if nothing came before.
func (in *Input) noteEnd() {
	if !in.node.dying() {
		in.end.CompareAndSwap(live, unasked)
	}
}

// closed is the handler for the closing of the input's channel.
func (in *Input) closed() error {
	switch {
	case in.retired.Load():
	case in.onEnd.Load() == nil:
		return &in.ending
	case in.onClose != nil:
		in.onClose(&in.ending)
	}
	return nil
}

func (in *Input) stopReader() {
	in.quitOnce.Do(func() { close(in.quit) })
	select {
	case in.requests <- nil:
	default: // the request that is waiting will wake it
	}
}
