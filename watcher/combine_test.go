package watcher_test

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/juju/errors"
	"github.com/stretchr/testify/assert"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/watcher"
	"github.com/cidrwatch/cidrwatch/watcher/watchertest"
)

func TestDistinctWithdrawsAChangeThatIsUndone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := watcher.NewValue("a")
		w := running(t, watcher.Distinct(v.Watch(), same))
		assert.Equal(t, "a", offered(t, w))
		for _, state := range []string{"a", "b", "a"} {
			v.Set(state)
			synctest.Wait()
		}
		silent(t, w)
		v.Set("b")
		assert.Equal(t, "b", offered(t, w))
	})
}

func TestCombinersWaitForEveryInput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var late watcher.Value[int]
		merged := running(t, watcher.Merge(watcher.Const(1), late.Watch()))
		combined := running(t, watcher.Combine(watcher.Const(1), late.Watch()))
		first := running(t, watcher.FirstSet(func(n int) bool { return n > 0 }, late.Watch(), watcher.Const(1)))
		silent(t, merged)
		silent(t, combined)
		silent(t, first)
		assert.Equal(t, `combine [not ready]
  input 0: const [running]
  input 1: value [not ready]`, catacomb.Inspect(combined).String())

		late.Set(2)
		offered(t, merged)
		assert.Equal(t, []int{1, 2}, offered(t, combined))
		assert.Equal(t, 2, offered(t, first))
		assert.Empty(t, offered(t, running(t, watcher.Combine[int]())), "with no input, the truth is known at once")
	})
}

func TestFirstSet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		high, low := watcher.NewValue(""), watcher.NewValue("")
		w := running(t, watcher.FirstSet(func(s string) bool { return s != "" }, high.Watch(), low.Watch()))
		assert.Empty(t, offered(t, w))
		low.Set("x")
		assert.Equal(t, "x", offered(t, w))
		high.Set("a")
		assert.Equal(t, "a", offered(t, w))
		low.Set("y")
		silent(t, w)
		high.Set("")
		assert.Equal(t, "y", offered(t, w))
		low.Set("")
		assert.Empty(t, offered(t, w))
	})
}

func TestCancellationDoesNotHideTheCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		waiting := func() watcher.Watcher[int] {
			return watcher.Func("bystander", func(ctx context.Context, _ *watcher.Stage[int]) error {
				<-ctx.Done()
				return ctx.Err()
			})
		}
		v := watcher.NewValue(1)
		w := watcher.Combine(waiting(), watcher.Named("database", v.Watch()), waiting())
		v.Fail(errBoom)
		assert.EqualError(t, watchertest.Fails(t, w, errBoom), "input 1: database: boom")
	})
}

func TestAHostFunctionThatFailsOrPanicsEndsTheWatcher(t *testing.T) {
	one, table := func() watcher.Watcher[int] { return watcher.Const(1) }, watcher.NewTable(rows{7: 1})
	changing := func() watcher.Watcher[int] {
		n := 0
		return watcher.Poll("count", watcher.PollOptions{Interval: time.Second}, func(context.Context) (int, error) { n++; return n, nil })
	}
	for name, build := range map[string]func(t *testing.T, fail func() error) catacomb.Worker{
		"Map": func(_ *testing.T, fail func() error) catacomb.Worker {
			return watcher.Map(one(), func(int) (int, error) { return 0, fail() })
		},
		"Fold": func(_ *testing.T, fail func() error) catacomb.Worker {
			return watcher.Fold(one(), 0, func(int, int) (int, error) { return 0, fail() })
		},
		"Combine2": func(_ *testing.T, fail func() error) catacomb.Worker {
			return watcher.Combine2(one(), one(), func(int, int) (int, error) { return 0, fail() })
		},
		"MapRows": func(_ *testing.T, fail func() error) catacomb.Worker {
			return watcher.MapRows(table.Watch(), func(int, int) (int, error) { return 0, fail() })
		},
		"Distinct": func(t *testing.T, fail func() error) catacomb.Worker {
			w := watcher.Distinct(changing(), func(int, int) bool { panic(fail()) })
			watchertest.Next(t, w)
			return w
		},
		"Switch": func(_ *testing.T, fail func() error) catacomb.Worker {
			return watcher.Switch(one(), func(int) (*foreign[int], error) { return nil, fail() })
		},
		"PerKey": func(_ *testing.T, fail func() error) catacomb.Worker {
			return watcher.PerKey(table.Watch(), func(int, int) (*foreign[int], error) { return nil, fail() })
		},
		"Func": func(_ *testing.T, fail func() error) catacomb.Worker {
			return watcher.Func("", func(context.Context, *watcher.Stage[int]) error { return fail() })
		},
		"Poll": func(_ *testing.T, fail func() error) catacomb.Worker {
			return watcher.Poll("", watcher.PollOptions{}, func(context.Context) (int, error) { return 0, watcher.Permanent(fail()) })
		},
		"Restart": func(_ *testing.T, fail func() error) catacomb.Worker {
			return watcher.Restart("restart", func() (*foreign[int], error) { return nil, watcher.Permanent(fail()) }, watcher.Backoff{})
		},
		"Supervise": func(_ *testing.T, fail func() error) catacomb.Worker {
			return watcher.Supervise("", func() (*foreign[int], error) { return nil, watcher.Permanent(fail()) }, watcher.Backoff{})
		},
		"Sync": func(_ *testing.T, fail func() error) catacomb.Worker {
			return watcher.Sync(one(), watcher.TargetFunc(func(context.Context, int) error { return watcher.Permanent(fail()) }), watcher.SyncOptions{})
		},
		"Go": func(_ *testing.T, fail func() error) catacomb.Worker {
			return watcher.Go("", func(context.Context) error { return fail() })
		},
		"New": func(_ *testing.T, fail func() error) catacomb.Worker {
			return watcher.New("", func(*watcher.Stage[int]) error { return fail() })
		},
	} {
		bubble(t, name+" fails", func(t *testing.T) {
			_ = watchertest.Fails(t, build(t, func() error { return errBoom }), errBoom)
		})
		bubble(t, name+" panics", func(t *testing.T) {
			err := watchertest.Fails(t, build(t, func() error { panic(errBoom) }), errBoom)
			assert.ErrorAs(t, err, new(*catacomb.PanicError))
		})
	}
}

