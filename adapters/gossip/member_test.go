package gossip

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/memberlist"
	"github.com/juju/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cidrwatch/cidrwatch/egress"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
	"github.com/cidrwatch/cidrwatch/watcher/watchertest"
)

func addrs(texts ...string) (all []netip.Addr) {
	for _, text := range texts {
		all = append(all, netip.MustParseAddr(text))
	}
	return all
}

// conform checks a watcher on one member, of what another announces.
func conform[V any](t *testing.T, watch func(*Member) watcher.Watcher[watcher.Delta[string, V]], want func(n int) map[string]V) {
	watchertest.ConformRows(t, watchertest.Suite[watcher.Delta[string, V], map[string]V]{
		Want: want,
		Start: func(t *testing.T) watchertest.Fixture[watcher.Delta[string, V]] {
			s := newSim(t, 0)
			writer := s.start(0)
			set := func(n int) {
				name := fmt.Sprint("row", n%3)
				assert.NoError(t, writer.Announce(Announcement{
					Addresses: numbered(n), Units: map[string][]netip.Addr{name: numbered(n)}, Keys: rows{name: fmt.Sprint(n)},
				}))
			}
			set(0)
			conf := memberlist.DefaultLANConfig()
			conf.Transport = s.listen(simAddr(1))
			reader, err := start(Config{Name: "m1", Key: testKey, Seeds: []string{simAddr(0).String()}, Memberlist: conf}, s.lookUp)
			require.NoError(t, err)
			t.Cleanup(func() {
				reader.Kill()
				_ = reader.Wait() // it is the error of Fail, if that was called
			})
			return watchertest.Fixture[watcher.Delta[string, V]]{Watcher: watch(reader), Set: set, Fail: reader.stage.Kill}
		},
	})
}

func numbered(n int) []netip.Addr { return addrs(fmt.Sprint("198.51.100.", n)) }

func TestWatchKeysConforms(t *testing.T) {
	conform(t, (*Member).WatchKeys, func(n int) rows { return rows{fmt.Sprint("row", n%3): fmt.Sprint(n)} })
}

func TestWatchUnitsConforms(t *testing.T) {
	conform(t, (*Member).WatchUnits, func(n int) map[string]egress.Unit {
		return map[string]egress.Unit{fmt.Sprint("m0/row", n%3): {Machine: "m0", Addresses: numbered(n)}}
	})
}

func TestWatchMachinesConforms(t *testing.T) {
	conform(t, (*Member).WatchMachines, func(n int) map[string]egress.Machine {
		return map[string]egress.Machine{"m0": {Addresses: numbered(n)}}
	})
}

func TestEgressFollowsAnnouncements(t *testing.T) {
	simulate(t, func(t *testing.T, s *sim) {
		nodes, _ := s.cluster(3)
		sets, err := egress.New(egress.Config{Units: nodes[0].WatchUnits(), Machines: nodes[0].WatchMachines()})
		require.NoError(t, err)
		defer watchertest.Stop(t, sets)
		reach := func(want string) {
			t.Helper()
			watchertest.Await(t, sets, func(set setutil.Set) bool { return fmt.Sprint(set.Strings()) == want })
		}
		reach("[]")

		mine := Announcement{Addresses: addrs("198.51.100.2"), Units: map[string][]netip.Addr{"web": nil}}
		require.NoError(t, nodes[1].Announce(mine))
		mine.Addresses[0] = netip.MustParseAddr("203.0.113.1") // the member has a copy
		require.NoError(t, nodes[2].Announce(Announcement{
			Addresses: addrs("203.0.113.2"), Units: map[string][]netip.Addr{"web": addrs("198.51.100.3", "2001:db8::3")},
		}))
		reach("[198.51.100.2/31 2001:db8::3/128]")
		nodes[2].crash()
		reach("[198.51.100.2/32]")
		require.NoError(t, nodes[1].Announce(Announcement{Addresses: addrs("198.51.100.2")}))
		reach("[]")
	})
}

func TestAKeyFromSeveralPlacesHasAllItsValues(t *testing.T) {
	simulate(t, func(t *testing.T, s *sim) {
		nodes := []*node{s.start(0), s.start(1, 0), s.start(2, 0)}
		nodes[2].announce("key", "two")
		nodes[1].announce("key", "one")
		nodes[2].put("key", "shared")
		converge(t, rows{"key": "shared\none\ntwo"}, nodes...)
		nodes[0].remove("key")
		converge(t, rows{"key": "one\ntwo"}, nodes...)
		nodes[1].Kill()
		converge(t, rows{"key": "two"}, nodes[0], nodes[2])
	})
}

