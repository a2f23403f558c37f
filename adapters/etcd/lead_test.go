//go:build linux

package etcd_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/juju/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"github.com/cidrwatch/cidrwatch/adapters/etcd"
	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/watcher"
	"github.com/cidrwatch/cidrwatch/watcher/watchertest"
)

// lead returns a candidate, and the terms that it wins.
func lead(t *testing.T, client *clientv3.Client, name string) (w catacomb.Worker, won <-chan etcd.Term, working *atomic.Int32) {
	terms, working := make(chan etcd.Term, 10), new(atomic.Int32)
	return running(t, etcd.Lead(etcd.LeadConfig{Client: client, Prefix: "/fw/", Name: name, TTL: ttl}, func(term etcd.Term) (catacomb.Worker, error) {
		working.Add(1)
		terms <- term
		return watcher.Go("work", func(ctx context.Context) error {
			<-ctx.Done()
			working.Add(-1)
			return nil
		}), nil
	})), terms, working
}

func TestDeposedTargetWritesNothing(t *testing.T) {
	onEachRelease(t, func(t *testing.T, r release) {
		s := r.server(t)
		fenced := func(term etcd.Term) *etcd.Target {
			target, err := etcd.NewTarget(etcd.TargetConfig{Client: s.Client, Prefix: "/set/", Term: term})
			require.NoError(t, err)
			return target
		}
		_, wonA, workingA := lead(t, s.Client, "a")
		old, revoked, wanted := fenced(<-wonA), scattered("10.0.0.0", 2), scattered("10.0.0.0", 1)
		require.NoError(t, old.Apply(t.Context(), revoked))
		b, wonB, workingB := lead(t, s.Client, "b")
		s.awaitCandidates(2)
		require.Zero(t, workingB.Load())

		s.depose()
		require.NoError(t, fenced(<-wonB).Apply(t.Context(), wanted))
		require.ErrorIs(t, old.Apply(t.Context(), revoked), etcd.ErrDeposed)
		require.ErrorIs(t, old.Remove(t.Context()), etcd.ErrDeposed)
		requireInstalled(t, old, wanted)

		s.awaitCandidates(2)
		require.Zero(t, workingA.Load(), "it stands again, and still works")
		watchertest.Stop(t, b)
		require.NoError(t, fenced(<-wonA).Remove(t.Context()))
		require.Empty(t, s.dump("/set/"))
	})
}

func TestLeaderThatIsCutOffStopsItsWorker(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	l := s.link()
	a, wonA, working := lead(t, l.Client, "a")
	<-wonA
	standby, _, _ := lead(t, l.Client, "c")
	s.awaitCandidates(2)
	_, wonB, _ := lead(t, s.Client, "b")
	l.cut()
	<-wonB
	awaitTrouble(t, a, "election", "out of reach")
	require.Zero(t, working.Load())
	watchertest.Stop(t, standby) // which must not wait for etcd
	l.reconnect()
	awaitHealth(t, a)
}

// etcd grants a lease to a user who may not write the election's keys.
func TestRefusedCandidateStaysInTrouble(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	var attempts atomic.Int32
	again, allowed := make(chan struct{}), make(chan struct{})
	intercept := func(ctx context.Context, method string, request, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		if _, ok := request.(*pb.TxnRequest); ok {
			switch attempts.Add(1) {
			case 1:
				return rpctypes.ErrGRPCPermissionDenied
			case 2:
				close(again)
				<-allowed
			}
		}
		return invoke(ctx, method, request, reply, cc, options...)
	}
	a, won, _ := lead(t, connect(t, clientv3.Config{Endpoints: []string{s.address}, DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(intercept)}}), "a")
	<-again
	troubles := catacomb.Inspect(a).AllTroubles()
	close(allowed)
	require.Len(t, troubles, 1)
	require.ErrorIs(t, troubles[0].Err, rpctypes.ErrPermissionDenied)
	<-won
	awaitHealth(t, a)
}

