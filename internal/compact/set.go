package compact

import (
	"iter"
	"sync"
)

// Set is a set of pointers that seldom has more than one, and uses no map for that one.
// The zero value is empty and ready for use.
type Set[T any] struct {
	first  *T
	others Map[*T, struct{}]
}

// Len returns the number of pointers.
func (s *Set[T]) Len() int {
	if s.first == nil {
		return s.others.Len()
	}
	return s.others.Len() + 1
}

// All ranges over the pointers.
func (s *Set[T]) All(yield func(*T) bool) {
	if (s.first == nil || yield(s.first)) && s.others.Len() > 0 {
		s.others.Keys()(yield)
	}
}

// Add puts p in the set, and reports whether it is new.
func (s *Set[T]) Add(p *T) bool {
	if s.first == nil && !s.others.Has(p) {
		s.first = p
		return true
	}
	return s.first != p && s.others.Set(p, struct{}{})
}

// Delete takes p out of the set, and reports whether it was there.
func (s *Set[T]) Delete(p *T) bool {
	if s.first == p {
		s.first = nil
		return true
	}
	return s.others.Delete(p)
}

// KeysUnder is All for a set that mu guards, as [Map.KeysUnder] is for a map.
func (s *Set[T]) KeysUnder(mu *sync.Mutex) iter.Seq[*T] {
	return func(yield func(*T) bool) {
		mu.Lock()
		first, more := s.first, s.others.Len() > 0
		mu.Unlock()
		if (first == nil || yield(first)) && more {
			s.others.KeysUnder(mu)(yield)
		}
	}
}
