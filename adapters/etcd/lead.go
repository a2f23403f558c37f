package etcd

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/juju/errors"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// ErrDeposed is the cause when a write is refused because its [Term] has ended.
const ErrDeposed = errors.ConstError("this process no longer leads")

const errWithdrawn = errors.ConstError("the candidate has withdrawn")

// LeadConfig describes a candidate in an election. Client, Prefix and Name are required.
type LeadConfig struct {
	// The caller owns Client, and closes it after the worker.
	Client *clientv3.Client

	// Prefix ends in a slash, and is the same for all the candidates. The election's
	// keys are under election/ there.
	Prefix string

	// Name stands for this process in etcd and in messages.
	Name string

	// TTL is how long a leader outlives its process, or its contact with etcd. It is
	// in whole seconds, and at least two. The default is 10 s.
	TTL time.Duration

	// TrustSources tells [Publish] that its rows are newer than all that was published before
	// it started, so they may grant again what was revoked until then. Set it for one start, or
	// always if the rows are listed afresh from the one store that every controller reads.
	TrustSources bool
}

func (cfg *LeadConfig) complete() error {
	cfg.TTL = cmp.Or(cfg.TTL, 10*time.Second)
	if cfg.Name == "" {
		return invalid("Name is empty")
	}
	return cmp.Or(validateTTL(cfg.TTL), validatePrefix(cfg.Client, cfg.Prefix))
}

// Term is one spell of leadership. A process can be paused past the end of its term and
// not know it, so make each write conditional on it, as [TargetConfig.Term] does.
type Term struct {
	key     string
	created int64
	lease   clientv3.LeaseID
}

// Held returns the condition, for a transaction, that the term has not ended.
func (t Term) Held() clientv3.Cmp {
	return clientv3.Compare(clientv3.CreateRevision(t.key), "=", t.created)
}

// commit is the function commit, in a transaction that also requires the term. The zero
// Term requires nothing.
func (t Term) commit(ctx context.Context, client *clientv3.Client, condition clientv3.Cmp, ops ...clientv3.Op) (int64, error) {
	if t == (Term{}) {
		return commit(ctx, client, condition, ops...)
	}
	response, err := client.Txn(ctx).If(t.Held(), condition).Then(ops...).Else(clientv3.OpGet(t.key)).Commit()
	switch {
	case err != nil:
		return 0, err
	case response.Succeeded:
		return response.Header.Revision, nil
	case only(response.Responses[0].GetResponseRange().Kvs).GetCreateRevision() != t.created:
		return 0, ErrDeposed
	}
	return 0, errOvertaken
}

// Lead returns a worker that stands in etcd's election. Whenever it wins, it runs the
// worker that start returns, and stops that when the term ends. Then it stands again.
// A failure of etcd is trouble. If start fails or its worker ends, Lead resigns and ends
// with that result. Stopping it resigns too, so that the next takes over at once.
//
//	a  ─elected──[worker        ]──lease lost──stands again─
//	b  ─stands─────────────────────elected──[worker─────────
//
// To publish a policy, use [Publish], which does this itself.
func Lead[W catacomb.Worker](cfg LeadConfig, start func(Term) (W, error)) catacomb.Worker {
	name := "etcd election " + cfg.Prefix
	if err := cfg.complete(); err != nil {
		return watcher.Failed[struct{}](name, err)
	}
	if start == nil {
		return watcher.Failed[struct{}](name, invalid("start is nil"))
	}
	c := &candidate{LeadConfig: cfg, eligible: func() bool { return true }}
	c.serve = func(ctx context.Context, term Term) error {
		w, err := start(term)
		if err == nil {
			err = c.site.Add(w)
		}
		if err == nil {
			err = watcher.Run(ctx, w)
		}
		if err != nil || ctx.Err() == nil {
			c.site.Kill(err)
		}
		return nil
	}
	return c.start(name)
}

// candidate stands for election again and again, each time under a new lease.
type candidate struct {
	LeadConfig
	eligible func() bool                       // whether to stand, or go on standing
	serve    func(context.Context, Term) error // its context ends with the term, and its return ends that

	site    catacomb.Catacomb
	lease   clientv3.LeaseID
	refused bool // its last campaign was, which a new lease does not mend
}

// start returns the candidate as a worker, which owns the children.
func (c *candidate) start(name string, children ...catacomb.Worker) catacomb.Worker {
	work := func() error { return c.run(c.site.Context(context.Background())) }
	if err := catacomb.Invoke(catacomb.Plan{Name: name, Site: &c.site, Work: work, Init: children, LogInBackground: true}); err != nil {
		return watcher.Failed[struct{}](name, err)
	}
	return catacomb.AsWorker(&c.site)
}

