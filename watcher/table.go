package watcher

import (
	"maps"

	"github.com/cidrwatch/cidrwatch/internal/compact"
	"github.com/cidrwatch/cidrwatch/watcher/internal/rows"
)

// Table holds rows that the host changes and any number of watchers follow, as
// deltas. The zero Table is not ready: its watchers are silent until the first
// Replace. It is safe for concurrent use, and must not be copied.
//
// A write never waits for a reader. It costs the size of the change for each
// watcher. A Table cannot compare rows, so it announces every row that is
// written: see [DistinctRows].
type Table[K comparable, V any] struct {
	subscribers[Delta[K, V], *rows.Backlog[K, V]]
	rows compact.Map[K, V]
}

// NewTable returns a Table that is ready, and holds a copy of initial.
func NewTable[K comparable, V any](initial map[K]V) *Table[K, V] {
	t := &Table[K, V]{rows: compact.From(maps.Clone(initial))}
	t.ready = true
	return t
}

// Get returns one row, and whether it exists. To watch one, see [ShareRows].
func (t *Table[K, V]) Get(key K) (V, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.rows.Get(key)
}

// Set adds or replaces one row.
func (t *Table[K, V]) Set(key K, value V) { t.write(Delta[K, V]{Changed: map[K]V{key: value}}, false) }

// Delete removes one row, if it exists.
func (t *Table[K, V]) Delete(key K) { t.write(Delta[K, V]{Removed: []K{key}}, false) }

// Apply makes all the changes of d at once: no watcher sees only some.
func (t *Table[K, V]) Apply(d Delta[K, V]) {
	t.write(Delta[K, V]{Changed: maps.Clone(d.Changed), Removed: d.Removed}, false)
}

// Replace makes the table a copy of all, at once, and makes it ready.
func (t *Table[K, V]) Replace(all map[K]V) { t.write(Delta[K, V]{Changed: compact.Clone(all)}, true) }

// Fail ends every watcher of the Table with err, present and future.
func (t *Table[K, V]) Fail(err error) { t.fail(err) }

// SetTrouble is [Stage.SetTrouble] for every watcher of the Table, present and
// future. Use it when a row, or the whole table, may be out of date.
func (t *Table[K, V]) SetTrouble(subject string, err error) { t.setTrouble(subject, err) }

// Watch returns a new watcher, whose first event holds every row.
func (t *Table[K, V]) Watch() Watcher[Delta[K, V]] { return New("table", t.subscribe) }

// write returns exactly what has changed.
func (t *Table[K, V]) write(d Delta[K, V], whole bool) Delta[K, V] {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.ready {
		if !whole {
			return Delta[K, V]{} // the Replace that makes it ready will replace these rows too
		}
		t.ready = true
	}
	c := rows.Record(&t.rows, rows.Delta[K, V](d), whole, func(value V) V { return value })
	t.broadcast(func(s *Stage[Delta[K, V]], b *rows.Backlog[K, V]) { offer(s, b, c) })
	return Delta[K, V](c.Delta)
}

// publish takes the events of a watcher, the first of which is whole. It has one
// caller, which is the only writer.
func (t *Table[K, V]) publish(d Delta[K, V]) Delta[K, V] { return t.write(d, !t.ready) }

func (t *Table[K, V]) subscribe(s *Stage[Delta[K, V]]) error {
	b := new(rows.Backlog[K, V])
	s.out.SetPolicy(rowsPolicy(b.Fold))
	return t.join(s, b, func() { offer(s, b, rows.Change[K, V]{Delta: rows.Delta[K, V]{Changed: t.rows.Clone()}}) })
}

// offer is Emit for a change that is already exact, which saves each watcher a
// record of the keys.
func offer[K comparable, V any](s *Stage[Delta[K, V]], b *rows.Backlog[K, V], c rows.Change[K, V]) {
	s.out.Put(Delta[K, V](c.Delta), false, func(_ Delta[K, V], _ bool, unread Delta[K, V], recalled bool) (Delta[K, V], bool) {
		d, ok := b.Add(c, rows.Delta[K, V](unread), recalled)
		return Delta[K, V](d), ok
	})
}
