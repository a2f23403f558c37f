package watcher

import "github.com/cidrwatch/cidrwatch/catacomb"

// Troubled is going away.
type Troubled[T any] struct {
	Value    T
	Troubles []catacomb.Trouble
}

// WithTroubles is going away.
func WithTroubles[T any](w Watcher[T]) Watcher[Troubled[T]] {
	return New("with troubles", func(s *Stage[Troubled[T]]) error {
		var (
			current Troubled[T]
			ready   bool
		)
		Follow(s, "", w, func(value T) error {
			current.Value, ready = value, true
			s.Emit(current)
			return nil
		}).OnTrouble(func(troubles []catacomb.Trouble) error {
			if current.Troubles = troubles; ready {
				s.Emit(current)
			}
			return nil
		})
		return onlyStates[T]("WithTroubles", "Collect first")
	})
}
