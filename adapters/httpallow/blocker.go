package httpallow

import (
	"context"
	"net"
	"net/http"
	"net/netip"

	"github.com/cidrwatch/cidrwatch/blocklist"
)

// Blocker is a [Target] for a list of the clients to refuse. It also refuses one whose
// address cannot be told. Until the first list, requests and connections wait: neither
// admitting nor refusing them would be right.
type Blocker struct{ target *Target }

// NewBlocker is [NewTarget] for a block list.
func NewBlocker(cfg TargetConfig) (*Blocker, error) {
	target, err := NewTarget(cfg)
	if err != nil {
		return nil, err
	}
	target.listed = make(chan struct{})
	return &Blocker{target}, nil
}

// Apply puts list in force, and cuts what is in progress for the clients on it.
func (b *Blocker) Apply(ctx context.Context, list blocklist.List) error {
	set, err := list.Set()
	if err != nil {
		return err
	}
	return b.target.Apply(ctx, set)
}

// Handler is as [Target.Handler].
func (b *Blocker) Handler(next http.Handler) http.Handler { return b.target.Handler(next) }

// Listener is as [Target.Listener].
func (b *Blocker) Listener(inner net.Listener) net.Listener { return b.target.Listener(inner) }

// Client is as [Target.Client].
func (b *Blocker) Client(r *http.Request) netip.Addr { return b.target.Client(r) }