func TestRows(t *testing.T) {
	bubble(t, "a row that stops matching is removed", func(t *testing.T) {
		table := watcher.NewTable(rows{1: 2, 2: 3})
		w := running(t, watcher.FilterRows(table.Watch(), func(_, v int) bool { return v%2 == 0 }))
		offeredDelta(t, w, rows{1: 2})
		table.Set(2, 5)
		silent(t, w)
		table.Apply(delta{Changed: rows{1: 7, 2: 4}})
		offeredDelta(t, w, rows{2: 4}, 1)
	})
	bubble(t, "unchanged rows are dropped", func(t *testing.T) {
		table := watcher.NewTable(rows{1: 1, 2: 2, 3: 3})
		w := running(t, watcher.DistinctRows(table.Watch(), same))
		offeredDelta(t, w, rows{1: 1, 2: 2, 3: 3})
		table.Replace(rows{1: 1, 2: 9})
		offeredDelta(t, w, rows{2: 9}, 3)
		table.Set(1, 1)
		silent(t, w)
	})
	bubble(t, "an error names its key", func(t *testing.T) {
		w := watcher.MapRows(watcher.NewTable(map[string]string{"port": "x"}).Watch(), func(_, v string) (int, error) { return strconv.Atoi(v) })
		assert.ErrorContains(t, watchertest.Fails(t, w, strconv.ErrSyntax), "port: ")
	})
}

func TestDebounce(t *testing.T) {
	const quiet, maxDelay = 2 * time.Second, 5 * time.Second
	start := func(t *testing.T) (*watcher.Value[int], watcher.Watcher[int]) {
		v := watcher.NewValue(0)
		w := running(t, watcher.Debounce(v.Watch(), quiet, maxDelay))
		assert.Equal(t, 0, offered(t, w), "the first event passes at once")
		return v, w
	}
	bubble(t, "it waits for quiet", func(t *testing.T) {
		v, w := start(t)
		v.Set(1)
		advance(time.Second)
		v.Set(2)
		advance(quiet - 1)
		silent(t, w)
		advance(1)
		assert.Equal(t, 2, offered(t, w))
	})
	bubble(t, "but not for ever", func(t *testing.T) {
		v, w := start(t)
		for n := 1; n <= 5; n++ {
			silent(t, w)
			v.Set(n)
			advance(time.Second)
		}
		assert.Equal(t, 5, offered(t, w))
	})
	bubble(t, "it refuses a maximum below the quiet time", func(t *testing.T) {
		_ = watchertest.Fails(t, watcher.Debounce(watcher.Const(0), maxDelay, quiet), errors.NotValid)
	})
}

func TestABusyInputStarvesNobody(t *testing.T) {
	busy := watcher.Func("busy", func(ctx context.Context, s *watcher.Stage[int]) error {
		for n := 0; ctx.Err() == nil; n++ {
			s.Emit(n)
		}
		return nil
	})
	calm := watcher.NewValue(0)
	w := running(t, watcher.Combine(busy, calm.Watch()))
	for n := range 10 {
		calm.Set(n)
		watchertest.Await(t, w, func(latest []int) bool { return latest[1] == n })
	}
}

// Comparing two sets is cheap only if they are related, as successive ones are.
func TestDistinctComparesWithTheNewestEqualState(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var compared []string
		v := watcher.NewValue("a")
		w := running(t, watcher.Distinct(v.Watch(), func(old, next string) bool {
			compared = append(compared, old)
			return strings.EqualFold(old, next)
		}))
		offered(t, w)
		for range 2 {
			v.Set("A")
			silent(t, w)
		}
		assert.Equal(t, []string{"a", "A"}, compared)
	})
}

func TestAWatcherWithTwoReadersIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := watcher.Const(1)
		assert.ErrorContains(t, watchertest.Fails(t, watcher.Combine(w, watcher.Named("again", w)), errors.NotValid), "use Share")
	})
}

func TestNegativeTimesAreRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, w := range []catacomb.Worker{
			watcher.Poll[int]("", watcher.PollOptions{Interval: -1}, nil),
			watcher.Poll[int]("", watcher.PollOptions{Timeout: -1}, nil),
			watcher.Sync(watcher.Const(1), new(target), watcher.SyncOptions{Timeout: -1}),
			watcher.MaxStale(watcher.Const(1), -1),
		} {
			_ = watchertest.Fails(t, w, errors.NotValid)
		}
	})
}
