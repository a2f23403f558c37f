// Package compact has maps and slices whose memory follows their size. A Go map keeps the
// room of its largest size for good, and so does a copy from maps.Clone.
package compact

import (
	"iter"
	"maps"
	"sync"
)

// small is the size below which a map is not worth copying.
const small = 64

// Map is a map that moves into a smaller one once seven eighths of its entries
// have gone, which adds a constant to the cost of each deletion. The zero value is
// empty and ready for use.
type Map[K comparable, V any] struct {
	entries map[K]V
	peak    int // the largest size before a deletion
}

// From returns a Map that owns entries.
func From[K comparable, V any](entries map[K]V) Map[K, V] { return Map[K, V]{entries: entries} }

// Len returns the number of entries.
func (m *Map[K, V]) Len() int { return len(m.entries) }

// Get returns the value of key, and whether it has one.
func (m *Map[K, V]) Get(key K) (V, bool) {
	value, ok := m.entries[key]
	return value, ok
}

// At returns the value of key, or the zero value.
func (m *Map[K, V]) At(key K) V { return m.entries[key] }

// AtBytes is [Map.At] for a key that is given as bytes, which it does not copy.
func AtBytes[V any](m *Map[string, V], key []byte) V { return m.entries[string(key)] }

// Has reports whether key has a value.
func (m *Map[K, V]) Has(key K) bool {
	_, ok := m.entries[key]
	return ok
}

// Set adds or replaces an entry, and reports whether it is new.
func (m *Map[K, V]) Set(key K, value V) bool {
	if m.entries == nil {
		m.entries = make(map[K]V)
	}
	before := len(m.entries)
	m.entries[key] = value
	return len(m.entries) > before
}

// Delete removes an entry, and reports whether it existed.
func (m *Map[K, V]) Delete(key K) bool {
	before := len(m.entries)
	delete(m.entries, key)
	m.peak = max(m.peak, before)
	if m.peak > small && len(m.entries) < m.peak/8 {
		m.entries, m.peak = Copy(m.entries), 0
	}
	return len(m.entries) < before
}

// Reserve makes room for n entries, if the map is empty.
func (m *Map[K, V]) Reserve(n int) {
	if len(m.entries) == 0 && n > small {
		*m = Map[K, V]{entries: make(map[K]V, n), peak: n}
	}
}

// All ranges over the entries. The loop may delete the entry that it is at.
func (m *Map[K, V]) All() iter.Seq2[K, V] { return maps.All(m.entries) }

// Keys ranges over the keys. The loop may delete the key that it is at.
func (m *Map[K, V]) Keys() iter.Seq[K] { return maps.Keys(m.entries) }

// KeysUnder ranges over the keys of a map that mu guards, with mu released in the loop. It
// yields at least the keys that are there throughout.
func (m *Map[K, V]) KeysUnder(mu *sync.Mutex) iter.Seq[K] {
	return func(yield func(K) bool) {
		mu.Lock()
		for key := range m.entries {
			if mu.Unlock(); !yield(key) {
				return
			}
			mu.Lock()
		}
		mu.Unlock()
	}
}

// Values ranges over the values.
func (m *Map[K, V]) Values() iter.Seq[V] { return maps.Values(m.entries) }

// Clone returns the entries as a new map, which is never nil.
func (m *Map[K, V]) Clone() map[K]V { return Clone(m.entries) }

// Clone is [maps.Clone], except that the result is never nil.
func Clone[K comparable, V any](entries map[K]V) map[K]V {
	if entries == nil {
		return make(map[K]V)
	}
	return maps.Clone(entries)
}

// Copy returns a copy of entries that has no more room than it needs.
func Copy[K comparable, V any](entries map[K]V) map[K]V {
	copied := make(map[K]V, len(entries))
	maps.Copy(copied, entries)
	return copied
}

// Take empties the Map, and returns what it held, which may be nil.
func (m *Map[K, V]) Take() map[K]V {
	entries := m.entries
	*m = Map[K, V]{}
	return entries
}
