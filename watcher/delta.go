package watcher

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/internal/compact"
	"github.com/cidrwatch/cidrwatch/watcher/internal/engine"
	"github.com/cidrwatch/cidrwatch/watcher/internal/rows"
)

// Delta is a change to a table of rows. A watcher's first Delta holds every
// row.
//
// Use it as it is, or through an alias. Delivery merges unread deltas, and could not
// do that for a type that is defined from Delta, embeds one or points to one. A
// watcher of such a type fails at once.
type Delta[K comparable, V any] struct {
	// Changed holds the rows that are new or may differ.
	Changed map[K]V `json:"changed,omitempty"`

	// Removed holds the keys that are gone, in no order. An unknown key is
	// legal. No key belongs in both fields; one that is in both is removed.
	Removed []K `json:"removed,omitempty"`
}

// ApplyTo makes the change in rows.
func (d Delta[K, V]) ApplyTo(rows map[K]V) {
	maps.Copy(rows, d.Changed)
	for _, key := range d.Removed {
		delete(rows, key)
	}
}

// exact returns d with no key in both of its fields.
func (d Delta[K, V]) exact() Delta[K, V] { return Delta[K, V](rows.Delta[K, V](d).Exact()) }

// deltaKind is how code that is generic over any event treats a Delta.
type deltaKind[T any] interface {
	newPolicy() engine.Policy[T]
	newBuffer() engine.Buffer[T]
	newTable() (publish func(T), subscribe func(*Stage[T]) error)
}

//nolint:unused // it is called through deltaKind
func (Delta[K, V]) newPolicy() engine.Policy[Delta[K, V]] {
	return rowsPolicy(new(rows.Merging[K, V]).Fold)
}

//nolint:unused // it is called through deltaKind
func (Delta[K, V]) newTable() (func(Delta[K, V]), func(*Stage[Delta[K, V]]) error) {
	t := new(Table[K, V])
	return func(d Delta[K, V]) { t.publish(d) }, t.subscribe
}

//nolint:unused // it is called through deltaKind
func (Delta[K, V]) newBuffer() engine.Buffer[Delta[K, V]] { return new(deltaSum[K, V]) }

// asDelta reports whether T is a Delta. A type assertion is the only way to ask
// that of a type parameter.
func asDelta[T any]() (deltaKind[T], bool) {
	var zero T
	kind, ok := any(zero).(deltaKind[T])
	return kind, ok
}

// checkEventType refuses a Delta in disguise, which would be taken for a state and
// lose changes. A defined type has none of Delta's methods, so only its fields tell.
func checkEventType[T any]() error {
	t := reflect.TypeFor[T]()
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if _, ok := asDelta[T](); ok || t.Kind() != reflect.Struct {
		return nil
	}
	changed, _ := t.FieldByName("Changed")
	removed, _ := t.FieldByName("Removed")
	if model := reflect.TypeFor[Delta[int, int]](); changed.Tag != model.Field(0).Tag || removed.Tag != model.Field(1).Tag ||
		changed.Type.Kind() != reflect.Map || removed.Type != reflect.SliceOf(changed.Type.Key()) {
		return nil
	}
	return errors.NewNotValid(nil, reflect.TypeFor[T]().String()+" would be taken for a state, and lose changes: use watcher.Delta itself, or an alias of it")
}

// onlyStates refuses a Delta on behalf of a part that keeps only the newest
// event, and so would drop changes. It names the part to use instead.
func onlyStates[T any](part, instead string) error {
	if _, ok := asDelta[T](); ok {
		return errors.NewNotValid(nil, part+" would drop deltas: use "+instead)
	}
	return nil
}

// rowChange is what a delta did to one row.
type rowChange[K comparable, V any] struct {
	key      K
	old, new V
	had, has bool
}

