package setutil

import (
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/juju/errors"
	"github.com/stretchr/testify/require"
)

// groupList parses groups of CIDRs with a bar between them.
func groupList(text string) [][]netip.Prefix {
	var out [][]netip.Prefix
	for group := range strings.SplitSeq(text, "|") {
		out = append(out, prefixList(group))
	}
	return out
}

func TestSplit(t *testing.T) {
	const a, b, c, six = " 192.0.2.1/32 ", " 192.0.2.3/32 ", " 192.0.2.5/32 ", " 2001:db8::/32 "
	two := []Slots{{2, 0}, {2, 1}}
	for name, test := range map[string]struct {
		set, previous, want string
		room                []Slots
	}{
		"from nothing":           {a + b + c + six, "", a + b + "|" + c + six, two},
		"entries stay":           {a + b + c, c + "|" + a, b + c + "|" + a, two},
		"everything leaves":      {"", a + "|" + b, "|", two},
		"a duplicate goes":       {a, a + "|" + a, a + "|", two},
		"a free slot goes first": {a + c, a + b + "|", a + "|" + c, two},
		"then a vacated one":     {a + c, a + b, a + c, two[:1]},
		"a group has shrunk":     {a + b + c, a + b + c, a + b + "|" + c, two},
		"no limit":               {a + b, "|" + b, a + "|" + b, []Slots{{math.MaxInt, 0}, {math.MaxInt, 0}}},
	} {
		groups, err := setOf(test.set).Split(groupList(test.previous), test.room)
		require.NoError(t, err, name)
		require.Equal(t, groupList(test.want), groups, name)
	}

	_, err := setOf(a+b+c+six).Split(nil, []Slots{{1, 5}, {1, 5}})
	require.EqualError(t, err, "3 IPv4 CIDRs do not fit in 2")
	require.ErrorIs(t, err, errors.QuotaLimitExceeded)
	_, err = setOf(six).Split(nil, two[:1])
	require.Equal(t, &QuotaError{Need: Slots{0, 1}, Room: Slots{2, 0}}, err)
	_, err = Set{}.Split(nil, []Slots{{1, -1}})
	require.ErrorIs(t, err, errors.NotValid)
	_, err = Set{}.Split(groupList("||"), two)
	require.ErrorIs(t, err, errors.NotValid)
}

func TestSplitUnderChurn(t *testing.T) {
	r := rand.New(rand.NewPCG(11, 0))
	pool := append(scattered(r, 12, 4), scattered(r, 12, 16)...)
	room := []Slots{{5, 0}, {0, 3}, {4, 4}, {3, 5}}
	previous := make([][]netip.Prefix, len(room))
	for range 300 {
		r.Shuffle(len(pool), func(i, j int) { pool[i], pool[j] = pool[j], pool[i] })
		s := Of(pool[:r.IntN(len(pool)+1)]...)
		groups, err := s.Split(previous, room)
		require.NoError(t, err)
		requireSame(t, s.Prefixes(), slices.SortedFunc(slices.Values(slices.Concat(groups...)), netip.Prefix.Compare))
		for i, group := range groups {
			held := Of(group...)
			require.LessOrEqual(t, held.IPv4().Len(), room[i].IPv4)
			require.LessOrEqual(t, held.IPv6().Len(), room[i].IPv6)
			require.True(t, held.ContainsSet(Of(previous[i]...).Intersect(s)), "an entry moved")
		}
		previous = groups
	}
}
