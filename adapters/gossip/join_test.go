package gossip

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/memberlist"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/watcher"
	"github.com/cidrwatch/cidrwatch/watcher/watchertest"
)

func TestNotReadyUntilJoined(t *testing.T) {
	simulate(t, func(t *testing.T, s *sim) {
		n := s.start(1, 0, 1)
		n.announce("m1", "up")
		units := n.WatchUnits()
		watchertest.Quiet(t, units, time.Minute)
		assert.Nil(t, n.keys())
		assert.False(t, catacomb.Inspect(n).Ready)
		assert.Contains(t, troubles(units)[""], "not joined: failed to join 192.0.2.1:7946")

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		err := n.Apply(ctx, batch{Changed: rows{"early": "x"}})
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.ErrorContains(t, err, "connection refused")

		seed := s.start(0)
		seed.put("key", "value")
		converge(t, rows{"key": "value", "m1": "up"}, seed, n)
		watchertest.Next(t, units)
		assert.True(t, catacomb.Inspect(n).Ready)
		assert.Empty(t, troubles(units))
		calm(t, n)
	})
}

func TestFirstEventHasEveryAnnouncement(t *testing.T) {
	simulate(t, func(t *testing.T, s *sim) {
		_, want := s.cluster(4)
		assert.Equal(t, want, watchertest.Next(t, s.start(4, 2).WatchKeys()).Changed)
	})
}

func TestMembersWithOneSeedListFoundACluster(t *testing.T) {
	simulate(t, func(t *testing.T, s *sim) {
		a, b, c := s.start(0, 0, 1, 2), s.start(1, 0, 1, 2), s.start(2, 0, 1, 2)
		a.put("key", "value")
		converge(t, rows{"key": "value"}, a, b, c)
		calm(t, a, b, c)
	})
}

func TestNoTimeLetsMembersFoundAClusterWithoutASeed(t *testing.T) {
	for name, seeds := range map[string][]string{
		"by address": {simAddr(0).String(), simAddr(1).String(), simAddr(2).String()},
		"by name":    {"seeds.test"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, s *sim) {
				s.hosts.Store("seeds.test", []netip.Addr{simAddr(0).Addr(), simAddr(1).Addr(), simAddr(2).Addr()})
				knows := s.start(2)
				knows.put("key", "value")
				s.split(knows)
				a, b := s.startWith(0, Config{Name: "a", Key: testKey, Seeds: seeds}), s.startWith(1, Config{Name: "b", Key: testKey, Seeds: seeds})
				time.Sleep(10 * time.Minute)
				assert.Contains(t, troubles(a)[""], simAddr(2).String())
				s.split()
				for _, w := range []watcher.Watcher[batch]{a.WatchKeys(), b.WatchKeys()} {
					assert.Equal(t, rows{"key": "value"}, watchertest.Next(t, w).Changed)
				}
			})
		})
	}
}

func TestASeedNeedAnswerInOnlyOneFamily(t *testing.T) {
	simulate(t, func(t *testing.T, s *sim) {
		s.hosts.Store("seeds.test", []netip.Addr{netip.MustParseAddr("2001:db8::1"), simAddr(0).Addr(), simAddr(1).Addr()})
		seeds := []string{"seeds.test"}
		converge(t, rows{}, s.startWith(0, Config{Name: "a", Key: testKey, Seeds: seeds}), s.startWith(1, Config{Name: "b", Key: testKey, Seeds: seeds}))
	})
}

func TestMembersThatRestartTogetherWaitForTheOneThatKnows(t *testing.T) {
	simulate(t, func(t *testing.T, s *sim) {
		s.start(2).put("key", "value")
		a, b := s.start(0, 0, 1, 2), s.start(1, 0, 1, 2)
		for _, w := range []watcher.Watcher[batch]{a.WatchKeys(), b.WatchKeys()} {
			assert.Equal(t, rows{"key": "value"}, watchertest.Next(t, w).Changed)
		}
	})
}

