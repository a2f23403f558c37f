package watcher_test

import (
	"context"
	stderrors "errors"
	"math"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/watcher"
	"github.com/cidrwatch/cidrwatch/watcher/watchertest"
)

// inTurn returns a factory that gives the workers one after another, and then
// fails.
func inTurn[W any](workers ...W) func() (W, error) {
	return func() (next W, err error) {
		if len(workers) == 0 {
			return next, errBoom
		}
		next, workers = workers[0], workers[1:]
		return next, nil
	}
}

func TestRestartGivesTheTrueDifference(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := watcher.NewTable(rows{1: 1, 2: 2}), new(watcher.Table[int, int])
		w := running(t, watcher.DistinctRows(watcher.Restart("restart", inTurn(first.Watch(), second.Watch()), watcher.Backoff{}), same))
		offeredDelta(t, w, rows{1: 1, 2: 2})

		failedAt := time.Now()
		first.Fail(errBoom)
		advance(time.Hour)
		silent(t, w)
		require.Len(t, troubles(w), 1)
		assert.ErrorIs(t, troubles(w)[0].Err, errBoom)
		assert.Equal(t, failedAt, troubles(w)[0].Since)

		second.Replace(rows{2: 2, 3: 3})
		offeredDelta(t, w, rows{3: 3}, 1)
		assert.Empty(t, troubles(w))
	})
}

func TestSupervise(t *testing.T) {
	bubble(t, "it restarts after a failure, and ends with a clean exit", func(t *testing.T) {
		first, second := newForeign[int](), newForeign[int]()
		w := watcher.Supervise("job", inTurn(first, second), watcher.Backoff{Min: time.Second})
		synctest.Wait()
		assert.True(t, catacomb.Inspect(w).Ready)

		first.end(errBoom)
		assert.Equal(t, "job: boom", troubles(w)[0].String())
		assert.False(t, catacomb.Inspect(w).Ready)
		advance(time.Second)
		assert.Empty(t, troubles(w))

		second.end(nil)
		assert.NoError(t, w.Wait())
	})
	bubble(t, "it reports a worker that fails to stop cleanly", func(t *testing.T) {
		w := watcher.Supervise("job", inTurn(watcher.Go("flush", func(ctx context.Context) error {
			<-ctx.Done()
			return errBoom
		})), watcher.Backoff{})
		synctest.Wait()
		assert.ErrorIs(t, catacomb.Stop(w), errBoom)
	})
	bubble(t, "it stops during a pause", func(t *testing.T) {
		w := watcher.Supervise("job", inTurn[catacomb.Worker](), watcher.Backoff{Min: time.Hour})
		synctest.Wait()
		watchertest.Stop(t, w)
	})
}

func TestBackoff(t *testing.T) {
	for _, c := range []struct {
		backoff  watcher.Backoff
		failures int
		most     time.Duration
	}{
		{watcher.Backoff{}, 1, 100 * time.Millisecond},
		{watcher.Backoff{}, 4, 800 * time.Millisecond},
		{watcher.Backoff{}, math.MaxInt, 30 * time.Second},
		{watcher.Backoff{Min: time.Hour}, 3, time.Hour},
		{watcher.Backoff{Max: time.Millisecond}, 1, time.Millisecond},
		{watcher.Backoff{Min: 1, Max: math.MaxInt64}, 1000, math.MaxInt64},
	} {
		seen := make(map[time.Duration]bool)
		for range 100 {
			delay := c.backoff.Delay(c.failures)
			require.LessOrEqual(t, delay, c.most, c)
			require.GreaterOrEqual(t, delay, c.most-c.most/4, c)
			seen[delay] = true
		}
		assert.Greater(t, len(seen), 1, "%v has no jitter", c)
	}
}

func TestPoll(t *testing.T) {
	bubble(t, "each result is the whole truth, and an error keeps the last", func(t *testing.T) {
		answers := inTurn(rows{1: 1, 2: 2}, nil, rows{2: 3})
		w := running(t, watcher.Poll("feed", watcher.PollOptions{Backoff: watcher.Backoff{Min: time.Minute}}, func(context.Context) (delta, error) {
			all, _ := answers()
			if all == nil {
				return delta{}, errBoom
			}
			return delta{Changed: all}, nil
		}))
		offeredDelta(t, w, rows{1: 1, 2: 2})
		advance(66 * time.Second)
		silent(t, w)
		assert.Equal(t, "feed: boom", troubles(w)[0].String())
		assert.Equal(t, delta{Changed: rows{2: 3}, Removed: []int{1}}, watchertest.Next(t, w))
		assert.Empty(t, troubles(w))
	})
	bubble(t, "the pauses vary by a tenth", func(t *testing.T) {
		w := running(t, watcher.Poll("clock", watcher.PollOptions{Interval: 10 * time.Second}, func(context.Context) (time.Time, error) {
			return time.Now(), nil
		}))
		last, pauses := watchertest.Next(t, w), make(map[time.Duration]bool)
		for range 50 {
			now := watchertest.Next(t, w)
			assert.InDelta(t, 10, now.Sub(last).Seconds(), 1)
			last, pauses[now.Sub(last)] = now, true
		}
		assert.Greater(t, len(pauses), 1)
	})
	for name, c := range map[string]struct {
		err     error
		trouble bool
	}{
		"not yet is no trouble":          {watcher.NotYet(errBoom), false},
		"but it silences no other error": {stderrors.Join(watcher.NotYet(errBoom), errBoom), true},
	} {
		bubble(t, name, func(t *testing.T) {
			var calls atomic.Int32
			w := running(t, watcher.Poll("feed", watcher.PollOptions{}, func(context.Context) (int, error) {
				calls.Add(1)
				return 0, c.err
			}))
			advance(time.Second)
			assert.EqualValues(t, 2, calls.Load())
			assert.Equal(t, c.trouble, len(troubles(w)) > 0)
		})
	}
}
