package setutil

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCountedNesting(t *testing.T) {
	var c Counted
	for _, step := range []struct{ add, remove, want string }{
		{add: "192.0.2.9/32 192.0.2.9/32 192.0.2.128/25", want: "192.0.2.9/32 192.0.2.128/25"},
		{remove: "::ffff:192.0.2.9/128", want: "192.0.2.9/32 192.0.2.128/25"},
		{add: "192.0.2.77/24 0.0.0.0/0 ::/0", want: "0.0.0.0/0 ::/0"},
		{remove: "192.0.2.128/25 ::/0", want: "0.0.0.0/0"},
		{remove: "0.0.0.0/0", want: "192.0.2.0/24"},
		{remove: "192.0.2.0/24", want: "192.0.2.9/32"},
		{add: "192.0.2.8/30", remove: "192.0.2.8/30", want: "192.0.2.9/32"},
		{remove: "192.0.2.9/32"},
	} {
		for _, p := range prefixList(step.add) {
			c.Add(p)
		}
		for _, p := range prefixList(step.remove) {
			require.True(t, c.Remove(p), p)
		}
		requireSet(t, prefixList(step.want), c.Snapshot())
	}
	require.Empty(t, c.v4.layers)
	require.False(t, c.Remove(netip.MustParsePrefix("192.0.2.9/32")))
	require.False(t, c.Remove(netip.Prefix{}))
}

// One change at a time, a tree grows to several levels and shrinks to nothing.
func TestCountedThroughDeepTrees(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 0))
	random := scattered(r, 12000, 16)
	ascending := slices.SortedFunc(slices.Values(random), netip.Prefix.Compare)
	descending := slices.Clone(ascending)
	slices.Reverse(descending)
	for _, order := range [][]netip.Prefix{random, ascending, descending} {
		var c Counted
		var last Set
		step := func(i int, held, came, went []netip.Prefix) {
			next := c.Snapshot()
			added, removed := next.DiffFrom(last)
			requireSame(t, came, added)
			requireSame(t, went, removed)
			if last = next; i%1000 == 0 {
				requireSet(t, slices.SortedFunc(slices.Values(held), netip.Prefix.Compare), next)
			}
		}
		for i, p := range order {
			c.Add(p)
			step(i, order[:i+1], order[i:i+1], nil)
		}
		require.GreaterOrEqual(t, last.v6.level(), 3)
		for i, p := range order {
			c.Remove(p)
			step(i, order[i+1:], nil, order[i:i+1])
		}
		require.True(t, last.IsEmpty())
	}
}

func TestCountedHoldsNoHistory(t *testing.T) {
	var c Counted
	prefixes := scattered(rand.New(rand.NewPCG(6, 0)), 20*slack, 4)
	c.Add(prefixes[0])
	for _, p := range prefixes[1:] {
		c.Add(p)
		c.Remove(p)
	}
	require.Less(t, len(c.v4.layers[0].changed), 2*slack, "churn with no snapshot")

	for _, p := range prefixes {
		c.Add(p)
	}
	for _, p := range prefixes {
		c.Remove(p)
	}
	requireSet(t, prefixes[:1], c.Snapshot())
	require.Equal(t, 1, c.v4.layers[0].peak, "the map after a mass departure")
	require.Zero(t, cap(c.v4.layers[0].changed))
}

func TestSnapshotsAreReadWhileCountedChanges(t *testing.T) {
	prefixes := scattered(rand.New(rand.NewPCG(7, 0)), 2000, 4)
	var c Counted
	var readers sync.WaitGroup
	for i, p := range prefixes {
		c.Add(p)
		if s := c.Snapshot(); i%100 == 0 {
			readers.Go(func() {
				if !s.Equal(Of(prefixes[:i+1]...)) || s.Union(Of(prefixes...)).Len() != len(prefixes) {
					t.Errorf("snapshot %d changed", i)
				}
			})
		}
	}
	readers.Wait()
}
