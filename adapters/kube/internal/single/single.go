// Package single turns the rows of one named object into a state.
package single

import "github.com/cidrwatch/cidrwatch/watcher"

// Read returns a watcher of what read makes of the only row of rows, or of nil
// while there is none. An error from read is trouble: the last good state stays,
// and with none yet the watcher is not ready.
func Read[T, S any](name string, rows watcher.Watcher[watcher.Delta[string, *T]], read func(*T) (S, error), equal func(a, b S) bool) watcher.Watcher[S] {
	return watcher.New(name, func(s *watcher.Stage[S]) error {
		s.Distinct(equal)
		watcher.Follow(s, "", rows, func(d watcher.Delta[string, *T]) error {
			var object *T
			for _, changed := range d.Changed {
				object = changed
			}
			state, err := read(object)
			if err == nil {
				s.Emit(state)
			}
			s.SetTrouble("", err)
			return nil
		})
		return nil
	})
}
