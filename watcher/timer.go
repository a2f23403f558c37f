package watcher

import "time"

// Timer runs a handler of a stage at a set time. Only the stage's handlers may
// make or use one.
type Timer struct {
	timer *time.Timer
	ring  func()
	due   time.Time // zero while stopped
}

// Timer returns a stopped timer that runs handler when it rings. It lives as
// long as the stage, so make one and reset it.
func (s *Stage[T]) Timer(handler func() error) *Timer {
	t := new(Timer)
	t.ring = func() {
		s.Do(func() error {
			// It may have been stopped or reset while this waited for its turn.
			if t.due.IsZero() || time.Now().Before(t.due) {
				return nil
			}
			t.due = time.Time{}
			return handler()
		})
	}
	s.node.atEnd(t.Stop)
	return t
}

// Reset makes the timer ring once, after d, in place of any earlier setting.
func (t *Timer) Reset(d time.Duration) {
	d = max(d, 1) // never due at once: see sleep
	t.due = time.Now().Add(d)
	if t.timer == nil {
		t.timer = time.AfterFunc(d, t.ring)
	} else {
		t.timer.Reset(d)
	}
}

// Stop keeps the timer from ringing.
func (t *Timer) Stop() {
	t.due = time.Time{}
	if t.timer != nil {
		t.timer.Stop()
	}
}
