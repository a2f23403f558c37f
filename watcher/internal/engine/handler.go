package engine

import "time"

// loop serves the inputs that have something to take, in the order in which they
// got it, so that a busy one starves nobody.
func (n *Node) loop() error {
	defer n.shutDown() // also if a handler calls runtime.Goexit
	for !n.Dying() {
		if in := n.dequeue(); in != nil {
			n.Do(in.serve)
		} else {
			<-n.wake
		}
	}
	return nil
}

// Do waits for the handler lock, and runs handler. Its error ends the stage. Do
// reports false, having run nothing, if the stage is dying.
func (n *Node) Do(handler func() error) bool {
	select {
	case n.handlerLock <- struct{}{}: // as a rule, and much quicker than the wait
	default:
		select {
		case n.handlerLock <- struct{}{}:
		case <-n.done:
			return false
		}
	}
	defer n.finish()
	if n.Dying() {
		return false
	}
	n.Try(func() error {
		if err := handler(); err != nil || n.Dying() {
			return err
		}
		if n.stopWaiting(); n.catchUp != nil {
			if err := n.catchUp.check(); err != nil {
				return err
			}
		}
		if n.failure != nil {
			return n.failure.check(n)
		}
		return nil
	})
	return true
}

// enqueue has the loop serve the input.
func (in *Input) enqueue() {
	in.node.mu.Lock()
	in.enqueueLocked()
	in.node.mu.Unlock()
}

func (in *Input) enqueueLocked() {
	if n := in.node; !in.queued && in != n.dequeued {
		n.queue = append(n.queue, in)
		signal(n.wake)
	}
	in.queued = true
}

// nextInQueue returns the oldest write that waits for the input which is served next, if any.
func (n *Node) nextInQueue() stamp {
	n.mu.Lock()
	defer n.mu.Unlock()
	if q := n.queue; len(q) > 0 && q[0].upstream != nil && q[0].state() == open {
		return q[0].restamp(q[0].upstream.out.oldest.Load())
	}
	return 0
}

func (n *Node) dequeue() (in *Input) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if last := n.dequeued; last != nil && last.queued {
		n.queue = append(n.queue, last) // behind the inputs that its handler has added, or it could replace each unread
	}
	if n.dequeued = nil; len(n.queue) == 0 {
		return nil
	}
	if in, n.queue[0] = n.queue[0], nil; len(n.queue) > 1 {
		n.queue = n.queue[1:]
	} else if n.queue = n.queue[:0]; cap(n.queue) > 8 {
		n.queue = nil
	}
	in.queued, n.dequeued = false, in
	return in
}

// signal wakes the receiver of a channel with room for one, and never blocks.
func signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

// Timer runs a handler at a set time. Only handlers may make or use one.
type Timer struct {
	timer *time.Timer
	fire  func()
	due   time.Time // zero while stopped
	used  bool      // it has been set since it was last stopped
}

// Timer returns a stopped timer that lives as long as the stage. What the timer of a join
// changes is a write, so it waits for the end of a pause, as a source's write does.
func (n *Node) Timer(handler func() error) (t *Timer) {
	var waitsFor *pauseClaim
	t = n.timer(func() error {
		switch by := n.pausedBy.Load(); {
		case by == nil || n.catchUp == nil:
		case waitsFor == nil || waitsFor == by:
			waitsFor = by
			t.Reset(pauseRetry)
			return nil
		default:
			by.owner.stop() // it waits for one pause only, and this one could not work after it
		}
		waitsFor = nil
		return handler()
	})
	return t
}

func (n *Node) timer(handler func() error) *Timer {
	t := new(Timer)
	t.fire = func() {
		n.Do(func() error {
			// It may have been stopped or reset while this waited for the lock.
			if t.due.IsZero() || time.Now().Before(t.due) {
				return nil
			}
			t.due = time.Time{}
			return handler()
		})
	}
	n.AtEnd(t.Stop)
	return t
}

// Reset makes the timer fire once, after d, in place of any earlier setting.
func (t *Timer) Reset(d time.Duration) {
	// In Go 1.26, timers that are due when they are made can crash the race detector
	// inside testing/synctest, if two goroutines have one at the same moment.
	d = max(d, 1)
	t.due, t.used = time.Now().Add(d), true
	if t.timer == nil {
		t.timer = time.AfterFunc(d, t.fire)
	} else {
		t.timer.Reset(d)
	}
}

// Stop keeps the timer from firing.
func (t *Timer) Stop() {
	if t.used {
		t.due, t.used = time.Time{}, false
		t.timer.Stop()
	}
}
