//go:build linux

package etcd_test

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/juju/errors"
	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/connectivity"

	"github.com/cidrwatch/cidrwatch/adapters/etcd"
	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/internal/testkit/testenv"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
	"github.com/cidrwatch/cidrwatch/watcher/watchertest"
)

func TestProofNamesThoseWhoLagFailOrAreSilent(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	awaitNoProof(t, s.Client, etcd.Present, "no policy is published")
	c, l := startLastingController(t, s.Client, "a", wide), s.link()
	good, bad, away := startAgent(t, hostConfig(s.Client, "good")), startAgent(t, hostConfig(s.Client, "bad")), startAgent(t, hostConfig(l.Client, "away"))
	slow, release := etcd.WatchPolicy(hostConfig(s.Client, "slow")), make(chan struct{})
	running(t, watcher.Sync(slow, slow.Acknowledge(watcher.TargetFunc(func(ctx context.Context, p policy) error {
		if describePolicy(p) == describe(narrow) {
			select {
			case <-release:
			case <-ctx.Done():
			}
		}
		return ctx.Err()
	})), watcher.SyncOptions{Timeout: time.Hour}))
	for _, a := range []*agent{good, bad, away} {
		a.await(t, wide)
	}
	c.awaitMetric(t, "hosts", 4)
	requireProof(t, s.Client, 4)

	l.cut()
	bad.failure.Store(new(errors.New("the kernel\nrefuses")))
	c.Replace(narrow)
	revoked := good.await(t, narrow).Revision()
	for _, revision := range []int64{etcd.Present, revoked} {
		awaitNoProof(t, s.Client, revision, `1 of 4 hosts enforce revision \d+
away: silent, at revision \d+
bad: failing, at revision \d+: the kernel refuses
slow: lagging, at revision \d+$`)
	}
	for _, name := range []string{"hosts_silent", "hosts_failing", "hosts_lagging"} {
		c.awaitMetric(t, name, 1)
	}
	require.GreaterOrEqual(t, c.metric("lag_revisions"), 1.0)
	require.Eventually(t, func() bool { return c.metric("lag_seconds") > 1 }, patience, 10*time.Millisecond)

	close(release)
	bad.failure.Store(nil)
	awaitNoProof(t, s.Client, etcd.Present, `3 of 4 .*\naway: silent, at revision \d+$`)
	require.ErrorIs(t, etcd.Forget(t.Context(), s.Client, "/fw/", "awa"), errors.NotFound)
	require.NoError(t, etcd.Forget(t.Context(), s.Client, "/fw/", "away"))
	requireProof(t, s.Client, 3)
	c.awaitMetric(t, "lag_seconds", 0)
	l.reconnect()
	c.awaitMetric(t, "hosts", 4)
	requireProof(t, s.Client, 4)

	watchertest.Stop(t, c)
	awaitNoProof(t, s.Client, etcd.Present, "out of date: no controller is publishing")
	awaitNoProof(t, s.Client, 1000, `only revision \d+ is published`)
	_, err := prove(t, s.Client, revoked, patience)
	require.NoError(t, err)
}

func TestProofWaitsForAChangeOnItsWayToTheLeader(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	table, release := watcher.NewTable(wide), make(chan struct{})
	slow := watcher.MapRows(table.Watch(), func(_ string, r rule) (rule, error) {
		if r.Addresses.Equal(narrow["web"].Addresses) {
			select {
			case <-release:
			case <-t.Context().Done():
			}
		}
		return r, nil
	})
	running(t, etcd.Publish(slow, etcd.LeadConfig{Client: s.Client, Prefix: "/fw/", Name: "a", TTL: ttl}))
	h := startAgent(t, hostConfig(s.Client, "h"))
	h.await(t, wide)
	requireProof(t, s.Client, 1)

	table.Replace(narrow)
	proof, err := prove(t, s.Client, etcd.Present, 3*time.Second)
	require.ErrorIs(t, err, context.DeadlineExceeded, proof)
	close(release)
	requireProof(t, s.Client, 1)
	require.Equal(t, describe(narrow), describePolicy(*h.inForce.Load()))
}

func TestShortProofSaysWhyEtcdIsOutOfReach(t *testing.T) {
	t.Parallel()
	client := connect(t, clientv3.Config{Endpoints: []string{freeAddress(t)}})
	awaitNoProof(t, client, etcd.Present, "etcd has not answered: connection error.*connection refused")
}