// run returns when ctx is done, or the client is closed.
func (c *candidate) run(ctx context.Context) error {
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		_ = c.resign(ctx) // otherwise the lease runs out
	}()
	for failures := 1; ; failures++ {
		began := time.Now()
		err := c.stand(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case c.Client.Ctx().Err() != nil:
			return errClosed
		case errors.Is(err, errWithdrawn):
			failures, err = 1, nil
		case time.Since(began) > 2*c.TTL:
			failures = 1
		}
		c.site.SetTrouble("election", err)
		_ = c.resign(ctx) // stand tries again
		sleep(ctx, watcher.Backoff{Max: c.TTL / 2}.Delay(failures))
	}
}

// stand waits to be elected and then serves, for the life of one lease.
func (c *candidate) stand(ctx context.Context) error {
	if err := c.resign(ctx); err != nil {
		return err
	}
	if !c.eligible() {
		return errWithdrawn
	}
	granted := time.Now()
	if err := c.request(ctx, c.TTL, func(ctx context.Context) error {
		lease, err := c.Client.Grant(ctx, int64(c.TTL/time.Second))
		if err == nil {
			c.lease = lease.ID
		}
		return err
	}); err != nil {
		return errors.Annotate(err, "asking for a lease")
	}
	if !c.refused {
		c.site.SetTrouble("election", nil)
	}

	ctx, end := context.WithCancelCause(ctx)
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer end(nil)
	tasks.Go(func() { end(c.renew(ctx, granted)) })
	term, err := c.campaign(ctx)
	if err == nil {
		catacomb.Logger(&c.site).Info("elected", "name", c.Name)
		tasks.Go(func() { end(c.awaitDeposed(ctx, term)) })
		err = c.serve(ctx, term)
	}
	return cmp.Or(context.Cause(ctx), err)
}

// renew keeps the lease, and says why it is lost. A session's own renewals share one
// stream, which a member that hangs can stall. These go to each member in turn.
func (c *candidate) renew(ctx context.Context, renewed time.Time) error {
	for due := renewed.Add(c.TTL / 5); sleep(ctx, time.Until(due)); {
		asked := time.Now()
		due = asked.Add(c.TTL / 5)
		switch err := c.request(ctx, c.TTL/3, func(ctx context.Context) error {
			_, err := c.Client.KeepAliveOnce(ctx, c.lease)
			return err
		}); {
		case err == nil:
			renewed = asked
		case errors.Is(err, rpctypes.ErrLeaseNotFound), time.Since(renewed) > c.TTL:
			return errors.Annotate(err, "the lease is lost")
		}
	}
	return nil
}

// awaitDeposed notices a candidate's key that was deleted by hand, or lost in a restore.
func (c *candidate) awaitDeposed(ctx context.Context, term Term) error {
	for sleep(ctx, c.TTL/3) {
		if err := c.confirm(ctx, term); errors.Is(err, ErrDeposed) {
			return err
		}
	}
	return nil
}

func (c *candidate) confirm(ctx context.Context, term Term) error {
	return c.request(ctx, c.TTL, func(ctx context.Context) error {
		_, err := term.commit(ctx, c.Client, term.Held())
		return err
	})
}

// campaign returns once the lease has won. The election waits on a watch that a restore
// can leave silent for ever, so it is asked anew from time to time, which keeps its place.
func (c *candidate) campaign(ctx context.Context) (Term, error) {
	for c.eligible() {
		var term Term
		expired := false
		err := c.request(ctx, c.TTL/2, func(ctx context.Context) error {
			// A cancelled campaign resigns with its client's context, which would block
			// while etcd is down. This client's has ended by then.
			client := clientv3.NewCtxClient(ctx)
			client.KV, client.Lease, client.Watcher = c.Client.KV, c.Client.Lease, clientv3.NewWatcher(c.Client)
			defer client.Watcher.Close() //nolint:errcheck // it has served
			session, err := concurrency.NewSession(client, concurrency.WithLease(c.lease))
			if err != nil {
				return err
			}
			defer session.Orphan()
			election := concurrency.NewElection(session, strings.TrimSuffix(layout(c.Prefix).election(), "/"))
			err = election.Campaign(ctx, c.Name)
			term, expired = Term{election.Key(), election.Rev(), c.lease}, ctx.Err() != nil
			return err
		})
		if c.refused = err != nil && !expired; !c.refused && ctx.Err() == nil {
			c.site.SetTrouble("election", nil)
		}
		switch {
		case err == nil:
			return term, c.confirm(ctx, term) // the election does not check that its own key has lasted
		case !expired || ctx.Err() != nil:
			return Term{}, fmt.Errorf("standing for election: %w", err)
		}
	}
	return Term{}, errWithdrawn
}

func (c *candidate) resign(ctx context.Context) error {
	if c.lease == clientv3.NoLease {
		return nil
	}
	err := c.request(ctx, c.TTL/2, func(ctx context.Context) error { return revoke(ctx, c.Client, c.lease) })
	if err == nil {
		c.lease = clientv3.NoLease
	}
	return errors.Annotate(err, "resigning")
}

func (cfg LeadConfig) request(ctx context.Context, limit time.Duration, do func(context.Context) error) error {
	return within(ctx, limit, cfg.Client, layout(cfg.Prefix).election(), do)
}
