package watcher_test

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/watcher"
	"github.com/cidrwatch/cidrwatch/watcher/watchertest"
)

func TestSwitchRemovesTheRowsThatItsNewInputLacks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tables := []*watcher.Table[int, int]{watcher.NewTable(rows{1: 1, 2: 2}), {}}
		choice := watcher.NewValue(0)
		w := running(t, watcher.Switch(choice.Watch(), func(i int) (watcher.Watcher[delta], error) { return tables[i].Watch(), nil }))
		offeredDelta(t, w, rows{1: 1, 2: 2})

		choice.Set(1)
		silent(t, w) // the last value stays until the new input is ready
		tables[0].Set(9, 9)
		tables[0].Fail(errBoom)
		silent(t, w)

		tables[1].Replace(rows{2: 2, 3: 3})
		offeredDelta(t, w, rows{2: 2, 3: 3}, 1)
		assert.Len(t, catacomb.Inspect(w).Children, 2, "the old input is forgotten")
	})
}

func TestPerKey(t *testing.T) {
	type fixture struct {
		keys     *watcher.Table[int, int]
		children []watcher.Value[int]
		w        watcher.Watcher[delta]
	}
	start := func(keys rows) *fixture {
		f := &fixture{keys: watcher.NewTable(keys), children: make([]watcher.Value[int], 3)}
		f.w = watcher.PerKey(f.keys.Watch(), func(_, i int) (watcher.Watcher[int], error) { return f.children[i].Watch(), nil })
		return f
	}
	bubble(t, "the first event waits for the first rows", func(t *testing.T) {
		f := start(rows{10: 0, 11: 1, 12: 2})
		running(t, f.w)
		f.children[0].Set(100)
		f.children[1].Set(101)
		silent(t, f.w)
		f.keys.Delete(12)
		offeredDelta(t, f.w, rows{10: 100, 11: 101})
	})
	bubble(t, "and for those that take their place", func(t *testing.T) {
		f := start(rows{10: 0})
		silent(t, running(t, f.w))
		f.keys.Replace(rows{11: 1})
		silent(t, f.w)
		f.children[1].Set(101)
		offeredDelta(t, f.w, rows{11: 101})
	})
	bubble(t, "a changed row keeps its state until the new watcher speaks", func(t *testing.T) {
		f := start(rows{10: 0})
		running(t, f.w)
		f.children[0].Set(100)
		offeredDelta(t, f.w, rows{10: 100})
		f.keys.Set(10, 1)
		silent(t, f.w)
		f.children[0].Set(999)
		silent(t, f.w)
		f.children[1].Set(101)
		offeredDelta(t, f.w, rows{10: 101})

		f.keys.Delete(10)
		offeredDelta(t, f.w, nil, 10)
		f.children[1].Set(999)
		silent(t, f.w)
		assert.Len(t, catacomb.Inspect(f.w).Children, 1, "only the table is left")
	})
	bubble(t, "a failure names its key", func(t *testing.T) {
		f := start(rows{10: 0})
		f.children[0].Fail(errBoom)
		assert.EqualError(t, watchertest.Fails(t, f.w, errBoom), "10: boom")
	})
}

func TestShare(t *testing.T) {
	bubble(t, "a late subscriber gets the current state, and a stalled one slows nobody", func(t *testing.T) {
		table := watcher.NewTable(rows{1: 1, 2: 2})
		stalled := running(t, watcher.Share(table.Watch()))
		early := running(t, stalled.Watch())
		offeredDelta(t, early, rows{1: 1, 2: 2})
		table.Apply(delta{Changed: rows{3: 3}, Removed: []int{1}})
		offeredDelta(t, early, rows{3: 3}, 1)
		offeredDelta(t, running(t, stalled.Watch()), rows{2: 2, 3: 3})
		offeredDelta(t, stalled, rows{2: 2, 3: 3})
	})
	bubble(t, "the last to stop takes the upstream with it", func(t *testing.T) {
		in := newForeign[int]()
		first := watcher.Share(in)
		second := first.Watch()
		watchertest.Stop(t, first)
		in.ch <- 1
		assert.Equal(t, 1, offered(t, second))
		watchertest.Stop(t, second)
		assert.True(t, in.ended())
		_ = watchertest.Fails(t, first.Watch(), watcher.ErrEnded)
	})
	bubble(t, "a failure ends them all", func(t *testing.T) {
		in := newForeign[int]()
		first := watcher.Share(in)
		second := first.Watch()
		in.end(errBoom)
		_ = watchertest.Fails(t, first, errBoom)
		_ = watchertest.Fails(t, second, errBoom)
		_ = watchertest.Fails(t, first.Watch(), errBoom)
	})
	bubble(t, "each sees the upstream's trouble", func(t *testing.T) {
		in, stage := manual[int]("feed")
		second := running(t, running(t, watcher.Share(in)).Watch())
		stage.SetTrouble("", errBoom)
		assert.Equal(t, "subscriber: share: feed: boom", troubles(second)[0].String())
	})
}