func TestASeedThatIsTheMemberByAnotherAddress(t *testing.T) {
	simulate(t, func(t *testing.T, s *sim) {
		n := s.start(0, 9)
		alias := s.port(simAddr(0).String())
		s.mu.Lock()
		s.ports[simAddr(9).String()] = alias
		s.mu.Unlock()
		time.Sleep(time.Minute)
		assert.Nil(t, n.keys(), "meeting itself is no reason to found a cluster")
		assert.Contains(t, troubles(n)[""], "set Config.Found")
	})
}

func TestSeedNamesAreLookedUpAgain(t *testing.T) {
	simulate(t, func(t *testing.T, s *sim) {
		founder := s.start(0)
		founder.put("key", "value")
		n := s.startWith(1, Config{Name: "m1", Key: testKey, Seeds: []string{"seeds.test"}})
		time.Sleep(time.Minute)
		assert.Nil(t, n.keys())
		assert.Contains(t, troubles(n)[""], "lookup seeds.test: no such host")

		s.hosts.Store("seeds.test", []netip.Addr{simAddr(0).Addr(), simAddr(1).Addr(), simAddr(7).Addr()})
		converge(t, rows{"key": "value"}, n)
	})
}

func TestALoneSeedThatRestartsShutsNobodyOut(t *testing.T) {
	for name, interrupt := range map[string]func(s *sim, seed *node){
		"after a stop":  func(s *sim, seed *node) { watchertest.Stop(s.t, seed) },
		"after a crash": func(_ *sim, seed *node) { seed.crash() },
		"beside a new member": func(s *sim, seed *node) {
			watchertest.Stop(s.t, seed)
			time.Sleep(5 * time.Minute)
			s.start(3, 0)
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, s *sim) {
				nodes, _ := s.cluster(3)
				interrupt(s, nodes[0])
				time.Sleep(time.Millisecond)
				seed := s.startWith(0, Config{Name: "m0", Key: testKey, Seeds: []string{simAddr(0).String()}})
				assert.Subset(t, watchertest.Next(t, seed.WatchKeys()).Changed, rows{"m1": "up", "m2": "up"})
			})
		})
	}
}

func TestALoneSeedFoundsAClusterWithTheFirstToCall(t *testing.T) {
	simulate(t, func(t *testing.T, s *sim) {
		seed := s.startWith(0, Config{Name: "m0", Key: testKey})
		time.Sleep(time.Hour)
		assert.Nil(t, seed.keys())
		assert.Less(t, converge(t, rows{}, seed, s.start(1, 0)), 30*time.Second)
	})
}

func TestNewsDoesNotWaitForAnExchange(t *testing.T) {
	simulate(t, func(t *testing.T, s *sim) {
		s.tune = func(conf *memberlist.Config) { conf.PushPullInterval = 1000 * time.Hour }
		nodes, want := s.cluster(2)
		time.Sleep(time.Second)

		// The first message vanishes, and the second shows the gap.
		s.setLoss(1)
		nodes[0].put("lost", "x")
		synctest.Wait()
		s.setLoss(0)
		require.Equal(t, want, nodes[1].keys())
		nodes[0].put("next", "x")
		nodes[1].announce("m1", "changed")
		assert.Less(t, converge(t, changed(want, rows{"lost": "x", "next": "x", "m1": "changed"}), nodes...), time.Second)

		// With no news, nothing is sent.
		time.Sleep(time.Second)
		before := s.dials(simAddr(0)) + s.dials(simAddr(1))
		time.Sleep(time.Minute)
		assert.Equal(t, before, s.dials(simAddr(0))+s.dials(simAddr(1)))
	})
}

func TestALeaveIsPromptAndNoTrouble(t *testing.T) {
	simulate(t, func(t *testing.T, s *sim) {
		nodes, want := s.cluster(2)
		time.Sleep(time.Second)
		s.setLoss(1) // so that only the farewell can bring the write
		nodes[1].put("last", "write")
		synctest.Wait()
		s.setLoss(0)
		nodes[1].Kill()
		assert.Less(t, converge(t, changed(want, rows{"last": "write"}, "m1"), nodes[0]), 100*time.Millisecond)
		time.Sleep(5 * time.Second)
		before := s.dials(simAddr(1))
		time.Sleep(time.Minute)
		assert.Empty(t, troubles(nodes[0]))
		assert.Equal(t, before, s.dials(simAddr(1)), "a member that has left is not looked for")
	})
}

