package etcd

import (
	"maps"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cidrwatch/cidrwatch/watcher"
)

func TestRowMapAgreesWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	name := func() string { return strconv.Itoa(random.IntN(500)) }
	var rows rowMap[int]
	model := map[string]int{}
	for range 300 {
		d := watcher.Delta[string, int]{Changed: map[string]int{}}
		for range random.IntN(100) {
			d.Changed[name()] = random.IntN(3)
		}
		for range random.IntN(60) {
			d.Removed = append(d.Removed, name())
		}
		old, oldModel := rows, maps.Clone(model)
		rows = old.with(d.Changed, d.Removed)
		d.ApplyTo(model)
		require.Equal(t, model, maps.Collect(rows.all()))
		require.Equal(t, oldModel, maps.Collect(old.all()), "the old version has changed")

		key := name()
		got, found := rows.get(key)
		want, exists := model[key]
		require.True(t, got == want && found == exists, "row %s", key)

		d.Changed, d.Removed = rows.diffFrom(&old, func(a, b int) bool { return a == b })
		for key, row := range d.Changed {
			was, had := oldModel[key]
			require.False(t, had && was == row, "row %s has not changed", key)
		}
		d.ApplyTo(oldModel)
		require.Equal(t, model, oldModel)
	}
}