func TestLeadEndsWithItsWorker(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	cfg, failure := etcd.LeadConfig{Client: s.Client, Prefix: "/fw/", Name: "a"}, errors.New("it broke")
	ending := func(err error) catacomb.Worker {
		return etcd.Lead(cfg, func(etcd.Term) (catacomb.Worker, error) {
			return watcher.Go("work", func(context.Context) error { return err }), nil
		})
	}
	_ = watchertest.Fails(t, ending(failure), failure)
	require.NoError(t, ending(nil).Wait())
	_ = watchertest.Fails(t, etcd.Lead(cfg, func(etcd.Term) (catacomb.Worker, error) { return nil, failure }), failure)
	require.Empty(t, s.dump("/fw/"))
}

// The write is held up, as by a pause, until the term has ended. Nobody else has written,
// so only the fence can refuse it.
func TestDeposedPublisherWritesNothing(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	var pausing atomic.Bool
	held := make(chan *pb.TxnRequest, 1)
	intercept := func(ctx context.Context, method string, request, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		if txn, ok := request.(*pb.TxnRequest); ok && len(txn.Success) > 1 && pausing.CompareAndSwap(true, false) {
			held <- txn
			<-ctx.Done()
		}
		return invoke(ctx, method, request, reply, cc, options...)
	}
	c := startController(t, connect(t, clientv3.Config{Endpoints: []string{s.address}, DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(intercept)}}), "a", narrow)
	requirePolicy(t, watchPolicy(t, s.Client), narrow)
	pausing.Store(true)
	c.Replace(wide)
	late := <-held
	watchertest.Stop(t, c)

	before := s.dump("/fw/policy/")
	_, err := pb.NewKVClient(s.ActiveConnection()).Txn(t.Context(), late)
	require.NoError(t, err)
	require.Equal(t, before, s.dump("/fw/policy/"))
	require.NotContains(t, before, "leader")
}

func TestStandbyTakesOverWithTheSameRows(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	l := s.link()
	startController(t, l.Client, "a", wide)
	host := watchPolicy(t, s.Client)
	requirePolicy(t, host, wide)
	b := startController(t, s.Client, "b", wide)
	s.awaitCandidates(2)
	require.Zero(t, b.metric("leading"))
	l.cut()
	requirePolicy(t, host, wide)
	require.EqualValues(t, 1, b.metric("leading"))
	b.Replace(narrow)
	requirePolicy(t, host, narrow, wide)
	awaitHealth(t, host)
}

func TestStaleSuccessorAddsNothing(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	found := rules{"web": allow(443, "192.0.2.1", "192.0.2.3", "192.0.2.5"), "new": allow(22, "192.0.2.9"), "db": allow(5432, "192.0.2.1")}
	a, host := startController(t, s.Client, "a", found), watchPolicy(t, s.Client)
	requirePolicy(t, host, found)

	own := rules{"web": allow(443, "192.0.2.1", "192.0.2.3", "192.0.2.7"), "gone": allow(23, "192.0.2.1"), "db": allow(3306, "192.0.2.1")}
	table := watcher.NewTable(own)
	table.SetTrouble("", errors.New("the registry is down"))
	b := publishTable(t, s.Client, "b", table, ttl)
	watchertest.Stop(t, a)
	requirePolicy(t, host, found)
	awaitTrouble(t, host, "", "the registry is down")
	awaitNoProof(t, s.Client, etcd.Present, "out of date: controller b: .*the registry is down")
	for began := time.Now(); time.Since(began) < ttl+time.Second; time.Sleep(moment) {
		require.Equal(t, describe(found), s.storedRules())
	}

	// What it sees revoked goes, and what it never knew stays.
	own["web"] = allow(443, "192.0.2.1", "192.0.2.7", "192.0.2.11")
	table.Replace(own)
	narrowed := rules{"web": allow(443, "192.0.2.1", "192.0.2.5"), "new": found["new"], "db": found["db"]}
	requirePolicy(t, host, narrowed, found)
	table.SetTrouble("", nil)
	requirePolicy(t, host, own, narrowed)
	awaitHealth(t, host)
	awaitHealth(t, b)
}

