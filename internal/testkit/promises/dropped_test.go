package promises

import (
	"maps"
	"testing"
	"time"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/egress"

	"github.com/cidrwatch/cidrwatch/watcher"
)

// A dropper makes a branch of exclusions from a list, and a function that makes the branch drop
// whatever is still on its way from that list.
type dropper func(t *testing.T, list setWatcher) (branch setWatcher, drop func())

// stoppers are the stages that stop an input, and carry on.
var stoppers = map[string]dropper{
	"PerKey loses the key": func(_ *testing.T, list setWatcher) (setWatcher, func()) {
		keys := watcher.NewTable(map[string]bool{"list": true})
		perKey := watcher.PerKey(keys.Watch(), func(string, bool) (setWatcher, error) { return list, nil })
		return pick(watcher.Collect(perKey), func(lists map[string]set) set { return lists["list"] }), func() { keys.Delete("list") }
	},
	"Switch starts the next": func(_ *testing.T, list setWatcher) (setWatcher, func()) {
		useList := watcher.NewValue(true)
		return watcher.Switch(useList.Watch(), func(use bool) (setWatcher, error) {
			if use {
				return list, nil
			}
			time.Sleep(100 * ms)
			return watcher.Const(nothing), nil
		}), func() { useList.Set(false) }
	},
	"OnEnd follows the next": func(_ *testing.T, list setWatcher) (setWatcher, func()) {
		return watcher.New("host", func(s *watcher.Stage[set]) error {
			emit := func(v set) error { s.Emit(v); return nil }
			watcher.Follow(s, "", list, emit).OnEnd(func(error) error {
				watcher.Follow(s, "", slow(watcher.Const(nothing), 100*ms), emit)
				return nil
			})
			return nil
		}), list.Kill
	},
	"a key's watcher ends cleanly": func(_ *testing.T, list setWatcher) (setWatcher, func()) {
		perKey := watcher.RestartPerKey(watcher.NewTable(map[string]int{"list": 0}).Watch(), same,
			func(string, int) (setWatcher, error) { return list, nil }, watcher.KeyOptions[string]{})
		return pick(watcher.Collect(perKey), func(lists map[string]set) set { return lists["list"] }), list.Kill
	},
	"a host's stage does so unprompted": func(_ *testing.T, list setWatcher) (w setWatcher, drop func()) {
		w = watcher.New("host", func(s *watcher.Stage[set]) error {
			in := watcher.Follow(s, "", list, func(v set) error { s.Emit(v); return nil })
			drop = func() {
				go s.Do(func() error {
					in.Stop()
					time.Sleep(100 * ms)
					s.Emit(nothing)
					return nil
				})
			}
			return nil
		})
		return w, drop
	},
}

// enders are the branches that end.
var enders = map[string]dropper{
	"it is killed": func(_ *testing.T, list setWatcher) (setWatcher, func()) { return list, list.Kill },
	"its task fails": func(_ *testing.T, list setWatcher) (w setWatcher, drop func()) {
		w = watcher.New("host", func(s *watcher.Stage[set]) error {
			watcher.Follow(s, "", list, func(v set) error { s.Emit(v); return nil })
			drop = func() { s.Kill(errDown) }
			return nil
		})
		return w, drop
	},
	"another input of a Combine fails": func(_ *testing.T, list setWatcher) (setWatcher, func()) {
		other := watcher.NewValue(nothing)
		return watcher.Combine2(list, other.Watch(), func(p, q set) (set, error) { return p.Union(q), nil }), func() { other.Fail(errDown) }
	},
	"another input of a Shape fails": func(_ *testing.T, list setWatcher) (setWatcher, func()) {
		other := watcher.NewValue(nothing)
		return shape(nil, list, other.Watch()), func() { other.Fail(errDown) }
	},
	"another key fails": func(_ *testing.T, list setWatcher) (setWatcher, func()) {
		keys := watcher.NewTable(map[string]bool{"list": true})
		return egress.Unite(watcher.PerKey(keys.Watch(), func(_ string, ok bool) (setWatcher, error) {
			if ok {
				return list, nil
			}
			return nil, errDown
		})), func() { keys.Set("other", false) }
	},
	"a relay gives up": func(_ *testing.T, list setWatcher) (setWatcher, func()) {
		w := newRelay(list, 0)
		return w, w.(*relay[set]).out.Kill
	},
}

// afterAnEnd is what may stand between a branch that ends and the join.
var afterAnEnd = map[string]func(t *testing.T, w setWatcher) setWatcher{
	"nothing": func(_ *testing.T, w setWatcher) setWatcher { return w },
	"a stage": func(_ *testing.T, w setWatcher) setWatcher { return lengthen(w, 1) },
	"a relay": func(_ *testing.T, w setWatcher) setWatcher { return newRelay(w, 1) },
	"Share":   func(t *testing.T, w setWatcher) setWatcher { return own(t, watcher.Share(w)).Watch() },
	"Restart": func(_ *testing.T, w setWatcher) setWatcher {
		return watcher.Restart("restart", func() (setWatcher, error) { return w, nil }, watcher.Backoff{Min: time.Hour, Max: time.Hour})
	},
	"OnEnd": func(_ *testing.T, w setWatcher) setWatcher {
		return watcher.New("host", func(s *watcher.Stage[set]) error {
			watcher.Follow(s, "", slowToStop{w}, func(v set) error { s.Emit(v); return nil }).OnEnd(func(err error) error {
				s.SetTrouble("", err)
				return nil
			})
			return nil
		})
	},
}

