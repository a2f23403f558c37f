package ipset

import (
	"context"

	"github.com/cidrwatch/cidrwatch/blocklist"
)

// Blocker is a [Target] for sets of the addresses to drop.
type Blocker struct{ target *Target }

// NewBlocker is [NewTarget] for a block list.
func NewBlocker(cfg TargetConfig) (*Blocker, error) {
	target, err := NewTarget(cfg)
	if err != nil {
		return nil, err
	}
	target.blocking = true
	return &Blocker{target}, nil
}

// Apply is as [Target.Apply].
func (b *Blocker) Apply(ctx context.Context, list blocklist.List) error {
	set, err := list.Set()
	if err != nil {
		return err
	}
	return b.target.Apply(ctx, set)
}

// Remove is as [Target.Remove].
func (b *Blocker) Remove(ctx context.Context) error { return b.target.Remove(ctx) }
