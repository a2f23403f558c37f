package watcher

import (
	"fmt"
	"slices"

	"github.com/cidrwatch/cidrwatch/internal/compact"
	"github.com/cidrwatch/cidrwatch/watcher/internal/rows"
)

// MapRows returns a watcher of the rows of w with f applied to each. An error
// from f ends it, and names the key. To outlive a bad row, use [TryMapRows].
//
//	w    ─{a:1 b:2}────{a:3}───{-b}─
//	out  ─{a:10 b:20}──{a:30}──{-b}─
func MapRows[K comparable, V, U any](w Watcher[Delta[K, V]], f func(key K, value V) (U, error)) Watcher[Delta[K, U]] {
	return mapEvents("map rows", w, func(d Delta[K, V]) (mapped Delta[K, U], err error) {
		mapped = Delta[K, U]{Changed: make(map[K]U, len(d.Changed)), Removed: d.Removed}
		for key, value := range d.Changed {
			if mapped.Changed[key], err = f(key, value); err != nil {
				return mapped, prefixed(fmt.Sprint(key), err)
			}
		}
		return mapped, nil
	}, nil)
}

// TryMapRows is [MapRows] for rows that can each be bad. An error from f is trouble, with
// the key as the subject, until the row is next written or removed. Meanwhile the row keeps
// its last good value, if it has had one.
//
//	w    ─{a:1 b:✗}──{a:✗ b:2}──{-a}─
//	out  ─{a:10}─────{b:20}─────{-a}─
func TryMapRows[K comparable, V, U any](w Watcher[Delta[K, V]], f func(key K, value V) (U, error)) Watcher[Delta[K, U]] {
	return New("map rows", func(s *Stage[Delta[K, U]]) error {
		out := NewRowWriter(s, keySubject[K])
		Follow(s, "", w, func(d Delta[K, V]) error {
			for key, value := range d.Changed {
				if row, err := f(key, value); err != nil {
					out.SetTrouble(key, err)
				} else {
					out.Set(key, row)
				}
			}
			for _, key := range d.Removed {
				out.Delete(key)
			}
			out.Flush()
			return nil
		})
		return nil
	})
}

// FilterRows returns a watcher of the rows of w that keep accepts. A row that
// stops matching is removed.
//
//	w    ─{a:2 b:3}──{b:4}──{a:5}─
//	out  ─{a:2}──────{b:4}──{-a}──   (even values)
func FilterRows[K comparable, V any](w Watcher[Delta[K, V]], keep func(key K, value V) bool) Watcher[Delta[K, V]] {
	return mapEvents("filter rows", w, func(d Delta[K, V]) (Delta[K, V], error) {
		kept := Delta[K, V]{Changed: make(map[K]V), Removed: slices.Clip(d.Removed)}
		for key, value := range d.Changed {
			if keep(key, value) {
				kept.Changed[key] = value
			} else {
				kept.Removed = append(kept.Removed, key) // Emit drops those it never sent
			}
		}
		return kept, nil
	}, nil)
}

// FlatMapRows returns a watcher of all the rows that f makes of each row of w. Those
// that it no longer makes are removed. It keeps f's result, which nobody may modify. An
// error from f ends it, and names the key.
//
// A key that two rows give is trouble, with that key as the subject. The row that gave it
// first keeps it, and another takes over when that one gives it up, so a key that moves
// from row to row is not removed on the way.
//
//	w    ─{a:[x y]}──{a:[y z]}────{-a}────
//	out  ─{x y}──────{y z -x}─────{-y -z}─
func FlatMapRows[K, J comparable, V, U any](w Watcher[Delta[K, V]], f func(key K, value V) (map[J]U, error)) Watcher[Delta[J, U]] {
	return New("flat map rows", func(s *Stage[Delta[J, U]]) error {
		var (
			made   compact.Map[K, map[J]U]
			owners rows.Owners[J, K]
			out    = NewRowWriter(s, keySubject[J])
		)
		write := func(key J) {
			owner, ok := owners.Owner(key)
			if !ok {
				out.Delete(key)
				return
			}
			out.Set(key, made.At(owner)[key])
			if rival, ok := owners.Rival(key); ok {
				out.SetTrouble(key, fmt.Errorf("rows %v and %v both give it, and the first stands", owner, rival))
			}
		}
		Follow(s, "", w, func(d Delta[K, V]) error {
			err := track(&made, d, f, func(c rowChange[K, map[J]U]) {
				for key := range c.old {
					if _, stays := c.new[key]; !stays {
						owners.GiveUp(key, c.key)
						write(key)
					}
				}
				for key := range c.new {
					owners.Give(key, c.key)
					write(key)
				}
			})
			if err == nil {
				out.Flush()
			}
			return err
		})
		return nil
	})
}

