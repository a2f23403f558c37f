package compact_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cidrwatch/cidrwatch/internal/compact"
)

func TestSetAgreesWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	all := []*int{new(0), new(1), new(2), new(3)}
	var set compact.Set[int]
	var mu sync.Mutex
	model := map[*int]bool{}
	for range 2000 {
		if p := all[random.IntN(len(all))]; random.IntN(2) == 0 {
			require.Equal(t, !model[p], set.Add(p))
			model[p] = true
		} else {
			require.Equal(t, model[p], set.Delete(p))
			delete(model, p)
		}
		want := slices.Collect(maps.Keys(model))
		require.Equal(t, len(want), set.Len())
		require.ElementsMatch(t, want, slices.Collect(set.All))
		require.ElementsMatch(t, want, slices.Collect(set.KeysUnder(&mu)))
	}
}

func TestSetMayChangeUnderItsLockInALoop(t *testing.T) {
	var set compact.Set[int]
	var mu sync.Mutex
	for i := range 200 {
		set.Add(new(i))
	}
	for p := range set.KeysUnder(&mu) {
		require.True(t, mu.TryLock())
		set.Delete(p)
		mu.Unlock()
	}
	require.Zero(t, set.Len())
	require.True(t, mu.TryLock())
}