func TestACrashIsNoticed(t *testing.T) {
	simulate(t, func(t *testing.T, s *sim) {
		nodes, want := s.cluster(5)
		nodes[4].crash()
		took := converge(t, changed(want, nil, "m4"), nodes[:4]...)
		t.Log("with the default timers, after", took)
		assert.Less(t, took, 40*time.Second)
		calm(t, nodes[:4]...)
	})
}

func TestARestartDoesNotWaitForTheOldRunToDie(t *testing.T) {
	for name, place := range map[string]int{"same address": 2, "new address": 3} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, s *sim) {
				nodes, want := s.cluster(3)
				nodes[2].put("key", "old run")
				converge(t, changed(want, rows{"key": "old run"}), nodes...)
				nodes[2].crash()
				time.Sleep(time.Millisecond)

				nodes[2] = s.startWith(place, Config{Name: "m2", Key: testKey, Seeds: []string{simAddr(0).String()}})
				nodes[2].announce("m2 again", "up")
				nodes[2].put("key", "new run")
				want = changed(want, rows{"key": "new run", "m2 again": "up"}, "m2")
				assert.Less(t, converge(t, want, nodes...), 2*time.Second)
				assert.Contains(t, troubles(nodes[0])["member m2"], "2 members have this name")

				// The death of the old run takes nothing from the new one.
				for _, n := range nodes {
					n.onEvent(func(seen rows) { t.Errorf("%s changed to %v", n.name(), seen) })
				}
				calm(t, nodes...)
				for _, n := range nodes {
					n.onEvent(nil)
				}
			})
		})
	}
}

func TestALongPartitionHeals(t *testing.T) {
	simulate(t, func(t *testing.T, s *sim) {
		nodes, want := s.cluster(5)
		watchertest.Stop(t, nodes[0]) // the only seed, so the sides must look for each other
		left, right := nodes[1:3], nodes[3:]
		left[0].put("doomed", "x")
		want = changed(want, rows{"doomed": "x"}, "m0")
		converge(t, want, nodes[1:]...)

		s.split(right...)
		// So many removals that the tombstone of the first is dropped.
		left[0].remove("doomed")
		time.Sleep(time.Millisecond)
		for i := range maxTombstoneBytes / 500 {
			left[0].remove(fmt.Sprint(i, strings.Repeat("k", 1000)))
		}
		left[0].Member.mu.Lock()
		assert.NotContains(t, left[0].state.entries.Clone(), "doomed")
		left[0].Member.mu.Unlock()
		right[0].announce("m3", "changed")
		converge(t, changed(want, nil, "doomed", "m3", "m4"), left...)
		converge(t, changed(want, rows{"m3": "changed"}, "m1", "m2"), right...)
		time.Sleep(2 * time.Minute) // memberlist forgets the dead
		calm(t, nodes[1:]...)

		for _, n := range left {
			n.onEvent(func(seen rows) {
				assert.NotContains(t, seen, "doomed")
				assert.NotEqual(t, "up", seen["m3"])
			})
		}
		s.split()
		took := converge(t, changed(want, rows{"m3": "changed"}, "doomed"), nodes[1:]...)
		t.Log("with the default timers, after", took)
		assert.Less(t, took, 20*time.Second)
	})
}

func TestAMemberAloneIsStale(t *testing.T) {
	simulate(t, func(t *testing.T, s *sim) {
		nodes, want := s.cluster(3)
		alone := nodes[2]
		limited := watcher.MaxStale(alone.WatchKeys(), time.Minute)
		// It emits the view that stands at the end of each trouble.
		recovered := watcher.New("recovered", func(s *watcher.Stage[rows]) error {
			var view rows
			watcher.Follow(s, "", watcher.Collect(alone.WatchKeys()), func(all rows) error {
				view = all
				return nil
			}).OnTrouble(func(troubles []catacomb.Trouble) error {
				if len(troubles) == 0 {
					s.Emit(view)
				}
				return nil
			})
			return nil
		})
		defer watchertest.Stop(t, recovered)

		s.split(alone)
		nodes[0].put("missed", "x")
		converge(t, rows{"m2": "up"}, alone)
		assert.Equal(t, "cut off: all 2 other members are unreachable", troubles(alone)[""])
		time.Sleep(30 * time.Second)
		_ = watchertest.Fails(t, limited, watcher.ErrStale)
		watchertest.Quiet(t, recovered, 0)

		s.split()
		assert.Contains(t, watchertest.Next(t, recovered), "missed", "the trouble ended before the view had caught up")
		converge(t, changed(want, rows{"missed": "x"}), nodes...)
		calm(t, nodes...)
	})
}