func TestCallsSayWhyEtcdIsOutOfReach(t *testing.T) {
	t.Parallel()
	client := connect(t, clientv3.Config{Endpoints: []string{freeAddress(t)}})
	conn := client.ActiveConnection()
	conn.Connect()
	for state := conn.GetState(); state != connectivity.TransientFailure; state = conn.GetState() {
		require.True(t, conn.WaitForStateChange(t.Context(), state))
	}
	target, err := etcd.NewTarget(etcd.TargetConfig{Client: client, Prefix: "/set/"})
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()

	_, readErr := etcd.ReadPolicy[int](ctx, client, "/fw/")
	for name, err := range map[string]error{
		"Forget":     etcd.Forget(ctx, client, "/fw/", "db-1"),
		"ReadPolicy": readErr,
		"Apply":      target.Apply(ctx, setutil.Set{}),
	} {
		require.ErrorIs(t, err, context.DeadlineExceeded, name)
		require.ErrorContains(t, err, "connection error", name)
	}
}

func TestAcknowledgementsAreFewUnderChurn(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	began := time.Now()
	c, h := startController(t, s.Client, "a", nil), startAgent(t, hostConfig(s.Client, "h"))
	for i := range 100 {
		c.Set("web", allow(i))
		h.await(t, rules{"web": allow(i)})
	}
	requireProof(t, s.Client, 1)
	found, err := s.Get(t.Context(), "/fw/hosts/h/ack")
	require.NoError(t, err)
	require.LessOrEqual(t, float64(found.Kvs[0].Version), 1+2*time.Since(began).Seconds())
}

func TestTwoHostsOfOneNameAreReported(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	startController(t, s.Client, "a", wide)
	for range 2 {
		startAgent(t, hostConfig(s.Client, "h")).await(t, wide)
	}
	awaitNoProof(t, s.Client, etcd.Present, "h: failing, .*another process has the same name")
}

// The roles are those of docs/fleet.md.
func TestRolesOverTLS(t *testing.T) {
	onEachRelease(t, func(t *testing.T, r release) {
		r.address = freeAddress(t)
		server := newIdentity(t, "server", net.IP(netip.MustParseAddrPort(r.address).Addr().AsSlice()))
		users, trusted := map[string]identity{}, []byte(nil)
		for _, name := range []string{"root", "controller", "db-1", "db-10"} {
			users[name] = newIdentity(t, name)
			cert, err := os.ReadFile(users[name].certFile)
			require.NoError(t, err)
			trusted = slices.Concat(trusted, cert)
		}
		authorities := filepath.Join(t.TempDir(), "ca")
		require.NoError(t, os.WriteFile(authorities, trusted, 0o600))
		r.tls = users["root"].trusting(t, server)
		g := guarded{r.server(t, "--bcrypt-cost", "4", "--cert-file", server.certFile, "--key-file", server.keyFile, "--client-cert-auth", "--trusted-ca-file", authorities), t}
		grant := func(role string, permission clientv3.PermissionType, prefix string) {
			g.must(g.RoleGrantPermission(t.Context(), role, prefix, clientv3.GetPrefixRangeEnd(prefix), permission))
		}
		as := map[string]*clientv3.Client{}
		for name, id := range users {
			g.must(g.RoleAdd(t.Context(), name))
			g.must(g.UserAddWithOptions(t.Context(), name, "", &clientv3.UserAddOptions{NoPassword: true}))
			g.must(g.UserGrantRole(t.Context(), name, name))
			as[name] = connect(t, clientv3.Config{Endpoints: []string{g.address}, TLS: id.trusting(t, server)})
		}
		grant("controller", clientv3.PermissionType(clientv3.PermReadWrite), "/fw/")
		for _, name := range []string{"db-1", "db-10"} {
			grant(name, clientv3.PermissionType(clientv3.PermRead), "/fw/policy/")
			grant(name, clientv3.PermissionType(clientv3.PermReadWrite), "/fw/hosts/"+name+"/")
		}
		g.must(g.AuthEnable(t.Context()))

		c := startController(t, as["controller"], "a", wide)
		large := rules{"web": {Addresses: scattered("10.0.0.0", 3000)}}
		hosts := []*agent{startAgent(t, hostConfig(as["db-1"], "db-1")), startAgent(t, hostConfig(as["db-10"], "db-10"))}
		for _, state := range []rules{wide, large, narrow} {
			c.Replace(state)
			for _, h := range hosts {
				h.await(t, state)
			}
			requireProof(t, as["controller"], 2)
		}

		for _, op := range []clientv3.Op{
			clientv3.OpPut("/fw/policy/head", ""), clientv3.OpPut("/fw/hosts/db-10/ack", ""), clientv3.OpPut("/fw/election/0", ""),
			clientv3.OpDelete("/fw/ping"), clientv3.OpDelete("/fw/hosts/db-10/ack"), clientv3.OpGet("/fw/hosts/db-10/ack"),
		} {
			_, err := as["db-1"].Do(t.Context(), op)
			require.ErrorIs(t, err, rpctypes.ErrPermissionDenied, "%s", op.KeyBytes())
		}
		leader, err := as["db-1"].Get(t.Context(), "/fw/policy/leader")
		require.NoError(t, err)
		_, err = as["db-1"].Revoke(t.Context(), clientv3.LeaseID(leader.Kvs[0].Lease))
		require.ErrorIs(t, err, rpctypes.ErrPermissionDenied)

		// A host that cannot get on the list enforces nothing, so no proof leaves it out.
		misnamed := running(t, etcd.WatchPolicy(hostConfig(as["db-1"], "db-2")))
		awaitTrouble(t, misnamed, "acknowledgement", "permission denied")
		watchertest.Quiet(t, misnamed, moment)
	})
}

