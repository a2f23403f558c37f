package egress

import (
	"cmp"
	"context"
	"net/netip"
	"time"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/egress/internal/backend"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// Backend is a model that notifies of changes, and is then asked what they were.
//
// Its methods are called concurrently, and must return soon after their context
// is done. An error of kind [errors.NotFound], [errors.NotAssigned] or
// [errors.NotProvisioned] about a unit or a machine means that it has no address
// for now. Any other error ends the watcher.
type Backend interface {
	// WatchModelConfig notifies once at the start, and whenever the model's
	// egress subnets may have changed.
	WatchModelConfig(ctx context.Context) (watcher.Watcher[struct{}], error)

	// ModelEgressSubnets returns the model's egress CIDRs, if it has any.
	ModelEgressSubnets(ctx context.Context) ([]string, error)

	// UnitMachine returns the id of the unit's machine, or "" if it has none.
	UnitMachine(ctx context.Context, unit string) (string, error)

	// UnitAddress returns the unit's public address or host name, or "" if it
	// has none.
	UnitAddress(ctx context.Context, unit string) (string, error)

	// WatchMachine notifies whenever the machine's addresses may have changed.
	WatchMachine(ctx context.Context, id string) (watcher.Watcher[struct{}], error)
}

// Relation is the connection over which an application reaches the far side. An
// error of kind [errors.NotFound], from a method or from one of the watchers,
// means that the relation is gone.
type Relation interface {
	// WatchUnits watches the application's units in the relation. Changed holds
	// those that have entered or may have changed, and Removed those that have
	// departed.
	WatchUnits(ctx context.Context, application string) (watcher.Watcher[watcher.Delta[string, struct{}]], error)

	// WatchEgressCIDRs watches the relation's own egress CIDRs, if it has any.
	WatchEgressCIDRs(ctx context.Context) (watcher.Watcher[[]string], error)
}

// Resolver looks up host names. A *net.Resolver is one. An error is taken for a
// passing fault, unless it is a *net.DNSError that says IsNotFound.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// BackendConfig holds the inputs of [NewFromBackend].
type BackendConfig struct {
	Backend  Backend
	Relation Relation

	// Application names the application whose units are followed.
	Application string

	// Resolver looks up the units' addresses that are host names. Without one,
	// they are skipped and reported.
	Resolver Resolver

	// ResolveEvery is how often a host name is looked up again. The default is a
	// minute.
	ResolveEvery time.Duration

	// Timeout limits each question to the backend. One that takes longer ends
	// the watcher. The default is a minute.
	Timeout time.Duration

	// Backoff paces the questions about a unit for which nothing would notify,
	// and the lookups that fail.
	Backoff watcher.Backoff
}

// NewFromBackend is [New] for a backend that notifies and is then asked. Pass the
// result to [Strings] for events of type []string.
//
// The relation's CIDRs are overrides[0] and the model's are overrides[1]. Host
// bits in them are masked. A bad list is trouble, and the last good one stays;
// with no good one yet, it is an error. It never gives way to the next level.
//
// A unit's unusable address is skipped, and reported as trouble. The first event
// waits for an answer about each host name. When a later lookup fails, the last
// answer stays.
//
// It asks about up to eight units at a time, and no departure waits for an answer. It
// watches each machine from its first unit to its last, which costs a goroutine or two.
// It ends cleanly when the relation is gone.
func NewFromBackend(cfg BackendConfig) (*Watcher, error) {
	switch {
	case cfg.Backend == nil:
		return nil, errors.NotValidf("nil Backend")
	case cfg.Relation == nil:
		return nil, errors.NotValidf("nil Relation")
	case cfg.Application == "":
		return nil, errors.NotValidf("empty Application")
	case cfg.ResolveEvery < 0 || cfg.Timeout < 0:
		return nil, errors.NotValidf("negative ResolveEvery or Timeout")
	}
	return startSets("egress", func(s *watcher.Stage[setutil.Set]) (state, error) {
		return backend.Join(s, backend.Config{
			Backend: cfg.Backend, Relation: cfg.Relation, Resolver: cfg.Resolver, Application: cfg.Application, Backoff: cfg.Backoff,
			ResolveEvery: cmp.Or(cfg.ResolveEvery, time.Minute), Timeout: cmp.Or(cfg.Timeout, time.Minute),
		})
	})
}