// MergeRows returns a watcher of the rows of all the inputs, once each has had an event.
// A change costs its size times the number of inputs. A key that two inputs have is trouble,
// with that key as the subject, and the row of the earlier input stands.
//
//	a    ─{x:1}─────────────{-x}──
//	b    ────{y:2}──{x:3}─────────
//	out  ────{x:1 y:2}──────{x:3}─
func MergeRows[K comparable, V any](ws ...Watcher[Delta[K, V]]) Watcher[Delta[K, V]] {
	return New("merge rows", func(s *Stage[Delta[K, V]]) error {
		tables, out := make([]compact.Map[K, V], len(ws)), NewRowWriter(s, keySubject[K])
		write := func(key K) {
			first := -1
			for i := range tables {
				if row, ok := tables[i].Get(key); ok && first >= 0 {
					out.SetTrouble(key, fmt.Errorf("inputs %d and %d both have it, and the first stands", first, i))
				} else if ok {
					first = i
					out.Set(key, row)
				}
			}
			if first < 0 {
				out.Delete(key)
			}
		}
		followAll(s, ws, func(i int, d Delta[K, V]) {
			_ = track(&tables[i], d, unchanged, func(c rowChange[K, V]) { write(c.key) }) // unchanged cannot fail
		}, func(int) { out.Flush() })
		return nil
	})
}

// DistinctRows drops the rows of w that are announced again unchanged, as they
// are after a fresh listing. A change that is undone before it is read is no event.
//
//	w    ─{a:1 b:2}──{a:1}──{a:1 b:3}─
//	out  ─{a:1 b:2}─────────{b:3}─────
func DistinctRows[K comparable, V any](w Watcher[Delta[K, V]], equal func(a, b V) bool) Watcher[Delta[K, V]] {
	return New("distinct rows", func(s *Stage[Delta[K, V]]) error {
		EmitDistinctRows(s, equal)
		relay(s, "", w)
		return nil
	})
}

// EmitDistinctRows is [Stage.Distinct] for deltas: each row of an event then differs
// from the one that the reader holds. Call it before the first Emit. Emit then copies
// what it keeps of a delta, so the caller may use its map again.
func EmitDistinctRows[K comparable, V any](s *Stage[Delta[K, V]], equal func(a, b V) bool) {
	s.out.SetPolicy(rowsPolicy((&rows.Distinct[K, V]{Equal: equal}).Fold))
}

// Collect returns a watcher of all the rows of w. Each event is a new map, and
// so costs the size of the table.
//
//	w    ─{a:1}──{b:2}──────{-a}──
//	out  ─{a:1}──{a:1 b:2}──{b:2}─
func Collect[K comparable, V any](w Watcher[Delta[K, V]]) Watcher[map[K]V] {
	var sum deltaSum[K, V]
	return Fold(w, nil, func(before map[K]V, d Delta[K, V]) (map[K]V, error) {
		sum.Add(d, before == nil)
		all, _ := sum.Sum()
		return all.Changed, nil
	})
}

// Diff turns whole tables into deltas. It is the inverse of [Collect].
//
//	w    ─{a:1}──{a:1 b:2}──{b:2}─
//	out  ─{a:1}──{b:2}──────{-a}──
func Diff[K comparable, V any](w Watcher[map[K]V], equal func(a, b V) bool) Watcher[Delta[K, V]] {
	return New("diff", func(s *Stage[Delta[K, V]]) error {
		EmitDistinctRows(s, equal)
		Follow(s, "", w, func(all map[K]V) error {
			s.Replace(Delta[K, V]{Changed: all})
			return nil
		})
		return nil
	})
}

func keySubject[K comparable](key K) string { return subjectOf(nil, key) }