func TestBadWritesChangeNothing(t *testing.T) {
	simulate(t, func(t *testing.T, s *sim) {
		nodes, want := s.cluster(1)
		n, long := nodes[0], strings.Repeat("k", maxKeyBytes+1)
		for _, test := range []struct {
			err  error
			text string
		}{
			{n.Apply(t.Context(), batch{Changed: rows{"good": "x", "": "x"}}), `key "" has 0 bytes`},
			{n.Apply(t.Context(), batch{Changed: rows{"good": "x"}, Removed: []string{long}}), "has 1025 bytes"},
			{n.Announce(Announcement{Keys: rows{long: ""}}), "has 1025 bytes"},
			{n.Announce(Announcement{Keys: rows{"big": strings.Repeat("v", maxAnnouncementBytes)}}), "the limit is 65536"},
			{n.Announce(Announcement{Addresses: []netip.Addr{{}}}), "address 0"},
			{n.Announce(Announcement{Addresses: addrs("192.0.2.1", "::ffff:0.0.0.0")}), "address 1"},
			{n.Announce(Announcement{Units: map[string][]netip.Addr{"web": addrs("fe80::1%eth0")}}), `unit "web": address 0`},
			{n.Announce(Announcement{Units: map[string][]netip.Addr{"": nil}}), "a unit has no name"},
		} {
			assert.ErrorIs(t, test.err, errors.NotValid)
			assert.ErrorContains(t, test.err, test.text)
		}
		synctest.Wait()
		assert.Equal(t, want, n.keys())
	})
}

func TestFullStatesMergeAndCanShrink(t *testing.T) {
	simulate(t, func(t *testing.T, s *sim) {
		nodes, want := s.cluster(2)
		big := strings.Repeat("v", maxStateBytes-100)
		s.split(nodes[1])
		nodes[0].put("a", big)
		nodes[1].put("b", big)
		err := nodes[0].Apply(t.Context(), batch{Changed: rows{"more": big[:100]}})
		assert.ErrorIs(t, err, errors.QuotaLimitExceeded)
		assert.ErrorContains(t, err, "adds 128 bytes to 8388533, and the state may have 8388608")

		s.split()
		want = changed(want, rows{"a": big, "b": big})
		converge(t, want, nodes...)
		converge(t, want, s.start(2, 0))
		nodes[0].put("b", "small") // over the limit before and after
		converge(t, changed(want, rows{"b": "small"}), nodes...)
	})
}

func TestAStoppedMemberEndsItsWatchers(t *testing.T) {
	simulate(t, func(t *testing.T, s *sim) {
		n := s.start(1, 0) // which never joins
		early, waiting := n.WatchUnits(), make(chan error)
		go func() { waiting <- n.Apply(t.Context(), batch{Changed: rows{"key": "value"}}) }()
		time.Sleep(time.Second)
		watchertest.Stop(t, n)

		assert.ErrorIs(t, <-waiting, watcher.ErrEnded)
		assert.ErrorIs(t, n.Announce(Announcement{}), watcher.ErrEnded)
		assert.ErrorContains(t, watchertest.Fails(t, early, watcher.ErrEnded), "the member has stopped")
		_ = watchertest.Fails(t, n.WatchKeys(), watcher.ErrEnded)
	})
}

func TestKeyRotation(t *testing.T) {
	simulate(t, func(t *testing.T, s *sim) {
		next := []byte("the key that's next, 24B")
		var rings []*memberlist.Keyring
		s.tune = func(conf *memberlist.Config) {
			var err error
			conf.Keyring, err = memberlist.NewKeyring(nil, testKey)
			require.NoError(t, err)
			rings = append(rings, conf.Keyring)
		}
		a, b := s.startWith(0, Config{Name: "a"}), s.startWith(1, Config{Name: "b", Seeds: []string{simAddr(0).String()}})
		for i, step := range []func(*memberlist.Keyring) error{
			func(ring *memberlist.Keyring) error { return ring.AddKey(next) },
			func(ring *memberlist.Keyring) error { return ring.UseKey(next) },
			func(ring *memberlist.Keyring) error { return ring.RemoveKey(testKey) },
		} {
			for j, ring := range rings {
				synctest.Wait()
				require.NoError(t, step(ring))
				a.put("step", fmt.Sprint(i, j))
				converge(t, rows{"step": fmt.Sprint(i, j)}, a, b)
			}
		}
		s.tune = func(*memberlist.Config) {}
		converge(t, rows{"step": "2 1"}, s.startWith(2, Config{Name: "c", Key: next, Seeds: []string{simAddr(0).String()}}))
	})
}

func TestAnUnreadableMessageIsTroubleUnderItsSender(t *testing.T) {
	simulate(t, func(t *testing.T, s *sim) {
		nodes, want := s.cluster(3)
		time.Sleep(time.Second)
		data := message{from: nodes[1].id}.encode()
		data[0] = wireVersion + 1
		delegate{nodes[0].Member}.NotifyMsg(data)
		delegate{nodes[0].Member}.NotifyMsg(message{from: nodes[2].id}.encode())
		assert.Contains(t, troubles(nodes[0])["messages from m1"], "its format is version 2, and this member reads 1")

		nodes[1].put("key", "value")
		converge(t, changed(want, rows{"key": "value"}), nodes...)
		assert.Empty(t, troubles(nodes[0]))
	})
}
