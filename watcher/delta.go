package watcher

import (
	"maps"

	"github.com/juju/errors"
)

// Delta is a change to a table of rows. A watcher's first Delta holds every
// row.
//
// Use it as it is, or through an alias. Delivery merges unread deltas, but takes
// a new type that is defined from Delta, or that holds one, for a state.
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

func (d Delta[K, V]) isEmpty() bool { return len(d.Changed) == 0 && len(d.Removed) == 0 }

// deltaKind is how code that is generic over any event treats a Delta.
type deltaKind[T any] interface {
	newPolicy() policy[T]
	newHub() hub[T]
}

//nolint:unused // it is called through deltaKind
func (Delta[K, V]) newPolicy() policy[Delta[K, V]] { return new(merging[K, V]) }

//nolint:unused // it is called through deltaKind
func (Delta[K, V]) newHub() hub[Delta[K, V]] { return new(Table[K, V]) }

// asDelta reports whether T is a Delta. A type assertion is the only way to ask
// that of a type parameter.
func asDelta[T any]() (deltaKind[T], bool) {
	var zero T
	kind, ok := any(zero).(deltaKind[T])
	return kind, ok
}

// onlyStates refuses a Delta on behalf of a part that keeps only the newest
// event, and so would drop changes. It names the part to use instead.
func onlyStates[T any](part, instead string) error {
	if _, ok := asDelta[T](); ok {
		return errors.NewNotValid(nil, part+" would drop deltas: use "+instead)
	}
	return nil
}

// change is a Delta that is known to be exact: each key is in one field, and
// each removed key did exist.
type change[K comparable, V any] struct {
	Delta[K, V]
	created []K // the keys of Changed that did not exist
}

// record applies d to rows, which hold keep(value) for each key, and returns
// what changed. If whole, d.Changed is all the rows, and the others go.
func record[K comparable, V, R any](rows map[K]R, d Delta[K, V], whole bool, keep func(V) R) change[K, V] {
	c := change[K, V]{Delta: Delta[K, V]{Changed: d.Changed}}
	remove := func(key K) {
		if _, ok := rows[key]; ok {
			delete(rows, key)
			c.Removed = append(c.Removed, key)
		}
	}

	cloned := false
	for _, key := range d.Removed {
		if _, both := c.Changed[key]; both {
			if !cloned {
				c.Changed, cloned = maps.Clone(c.Changed), true
			}
			delete(c.Changed, key)
		}
		remove(key)
	}
	if whole {
		for key := range rows {
			if _, stays := c.Changed[key]; !stays {
				remove(key)
			}
		}
	}
	for key, value := range c.Changed {
		before := len(rows)
		rows[key] = keep(value)
		if len(rows) > before {
			c.created = append(c.created, key)
		}
	}
	return c
}
