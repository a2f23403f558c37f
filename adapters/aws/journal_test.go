package aws

import (
	"context"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
	"github.com/cidrwatch/cidrwatch/watcher/watchertest"
)

// A listing from before a change equals the set once that change is undone, and
// must not be believed.
func TestChangeUndoneWhileListingLags(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := setutil.MustParse("192.0.2.1"), setutil.MustParse("192.0.2.9")
		m := &model{quota: 5, lag: 5 * time.Second}
		target := m.target(t, TargetConfig{})
		require.NoError(t, target.Apply(t.Context(), a))
		time.Sleep(m.lag)
		require.NoError(t, target.Apply(t.Context(), b))

		start := time.Now()
		syncer := watcher.Sync(watcher.Const(a), target, watcher.SyncOptions{Resync: -1})
		defer watchertest.Stop(t, syncer)
		synctest.Wait()
		troubles := watcher.Troubles(syncer)
		defer watchertest.Stop(t, troubles)
		require.Empty(t, watchertest.Next(t, troubles), "lag is a normal wait")

		require.NoError(t, syncer.WaitReady(t.Context()))
		require.Equal(t, a.Strings(), m.admits(https, true).Strings())
		require.Less(t, time.Since(start), maxLag)
	})
}

func TestRevokesWhileListingLags(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := &model{quota: 5, lag: 5 * time.Second}
		target := m.target(t, TargetConfig{})
		require.NoError(t, target.Apply(t.Context(), setutil.MustParse("192.0.2.1")))
		time.Sleep(m.lag)
		require.NoError(t, target.Apply(t.Context(), setutil.MustParse("192.0.2.1", "192.0.2.9")))

		require.ErrorIs(t, target.Remove(t.Context()), errBehind)
		require.Equal(t, []string{"192.0.2.9/32"}, m.admits(https, true).Strings())
		time.Sleep(m.lag)
		require.NoError(t, target.Remove(t.Context()))
		require.Empty(t, m.rules)
	})
}

func TestWriteThatIsNeverListed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		set := setutil.MustParse("192.0.2.1")
		m := &model{quota: 5}
		m.after = func() error {
			m.rules, m.history, m.after = nil, nil, nil // someone undoes it at once
			return nil
		}
		target := m.target(t, TargetConfig{})
		require.NoError(t, target.Apply(t.Context(), set))
		require.ErrorIs(t, target.Apply(t.Context(), set), errBehind)
		time.Sleep(maxLag)
		require.NoError(t, target.Apply(t.Context(), set))
		require.Len(t, m.rules, 1)
	})
}

func TestUnansweredWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		set := setutil.MustParse("192.0.2.1")
		m := &model{quota: 5, lag: 5 * time.Second, after: func() error { return errCrash }}
		target := m.target(t, TargetConfig{})
		require.ErrorIs(t, target.Apply(t.Context(), set), errCrash)
		m.after = nil
		require.ErrorIs(t, target.Remove(t.Context()), errUnanswered, "the rule is there, and not listed")
		time.Sleep(m.lag)
		require.NoError(t, target.Remove(t.Context()))
		require.Empty(t, m.rules)
		time.Sleep(m.lag)

		// One that never arrived does not hold up the next try.
		m.before = func(context.Context, string) error { return errCrash }
		require.ErrorIs(t, target.Apply(t.Context(), set), errCrash)
		m.before = nil
		require.NoError(t, target.Apply(t.Context(), set))
		require.Len(t, m.rules, 1)
	})
}

func TestRevokedRuleIsListedAsRewritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		narrow, wide := setutil.MustParse("192.0.2.0"), setutil.MustParse("192.0.2.0/30")
		m := &model{quota: 1, lag: 5 * time.Second}
		target := m.target(t, TargetConfig{})
		require.NoError(t, target.Apply(t.Context(), narrow))
		time.Sleep(m.lag)
		m.after = func() error { return errCrash }
		require.ErrorIs(t, target.Apply(t.Context(), wide), errCrash)
		m.after = nil
		time.Sleep(2 * time.Second)
		require.ErrorIs(t, target.Remove(t.Context()), errUnanswered)
		require.Empty(t, m.rules)

		time.Sleep(4 * time.Second) // the listing has the rewrite, and not the revocation
		require.ErrorIs(t, target.Apply(t.Context(), wide), errBehind)
		time.Sleep(time.Second)
		require.NoError(t, target.Apply(t.Context(), wide))
		require.Equal(t, wide.Strings(), m.admits(https, true).Strings())
	})
}

// Sets change faster than listings. In half of the runs replies are lost too, and
// then the promise is only that success is true.
func TestEveryStepIsSafeWhileListingsLag(t *testing.T) {
	for seed := range uint64(100) {
		synctest.Test(t, func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 2))
			m, cfg := randomAccount(r)
			m.lag = time.Duration(1+r.IntN(8)) * time.Second
			time.Sleep(m.lag)
			target := m.target(t, cfg)
			var set setutil.Set
			for range 30 {
				set = randomChange(r, set)
				start, check := *m, m.guard(t, target.services, set, set)
				lossy := seed%2 == 1
				m.after = func() error {
					if !lossy {
						check()
					} else if r.IntN(5) == 0 {
						return errCrash
					}
					return nil
				}
				if target.Apply(t.Context(), set) == nil {
					m.requireSettled(t, target, &start, set)
				}
				time.Sleep(time.Duration(r.IntN(5)) * time.Second)
			}
			m.after = nil
			time.Sleep(maxLag)
			require.NoError(t, target.Remove(t.Context()), "seed %d", seed)
			require.Empty(t, filter(m.rules, func(r rule) bool { return r.ours }), "seed %d", seed)
		})
	}
}
