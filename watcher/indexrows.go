package watcher

import (
	"cmp"
	"slices"

	"github.com/cidrwatch/cidrwatch/internal/compact"
	"github.com/cidrwatch/cidrwatch/watcher/internal/rows"
)

// Index is a [Shared] watcher of deltas that can also give the rows under one term, such
// as the units of one machine.
type Index[I, K comparable, V any] struct {
	*Shared[Delta[K, V]]
	rows *index[I, K, V]
}

// IndexRows is [Share] for readers that each want some of the rows. Terms lists what a
// row is found under. A change costs the row's terms and their watchers, and wakes no
// other, where a [FilterRows] for each reader would wake them all. A row that moves from
// one term to another is one write, for a stage that catches up with both. The troubles
// of w reach every watcher.
//
//	w             ─{u:m v:n}──{u:n}──{-v}─
//	WatchTerm(m)  ─{u:m}──────{-u}────────
//	WatchTerm(n)  ─{v:n}──────{u:n}──{-v}─
func IndexRows[I, K comparable, V any](w Watcher[Delta[K, V]], terms func(key K, value V) []I) *Index[I, K, V] {
	x := &index[I, K, V]{termsOf: terms}
	x.current = x.lookup
	shared, _ := share[Delta[K, V], struct{}](w, x.write, x.table.subscribe, nil)
	return &Index[I, K, V]{Shared: shared, rows: x}
}

// WatchTerm returns a watcher of the rows under a term. Starting it costs those rows
// alone. As with [Shared.Watch], it keeps the upstream running.
func (x *Index[I, K, V]) WatchTerm(term I) Watcher[Delta[K, V]] {
	return New("term", func(s *Stage[Delta[K, V]]) error {
		if x.claim(s.node) {
			x.rows.watch(s, term)
		}
		return nil
	})
}

// Lookup returns the latest rows under a term, as a new map.
func (x *Index[I, K, V]) Lookup(term I) map[K]V {
	x.rows.mu.Lock()
	defer x.rows.mu.Unlock()
	return x.rows.lookup(term).Changed
}

type index[I, K comparable, V any] struct {
	parts[I, K, V, Delta[K, V]] // whose mu also guards the rest

	termsOf func(K, V) []I
	terms   compact.Map[K, []I]
	keys    compact.Multi[I, K]
}

func (x *index[I, K, V]) write(d Delta[K, V]) {
	// The host's function runs with no lock held, so it may call Lookup.
	terms := Delta[K, []I]{Changed: make(map[K][]I, len(d.Changed)), Removed: d.Removed}
	for key, value := range d.Changed {
		terms.Changed[key] = slices.Clone(x.termsOf(key, value))
	}
	x.publish(d, func(_ Delta[K, V], emit func(I, Delta[K, V])) {
		events := make(map[I]*rows.Sum[K, V])
		edit := func(term I, change func(*rows.Sum[K, V])) {
			if x.watchers.Has(term) {
				events[term] = cmp.Or(events[term], new(rows.Sum[K, V]))
				change(events[term])
			}
		}
		_ = track(&x.terms, terms, unchanged, func(c rowChange[K, []I]) { // unchanged cannot fail
			for _, term := range c.old {
				x.keys.Delete(term, c.key)
				edit(term, func(event *rows.Sum[K, V]) { event.Remove(c.key) })
			}
			for _, term := range c.new {
				x.keys.Add(term, c.key)
				edit(term, func(event *rows.Sum[K, V]) { event.Set(c.key, d.Changed[c.key]) })
			}
		})
		for term, event := range events {
			emit(term, Delta[K, V](event.Delta))
		}
	})
}

func (x *index[I, K, V]) lookup(term I) Delta[K, V] {
	found := make(map[K]V)
	for key := range x.keys.Values(term) {
		found[key], _ = x.table.Get(key)
	}
	return Delta[K, V]{Changed: found}
}