// The standby's source has yet to tell it of a revocation, and reports no trouble.
func TestSuccessorThatIsBehindUndoesNoRevocation(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	a, host := startController(t, s.Client, "a", wide), watchPolicy(t, s.Client)
	requirePolicy(t, host, wide)
	table := watcher.NewTable(wide)
	b := publishTable(t, s.Client, "b", table, time.Hour)
	s.awaitCandidates(2)
	a.Replace(narrow)
	requirePolicy(t, host, narrow, wide)
	watchertest.Stop(t, a)
	b.awaitMetric(t, "leading", 1)
	watchertest.Quiet(t, host, time.Second)
	b.Replace(narrow)
	requirePolicy(t, host, narrow)
	awaitHealth(t, host)
}

// The standby's source misses a revocation for good, as a copy of a file does, and reports no trouble.
func TestNoTimeLetsASuccessorUndoARevocation(t *testing.T) {
	t.Parallel()
	web := func(tcp int, addresses ...string) rules { return rules{"web": allow(tcp, addresses...)} }
	first := web(443, "192.0.2.1", "192.0.2.3", "192.0.2.7")
	for name, c := range map[string]struct{ published, want rules }{
		"an address": {web(443, "192.0.2.1", "192.0.2.3"), narrow},
		"a port":     {web(22, "192.0.2.1"), web(22, "192.0.2.1")},
		"a row":      {rules{"db": narrow["web"]}, rules{"db": narrow["web"]}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newServer(t)
			b, host := startController(t, s.Client, "b", first), watchPolicy(t, s.Client)
			requirePolicy(t, host, first)
			a := startController(t, s.Client, "a", first)
			s.awaitCandidates(2)
			s.depose()
			a.awaitMetric(t, "leading", 1)
			awaitPublished := func(want rules) {
				require.EventuallyWithT(t, func(t *assert.CollectT) {
					p, err := etcd.ReadPolicy[port](context.Background(), s.Client, "/fw/")
					require.NoError(t, err)
					require.Equal(t, describe(want), describePolicy(p))
				}, patience, 10*time.Millisecond)
			}
			a.Replace(c.published)
			requirePolicy(t, host, c.published, first)
			b.Replace(wide) // it sees another revocation, which a does not
			watchertest.Stop(t, a)

			awaitTrouble(t, b, "take-over", `in row "web", which another controller has revoked`)
			awaitNoProof(t, s.Client, etcd.Present, "out of date: controller b: .*which another controller has revoked")
			awaitPublished(c.want)

			// Once its source has dropped the addresses, it may grant them again.
			b.Replace(nil)
			awaitPublished(nil)
			b.Replace(wide)
			awaitPublished(wide)
			awaitHealth(t, b)
		})
	}
}

func TestLeaderThatIsBehindMakesWay(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	b, host := startController(t, s.Client, "b", wide), watchPolicy(t, s.Client)
	requirePolicy(t, host, wide)
	a := startController(t, s.Client, "a", narrow)
	s.awaitCandidates(2)
	s.depose()
	requirePolicy(t, host, narrow, wide)
	watchertest.Stop(t, a)
	awaitTrouble(t, b, "take-over", "192.0.2.7/32")
	startController(t, s.Client, "c", rules{})
	requirePolicy(t, host, nil, narrow)
	awaitHealth(t, host)
}

func TestStaleLeaderMakesWayOnlyForABetterOne(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	a, host := startController(t, s.Client, "a", wide), watchPolicy(t, s.Client)
	requirePolicy(t, host, wide)
	b := startController(t, s.Client, "b", narrow)
	s.awaitCandidates(2)
	for _, c := range []controller{a, b} {
		c.SetTrouble("", errors.New("a bad edit"))
	}
	s.awaitCandidates(1)
	require.EqualValues(t, 1, a.metric("leading"))
	b.SetTrouble("", nil)
	requirePolicy(t, host, narrow, wide)
	awaitHealth(t, host)
}