type slowToStop struct{ setWatcher }

func (s slowToStop) Unwrap() catacomb.Worker { return s.setWatcher }

func (s slowToStop) Wait() error {
	defer time.Sleep(100 * ms)
	return s.setWatcher.Wait()
}

// X is excluded before it is allowed, and is no longer allowed before the exclusion is dropped.
// The join has the allowance, and its withdrawal is still on the way.
func TestAnExclusionThatIsDroppedOnItsWayAdmitsNothing(t *testing.T) {
	cases := maps.Clone(stoppers)
	for name, end := range enders {
		for between, wrap := range afterAnEnd {
			cases[name+", then "+between] = func(t *testing.T, list setWatcher) (setWatcher, func()) {
				w, drop := end(t, list)
				return wrap(t, w), drop
			}
		}
	}
	for name, build := range cases {
		t.Run(name, func(t *testing.T) {
			repeat(t, 8, func(t *testing.T, i int) error {
				allow, deny := watcher.NewValue(a), watcher.NewValue(nothing)
				list := slow(deny.Watch(), 300*ms)
				if i&1 != 0 {
					list = watcher.Share(list)
				}
				branch, drop := build(t, list)
				if i&2 != 0 {
					branch = slow(branch, 100*ms)
				}
				out := record(t, shape(branch, slow(allow.Watch(), []time.Duration{20 * ms, 80 * ms}[i/4])))
				rest()
				deny.Set(x)
				allow.Set(a.Union(x))
				sleep(ms)
				allow.Set(a)
				drop()
				rest()
				return never(out, x, a)
			})
		})
	}
}

// A Switch goes over to a new subscriber, which gets no event because the shared list has just failed.
func TestASubscriberThatComesTooLateAdmitsNothing(t *testing.T) {
	repeat(t, races, func(t *testing.T, _ int) error {
		allow, deny, version := watcher.NewValue(a), watcher.NewValue(nothing), watcher.NewValue(0)
		shared := own(t, watcher.Share(deny.Watch()))
		out := record(t, shape(watcher.Switch(version.Watch(), func(int) (setWatcher, error) {
			time.Sleep(10 * ms)
			return shared.Watch(), nil
		}), allow.Watch()))
		rest()
		version.Set(1)
		sleep(ms)
		deny.Set(x)
		allow.Set(a.Union(x))
		deny.Fail(errDown)
		rest()
		return never(out, x, a)
	})
}

// The input whose failure comes first is not the one that has lost the exclusion.
func TestTheOlderOfTwoFailuresDatesTheEnd(t *testing.T) {
	repeat(t, 4, func(t *testing.T, i int) error {
		allow, deny, other := watcher.NewValue(a), watcher.NewValue(nothing), watcher.NewValue(nothing)
		failing := watcher.Map(deny.Watch(), func(s set) (set, error) {
			if s.IsEmpty() {
				return s, nil
			}
			time.Sleep(10 * ms)
			return s, errDown
		})
		var w setWatcher
		if i%2 == 0 {
			w = shape(failing, allow.Watch(), other.Watch())
		} else {
			w = shape(watcher.Combine2(failing, other.Watch(), func(p, q set) (set, error) { return p.Union(q), nil }), allow.Watch())
		}
		out := record(t, w)
		rest()
		deny.Set(x)
		allow.Set(a.Union(x))
		other.Fail(errDown)
		rest()
		return never(out, x, a)
	})
}

// The exclusion comes and goes unread, far up a branch that then ends. Its last value is that of neither moment.
func TestAnExclusionThatWasUndoneBeforeTheEndAdmitsNothing(t *testing.T) {
	repeat(t, 4, func(t *testing.T, _ int) error {
		allow, deny := watcher.NewValue(a), watcher.NewValue(nothing)
		busy := watcher.NewValue(b)
		undone := watcher.Distinct(slow(watcher.Combine2(busy.Watch(), deny.Watch(),
			func(_, list set) (set, error) { return list, nil }), 10*ms), set.Equal)
		branch := watcher.Share(undone)
		out := record(t, shape(branch, slow(allow.Watch(), 40*ms)))
		rest()
		busy.Set(b)
		sleep(ms)
		deny.Set(x)
		allow.Set(a.Union(x))
		sleep(ms)
		allow.Set(a)
		deny.Set(nothing)
		sleep(25 * ms)
		branch.Kill()
		rest()
		return never(out, x, a)
	})
}
