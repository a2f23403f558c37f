package gossip

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/watcher"
	"github.com/cidrwatch/cidrwatch/watcher/watchertest"
)

// BenchmarkReplicate times a batch from Apply on one of five members until a
// watcher on each has it, in a state of 10,000 records. Batches follow each other
// at once, so none takes less than sendPause.
func BenchmarkReplicate(b *testing.B) {
	for _, size := range []int{1, 10_000} {
		b.Run(fmt.Sprint("records=", size), func(b *testing.B) {
			nodes, state := realCluster(b, ownLoopback(b), 5), records(10_000, 0)
			require.NoError(b, nodes[0].Apply(b.Context(), batch{Changed: state}))
			converge(b, state, nodes...)
			var watchers []watcher.Watcher[batch]
			for _, n := range nodes {
				w := n.WatchKeys()
				defer watchertest.Stop(b, w)
				watchertest.Next(b, w)
				watchers = append(watchers, w)
			}
			for round := 1; b.Loop(); round++ {
				b.StopTimer()
				change := records(size, round)
				b.StartTimer()
				require.NoError(b, nodes[0].Apply(b.Context(), batch{Changed: change}))
				for _, w := range watchers {
					require.Len(b, watchertest.Next(b, w).Changed, size)
				}
			}
		})
	}
}

// BenchmarkJoin times a new member from Start to a first event of 10,000 records.
func BenchmarkJoin(b *testing.B) {
	bind := ownLoopback(b)
	seed := realCluster(b, bind, 1)[0]
	require.NoError(b, seed.Apply(b.Context(), batch{Changed: records(10_000, 0)}))
	for b.Loop() {
		m, err := Start(Config{Name: "late", Key: testKey, Bind: bind, Seeds: []string{seed.Addr().String()}})
		require.NoError(b, err)
		require.Len(b, watchertest.Next(b, m.WatchKeys()).Changed, 10_000)
		b.StopTimer()
		require.NoError(b, catacomb.Stop(m))
		b.StartTimer()
	}
}
