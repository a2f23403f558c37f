package setutil

import (
	"io"
	"math/rand/v2"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"
)

// unshared counts the nodes of t that old does not have.
func unshared[H half](t, old *tree[H]) int {
	seen := map[*tree[H]]bool{}
	var visit func(*tree[H]) int
	visit = func(t *tree[H]) int {
		if t == nil || seen[t] {
			return 0
		}
		seen[t] = true
		n := 1
		if !t.isLeaf() {
			for _, kid := range t.kids {
				n += visit(kid)
			}
		}
		return n
	}
	visit(old)
	return visit(t)
}

func TestResultsShareTheLargeOperand(t *testing.T) {
	r := rand.New(rand.NewPCG(8, 0))
	prefixes := scattered(r, 50000, 4)
	large, inside, outside := Of(prefixes...), Of(prefixes[:3]...), Of(scattered(r, 3, 4)...)
	everything, quarter := setOf("0.0.0.0/0"), setOf("64.0.0.0/2")
	path := large.v4.level() + 1
	for name, test := range map[string]struct {
		result Set
		most   int
	}{
		"union":                   {large.Union(outside), 3 * path},
		"union, small first":      {outside.Union(large), 3 * path},
		"union with a wide CIDR":  {large.Union(quarter), 4 * path},
		"subtraction":             {large.Subtract(inside), 3 * path},
		"subtraction of a lot":    {large.Subtract(quarter), 4 * path},
		"intersection with a lot": {quarter.Intersect(large), 4 * path},
		"union with a subset":     {large.Union(inside), 0},
		"subtraction of nothing":  {large.Subtract(outside), 0},
		"intersection with all":   {everything.Intersect(large), 0},
	} {
		require.LessOrEqual(t, unshared(test.result.v4, large.v4), test.most, name)
		require.Empty(t, flaw(test.result.v4, true), name)
	}
	require.Equal(t, large.Len(), large.Subtract(quarter).Len()+large.Intersect(quarter).Len())
}

// The shared subtrees are spoiled, so a comparison that walked them would panic.
func TestComparisonsSkipWhatIsShared(t *testing.T) {
	prefixes := scattered(rand.New(rand.NewPCG(9, 0)), 50000, 4)
	base := Of(prefixes[2:]...)
	a, b := base.Union(Of(prefixes[0])), base.Union(Of(prefixes[1]))
	twin := base.Union(Of(prefixes[0]))
	spoil := func(t *tree[ipv4]) {
		for _, p := range prefixes[:2] {
			if ip := addr4(p.Addr()); !ip.less(t.first()) && !t.last().less(ip) {
				return
			}
		}
		t.kids = [maxKids]*tree[ipv4]{t.kids[0]}
	}
	for _, kid := range base.v4.kids[:base.v4.n] {
		spoil(kid)
	}
	added, removed := a.DiffFrom(b)
	require.Equal(t, [][]netip.Prefix{prefixes[:1], prefixes[1:2]}, [][]netip.Prefix{added, removed})
	require.True(t, a.Equal(twin))
	require.False(t, a.Equal(b))
}

func TestAllocations(t *testing.T) {
	r := rand.New(rand.NewPCG(10, 0))
	prefixes := scattered(r, 20002, 4)
	from, to := prefixes[0], prefixes[1]
	var c Counted
	for _, p := range prefixes[2:] {
		c.Add(p)
	}
	c.Add(from)
	large, one, other := c.Snapshot(), Of(from), Of(to)
	twin, last, path := Of(large.Prefixes()...), large, large.v4.level()+1
	for name, test := range map[string]struct {
		most int
		run  func()
	}{
		"Contains":              {0, func() { large.Contains(from.Addr()) }},
		"Equal":                 {0, func() { large.Equal(twin) }},
		"Overlaps":              {0, func() { large.Overlaps(other) }},
		"ContainsSet":           {0, func() { large.ContainsSet(one) }},
		"an empty operand":      {0, func() { large.Union(Set{}).Subtract(Set{}).Intersect(Set{}) }},
		"an unchanged Snapshot": {0, func() { c.Snapshot() }},
		"Of a few":              {1, func() { Of(from, to, prefixes[2]) }},
		"a small Union":         {1, func() { one.Union(other) }},
		"Prefixes":              {1, func() { large.Prefixes() }},
		"WriteTo":               {1, func() { _, _ = large.WriteTo(io.Discard) }},
		"Subtract one":          {path, func() { large.Subtract(one) }},
		"a change and its diff": {2*path + 1, func() {
			c.Remove(from)
			c.Add(to)
			next := c.Snapshot()
			next.DiffFrom(last)
			from, to, last = to, from, next
		}},
	} {
		require.LessOrEqual(t, int(testing.AllocsPerRun(20, test.run)), test.most, name)
	}
}
