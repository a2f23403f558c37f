package promises

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/cidrwatch/cidrwatch/egress"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// wrappers are the ways in which a host can take d over each event.
var wrappers = map[string]func(w setWatcher, d time.Duration) setWatcher{
	"a stage":          slow[set],
	"a relay":          func(w setWatcher, d time.Duration) setWatcher { return slowRelay(w, d, 0) },
	"a buffered relay": func(w setWatcher, d time.Duration) setWatcher { return slowRelay(w, d, 2) },
	"Hold": func(w setWatcher, d time.Duration) setWatcher {
		return watcher.New("held", func(s *watcher.Stage[set]) error {
			before := make(chan struct{})
			close(before)
			watcher.Follow(s, "", w, func(v set) error {
				release, turn, done := s.Hold(), before, make(chan struct{})
				before = done
				s.Background(func(context.Context) error {
					defer close(done)
					<-turn
					time.Sleep(d)
					s.Emit(v)
					release()
					return nil
				})
				return nil
			})
			return nil
		})
	},
}

func slowRelay(w setWatcher, d time.Duration, room int) setWatcher {
	return startRelay(w, room, func(set) bool { time.Sleep(d); return true }, func() {})
}

func throughEachWrapper(t *testing.T, runs int, run func(t *testing.T, wrap func(setWatcher, time.Duration) setWatcher) error) {
	for name, wrap := range wrappers {
		t.Run(name, func(t *testing.T) { repeat(t, runs, func(t *testing.T, _ int) error { return run(t, wrap) }) })
	}
}

// X is the stale value.
func TestAWrappersStaleValueNeverPassesForFresh(t *testing.T) {
	afters := map[string]func(setWatcher) setWatcher{
		"a stage": func(w setWatcher) setWatcher { return lengthen(w, 1) },
		"Switch": func(w setWatcher) setWatcher {
			return watcher.Switch(w, func(s set) (setWatcher, error) { return slow(watcher.Const(s), 5*ms), nil })
		},
	}
	for name, after := range afters {
		for _, subject := range []string{"", "row"} {
			for _, gap := range []time.Duration{ms, time.Minute} {
				t.Run(fmt.Sprintf("%s, %q for %v", name, subject, gap), func(t *testing.T) {
					throughEachWrapper(t, 3, func(t *testing.T, wrap func(setWatcher, time.Duration) setWatcher) error {
						list := watcher.NewValue(a)
						var (
							last      set
							inTrouble bool
						)
						out := record(t, watcher.New("probe", func(s *watcher.Stage[set]) error {
							check := func() error {
								if last.Equal(x) && !inTrouble {
									return errDown
								}
								s.Emit(last)
								return nil
							}
							watcher.Follow(s, "", after(wrap(list.Watch(), 50*ms)), func(v set) error {
								last = v
								return check()
							}).OnStale(func(stale watcher.Staleness) error {
								inTrouble = stale.Any.Err != nil
								return check()
							})
							return nil
						}))
						rest()
						list.Set(b) // it keeps the wrapper busy
						sleep(ms)
						list.SetTrouble(subject, errDown)
						list.Set(x)
						sleep(50*ms + gap)
						list.Set(a)
						list.SetTrouble(subject, nil)
						if rest(); !out.last().Equal(a) || inTrouble {
							return fmt.Errorf("it ends at %q (in trouble: %v)", out.last(), inTrouble)
						}
						return nil
					})
				})
			}
		}
	}
}

// The relay has read the stale value, and its reader sees the trouble only once that is over.
func TestARelayKeepsATroubleThatWasOverBeforeItWasRead(t *testing.T) {
	repeat(t, 3, func(t *testing.T, _ int) error {
		list, inTrouble := watcher.NewValue(a), false
		relayed := watcher.Map(slowRelay(list.Watch(), 200*ms, 0), func(s set) (set, error) {
			time.Sleep(100 * ms)
			return s, nil
		})
		out := record(t, watcher.New("probe", func(s *watcher.Stage[set]) error {
			watcher.Follow(s, "", relayed, func(v set) error {
				if !inTrouble {
					s.Emit(v)
				}
				return nil
			}).OnStale(func(stale watcher.Staleness) error {
				inTrouble = stale.Any.Err != nil
				return nil
			})
			return nil
		}))
		sleep(250 * ms)
		list.SetTrouble("row", errDown)
		list.Set(x)
		sleep(ms)
		list.Set(b)
		list.SetTrouble("row", nil)
		rest()
		list.Set(a)
		rest()
		return never(out, x, a)
	})
}

func TestAWrapperDeliversARemovalJustBeforeAFailure(t *testing.T) {
	throughEachWrapper(t, 10, func(t *testing.T, wrap func(setWatcher, time.Duration) setWatcher) error {
		list := watcher.NewValue(a)
		out := record(t, shape(nil, wrap(list.Watch(), ms)))
		rest()
		list.Set(nothing)
		list.Fail(errDown)
		rest()
		return exactly(out, a, nothing)
	})
}

// The wrapper has ended, and the exclusion is still in its buffer.
func TestAWrapperThatHasEndedAdmitsNothing(t *testing.T) {
	throughEachWrapper(t, 50, func(t *testing.T, wrap func(setWatcher, time.Duration) setWatcher) error {
		allow, deny := watcher.NewValue(a), watcher.NewValue(x)
		out := record(t, shape(deny.Watch(), slow(wrap(allow.Watch(), 10*ms), 400*ms)))
		rest()
		for i := range 3 {
			allow.Set(x.Union(nthSet(i)))
			sleep(11 * ms)
		}
		allow.Set(a)
		deny.Set(nothing)
		allow.Fail(errDown)
		sleep(time.Minute)
		return never(out, x, out.last())
	})
}

// A goroutine that spins would stop the fake clock, and so this test.
func TestAJoinThatHasPausedEndsWithItsInput(t *testing.T) {
	repeat(t, 30, func(t *testing.T, _ int) error {
		left, right := watcher.NewValue(a), watcher.NewValue(nthSet(0))
		first := left.Watch()
		shared := watcher.Share(first)
		rows := func(w setWatcher) watcher.Watcher[watcher.Delta[int, set]] {
			return watcher.MapDelta(w, func(s set) (watcher.Delta[int, set], error) {
				return watcher.Delta[int, set]{Changed: map[int]set{0: s}}, nil
			})
		}
		inner := watcher.JoinRows(rows(slow(shared.Watch(), 30*ms)), rows(shared),
			func(int, set) int { return 0 }, func(_ int, s, _ set) (set, error) { return s, nil })
		w := shape(nil, slow(egress.Unite(inner), 30*ms), slow(right.Watch(), 30*ms))
		record(t, w)
		ended := ending(w)
		rest()
		right.Set(nthSet(1))
		sleep(7 * ms)
		for i := 2; i <= 4; i++ {
			right.Set(nthSet(i))
			left.Set(nthSet(10 + i))
			time.Sleep(30 * ms)
		}
		first.Kill()
		right.Set(nthSet(5))
		rest()
		if done, _ := ended(); !done {
			return fmt.Errorf("it has not ended")
		}
		return nil
	})
}
