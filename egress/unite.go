package egress

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/egress/internal/diff"
	"github.com/cidrwatch/cidrwatch/egress/internal/join"
	"github.com/cidrwatch/cidrwatch/internal/compact"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// Unite returns a watcher of the union of a changing table of sets, which it owns. A
// change costs the CIDRs that change. The watcher outlives the rows, so a [Shape] after
// it lingers on the addresses of a row that goes. [Explain] names the rows that have an address.
//
//	sets  ─{a:[1] b:[2]}──{a:[3]}──{-b}─
//	out   ─[1 2]──────────[2 3]────[3]──
func Unite[K comparable](sets watcher.Watcher[watcher.Delta[K, setutil.Set]]) watcher.Watcher[setutil.Set] {
	w, _ := startSets("unite", func(s *watcher.Stage[setutil.Set]) (state, error) { // it cannot fail
		u := &union[K]{input: sets}
		watcher.Follow(s, "", sets, func(d watcher.Delta[K, setutil.Set]) error {
			for key, set := range d.Changed {
				diff.Recount(&u.counted, u.rows.At(key), set)
				u.rows.Set(key, set)
			}
			for _, key := range d.Removed {
				diff.Recount(&u.counted, u.rows.At(key), setutil.Set{})
				u.rows.Delete(key)
			}
			s.Emit(u.counted.Snapshot())
			u.heard = true
			return nil
		})
		return u, nil
	})
	return w
}

type union[K comparable] struct {
	input   catacomb.Worker
	rows    compact.Map[K, setutil.Set]
	counted setutil.Counted
	heard   bool
}

func (u *union[K]) Explain(_ string, addr netip.Addr) join.Answer {
	var names []string
	for key, set := range u.rows.All() {
		if set.Contains(addr) {
			names = append(names, fmt.Sprint("row ", key))
		}
	}
	slices.Sort(names)
	a := join.Answer{In: names != nil, Reason: join.NoInput, Detail: strings.Join(names, ", "), Inputs: []catacomb.Worker{u.input}}
	if a.In {
		a.Reason = join.InInput
	} else if !u.heard {
		a.Reason = join.NotReady
	}
	return a
}

// UniteBy is [Unite] into one set for each key, such as a port. Split gives a row's set,
// and the keys that it counts for. A key has a row for as long as any row names it.
//
//	rows  ─{a:[1] on 80 and 443, b:[2] on 443}──{-a}──────────
//	out   ─{80:[1] 443:[1 2]}───────────────────{443:[2] -80}─
func UniteBy[K, J comparable, V any](
	rows watcher.Watcher[watcher.Delta[K, V]], split func(key K, row V) (setutil.Set, []J),
) watcher.Watcher[watcher.Delta[J, setutil.Set]] {
	return watcher.New("unite", func(s *watcher.Stage[watcher.Delta[J, setutil.Set]]) error {
		var (
			parts  compact.Map[K, part[J]]
			unions compact.Map[J, *keyUnion]
		)
		watcher.EmitDistinctRows(s, setutil.Set.Equal)
		watcher.Follow(s, "", rows, func(d watcher.Delta[K, V]) error {
			out := watcher.Delta[J, setutil.Set]{Changed: make(map[J]setutil.Set)}
			count := func(keys []J, old, set setutil.Set, rows int) {
				for _, key := range keys {
					u := cmp.Or(unions.At(key), new(keyUnion))
					unions.Set(key, u)
					diff.Recount(&u.counted, old, set)
					u.rows, out.Changed[key] = u.rows+rows, setutil.Set{}
				}
			}
			for key, row := range d.Changed {
				old := parts.At(key)
				set, keys := split(key, row)
				if parts.Set(key, part[J]{set, slices.Clone(keys)}); slices.Equal(old.keys, keys) {
					count(keys, old.set, set, 0)
				} else {
					count(keys, setutil.Set{}, set, +1)
					count(old.keys, old.set, setutil.Set{}, -1)
				}
			}
			for _, key := range d.Removed {
				count(parts.At(key).keys, parts.At(key).set, setutil.Set{}, -1)
				parts.Delete(key)
			}
			for key := range out.Changed {
				if u := unions.At(key); u.rows > 0 {
					out.Changed[key] = u.counted.Snapshot()
				} else {
					out.Removed = append(out.Removed, key)
					delete(out.Changed, key)
					unions.Delete(key)
				}
			}
			s.Emit(out)
			return nil
		})
		return nil
	})
}

// part is what one row gives.
type part[J comparable] struct {
	set  setutil.Set
	keys []J
}

// keyUnion is the set of one key, and the number of rows that name it.
type keyUnion struct {
	counted setutil.Counted
	rows    int
}
