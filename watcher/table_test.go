package watcher_test

import (
	"maps"
	"math/rand/v2"
	"runtime"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cidrwatch/cidrwatch/watcher"
	"github.com/cidrwatch/cidrwatch/watcher/watchertest"
)

func TestValue(t *testing.T) {
	bubble(t, "a late watcher starts from the current state", func(t *testing.T) {
		v := watcher.NewValue(1)
		v.Set(2)
		assert.Equal(t, 2, offered(t, running(t, v.Watch())))
	})
	bubble(t, "Fail ends present and future watchers", func(t *testing.T) {
		v := watcher.NewValue(1)
		early := v.Watch()
		v.Fail(errBoom)
		v.Set(2)
		_ = watchertest.Fails(t, early, errBoom)
		_ = watchertest.Fails(t, v.Watch(), errBoom)
	})
	bubble(t, "Fail with nil is still a failure", func(t *testing.T) {
		v := watcher.NewValue(1)
		w := v.Watch()
		v.Fail(nil)
		_ = watchertest.Fails(t, w, watcher.ErrEnded)
	})
}

func TestTable(t *testing.T) {
	bubble(t, "the zero Table is not ready until Replace", func(t *testing.T) {
		var table watcher.Table[int, int]
		w := running(t, table.Watch())
		table.Set(1, 1)
		table.Delete(2)
		silent(t, w)
		table.Replace(nil)
		offeredDelta(t, w, nil)
	})
	bubble(t, "it keeps no map of its caller's", func(t *testing.T) {
		mine := rows{1: 1}
		table := watcher.NewTable(mine)
		mine[1] = 9
		w := running(t, table.Watch())
		offeredDelta(t, w, rows{1: 1})
		for _, write := range []func(){func() { table.Replace(mine) }, func() { table.Apply(delta{Changed: mine}) }} {
			mine[1] = 2
			write()
			mine[1] = 9
			offeredDelta(t, w, rows{1: 2})
		}
	})
	bubble(t, "a fresh listing removes a row that was never read", func(t *testing.T) {
		table := watcher.NewTable(rows{1: 1})
		w := running(t, table.Watch())
		offeredDelta(t, w, rows{1: 1})
		table.Set(2, 2)
		table.Replace(rows{3: 3})
		offeredDelta(t, w, rows{3: 3}, 1)
	})
	bubble(t, "a write that changes nothing is no event", func(t *testing.T) {
		table := watcher.NewTable[int, int](nil)
		w := running(t, table.Watch())
		offeredDelta(t, w, nil)
		table.Delete(1)
		table.Apply(delta{})
		table.Set(2, 2)
		table.Delete(2)
		silent(t, w)
	})
}

// TestDeltasMergeExactly has readers of different paces follow one table,
// directly and through a stage, and checks each event against what its reader
// holds.
func TestDeltasMergeExactly(t *testing.T) {
	for seed := range uint64(100) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			table, truth := watcher.NewTable[int, int](nil), rows{}
			direct, stage := manual[delta]("stage")
			stage.Emit(delta{})
			readers := []watcher.Watcher[delta]{running(t, table.Watch()), running(t, table.Watch()), running(t, direct)}
			holds := []rows{{}, {}, {}}
			var events, copies []delta

			for step := range 200 {
				d := delta{Changed: rows{}}
				for range random.IntN(3) {
					d.Changed[random.IntN(8)] = step
				}
				for range random.IntN(3) {
					d.Removed = append(d.Removed, random.IntN(8))
				}
				if random.IntN(10) == 0 {
					truth = maps.Clone(d.Changed)
					table.Replace(d.Changed)
					stage.Replace(delta{Changed: d.Changed})
				} else {
					d.ApplyTo(truth)
					table.Apply(d)
					stage.Emit(d)
				}

				for i, w := range readers {
					if random.IntN(2+4*i) > 0 {
						continue
					}
					select {
					case event := <-w.Changes():
						for _, key := range event.Removed {
							require.Contains(t, holds[i], key, "seed %d: a removal of an unknown row", seed)
							require.NotContains(t, event.Changed, key, "seed %d", seed)
							delete(holds[i], key)
						}
						maps.Copy(holds[i], event.Changed)
						events = append(events, event)
						copies = append(copies, delta{Changed: maps.Clone(event.Changed), Removed: append(event.Removed[:0:0], event.Removed...)})
					default:
					}
					require.Equal(t, truth, holds[i], "seed %d, step %d, reader %d", seed, step, i)
				}
			}
			require.Equal(t, copies, events, "seed %d: an event was modified after delivery", seed)
		})
	}
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestAStalledConsumerHoldsOnlyTheState(t *testing.T) {
	const keys, updates = 1000, 1_000_000
	for name, keyOf := range map[string]func(i int) int{
		"the same keys":         func(i int) int { return i % keys },
		"keys that come and go": func(i int) int { return i },
	} {
		bubble(t, name, func(t *testing.T) {
			table, truth := watcher.NewTable[int, int](nil), rows{}
			w := running(t, watcher.MapRows(table.Watch(), func(_, v int) (int, error) { return v, nil }))
			offeredDelta(t, w, nil)

			before := liveHeap()
			for i := range updates {
				d := delta{Changed: rows{keyOf(i): i}}
				if old := keyOf(i - keys); i >= keys && old != keyOf(i) {
					d.Removed = []int{old}
				}
				table.Apply(d)
				d.ApplyTo(truth)
			}
			synctest.Wait()
			// A backlog would take 16 MB at the least.
			assert.Less(t, liveHeap()-before, int64(1000*keys))
			require.Len(t, truth, keys)
			offeredDelta(t, w, truth)
		})
	}
}
