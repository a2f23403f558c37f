package etcd

import (
	"bytes"
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/juju/errors"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// RegisterConfig says what a host announces about itself. All but TTL is required.
type RegisterConfig[V any] struct {
	// Client stays the host's, to close after the registration.
	Client *clientv3.Client

	// Key is the host's own, such as "/fleet/units/web-0".
	Key string

	// Value gives what to store. Use [watcher.Const] if that never changes.
	Value watcher.Watcher[V]

	// Encode gives the stored form, as [EncodeUnit] and [EncodeMachine] do.
	Encode func(V) ([]byte, error)

	// TTL is how long the key outlives the host, or its contact with etcd. It is
	// in whole seconds, and at least two. The default is 30 s.
	TTL time.Duration
}

// Registration is the worker that [Register] returns.
type Registration struct {
	syncer *watcher.Syncer
	lease  *lease
}

// Register keeps a key in etcd for as long as the worker runs, under a lease that
// it renews three times in each TTL. It puts the key back if that has expired, or
// was changed or deleted by hand. It owns the Value: if it returns an error, it
// has stopped that.
//
// Stopping leaves the key until its lease runs out, so a process that restarts in
// time is never missed: the new one takes the key over. If the old one is still
// running it reports that as trouble, and waits for the key to be free.
func Register[V any](cfg RegisterConfig[V]) (*Registration, error) {
	cfg.TTL = cmp.Or(cfg.TTL, 30*time.Second)
	if cfg.Value == nil {
		return nil, invalid("Value is nil")
	}
	if err := cfg.validate(); err != nil {
		_ = catacomb.Stop(cfg.Value) // the configuration is the fault to tell of
		return nil, err
	}
	l := &lease{client: cfg.Client, key: cfg.Key, ttl: cfg.TTL}
	var last []byte
	target := watcher.TargetFunc(func(ctx context.Context, value V) error {
		encoded, encodeErr := cfg.Encode(value)
		if encodeErr == nil {
			last = append([]byte{}, encoded...)
		}
		if last != nil { // a value that does not encode must not cost the last good one its lease
			if err := l.hold(clientv3.WithRequireLeader(ctx), last); err != nil {
				return explain(cfg.Client, err)
			}
		}
		return errors.Annotate(encodeErr, "encoding")
	})
	return &Registration{lease: l, syncer: watcher.Sync(cfg.Value, target, watcher.SyncOptions{
		Name:    "etcd registration " + cfg.Key,
		Resync:  cfg.TTL / 3,
		Timeout: cfg.TTL / 3,
		Backoff: watcher.Backoff{Max: cfg.TTL / 6},
	})}, nil
}

func (cfg RegisterConfig[V]) validate() error {
	switch {
	case cfg.Encode == nil:
		return invalid("Encode is nil")
	case cfg.TTL < 2*time.Second || cfg.TTL%time.Second != 0:
		return invalid("TTL %s must be whole seconds, and at least two", cfg.TTL)
	}
	return validateKey(cfg.Client, cfg.Key)
}

// WaitReady blocks until the key has first been stored. If the worker ends before
// that, it returns the reason.
func (r *Registration) WaitReady(ctx context.Context) error { return r.syncer.WaitReady(ctx) }

// Remove stops the worker and deletes the key at once, unless another
// registration has taken it over.
func (r *Registration) Remove(ctx context.Context) error {
	_ = catacomb.Stop(r.syncer) // Wait tells of that
	return errors.Annotatef(explain(r.lease.client, r.lease.revoke(ctx)), "etcd registration %s", r.lease.key)
}

// Kill asks the worker and its watcher to stop. It does not wait.
func (r *Registration) Kill() { r.syncer.Kill() }

// Wait blocks until both have stopped, and returns the reason.
func (r *Registration) Wait() error { return r.syncer.Wait() }

// Unwrap lets reports reach the worker inside.
func (r *Registration) Unwrap() catacomb.Worker { return r.syncer }

// lease holds one key.
type lease struct {
	client *clientv3.Client
	key    string
	ttl    time.Duration

	mu   sync.Mutex
	id   clientv3.LeaseID
	held bool // the key has been ours, so another lease on it is a successor's
}

// hold renews the lease, and writes the key if it is not as it should be.
func (l *lease) hold(ctx context.Context, value []byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.renew(ctx); err != nil {
		return errors.Annotate(err, "renewing the lease")
	}
	found, err := l.client.Get(ctx, l.key)
	if err != nil {
		return err
	}
	var revision int64
	for _, kv := range found.Kvs {
		switch holder := clientv3.LeaseID(kv.Lease); {
		case holder == l.id && bytes.Equal(kv.Value, value):
			l.held = true
			return nil
		case holder != l.id && holder != clientv3.NoLease && l.held:
			return errors.New("another registration has taken the key over")
		}
		revision = kv.ModRevision
	}
	_, err = commit(ctx, l.client, l.key, revision, clientv3.OpPut(l.key, string(value), clientv3.WithLease(l.id)))
	l.held = l.held || err == nil
	return err
}

func (l *lease) renew(ctx context.Context) error {
	if l.id != clientv3.NoLease {
		if _, err := l.client.KeepAliveOnce(ctx, l.id); !errors.Is(err, rpctypes.ErrLeaseNotFound) {
			return err
		}
	}
	granted, err := l.client.Grant(ctx, int64(l.ttl/time.Second))
	if err == nil {
		l.id = granted.ID
	}
	return err
}

func (l *lease) revoke(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.id == clientv3.NoLease {
		return nil
	}
	if _, err := l.client.Revoke(ctx, l.id); !errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return err
	}
	return nil
}
