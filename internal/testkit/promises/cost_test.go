package promises

import (
	"context"
	"fmt"
	"net/netip"
	"runtime"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/egress"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

const manyUnits, fewUnits = 20_000, 10

type unitChange = watcher.Delta[string, egress.Unit]

func unitRows(n int) map[string]egress.Unit {
	rows := make(map[string]egress.Unit, n)
	for i := range n {
		rows[strconv.Itoa(i)] = egress.Unit{Addresses: []netip.Addr{nth(i)}}
	}
	return rows
}

func liveBytes() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

// allocated returns the bytes that f, and all that follows from it, allocate.
func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	synctest.Wait()
	runtime.ReadMemStats(&before)
	f()
	synctest.Wait()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func drain[T any](t testing.TB, w watcher.Watcher[T]) {
	own(t, w)
	go func() {
		for range w.Changes() {
			continue
		}
	}()
}

func TestMemoryIsGivenBackAfterAMassDeparture(t *testing.T) {
	repeat(t, 1, func(t *testing.T, _ int) error {
		start := liveBytes()
		units := watcher.NewTable(unitRows(manyUnits))
		kept := watcher.FilterRows(units.Watch(), func(string, egress.Unit) bool { return true })
		drain(t, shape(nil, must(egress.New(egress.Config{Units: watcher.DistinctRows(kept, egress.Unit.Equal)}))))
		drain(t, watcher.Collect(units.Watch()))
		rest()
		peak := liveBytes() - start
		depart(units, manyUnits)
		if left := liveBytes() - start; left > peak/10 {
			return fmt.Errorf("%d of %d kB stay", left>>10, peak>>10)
		}
		runtime.KeepAlive(units)
		return nil
	})
}

func TestEachKeyedPartGivesMemoryBackAfterAMassDeparture(t *testing.T) {
	type units = watcher.Watcher[unitChange]
	setOf := func(_ string, u egress.Unit) (set, error) {
		return setutil.Of(netip.PrefixFrom(u.Addresses[0], 32)), nil
	}
	constant := func(string, egress.Unit) (setWatcher, error) { return watcher.Const(a), nil }
	for name, start := range map[string]func(t *testing.T, watch func() units){
		"NewGroups": func(t *testing.T, watch func() units) {
			drain(t, must(egress.NewGroups(egress.GroupsConfig{
				Units: watcher.MapRows(watch(), func(name string, u egress.Unit) (egress.Unit, error) {
					u.Labels = map[string]string{"name": name}
					return u, nil
				}),
				Groups: watcher.MapRows(watch(), func(name string, _ egress.Unit) (egress.Group, error) {
					return egress.Group{Labels: map[string]string{"name": name}}, nil
				}),
			})))
		},
		"ShapeGroups": func(t *testing.T, watch func() units) {
			drain(t, must(egress.ShapeGroups(watcher.MapRows(watch(), setOf), egress.ShapeConfig{Linger: time.Millisecond})))
		},
		"Unite": func(t *testing.T, watch func() units) { drain(t, egress.Unite(watcher.MapRows(watch(), setOf))) },
		"UniteBy": func(t *testing.T, watch func() units) {
			drain(t, egress.UniteBy(watcher.MapRows(watch(), setOf), func(key string, s set) (set, []string) { return s, []string{key} }))
		},
		"FlatMapRows": func(t *testing.T, watch func() units) {
			drain(t, watcher.FlatMapRows(watch(), func(key string, _ egress.Unit) (map[string]int, error) { return map[string]int{key: 1}, nil }))
		},
		"JoinRows": func(t *testing.T, watch func() units) {
			drain(t, watcher.JoinRows(watch(), watch(), func(key string, _ egress.Unit) string { return key },
				func(string, egress.Unit, egress.Unit) (int, error) { return 1, nil }))
		},
		"IndexRows": func(t *testing.T, watch func() units) {
			own(t, watcher.IndexRows(watch(), func(key string, _ egress.Unit) []string { return []string{key} }))
		},
		"ShareRows": func(t *testing.T, watch func() units) { own(t, watcher.ShareRows(watch(), nil)) },
		"PerKey":    func(t *testing.T, watch func() units) { drain(t, watcher.PerKey(watch(), constant)) },
		"RestartPerKey": func(t *testing.T, watch func() units) {
			drain(t, watcher.RestartPerKey(watch(), egress.Unit.Equal, constant, watcher.KeyOptions[string]{}))
		},
		"SyncRows": func(t *testing.T, watch func() units) {
			own(t, watcher.SyncRows(watch(), watcher.SyncRowsConfig[string, egress.Unit]{
				Target: func(context.Context, string) (watcher.Target[egress.Unit], error) {
					return watcher.TargetFunc(func(context.Context, egress.Unit) error { return nil }), nil
				},
			}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			const n = 5000
			var peak, left int64
			for range 2 { // the runtime keeps the goroutines of the first run, for the second to use
				synctest.Test(t, func(t *testing.T) {
					before := liveBytes()
					table := watcher.NewTable(unitRows(n))
					start(t, table.Watch)
					rest()
					peak = liveBytes() - before
					depart(table, n)
					left = liveBytes() - before
					runtime.KeepAlive(table)
				})
			}
			if left > peak/10 {
				t.Errorf("%d of %d kB stay", left>>10, peak>>10)
			}
		})
	}
}

func TestAStoppedReaderOfABusySourceLeavesNoMemory(t *testing.T) {
	repeat(t, 1, func(t *testing.T, _ int) error {
		doc := watcher.NewValue(a)
		shared := watcher.Share(slow(doc.Watch(), time.Hour))
		drain(t, shared)
		sleep(2 * time.Hour)
		doc.Set(b)
		round := func() int64 {
			for range 300 {
				waiting := shape(doc.Watch(), shared.Watch())
				sleep(time.Millisecond)
				_ = catacomb.Stop(waiting)
			}
			return liveBytes()
		}
		if first, second := round(), round(); second-first > 300*200 {
			return fmt.Errorf("each leaves %d bytes", (second-first)/300)
		}
		return nil
	})
}

// depart removes all but a few of the n units.
func depart(units *watcher.Table[string, egress.Unit], n int) {
	var gone unitChange
	for i := fewUnits; i < n; i++ {
		gone.Removed = append(gone.Removed, strconv.Itoa(i))
	}
	units.Apply(gone)
	rest()
}

func TestAnEventAfterAMassDepartureCostsWhatIsLeft(t *testing.T) {
	repeat(t, 1, func(t *testing.T, _ int) error {
		cost := func(n int) (watch, collect uint64) {
			units := watcher.NewTable(unitRows(n))
			drain(t, watcher.Collect(units.Watch()))
			rest()
			depart(units, n)
			return allocated(func() { drain(t, units.Watch()) }), allocated(func() { units.Set("0", egress.Unit{}) })
		}
		watchFew, collectFew := cost(fewUnits)
		watch, collect := cost(manyUnits)
		if watch > 10*watchFew || collect > 10*collectFew {
			return fmt.Errorf("Watch allocates %d bytes and a Collect event %d, against %d and %d with no departure",
				watch, collect, watchFew, collectFew)
		}
		return nil
	})
}

// troubleReaders are the library's stages that heed the troubles of an input.
var troubleReaders = map[string]func(watcher.Watcher[unitChange]) setWatcher{
	"New": func(w watcher.Watcher[unitChange]) setWatcher {
		return must(egress.New(egress.Config{Units: w, Machines: watcher.NewTable[string, egress.Machine](nil).Watch()}))
	},
	"MaxStale": func(w watcher.Watcher[unitChange]) setWatcher { return watcher.MaxStale(constantOf(w), time.Hour) },
	"Exclude":  func(w watcher.Watcher[unitChange]) setWatcher { return shape(constantOf(w), watcher.Const(a)) },
}

func constantOf(w watcher.Watcher[unitChange]) setWatcher {
	return watcher.Fold(w, x, func(s set, _ unitChange) (set, error) { return s, nil })
}

func troubledTable(troubles int) *watcher.Table[string, egress.Unit] {
	units := watcher.NewTable(unitRows(1))
	for i := range troubles {
		units.SetTrouble(strconv.Itoa(i), errDown)
	}
	return units
}

func TestAChangeOfTroubleAllocatesTheSameAmongManyTroubles(t *testing.T) {
	for name, read := range troubleReaders {
		t.Run(name, func(t *testing.T) {
			repeat(t, 1, func(t *testing.T, _ int) error {
				cost := func(troubles int) uint64 {
					units := troubledTable(troubles)
					drain(t, read(units.Watch()))
					rest()
					return allocated(func() {
						for range 10 {
							units.SetTrouble("one more", errDown)
							synctest.Wait()
							units.SetTrouble("one more", nil)
							synctest.Wait()
						}
					})
				}
				if few, many := cost(10), cost(10_000); many > 3*few {
					return fmt.Errorf("20 changes allocate %d bytes among 10,000 troubles, and %d among 10", many, few)
				}
				return nil
			})
		})
	}
}

// Each case builds a pipeline of a size, and returns one change to it.
func TestAChangeAllocatesNoFasterThanThePipelineGrows(t *testing.T) {
	for name, c := range map[string]struct {
		small, large int
		limit        uint64
		build        func(t *testing.T, n int) func()
	}{
		"sources that change together": {50, 500, 20, func(t *testing.T, n int) func() {
			source, inputs := watcher.NewValue(0), make([]setWatcher, n)
			for i := range inputs {
				inputs[i] = pick(source.Watch(), func(v int) set { return nthSet(2*i + v) })
			}
			drain(t, shape(nil, inputs...))
			return func() { source.Set(1) }
		}},
		"one row of many that are watched": {50, 500, 3, func(t *testing.T, n int) func() {
			table := watcher.NewTable(map[int]set{})
			shared, inputs := own(t, watcher.ShareRows(table.Watch(), nil)), make([]setWatcher, n)
			for i := range inputs {
				inputs[i] = shared.WatchRow(i)
			}
			drain(t, shape(nil, inputs...))
			return func() {
				for i := range 20 {
					table.Set(0, nthSet(i))
					sleep(0)
				}
			}
		}},
		"a trouble through diamonds": {3, 12, 16, func(t *testing.T, n int) func() {
			source := watcher.NewValue(a)
			w := source.Watch()
			for range n {
				shared := watcher.Share(w)
				w = watcher.Combine2(shared, shared.Watch(), func(s, _ set) (set, error) { return s, nil })
			}
			drain(t, shape(w, watcher.Const(b)))
			return func() { source.SetTrouble("", errDown) }
		}},
	} {
		t.Run(name, func(t *testing.T) {
			cost := func(n int) (bytes uint64) {
				synctest.Test(t, func(t *testing.T) {
					change := c.build(t, n)
					rest()
					bytes = allocated(change)
				})
				return bytes
			}
			// A join looks upstream more often if the scheduler holds up a stage, so the best of several counts.
			small, large := cost(c.small), min(cost(c.large), cost(c.large), cost(c.large), cost(c.large))
			assert.Less(t, large, c.limit*small)
		})
	}
}

// BenchmarkAnExclusionWhileAddressesLinger should grow no faster than its size.
func BenchmarkAnExclusionWhileAddressesLinger(b *testing.B) {
	for _, n := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				exclude := lingering(b, n)
				b.StartTimer()
				exclude()
			}
		})
	}
}

// lingering starts a Shape in which n pairs of addresses stay and n hosts linger. It returns
// a function that excludes them all, and waits for that.
func lingering(t testing.TB, n int) func() {
	var staying, leaving []netip.Prefix
	for i := range n {
		staying, leaving = append(staying, netip.PrefixFrom(nth(4*i), 31)), append(leaving, netip.PrefixFrom(nth(4*i+2), 32))
	}
	input, deny := watcher.NewValue(setutil.Of(append(leaving, staying...)...)), watcher.NewValue(nothing)
	w := own(t, must(egress.Shape(egress.ShapeConfig{Inputs: []setWatcher{input.Watch()}, Exclude: deny.Watch(), Linger: time.Hour})))
	<-w.Changes()
	input.Set(setutil.Of(staying...).Union(x))
	<-w.Changes()
	return func() {
		deny.Set(setutil.MustParse("10.0.0.0/8"))
		assert.Equal(t, x.String(), (<-w.Changes()).String())
		assert.Equal(t, egress.NoInput, w.Explain(nth(2)).Reason, "it lingers no more")
	}
}
