package watcher_test

import (
	"cmp"
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/watcher"
	"github.com/cidrwatch/cidrwatch/watcher/watchertest"
)

func TestTroubleReachesTheRootThroughEveryPart(t *testing.T) {
	troubleReachesTheRoot(t, stateParts())
	troubleReachesTheRoot(t, rowParts())
}

func troubleReachesTheRoot[T any](t *testing.T, parts map[string]part[T]) {
	for name, wrap := range parts {
		bubble(t, name, func(t *testing.T) {
			source, stage := manual[T]("feed")
			stage.SetTrouble("early", errBoom) // before anyone listens
			root := running(t, watcher.Group("root", wrap(source)))
			w := running(t, watcher.Troubles(root))

			all := offered(t, w)
			require.Len(t, all, 1)
			assert.Regexp(t, `^root: .*feed: early: boom$`, all[0].String())
			stage.SetTrouble("early", errBoom)
			silent(t, w)
			stage.SetTrouble("late", errBoom)
			assert.Len(t, offered(t, w), 2)
			stage.SetTrouble("early", nil)
			stage.SetTrouble("late", nil)
			assert.Empty(t, offered(t, w))
		})
	}
}

// troubled is a state, with the troubles that had been told by then.
type troubled struct {
	Value    int
	Troubles []catacomb.Trouble
}

func withTroubles(w ints) watcher.Watcher[troubled] {
	return watcher.New("with troubles", func(s *watcher.Stage[troubled]) error {
		var (
			current troubled
			ready   bool
		)
		watcher.Follow(s, "", w, func(n int) error {
			current.Value, ready = n, true
			s.Emit(current)
			return nil
		}).OnTrouble(func(troubles []catacomb.Trouble) error {
			if current.Troubles = troubles; ready {
				s.Emit(current)
			}
			return nil
		})
		return nil
	})
}

func TestATroubleIsToldBeforeTheEventsThatFollowIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for range 500 {
			source, stage := manual[int]("cache")
			w := withTroubles(source)
			stage.SetTrouble("", errBoom)
			stage.Emit(1)
			require.Len(t, watchertest.Next(t, w).Troubles, 1)
			watchertest.Stop(t, w)
		}
	})
}

func TestARecoveryNeverOvertakesItsValue(t *testing.T) {
	for name, wrap := range stateParts() {
		if name == "MaxStale" {
			continue
		}
		bubble(t, name, func(t *testing.T) {
			source, stage := manual[int]("feed")
			stage.SetTrouble("one row", errBoom) // it lasts throughout
			paired := withTroubles(wrap(watcher.Map(wrap(source), identity)))
			var (
				fresh int   // the value that the last recovery came with
				stale []int // the older ones that passed for fresh
			)
			w := running(t, watcher.Map(paired, func(e troubled) (troubled, error) {
				if len(e.Troubles) == 1 && e.Value != fresh {
					stale = append(stale, e.Value)
				}
				return e, nil
			}))
			stage.Emit(0)
			for n := 1; n <= 100; n++ {
				stage.SetTrouble("", errBoom)
				advance(time.Minute)
				require.Len(t, offered(t, w).Troubles, 2)
				fresh = n
				stage.Emit(n)
				stage.SetTrouble("", nil)
				advance(time.Minute)
				last := offered(t, w)
				require.Equal(t, n, last.Value)
				require.Len(t, last.Troubles, 1)
			}
			assert.Empty(t, stale)
		})
	}
}

func TestMaxStale(t *testing.T) {
	const limit = 30 * time.Second
	bubble(t, "a recovery resets the clock, and one bad row does not start it", func(t *testing.T) {
		source, stage := manual[int]("feed")
		w := watcher.MaxStale(source, limit)
		stage.SetTrouble("row 7", errBoom)
		stage.SetTrouble("", errBoom)
		advance(limit - 1)
		stage.SetTrouble("", nil)
		advance(time.Hour)

		began := time.Now()
		stage.SetTrouble("", errBoom)
		err := watchertest.Fails(t, w, watcher.ErrStale)
		assert.EqualError(t, err, "feed: stale for too long (30s): boom")
		assert.Equal(t, limit, time.Since(began))
	})
	bubble(t, "a restart does not reset it", func(t *testing.T) {
		source, stage := manual[int]("feed")
		silent, _ := manual[int]("feed")
		w := watcher.MaxStale(watcher.Restart("restart", inTurn(source, silent), watcher.Backoff{}), limit)
		began := time.Now()
		stage.SetTrouble("", errBoom)
		advance(limit / 2)
		stage.Kill(errBoom)
		_ = watchertest.Fails(t, w, watcher.ErrStale)
		assert.Equal(t, limit, time.Since(began))
	})
	bubble(t, "nor does a normal wait", func(t *testing.T) {
		answers := inTurn(nil, errBoom)
		w := watcher.MaxStale(watcher.Poll("feed", watcher.PollOptions{Interval: time.Second}, func(context.Context) (int, error) {
			answer, exhausted := answers()
			return 0, cmp.Or(answer, watcher.NotYet(exhausted))
		}), limit)
		_ = watchertest.Fails(t, w, watcher.ErrStale)
	})
	bubble(t, "a first value that is too old already never passes", func(t *testing.T) {
		source, stage := manual[int]("cache")
		stage.SetTroubleSince("", errBoom, time.Now().Add(-time.Hour))
		stage.Emit(1)
		_, err := watcher.Next(t.Context(), watcher.MaxStale(source, limit))
		assert.ErrorIs(t, err, watcher.ErrStale)
	})
}

func TestTheReportShowsWhatHoldsUpAShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		stuck := watcher.Named("stuck", watcher.Map(watcher.Const(1), func(n int) (int, error) {
			<-release
			return n, nil
		}))
		w := watcher.Combine(watcher.Const(0), stuck)
		synctest.Wait()
		w.Kill()
		synctest.Wait()
		assert.Equal(t, `combine [stopping]
  input 1: stuck: map [stopping]
    const [stopped]`, catacomb.Inspect(w).String())
		close(release)
		assert.NoError(t, w.Wait())
	})
}

func TestAValueOrATableCanBeInTrouble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v, table := watcher.NewValue(1), watcher.NewTable(rows{})
		early, began := running(t, watcher.Group("", v.Watch(), table.Watch())), time.Now()
		v.SetTrouble("", errBoom)
		table.SetTrouble("row", errBoom)
		advance(time.Hour)
		v.SetTrouble("", errBoom)
		late := running(t, watcher.Group("", v.Watch(), table.Watch()))
		for _, root := range []catacomb.Worker{early, late} {
			require.Len(t, troubles(root), 2)
			assert.Equal(t, began, troubles(root)[0].Since)
			assert.Equal(t, "row", troubles(root)[1].Subject)
		}
		v.SetTrouble("", nil)
		table.SetTrouble("row", nil)
		assert.Empty(t, append(troubles(early), troubles(running(t, v.Watch()))...))
	})
}
