package watcher

import (
	"context"
	"maps"
)

// Trouble reaches the root of a tree at once, while events pass through each
// stage. So a recovery could overtake the value that came with it, and a stale
// value pass for a fresh one. Settling closes that gap.

// feeder is something that a stage gets its events from.
type feeder interface {
	// settle returns once every event that was emitted upstream before the call
	// has reached the stage, or ctx is done.
	settle(ctx context.Context)
}

// settle returns once the stage has emitted all that follows from the events
// emitted upstream so far.
func (n *node) settle(ctx context.Context) {
	old, flush := n.feeding()
	for f := range old {
		f.settle(ctx)
	}
	// Those events may have started new inputs, as they do in a Switch.
	now, _ := n.feeding()
	for f := range now {
		if _, settled := old[f]; !settled {
			f.settle(ctx)
		}
	}
	if flush != nil {
		n.do(flush)
	}
}

func (n *node) feeding() (feeders map[feeder]struct{}, flush func() error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return maps.Clone(n.feeders), n.flush
}

func (n *node) addFeeder(f feeder) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.feeders == nil {
		n.feeders = make(map[feeder]struct{})
	}
	n.feeders[f] = struct{}{}
}

func (n *node) removeFeeder(f feeder) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.feeders, f)
}

func (n *node) setFlush(handler func() error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.flush = handler
}

func (in *Input) settle(ctx context.Context) {
	if upstream := nodeOf(in.worker); upstream != nil {
		upstream.settle(ctx)
	}
	drained := make(chan struct{})
	select {
	case in.requests <- drained:
		select {
		case <-drained:
		case <-in.readerDone:
		case <-ctx.Done():
		}
	case <-in.readerDone:
	case <-ctx.Done():
	}
}

// pollInput receives the input's event if one is on offer. It keeps the writer
// out meanwhile, who could otherwise be holding that event to replace it.
func pollInput[U any](in *Input, changes <-chan U) (event U, ok bool) {
	if upstream := nodeOf(in.worker); upstream != nil {
		upstream.outboxLock.Lock()
		defer upstream.outboxLock.Unlock()
	}
	select {
	case event, ok = <-changes:
	default:
	}
	return event, ok
}
