package watcher

// Value holds a state that the host sets and any number of watchers follow. The
// zero Value is not ready: its watchers are silent until the first Set. It is
// safe for concurrent use, and must not be copied.
type Value[T any] struct {
	subscribers[T, struct{}]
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
	v.broadcast(func(s *Stage[T], _ struct{}) { s.Emit(value) })
}

// Fail ends every watcher of the Value with err, present and future.
func (v *Value[T]) Fail(err error) { v.fail(err) }

// SetTrouble is [Stage.SetTrouble] for every watcher of the Value, present and
// future. Use it when the state may be out of date.
func (v *Value[T]) SetTrouble(subject string, err error) { v.setTrouble(subject, err) }

// Watch returns a new watcher, whose first event is the current state.
func (v *Value[T]) Watch() Watcher[T] {
	return New("value", func(s *Stage[T]) error {
		if err := onlyStates[T]("Value", "Table"); err != nil {
			return err
		}
		return v.subscribe(s)
	})
}

func (v *Value[T]) subscribe(s *Stage[T]) error {
	return v.join(s, struct{}{}, func() { s.Emit(v.value) })
}