// track applies d to rows, which hold keep's result for each key, and calls changed
// with the old row and the new. It passes over the removal of an unknown key. Removals
// come first, so that what one row gives up is free for another.
func track[K comparable, V, R any](rows *compact.Map[K, R], d Delta[K, V], keep func(K, V) (R, error), changed func(rowChange[K, R])) error {
	for _, key := range d.Removed {
		if old, had := rows.Get(key); had {
			rows.Delete(key)
			changed(rowChange[K, R]{key: key, old: old, had: true})
		}
	}
	rows.Reserve(len(d.Changed))
	for key, value := range d.exact().Changed {
		row, err := keep(key, value)
		if err != nil {
			return prefixed(subjectOf(nil, key), err)
		}
		old, had := rows.Get(key)
		rows.Set(key, row)
		changed(rowChange[K, R]{key: key, old: old, new: row, had: had, has: true})
	}
	return nil
}

// unchanged has track keep each row as it is.
func unchanged[K comparable, V any](_ K, row V) (V, error) { return row, nil }

// subjectOf names the trouble of a key. It is never empty, which would stand for the
// whole watcher.
func subjectOf[K comparable](subject func(K) string, key K) string {
	if subject == nil {
		return cmp.Or(fmt.Sprint(key), `""`)
	}
	return cmp.Or(subject(key), `""`)
}

// newPolicy returns what folds an unread event of type T into the next.
func newPolicy[T any]() engine.Policy[T] {
	if kind, ok := asDelta[T](); ok {
		return kind.newPolicy()
	}
	return func(next T, _ bool, _ T, _ bool) (T, bool) { return next, true } // of two states, the newer wins
}

// differing returns the policy for states that must differ from the one that the
// reader last took. A to B and back to A, unread, is no event.
func differing[T any](equal func(a, b T) bool) engine.Policy[T] {
	var offered, taken T
	var onOffer, anyTaken bool
	return func(next T, _ bool, _ T, recalled bool) (T, bool) {
		if onOffer && !recalled {
			taken, anyTaken = offered, true
		}
		if offered, onOffer = next, !anyTaken || !equal(taken, next); !onOffer {
			taken = next // later states may be cheaper to compare with this one
		}
		return next, onOffer
	}
}

// newBuffer returns what adds up the events of type T that a pause keeps, or that a [Fallback] hides.
func newBuffer[T any]() engine.Buffer[T] {
	if kind, ok := asDelta[T](); ok {
		return kind.newBuffer()
	}
	return new(lastState[T])
}

type lastState[T any] struct{ state T }

func (b *lastState[T]) Add(next T, _ bool) { b.state = next }
func (b *lastState[T]) Sum() (T, bool)     { return b.state, true }

// deltaSum adds up deltas. The zero value is no change.
type deltaSum[K comparable, V any] struct {
	changed compact.Map[K, V]
	removed compact.Map[K, struct{}]
	whole   bool
}

func (s *deltaSum[K, V]) Add(next Delta[K, V], whole bool) {
	if whole {
		*s = deltaSum[K, V]{whole: true}
	}
	s.changed.Reserve(len(next.Changed))
	for key, value := range next.Changed {
		s.changed.Set(key, value)
		s.removed.Delete(key)
	}
	for _, key := range next.Removed {
		if s.changed.Delete(key); !s.whole {
			s.removed.Set(key, struct{}{})
		}
	}
}

// Sum returns a copy.
func (s *deltaSum[K, V]) Sum() (Delta[K, V], bool) {
	return Delta[K, V]{Changed: s.changed.Clone(), Removed: slices.Collect(s.removed.Keys())}, s.whole
}

// rowsPolicy returns a policy of package rows, for the public Delta.
func rowsPolicy[K comparable, V any](policy engine.Policy[rows.Delta[K, V]]) engine.Policy[Delta[K, V]] {
	return func(next Delta[K, V], whole bool, unread Delta[K, V], recalled bool) (Delta[K, V], bool) {
		d, ok := policy(rows.Delta[K, V](next), whole, rows.Delta[K, V](unread), recalled)
		return Delta[K, V](d), ok
	}
}
