// Package rows keeps track of keyed rows: what a change did to a table, what a reader has
// yet to take, and which of several rows gives a key. It starts no goroutine, and takes no lock.
package rows

import (
	"maps"

	"github.com/cidrwatch/cidrwatch/internal/compact"
)

// Delta is watcher.Delta.
type Delta[K comparable, V any] struct {
	Changed map[K]V
	Removed []K
}

func (d Delta[K, V]) empty() bool { return len(d.Changed) == 0 && len(d.Removed) == 0 }

// Exact returns d with no key in both of its fields.
func (d Delta[K, V]) Exact() Delta[K, V] {
	cloned := false
	for _, key := range d.Removed {
		if _, both := d.Changed[key]; both {
			if !cloned {
				d.Changed, cloned = maps.Clone(d.Changed), true
			}
			delete(d.Changed, key)
		}
	}
	return d
}

// Change is a Delta that is known to be exact: each key is in one field, and
// each removed key did exist.
type Change[K comparable, V any] struct {
	Delta[K, V]
	created []K // the keys of Changed that did not exist
}

// Record applies d to table, which holds keep(value) for each key, and returns
// what changed. If whole, d.Changed is all the rows, and the others go.
func Record[K comparable, V, R any](table *compact.Map[K, R], d Delta[K, V], whole bool, keep func(V) R) (c Change[K, V]) {
	c.Changed = d.Exact().Changed
	for _, key := range d.Removed {
		if table.Delete(key) {
			c.Removed = append(c.Removed, key)
		}
	}
	if whole {
		for key := range table.Keys() {
			if _, stays := c.Changed[key]; !stays && table.Delete(key) {
				c.Removed = append(c.Removed, key)
			}
		}
	}
	table.Reserve(len(c.Changed))
	for key, value := range c.Changed {
		if table.Set(key, keep(value)) {
			c.created = append(c.created, key)
		}
	}
	return c
}

// Sum adds up changes in a Delta that it owns, at O(1) each. The zero value is no change.
type Sum[K comparable, V any] struct {
	Delta[K, V]
	removedAt map[K]int // the index of each key in Removed
}

// Set adds or replaces a row.
func (s *Sum[K, V]) Set(key K, value V) {
	if s.Drop(key); s.Changed == nil {
		s.Changed = make(map[K]V)
	}
	s.Changed[key] = value
}

// Remove removes a row.
func (s *Sum[K, V]) Remove(key K) {
	if s.Drop(key); s.removedAt == nil {
		s.removedAt = make(map[K]int)
	}
	s.removedAt[key], s.Removed = len(s.Removed), append(s.Removed, key)
}

// Drop takes back what the sum says of a row.
func (s *Sum[K, V]) Drop(key K) {
	delete(s.Changed, key)
	if i, ok := s.removedAt[key]; ok {
		last := len(s.Removed) - 1
		s.removedAt[s.Removed[last]], s.Removed[i] = i, s.Removed[last]
		s.Removed = s.Removed[:last]
		delete(s.removedAt, key)
	}
}
