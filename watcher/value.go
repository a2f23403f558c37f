package watcher

import "sync"

// Value holds a state that the host sets and any number of watchers follow. The
// zero Value is not ready: its watchers are silent until the first Set. It is
// safe for concurrent use, and must not be copied.
type Value[T any] struct {
	audience[T, struct{}]
	value T
}

// NewValue returns a Value that is ready, and holds initial.
func NewValue[T any](initial T) *Value[T] {
	v := new(Value[T])
	v.Set(initial)
	return v
}

// Set replaces the state. It never waits for a reader, and once it returns, no
// watcher of the Value offers an older state.
func (v *Value[T]) Set(value T) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.value, v.ready = value, true
	for s := range v.members {
		s.Emit(value)
	}
}

// Fail ends every watcher of the Value with err, present and future.
func (v *Value[T]) Fail(err error) { v.fail(err) }

// Watch returns a new watcher, whose first event is the current state.
func (v *Value[T]) Watch() Watcher[T] {
	return New("value", func(s *Stage[T]) error {
		if err := onlyStates[T]("Value", "Table"); err != nil {
			return err
		}
		return v.subscribe(s)
	})
}

func (v *Value[T]) publish(value T) { v.Set(value) }

func (v *Value[T]) subscribe(s *Stage[T]) error {
	return v.join(s, struct{}{}, func() { s.Emit(v.value) })
}

// audience is the watchers of a Value or a Table, with an M for each.
type audience[T, M any] struct {
	mu      sync.Mutex // also guards the owner's data
	members map[*Stage[T]]M
	ready   bool
	err     error
}

// join adds s until it ends, and calls greet for its first event if the owner
// is ready. It must be called from a handler of s.
func (a *audience[T, M]) join(s *Stage[T], member M, greet func()) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.err != nil {
		return a.err
	}
	if a.members == nil {
		a.members = make(map[*Stage[T]]M)
	}
	a.members[s] = member
	s.node.atEnd(func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.members, s)
	})
	if a.ready {
		greet()
	}
	return nil
}

func (a *audience[T, M]) fail(err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.err != nil {
		return
	}
	a.err = endReason(err)
	// A watcher leaves under a.mu. So one that is killed in answer to another's
	// failure still ends with this error, and not cleanly.
	for s := range a.members {
		s.node.failed.Store(true)
		s.Kill(a.err)
	}
}
