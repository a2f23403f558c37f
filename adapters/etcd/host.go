package etcd

import (
	"cmp"
	"context"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/juju/errors"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// HostConfig describes a host that follows a policy.
type HostConfig[V any] struct {
	// Client is required. The caller owns and closes it.
	Client *clientv3.Client

	// Prefix is the one that [Publish] has.
	Prefix string

	// Name is required, and is this host's alone. It has no slash.
	Name string

	// StateFile keeps the last revision across restarts, in a folder that exists. It is
	// required: without it, a host that restarted could be sent back by a restored backup.
	// For a host that enforces nothing once its process has ended, give [NoStateFile].
	StateFile string

	// MaxCIDRs, if not zero, bounds the CIDRs of all the rows together. A larger revision
	// is refused before it is downloaded.
	MaxCIDRs int

	// Check, if set, sees each row that is new or changed. Its error refuses the revision.
	Check func(name string, row Row[V]) error

	// TTL is how long after its last contact with etcd the host is listed as silent. It
	// is in whole seconds, and at least two. The default is 30 s.
	TTL time.Duration

	// Timeout and Backoff are as in [PrefixConfig].
	Timeout time.Duration
	Backoff watcher.Backoff
}

// NoStateFile is the [HostConfig.StateFile] of a host that keeps nothing on disk.
const NoStateFile = "-"

func (cfg HostConfig[V]) validate() error {
	switch {
	case cfg.StateFile == "":
		return invalid("StateFile is empty: give a path, or NoStateFile")
	case cfg.MaxCIDRs < 0:
		return invalid("MaxCIDRs is negative")
	}
	return cmp.Or(validatePrefix(cfg.Client, cfg.Prefix), validateHostName(cfg.Name), validateTTL(cfg.TTL))
}

func validateHostName(name string) error {
	if name == "" || len(name) > 253 || !utf8.ValidString(name) || strings.Contains(name, "/") || strings.ContainsFunc(name, unicode.IsControl) {
		return invalid("host name %.80q must be 1 to 253 bytes of text, with no slash", name)
	}
	return nil
}

// Host is the watcher that [WatchPolicy] returns.
type Host[V any] struct {
	watcher.Watcher[Policy[V]]
	acks *acknowledger
}

// WatchPolicy puts a host on the list of the policy that [Publish] keeps under a prefix,
// and returns a watcher of that policy. Each event is a revision that a leader published,
// whole, and later than the one before. Apply them through [Host.Acknowledge].
//
// The policy is out of date, as [watcher.MaxStale] and [watcher.Fallback] count it, while
// etcd is out of reach, no leader holds a lease, a source of the leader's is out of date,
// or the host refuses the newest revision. The last good one stays. The leader's troubles
// keep their subjects and their ages. A policy that is only quiet is current.
//
// Each revision is on disk before it is emitted. If etcd has not answered within a second
// of the start, the first event is the one on disk, out of date since it was last saved as current.
// When etcd has been restored to an earlier revision, the host keeps its own, and asks the
// leader for a later one.
//
//	etcd  ─r1──r2──leader dies──r3──restored to r1──r4─
//	out   ─r1──r2──(trouble)────r3──(trouble)───────r4─
func WatchPolicy[V any](cfg HostConfig[V]) *Host[V] {
	cfg.TTL = cmp.Or(cfg.TTL, 30*time.Second)
	keys := layout(cfg.Prefix)
	acks := &acknowledger{
		lease: lease{client: cfg.Client, ttl: cfg.TTL}, keys: keys, dir: keys.host(cfg.Name),
		due: time.NewTimer(ackDelay), listed: make(chan struct{}),
	}
	return &Host[V]{acks: acks, Watcher: watcher.New("etcd policy "+cfg.Prefix, func(s *watcher.Stage[Policy[V]]) error {
		if err := cfg.validate(); err != nil {
			return err
		}
		f := newFollower(cfg, s, acks)
		s.Go(func(ctx context.Context) error {
			acks.run(ctx, s.SetTrouble)
			return nil
		})
		return connect(s, source{cfg.Client, keys.head(), keys.log(), cfg.Timeout, cfg.Backoff}, f.onUpdate, f.onLost)
	})}
}

// Unwrap lets reports reach the watcher inside.
func (h *Host[V]) Unwrap() catacomb.Worker { return h.Watcher }

// Acknowledge returns a target that applies each policy to target, and tells etcd the
// outcome: the revision that is in force, or why it is not. Give it to one [watcher.Sync].
// It never waits for etcd. A host writes at most twice a second, and only its newest state.
func (h *Host[V]) Acknowledge(target watcher.Target[Policy[V]]) watcher.Target[Policy[V]] {
	return watcher.TargetFunc(func(ctx context.Context, p Policy[V]) error {
		err := target.Apply(ctx, p)
		h.acks.change(func(r *hostReport) {
			if r.unapplied = err; err == nil {
				r.applied = p.stamp
			}
			if err == nil && p.Revision() == 0 {
				r.unapplied = errors.New("it has fallen back to no policy")
			}
		})
		return err
	})
}
