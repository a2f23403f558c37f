package aws

import (
	"context"
	"fmt"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/juju/errors"
	"github.com/stretchr/testify/require"

	"github.com/cidrwatch/cidrwatch/setutil"
)

// randomCIDR draws from 32 addresses in each family, so that CIDRs often merge,
// split and nest.
func randomCIDR(r *rand.Rand) netip.Prefix {
	addr := netip.MustParseAddr(fmt.Sprintf([]string{"192.0.2.%d", "2001:db8::%x"}[r.IntN(2)], r.IntN(32)))
	return netip.PrefixFrom(addr, addr.BitLen()-[]int{0, 0, 0, 1, 1, 2, 3, 4}[r.IntN(8)]).Masked()
}

func randomChange(r *rand.Rand, set setutil.Set) setutil.Set {
	for range 1 + r.IntN(8) {
		if change := setutil.Of(randomCIDR(r)); r.IntN(5) < 3 {
			set = set.Union(change)
		} else {
			set = set.Subtract(change)
		}
	}
	return set
}

// randomAccount returns small groups with a few rules of others in them.
func randomAccount(r *rand.Rand) (*model, TargetConfig) {
	m := &model{quota: 2 + r.IntN(5)}
	cfg := TargetConfig{Groups: modelGroups[:1+r.IntN(3)], Ports: []Port{{From: 443}, {From: 80}}[:1+r.IntN(2)]}
	for range r.IntN(4) {
		other := rule{grant: grant{https, randomCIDR(r)}, group: cfg.Groups[r.IntN(len(cfg.Groups))]}
		_ = m.write(context.Background(), "authorize", nil, []rule{other}) // it may not fit
	}
	return m, cfg
}

// fits counts whether the model has a slot for each rule that set takes in f.
func (m *model) fits(target *Target, f family, set setutil.Set) bool {
	others := filter(m.rules, func(r rule) bool { return !r.ours && familyOf(r.cidr) == f })
	need := len(others)
	for _, s := range target.services {
		for cidr := range f.part(set).All() {
			if !slices.ContainsFunc(others, func(r rule) bool { return r.grant == grant{s, cidr} }) {
				need++
			}
		}
	}
	return need <= m.quota*len(target.groups)
}

// guard returns a check of what must hold at every moment on the way to set:
// nobody who stays is refused, and nobody new is admitted but those in may.
func (m *model) guard(t *testing.T, services []service, set, may setutil.Set) func() {
	start := *m
	return func() {
		for _, s := range services {
			was, is := start.admits(s, true), m.admits(s, true)
			require.Empty(t, was.Intersect(set).Subtract(is).Subtract(m.admits(s, false)).Strings(), "refused")
			require.Empty(t, is.Subtract(was).Subtract(may).Strings(), "admitted")
		}
		for _, r := range start.rules {
			if !r.ours {
				require.Contains(t, m.rules, r, "someone else's rule")
			}
		}
	}
}

const errCrash = errors.ConstError("crash")

// Random sets are applied to random groups, often cut short after a random write,
// and every state on the way is checked.
func TestEveryStepIsSafe(t *testing.T) {
	seen := map[string]int{}
	for seed := range uint64(150) {
		r := rand.New(rand.NewPCG(seed, 0))
		m, cfg := randomAccount(r)
		target := m.target(t, cfg)
		var set setutil.Set
		for range 15 {
			set = randomChange(r, set)
			start, check := *m, m.guard(t, target.services, set, set)
			left := r.IntN(12)
			m.before = func(_ context.Context, action string) error {
				if left--; left < 0 {
					return errCrash
				}
				seen[action]++
				return nil
			}
			m.after = func() error { check(); return nil }
			err := target.Apply(t.Context(), set)
			if errors.Is(err, errCrash) {
				seen["crash"]++
				if target = m.target(t, cfg); r.IntN(2) == 0 {
					continue // and the set changes while it is down
				}
			}
			m.before = nil
			if errors.Is(err, errCrash) {
				err = target.Apply(t.Context(), set)
			}

			if m.fits(target, ipv4, set) && m.fits(target, ipv6, set) {
				seen["fits"]++
				require.NoError(t, err, "seed %d", seed)
			} else {
				seen["over"]++
				require.ErrorIs(t, err, errors.QuotaLimitExceeded, "seed %d", seed)
			}
			m.requireSettled(t, target, &start, set)

			writes := len(m.history)
			require.Equal(t, err == nil, target.Apply(t.Context(), set) == nil)
			require.Zero(t, len(m.history)-writes, "seed %d: writes of a second pass", seed)
		}
	}
	for _, kind := range []string{"authorize", "revoke", "modify", "crash", "fits", "over"} {
		require.Greater(t, seen[kind], 100, kind)
	}
}

// requireSettled checks the end of an Apply that began at start.
func (m *model) requireSettled(t *testing.T, target *Target, start *model, set setutil.Set) {
	for _, r := range m.rules {
		require.True(t, !r.ours || set.Overlaps(setutil.Of(r.cidr)), "%v has departed", r)
	}
	for _, f := range []family{ipv4, ipv6} {
		fits, want := m.fits(target, f, set), f.part(set)
		for _, s := range target.services {
			is := f.part(m.admits(s, true))
			if fits {
				require.True(t, want.ContainsSet(is) && is.Union(m.admits(s, false)).ContainsSet(want), "%v for %v", is, want)
			} else {
				require.True(t, start.admits(s, true).ContainsSet(is), "admitted over quota")
			}
		}
		for _, r := range start.rules {
			// A lost reply can leave a rule in two groups, and either copy may go.
			copies := filter(start.rules, func(o rule) bool { return o.ours && o.grant == r.grant })
			if fits && len(copies) < 2 && slices.Contains(want.Prefixes(), r.cidr) {
				require.Contains(t, m.rules, r, "moved")
			}
		}
	}
}

func TestWideningKeepsItsBounds(t *testing.T) {
	widened := 0
	for seed := range uint64(100) {
		r := rand.New(rand.NewPCG(seed, 1))
		m, cfg := randomAccount(r)
		cfg.MaxExtra, cfg.Forbidden = big.NewInt(r.Int64N(12)), setutil.Of(randomCIDR(r))
		target := m.target(t, cfg)
		var set setutil.Set
		for range 15 {
			set = randomChange(r, set)
			check := m.guard(t, target.services, set, everyone.Subtract(cfg.Forbidden).Union(set))
			m.after = func() error { check(); return nil }
			if err := target.Apply(t.Context(), set); err != nil {
				require.ErrorIs(t, err, errors.QuotaLimitExceeded, "seed %d", seed)
				continue
			}
			is := m.admits(https, true)
			extra := is.Subtract(set)
			require.True(t, is.Union(m.admits(https, false)).ContainsSet(set), "seed %d", seed)
			require.LessOrEqual(t, extra.AddrCount().Int64(), cfg.MaxExtra.Int64(), "seed %d", seed)
			require.False(t, extra.Overlaps(cfg.Forbidden), "seed %d", seed)
			for _, f := range []family{ipv4, ipv6} {
				if !f.part(extra).IsEmpty() {
					widened++
					require.False(t, m.fits(target, f, set), "seed %d: widened without need", seed)
				}
			}

			writes := len(m.history)
			require.NoError(t, target.Apply(t.Context(), set))
			require.Zero(t, len(m.history)-writes, "seed %d: writes of a second pass", seed)
		}
	}
	require.Greater(t, widened, 100)
}
