//go:build linux

package etcd_test

import (
	"fmt"
	"net/netip"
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
