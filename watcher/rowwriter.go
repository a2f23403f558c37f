package watcher

import (
	"github.com/cidrwatch/cidrwatch/internal/faults"
	"github.com/cidrwatch/cidrwatch/watcher/internal/rows"
)

// RowWriter is how a source of rows that can each be bad writes to its stage. It
// collects changes and faults, and Flush sends them as one event, in the order that
// the contract asks for. It is for one goroutine at a time.
type RowWriter[K comparable, V any] struct {
	stage   *Stage[Delta[K, V]]
	subject func(K) string
	next    rows.Sum[K, V]
	faults  faults.Batch
	started bool
}

// NewRowWriter returns a writer to s. Subject names the trouble of a row, and must
// not return "", which stands for the whole source.
func NewRowWriter[K comparable, V any](s *Stage[Delta[K, V]], subject func(key K) string) *RowWriter[K, V] {
	return &RowWriter[K, V]{stage: s, subject: subject}
}

// Set adds or replaces a row, and ends its trouble.
func (w *RowWriter[K, V]) Set(key K, row V) {
	w.next.Set(key, row)
	w.SetTrouble(key, nil)
}

// Delete removes a row, if it exists, and ends its trouble.
func (w *RowWriter[K, V]) Delete(key K) {
	w.next.Remove(key)
	w.SetTrouble(key, nil)
}

// SetTrouble records a fault of the row or, if err is nil, its end. The row keeps
// its last good value, if it has one.
func (w *RowWriter[K, V]) SetTrouble(key K, err error) {
	if err != nil || w.faults.Any() {
		w.faults.Set(w.subject(key), err)
	}
}

// Flush sends what was collected. The first Flush is the watcher's first event, so
// it must follow a complete listing.
func (w *RowWriter[K, V]) Flush() {
	w.faults.Flush(w.stage.SetTrouble, func() {
		if d := Delta[K, V](w.next.Delta); len(d.Changed) > 0 {
			w.stage.Emit(d)
		} else if !w.started || len(d.Removed) > 0 {
			w.stage.Emit(Delta[K, V]{Changed: map[K]V{}, Removed: d.Removed})
		}
	})
	w.started, w.next = true, rows.Sum[K, V]{}
}
