package fleet

import (
	"cmp"
	"iter"
	"maps"
	"net/netip"
	"runtime"
	"slices"
	"sync"

	"github.com/cidrwatch/cidrwatch/internal/cause"
	"github.com/cidrwatch/cidrwatch/internal/compact"
)

// Taking in a large listing is a wait for memory: each key's text, each machine's entry
// and each list of addresses is a cache miss. In batches, where a short loop reads one of
// those for every row, the misses overlap.
const batchSize = 64

type row[V any] struct {
	key   string
	value V
}

// batches ranges over the rows, a few at a time. It first calls preload for each of a
// batch, which should read the memory that the caller will need, and return any byte of it.
func batches[V any](rows map[string]V, preload func(*row[V]) byte) iter.Seq[[]row[V]] {
	return func(yield func([]row[V]) bool) {
		batch, left := make([]row[V], 0, batchSize), len(rows)
		for key, value := range rows {
			if batch, left = append(batch, row[V]{key, value}), left-1; len(batch) == batchSize || left == 0 {
				if preloadAll(batch, preload); !yield(batch) {
					return
				}
				batch = batch[:0]
			}
		}
	}
}

func preloadAll[T any](batch []T, preload func(*T) byte) {
	var sum byte
	for i := range batch {
		sum += preload(&batch[i])
	}
	runtime.KeepAlive(sum) // or the reads could be optimised away
}

func firstByte(text string) byte { return cmp.Or(text, " ")[0] }

func firstAddr(addresses []netip.Addr) (bits byte) {
	if len(addresses) > 0 {
		bits = byte(addresses[0].BitLen())
	}
	return bits
}

// addAll gives each of the addresses a reference, and builds the set in one pass.
func (t *group) addAll(lists [][]netip.Addr) {
	t.counted.AddAll(func(yield func(netip.Prefix) bool) {
		for batch := range slices.Chunk(lists, batchSize) {
			preloadAll(batch, func(list *[]netip.Addr) byte { return firstAddr(*list) })
			for _, addresses := range batch {
				hosts(addresses)(yield) // AddAll never stops early
			}
		}
	})
}

// listMachines takes in a listing of machines, of which none is known or in use.
func listMachines[M ~Machine](f *Fleet, machines map[string]M) {
	f.machines.Reserve(len(machines))
	for batch := range batches(machines, func(r *row[M]) byte { return firstByte(r.key) + firstAddr(Machine(r.value).Addresses) }) {
		for _, r := range batch {
			f.machines.Set(r.key, machine{addresses: Machine(r.value).Addresses, known: true})
			f.check("machine", r.key, nil, Machine(r.value).Addresses)
		}
	}
}

// listUnits takes in a listing of units where there were none.
func (u *all[U]) listUnits(units map[string]U) {
	var copying sync.WaitGroup
	defer copying.Wait()
	copying.Go(func() { u.units = compact.From(maps.Clone(units)) })

	lists := make([][]netip.Addr, 0, len(units))
	for batch := range batches(units, func(r *row[U]) byte { return firstByte(Unit(r.value).Machine) + firstAddr(Unit(r.value).Addresses) }) {
		for _, r := range batch {
			u.noteUnit(&u.set, cause.Gained, unitCame, r.key, Unit(r.value))
			u.check("unit", r.key, nil, Unit(r.value).Addresses)
			lists = append(lists, u.use(&u.set, Unit(r.value), +1))
		}
	}
	u.set.addAll(lists)
}

// listUnits takes in a listing of units where there were none. It sorts them into their
// cohorts and finds each group's addresses, while a second goroutine indexes the units
// and builds the sets.
func listUnits[U ~Unit](g *grouped, units map[string]U) {
	listed := sortIntoCohorts(g, units)
	builds := make(chan func(), g.Sets.Len())
	var building sync.WaitGroup
	defer building.Wait()
	defer close(builds)
	building.Go(func() {
		g.selection.units.Reserve(len(listed))
		for i := range listed {
			g.selection.units.Set(listed[i].name, listed[i].place)
		}
		for build := range builds {
			build()
		}
	})
	for _, s := range g.Sets.All() {
		lists := g.admitAll(s)
		builds <- func() { s.addAll(lists) }
	}
}

// admitAll admits a group's units, and returns the addresses that gain a reference.
func (g *grouped) admitAll(s *group) (lists [][]netip.Addr) {
	for _, c := range g.selection.cohortsOf(s) {
		lists = slices.Grow(lists, len(c.units))
		for batch := range slices.Chunk(c.units, batchSize) {
			preloadAll(batch, func(u *cohortUnit) byte { return firstByte(u.machine) })
			for _, u := range batch {
				if unit := c.unit(u); s.admit(u.name, unit) {
					g.noteUnit(s, cause.Gained, unitCame, u.name, unit)
					lists = append(lists, g.use(s, unit, +1))
				}
			}
		}
	}
	return lists
}

type listedUnit struct {
	cohortUnit
	place
	labels map[string]string
	key    []byte
}

// sortIntoCohorts counts the units of each cohort first, so that its list has no room to spare.
func sortIntoCohorts[U ~Unit](g *grouped, units map[string]U) []listedUnit {
	listed := make([]listedUnit, len(units))
	keyed := make(chan []listedUnit, 1+len(units)/batchSize)
	go readLabels(units, listed, keyed)
	for batch := range keyed {
		for i := range batch {
			u := &batch[i]
			u.cohort = g.selection.cohortOf(u.labels, u.key)
			g.check("unit", u.name, nil, u.addresses)
		}
		for i := range batch {
			u := &batch[i]
			u.at = u.cohort.listed
			u.cohort.listed++
		}
	}
	for i := range listed {
		u := &listed[i]
		if u.at == 0 {
			u.cohort.units = make([]cohortUnit, u.cohort.listed)
		}
		u.cohort.units[u.at] = u.cohortUnit
	}
	return listed
}

// readLabels fills listed with the units and their keys, and sends each part that is done.
func readLabels[U ~Unit](units map[string]U, listed []listedUnit, done chan<- []listedUnit) {
	defer close(done)
	var keys []byte
	for batch := range batches(units, func(r *row[U]) byte { return byte(len(Unit(r.value).Labels)) }) {
		keys = make([]byte, 0, len(keys)+len(keys)/8)
		for i, r := range batch {
			start := len(keys)
			keys = appendKey(keys, Unit(r.value).Labels)
			listed[i] = listedUnit{cohortUnit: cohortUnit{r.key, Unit(r.value).Machine, Unit(r.value).Addresses}, labels: Unit(r.value).Labels, key: keys[start:]}
		}
		done <- listed[:len(batch)]
		listed = listed[len(batch):]
	}
}
