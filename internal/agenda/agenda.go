// Package agenda keeps keys in order of a time.
package agenda

import (
	"cmp"
	"container/heap"
	"iter"
	"time"

	"github.com/cidrwatch/cidrwatch/internal/compact"
)

// Agenda is a priority queue in which each key stands once. Of keys with one time, the first
// to be given it comes first. A change costs O(log n). The zero value is empty and ready for use.
type Agenda[K comparable] struct {
	entries entries[K]
	issued  uint64
}

// Len returns the number of keys.
func (a *Agenda[K]) Len() int { return len(a.entries.list) }

// Has reports whether key has a time.
func (a *Agenda[K]) Has(key K) bool { return a.entries.index.Has(key) }

// Keys ranges over the keys, in no order.
func (a *Agenda[K]) Keys() iter.Seq[K] { return a.entries.index.Keys() }

// First returns the key with the earliest time, if there is any.
func (a *Agenda[K]) First() (key K, at time.Time, ok bool) {
	if len(a.entries.list) == 0 {
		return key, at, false
	}
	return a.entries.list[0].key, a.entries.list[0].at, true
}

// Set gives key a time, in place of any that it had.
func (a *Agenda[K]) Set(key K, at time.Time) {
	e := &a.entries
	i, ok := e.index.Get(key)
	if !ok {
		i, e.list = len(e.list), append(e.list, entry[K]{})
		e.index.Set(key, i)
	}
	a.issued++
	e.list[i] = entry[K]{key, at, a.issued}
	heap.Fix(e, i)
}

// Delete removes key, if it is there.
func (a *Agenda[K]) Delete(key K) {
	if i, ok := a.entries.index.Get(key); ok {
		heap.Remove(&a.entries, i)
	}
}

// TakeDue removes and returns the keys whose time is not after now, earliest first.
func (a *Agenda[K]) TakeDue(now time.Time) (keys []K) {
	for key, at, ok := a.First(); ok && !at.After(now); key, at, ok = a.First() {
		keys = append(keys, key)
		a.Delete(key)
	}
	return keys
}

// entries is a [heap.Interface] that knows where each key is.
type entries[K comparable] struct {
	list  []entry[K]
	index compact.Map[K, int]
}

type entry[K comparable] struct {
	key   K
	at    time.Time
	order uint64
}

func (e *entries[K]) Len() int { return len(e.list) }

func (e *entries[K]) Less(i, j int) bool {
	a, b := &e.list[i], &e.list[j]
	return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.order, b.order)) < 0
}

func (e *entries[K]) Swap(i, j int) {
	e.list[i], e.list[j] = e.list[j], e.list[i]
	e.index.Set(e.list[i].key, i)
	e.index.Set(e.list[j].key, j)
}

func (e *entries[K]) Push(any) {} // Set appends, and fixes the order

func (e *entries[K]) Pop() any {
	n := len(e.list) - 1
	e.index.Delete(e.list[n].key)
	e.list = compact.RemoveAt(e.list, n)
	return nil // the one who removes a key has it
}
