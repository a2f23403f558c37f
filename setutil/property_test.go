package setutil

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSetMatchesModel(t *testing.T) {
	inEachUniverse(t, func(t *testing.T, r *rand.Rand, u universe) {
		for range 30 {
			s, m := randomSet(r, u)
			want := m.prefixes(u)
			requireSet(t, want, s)
			requireSame(t, want, slices.Collect(s.All()))
			for i := range m {
				if ip := u.prefix(i, 0).Addr(); s.Contains(ip) != m[i] || i > 0 && s.Contains(ip.Prev()) != m[i-1] {
					t.Fatalf("Contains is wrong at or just before %v", ip)
				}
			}
			var viaRanges []netip.Prefix
			for r := range s.Ranges() {
				require.False(t, s.Contains(r.First.Prev()) || s.Contains(r.Last.Next()))
				viaRanges = append(viaRanges, r.Prefixes()...)
			}
			requireSame(t, want, viaRanges)
		}
	})
}

// Each result is an operand of the next round, so that trees age.
func TestAlgebraMatchesModel(t *testing.T) {
	ops := []struct {
		set   func(a, b Set) Set
		model func(a, b bool) bool
	}{
		{Set.Union, func(a, b bool) bool { return a || b }},
		{Set.Intersect, func(a, b bool) bool { return a && b }},
		{Set.Subtract, func(a, b bool) bool { return a && !b }},
		{func(a, b Set) Set { return b.Subtract(a) }, func(a, b bool) bool { return b && !a }},
	}
	inEachUniverse(t, func(t *testing.T, r *rand.Rand, u universe) {
		a, am := randomSet(r, u)
		for range 60 {
			b, bm := randomSet(r, u)
			if r.IntN(3) == 0 {
				b, bm = relativeOf(r, u, a, am)
			}
			var sets []Set
			var models []*model
			for _, op := range ops {
				s, m := op.set(a, b), am.combine(bm, op.model)
				requireSet(t, m.prefixes(u), s)
				requireDiff(t, s, a)
				require.True(t, s.Equal(Of(s.Prefixes()...)))
				sets, models = append(sets, s), append(models, m)
			}
			require.Equal(t, *models[1] != model{}, a.Overlaps(b))
			require.Equal(t, *models[2] == model{}, b.ContainsSet(a))
			require.Equal(t, *models[3] == model{}, a.ContainsSet(b))
			require.True(t, sets[0].ContainsSet(a) && a.ContainsSet(sets[1]) && !sets[2].Overlaps(b))
			next := r.IntN(len(ops))
			a, am = sets[next], models[next]
		}
	})
}

// relativeOf returns a set that shares most of its nodes with s.
func relativeOf(r *rand.Rand, u universe, s Set, m *model) (Set, *model) {
	for range 1 + r.IntN(6) {
		var change model
		c, on := randomCells(r, true), r.IntN(2) == 0
		change.fill(c)
		m = m.combine(&change, func(was, changed bool) bool { return was && !changed || changed && on })
		if on {
			s = s.Union(Of(u.prefix(c.first, c.size)))
		} else {
			s = s.Subtract(Of(u.prefix(c.first, c.size)))
		}
	}
	return s, m
}

func TestCountedMatchesModel(t *testing.T) {
	inEachUniverse(t, func(t *testing.T, r *rand.Rand, u universe) {
		var c Counted
		var held []cells
		snapshots, wants := []Set{{}}, [][]netip.Prefix{nil}
		for round := range 140 {
			wide, growing := round >= 70, round%70 < 40
			for range []int{1, 1, 2, 2, 3, 10, 50, 400}[r.IntN(8)] {
				switch x := randomCells(r, wide); {
				case len(held) == 0 || r.IntN(10) > 0 == growing:
					held = append(held, x)
					c.Add(u.prefix(x.first, x.size))
				case !slices.Contains(held, x):
					require.False(t, c.Remove(u.prefix(x.first, x.size)))
					fallthrough
				default:
					i := r.IntN(len(held))
					require.True(t, c.Remove(u.prefix(held[i].first, held[i].size)))
					held = slices.Delete(held, i, i+1)
				}
			}
			var m model
			for _, x := range held {
				m.fill(x)
			}
			s, want := c.Snapshot(), m.prefixes(u)
			requireSet(t, want, s)
			requireDiff(t, s, snapshots[max(0, len(snapshots)-1-r.IntN(3))])
			snapshots, wants = append(snapshots, s), append(wants, want)
		}
		for i, s := range snapshots {
			requireSame(t, wants[i], s.Prefixes())
		}
	})
}
