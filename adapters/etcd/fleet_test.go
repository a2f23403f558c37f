//go:build linux

package etcd_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/cidrwatch/cidrwatch/adapters/etcd"
	"github.com/cidrwatch/cidrwatch/egress"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher/watchertest"
)

// Each transaction moves the unit, and gives the machine that it leaves to a stranger.
func TestFleetShowsOnlyStatesThatEtcdHad(t *testing.T) {
	t.Parallel()
	const moves = 60
	s := newServer(t)
	move := func(n int) error {
		_, err := s.Txn(t.Context()).Then(
			clientv3.OpPut("/f/units/u", fmt.Sprintf(`{"machine":"m%d"}`, n%2)),
			clientv3.OpPut(fmt.Sprint("/f/machines/m", n%2), fmt.Sprintf(`{"addresses":["192.0.2.%d"]}`, n)),
			clientv3.OpPut(fmt.Sprint("/f/machines/m", 1-n%2), `{"addresses":["203.0.113.1"]}`),
			clientv3.OpPut("/f/other", "no part of the fleet"),
		).Commit()
		return err
	}
	require.NoError(t, move(0))
	units, machines := etcd.WatchFleet(etcd.FleetConfig{Client: s.Client, Prefix: "/f/"})
	w, err := egress.New(egress.Config{Units: units, Machines: machines})
	require.NoError(t, err)
	watchertest.Next(t, running(t, w))
	written := make(chan struct{})
	go func() {
		defer close(written)
		for n := range moves {
			assert.NoError(t, move(n+1))
		}
	}()
	watchertest.Await(t, w, func(set setutil.Set) bool {
		assert.False(t, set.Contains(netip.MustParseAddr("203.0.113.1")), "the stranger is admitted")
		return set.Equal(setutil.MustParse(fmt.Sprint("192.0.2.", moves)))
	})
	<-written
	awaitHealth(t, w)

	s.put("/f/machines/m0", "{")
	awaitTrouble(t, w, "machines/m0", "not a machine")
	s.del("/f/units/u")
	require.True(t, watchertest.Next(t, w).IsEmpty())
}

func TestEachHalfOfAFleetOutlivesTheOther(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	units, machines := etcd.WatchFleet(etcd.FleetConfig{Client: s.Client, Prefix: "/f/"})
	require.Empty(t, watchertest.Next(t, running(t, units)).Changed)
	watchertest.Stop(t, machines)

	s.put("/f/machines/m", `{"addresses":["192.0.2.1"]}`)
	s.put("/f/rules/r", "between the two, and no part of the fleet")
	s.put("/f/units/u", `{"machine":"m"}`)
	require.Equal(t, map[string]egress.Unit{"u": {Machine: "m"}}, watchertest.Next(t, units).Changed)
	awaitHealth(t, units)
}

// A record that is bad keeps its last good row, which says nothing of what came after it.
func TestBadRecordOfAFleetAdmitsNobodyNew(t *testing.T) {
	t.Parallel()
	type step struct {
		puts map[string]string
		want string
	}
	at := func(address string) string { return fmt.Sprintf(`{"addresses":[%q]}`, address) }
	const on0, on1, bad = `{"machine":"m0"}`, `{"machine":"m1"}`, `{"machin":"m1"}`
	s := newServer(t)
	for name, steps := range map[string][]step{
		"bad unit, and its machine is given away": {
			{map[string]string{"units/u": bad, "machines/m0": at("203.0.113.1")}, ""},
			{map[string]string{"units/u": on1}, "192.0.2.2"},
		},
		"bad unit, and later its machine": {
			{map[string]string{"units/u": bad, "machines/m1": at("192.0.2.4")}, "192.0.2.0"},
			{map[string]string{"machines/m0": at("203.0.113.1")}, ""},
			{map[string]string{"units/u": on0}, "203.0.113.1"},
			{map[string]string{"machines/m0": at("192.0.2.6")}, "192.0.2.6"},
		},
		"move to a bad machine": {
			{map[string]string{"units/u": on1, "machines/m1": bad}, ""},
			{map[string]string{"units/u": `{"machine":"m1","labels":{"a":"b"}}`}, ""},
			{map[string]string{"machines/m1": at("192.0.2.4")}, "192.0.2.4"},
		},
		"move to a bad machine, and back": {
			{map[string]string{"units/u": on1, "machines/m1": bad}, ""},
			{map[string]string{"units/u": on0}, "192.0.2.0"},
			{map[string]string{"machines/m1": at("192.0.2.4")}, "192.0.2.0"},
		},
		"stay on a bad machine": {
			{map[string]string{"machines/m0": bad}, "192.0.2.0"},
			{map[string]string{"units/u": `{"machine":"m0","labels":{"a":"b"}}`, "units/v": on0}, "192.0.2.0"},
		},
		"own addresses": {
			{map[string]string{"units/u": `{"machine":"m1","addresses":["192.0.2.8"]}`, "machines/m1": bad}, "192.0.2.8"},
			{map[string]string{"units/u": bad, "machines/m1": at("192.0.2.4")}, "192.0.2.8"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			prefix := "/" + name + "/"
			units, machines := etcd.WatchFleet(etcd.FleetConfig{Client: s.Client, Prefix: prefix})
			w, err := egress.New(egress.Config{Units: units, Machines: machines})
			require.NoError(t, err)
			watchertest.Next(t, running(t, w))
			first := step{map[string]string{"units/u": on0, "machines/m0": at("192.0.2.0"), "machines/m1": at("192.0.2.2")}, "192.0.2.0"}
			for i, step := range append([]step{first}, steps...) {
				marker := fmt.Sprint("198.51.100.", i) // shows that the step has come through
				ops := []clientv3.Op{clientv3.OpPut(prefix+"units/marker", at(marker))}
				for key, value := range step.puts {
					ops = append(ops, clientv3.OpPut(prefix+key, value))
				}
				_, err := s.Txn(t.Context()).Then(ops...).Commit()
				require.NoError(t, err)
				got := watchertest.Await(t, w, func(set setutil.Set) bool { return set.Contains(netip.MustParseAddr(marker)) })
				require.Equal(t, setutil.MustParse(strings.Fields(marker+" "+step.want)...).String(), got.String(), "step %d", i)
			}
		})
	}
}
