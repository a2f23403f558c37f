package etcd

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/cidrwatch/cidrwatch/internal/compact"
	"github.com/cidrwatch/cidrwatch/watcher"
	"github.com/cidrwatch/cidrwatch/watcher/watchertest"
)

func event(kind mvccpb.Event_EventType, key, value string) *mvccpb.Event {
	return &mvccpb.Event{Type: kind, Kv: &mvccpb.KeyValue{Key: []byte(key), Value: []byte(value)}}
}

func keys(kind mvccpb.Event_EventType, from, to int) (u update) {
	for i := from; i < to; i++ {
		u.events = append(u.events, event(kind, fmt.Sprint(i), "value"))
	}
	return u
}

func newTable(t *testing.T, decode func([]byte) (int, error)) (*table[int], watcher.Watcher[watcher.Delta[string, int]]) {
	rows := &table[int]{decode: decode}
	w := watcher.New("table", func(s *watcher.Stage[watcher.Delta[string, int]]) error {
		rows.rows = watcher.NewRowWriter(s, func(name string) string { return name })
		return nil
	})
	t.Cleanup(func() { watchertest.Stop(t, w) })
	return rows, w
}

func TestMemoryFollowsTheKeys(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // the second empties the pools
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	const size = 30_000
	rows, w := newTable(t, func([]byte) (int, error) { return 1, nil })
	rows.update(t.Context(), keys(clientv3.EventTypePut, 0, size))
	require.Len(t, watchertest.Next(t, w).Changed, size)
	rows.update(t.Context(), keys(clientv3.EventTypeDelete, 10, size))
	require.Len(t, watchertest.Next(t, w).Removed, size-10)

	before := heap()
	rows.seen = compact.Map[string, stored]{}
	require.Less(t, before-heap(), int64(size*10), "a tenth of what the keys took")
	runtime.KeepAlive(rows)
}

func TestKillEndsDecoding(t *testing.T) {
	ctx, kill := context.WithCancel(t.Context())
	decoded := 0
	rows, w := newTable(t, func([]byte) (int, error) { decoded++; kill(); return 1, nil })
	rows.update(ctx, keys(clientv3.EventTypePut, 0, 100))
	require.Equal(t, 1, decoded)
	watchertest.Quiet(t, w, 0)

	a := assembly{head: []byte(`{"parts":["any"]}`)}
	_, err := a.assemble(ctx)
	require.ErrorIs(t, err, context.Canceled)
}

func TestPartThatIsNamedOftenIsReadOnce(t *testing.T) {
	const text = "192.0.2.1\n"
	name := partName([]byte(text))
	allocations := func(times int) float64 {
		head := `{"parts":[` + strings.Repeat(`"`+name+`",`, times-1) + `"` + name + `"]}`
		return testing.AllocsPerRun(1, func() {
			var a assembly
			a.store(update{events: []*mvccpb.Event{event(clientv3.EventTypePut, headKey, head), event(clientv3.EventTypePut, partDir+name, text)}})
			set, err := a.assemble(t.Context())
			require.NoError(t, err)
			require.Equal(t, 1, set.Len())
		})
	}
	require.Less(t, allocations(1001)-allocations(1), 2000.0, "a repeat costs only its name")
}