// TestChaos has three members write through partitions and loss, while two others
// crash, leave and restart. All share a clock, so the last write must win.
func TestChaos(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { chaos(t, seed) })
		})
	}
}

func chaos(t *testing.T, seed uint64) {
	s, r := newSim(t, seed), rand.New(rand.NewPCG(seed, 1))
	nodes, want := s.cluster(5)
	for step := range 60 {
		time.Sleep(time.Millisecond << r.IntN(15))
		key, value, i := fmt.Sprint("key", r.IntN(6)), fmt.Sprint(step), r.IntN(5)
		name := fmt.Sprint("m", i)
		switch r.IntN(8) {
		case 0, 1:
			nodes[i%3].put(key, value)
			want[key] = value
		case 2:
			nodes[i%3].remove(key)
			delete(want, key)
		case 3:
			nodes[i].announce(name, value)
			want[name] = value
		case 4:
			s.split(nodes[i], nodes[r.IntN(5)])
		case 5:
			s.split()
		case 6:
			s.setLoss(0.3 * float64(r.IntN(2)))
		case 7:
			if i < 3 {
				continue
			}
			if r.IntN(2) == 0 {
				nodes[i].crash()
			} else {
				watchertest.Stop(t, nodes[i])
			}
			time.Sleep(time.Millisecond << r.IntN(15))
			nodes[i] = s.start(i, 0, 1)
			nodes[i].announce(name, value)
			want[name] = value
		}
	}
	s.split()
	s.setLoss(0)
	converge(t, want, nodes...)
	time.Sleep(2 * time.Minute)
	assert.Zero(t, converge(t, want, nodes...), "it did not stay converged")
	calm(t, nodes...)
}

// restartSeeds starts members that all have the first three as seeds, and crashes and restarts
// those, once cut has run. It returns the new seeds, the others, and the keys that all should have.
func restartSeeds(s *sim, size int, cut func(earlier ...*node)) (seeds, earlier []*node, want rows) {
	var nodes []*node
	want = rows{"shared": "x"}
	for i := range size {
		nodes = append(nodes, s.start(i, 0, 1, 2))
	}
	seeds, earlier = nodes[:3], nodes[3:]
	for _, n := range earlier {
		n.announce(n.name(), "up")
		want[n.name()] = "up"
	}
	seeds[0].put("shared", "x")
	converge(s.t, want, nodes...)
	cut(earlier...)
	for _, n := range seeds {
		n.crash()
	}
	time.Sleep(time.Millisecond)
	for i := range seeds {
		seeds[i] = s.start(i, 0, 1, 2)
	}
	return seeds, earlier, want
}

func TestSeedsThatRestartAreCalledBeforeTheirOldRunsAreDeclaredDead(t *testing.T) {
	simulate(t, func(t *testing.T, s *sim) {
		s.tune = func(conf *memberlist.Config) { conf.SuspicionMult, conf.PushPullInterval = 60, time.Hour }
		seeds, _, want := restartSeeds(s, 4, func(...*node) {})
		for _, n := range seeds {
			assert.Equal(t, want, watchertest.Next(t, n.WatchKeys()).Changed)
		}
	})
}

func TestSeedsThatRestartInAPartitionMergeWhenItEnds(t *testing.T) {
	simulate(t, func(t *testing.T, s *sim) {
		seeds, earlier, want := restartSeeds(s, 5, s.split)
		seeds[0].put("meanwhile", "x")
		time.Sleep(5 * time.Minute)
		converge(t, rows{"meanwhile": "x"}, seeds...)

		s.split()
		all := slices.Concat(seeds, earlier)
		assert.Less(t, converge(t, changed(want, rows{"meanwhile": "x"}), all...), 30*time.Second)
		calm(t, all...)
	})
}
