package agenda

import "time"

// Timer is a watcher.Timer.
type Timer interface {
	Reset(d time.Duration)
	Stop()
}

// Schedule hands keys to a handler of a stage when they are due, on one timer.
type Schedule[K comparable] struct {
	due   Agenda[K]
	timer Timer
	setTo time.Time
}

// NewSchedule returns one with no keys. NewTimer is the stage's method Timer.
func NewSchedule[K comparable, T Timer](newTimer func(handler func() error) T, handle func(due []K) error) *Schedule[K] {
	s := new(Schedule[K])
	s.timer = newTimer(func() error {
		due := s.due.TakeDue(time.Now())
		s.setTo = time.Time{}
		s.rearm()
		return handle(due)
	})
	return s
}

// At makes key due at a time, in place of any earlier setting, or with the zero time never.
func (s *Schedule[K]) At(key K, at time.Time) {
	if at.IsZero() {
		s.due.Delete(key)
	} else {
		s.due.Set(key, at)
	}
	s.rearm()
}

func (s *Schedule[K]) rearm() {
	_, at, ok := s.due.First()
	if !ok {
		s.timer.Stop()
	} else if !at.Equal(s.setTo) {
		s.timer.Reset(time.Until(at))
	}
	s.setTo = at
}