// proxy starts etcd's gRPC proxy in front of s.
func (s *server) proxy() *server {
	testenv.Program(s.tb, current.program, "it as .ci/run does")
	p := &server{tb: s.tb, program: current.program, address: freeAddress(s.tb), dir: s.tb.TempDir()}
	p.args = []string{"grpc-proxy", "start", "--endpoints", s.address, "--listen-addr", p.address, "--data-dir", p.dir}
	p.start()
	s.tb.Cleanup(p.kill)
	p.Client = connect(s.tb, clientv3.Config{Endpoints: []string{p.address}})
	p.awaitLeader()
	return p
}

func TestHostsBehindAProxy(t *testing.T) {
	t.Parallel()
	s := current.server(t)
	p, c := s.proxy(), startController(t, s.Client, "a", wide)
	var hosts []*agent
	for i := range 2 {
		cfg := hostConfig(p.Client, fmt.Sprint(i))
		cfg.Timeout = 4 * time.Second
		hosts = append(hosts, startAgent(t, cfg))
	}
	publish := func(state rules) {
		c.Replace(state)
		for _, h := range hosts {
			h.await(t, state)
		}
		requireProof(t, s.Client, 2)
	}
	publish(wide)
	restore := s.backUp()
	publish(rules{"web": {Addresses: scattered("10.0.0.0", 3000)}})
	for range 200 {
		s.put("/other", "")
	}
	publish(wide)

	// The proxy keeps its clients' watches open while etcd is down, and after a restore
	// waits for a revision that is far ahead.
	s.kill()
	awaitTrouble(t, hosts[0], "", "")
	s.start()
	s.awaitLeader()
	restore()
	publish(narrow)
	publish(wide)
	awaitHealth(t, hosts[0])
}

// unannounced is a source that learns of a change only when it is asked to look.
type unannounced struct {
	watcher.Watcher[watcher.Delta[string, rule]]
	look func()
}

func (u unannounced) Unwrap() catacomb.Worker { return u.Watcher }
func (u unannounced) Reread(context.Context)  { u.look() }

func TestProofHasAChangeThatWasNotAnnounced(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	var saved atomic.Pointer[rules]
	saved.Store(&wide)
	table := watcher.NewTable(wide)
	source := unannounced{table.Watch(), func() { table.Replace(*saved.Load()) }}
	rows := watcher.MapRows(source, func(_ string, r rule) (rule, error) { return r, nil })
	running(t, etcd.Publish(rows, etcd.LeadConfig{Client: s.Client, Prefix: "/fw/", Name: "a"}))
	s.awaitPublished(wide)
	saved.Store(&narrow)
	s.awaitPublished(narrow)
}

// The first leader answers while it is out of date, and its successor never heard the question.
func TestProofAsksEachLeader(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	a := startLastingController(t, s.Client, "a", wide)
	s.awaitPublished(wide)
	a.SetTrouble("", errors.New("a bad edit"))
	pings := s.Watch(t.Context(), "/fw/ping", clientv3.WithRev(s.revision()+1), clientv3.WithFilterPut())
	proved := make(chan error, 1)
	go func() {
		_, err := prove(t, s.Client, etcd.Present, patience)
		proved <- err
	}()
	require.NotEmpty(t, (<-pings).Events)
	watchertest.Stop(t, a)

	table := watcher.NewTable(wide)
	running(t, etcd.Publish(unannounced{table.Watch(), func() { table.Replace(narrow) }}, etcd.LeadConfig{Client: s.Client, Prefix: "/fw/", Name: "b"}))
	require.NoError(t, <-proved)
	require.Equal(t, describe(narrow), s.storedRules())
}
