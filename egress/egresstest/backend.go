// Package egresstest has an in-memory backend, for the tests of code that uses
// [egress.NewFromBackend].
package egresstest

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/egress"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// Backend is a model with one relation: it is both an [egress.Backend] and an
// [egress.Relation]. It is safe for concurrent use.
//
// As in a real backend, a change to a unit is silent until the unit is announced
// with Enter or its machine notifies.
type Backend struct {
	scope       *watcher.Table[string, struct{}]
	relation    *watcher.Value[[]string]
	modelConfig *watcher.Value[struct{}]

	mu       sync.Mutex
	model    []string
	units    map[string]unit
	machines map[string]*watcher.Value[struct{}]
	err      error
}

type unit struct{ machine, address string }

var (
	_ egress.Backend  = (*Backend)(nil)
	_ egress.Relation = (*Backend)(nil)
)

// NewBackend returns a backend with no units and no egress CIDRs.
func NewBackend() *Backend {
	return &Backend{
		scope:       watcher.NewTable[string, struct{}](nil),
		relation:    watcher.NewValue[[]string](nil),
		modelConfig: watcher.NewValue(struct{}{}),
		units:       make(map[string]unit),
		machines:    make(map[string]*watcher.Value[struct{}]),
	}
}

// SetUnit creates or changes a unit, whose name is like "web/0", and creates its
// machine if need be. The machine and the address may be empty.
func (b *Backend) SetUnit(name, machine, address string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.units[name] = unit{machine: machine, address: address}
	if machine != "" && b.machines[machine] == nil {
		b.machines[machine] = watcher.NewValue(struct{}{})
	}
}

// RemoveUnit makes a unit not found.
func (b *Backend) RemoveUnit(name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.units, name)
}

// NotifyMachine makes the watchers of a machine notify.
func (b *Backend) NotifyMachine(id string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if m := b.machines[id]; m != nil {
		m.Set(struct{}{})
	}
}

// RemoveMachine makes a machine not found, and ends its watchers with that error.
func (b *Backend) RemoveMachine(id string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if m := b.machines[id]; m != nil {
		m.Fail(errors.NotFoundf("machine %q", id))
		delete(b.machines, id)
	}
}

// Enter announces units in the relation, all at once. They need not exist, and may
// have entered before.
func (b *Backend) Enter(units ...string) {
	entered := make(map[string]struct{}, len(units))
	for _, name := range units {
		entered[name] = struct{}{}
	}
	b.scope.Apply(watcher.Delta[string, struct{}]{Changed: entered})
}

// Leave takes units out of the relation, all at once.
func (b *Backend) Leave(units ...string) {
	b.scope.Apply(watcher.Delta[string, struct{}]{Removed: units})
}

// SetModelEgress replaces the model's egress subnets, and notifies.
func (b *Backend) SetModelEgress(cidrs ...string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.model = slices.Clone(cidrs)
	b.modelConfig.Set(struct{}{})
}

// SetRelationEgress replaces the relation's egress CIDRs, and notifies.
func (b *Backend) SetRelationEgress(cidrs ...string) { b.relation.Set(slices.Clone(cidrs)) }

// RemoveRelation makes the relation not found.
func (b *Backend) RemoveRelation() {
	b.scope.Fail(errors.NotFoundf("relation"))
	b.relation.Fail(errors.NotFoundf("relation"))
}

// Fail makes every later question return err, and notifies of the model's config
// so that one is asked.
func (b *Backend) Fail(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.err = err
	b.modelConfig.Set(struct{}{})
}

// WatchUnits implements [egress.Relation].
func (b *Backend) WatchUnits(_ context.Context, application string) (watcher.Watcher[watcher.Delta[string, struct{}]], error) {
	return watcher.FilterRows(b.scope.Watch(), func(name string, _ struct{}) bool {
		return strings.HasPrefix(name, application+"/")
	}), nil
}

// WatchEgressCIDRs implements [egress.Relation].
func (b *Backend) WatchEgressCIDRs(context.Context) (watcher.Watcher[[]string], error) {
	return b.relation.Watch(), nil
}

// WatchModelConfig implements [egress.Backend].
func (b *Backend) WatchModelConfig(context.Context) (watcher.Watcher[struct{}], error) {
	return b.modelConfig.Watch(), nil
}

// ModelEgressSubnets implements [egress.Backend].
func (b *Backend) ModelEgressSubnets(context.Context) ([]string, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.model, b.err
}

// UnitMachine implements [egress.Backend].
func (b *Backend) UnitMachine(_ context.Context, name string) (string, error) {
	u, err := b.unit(name)
	return u.machine, err
}

// UnitAddress implements [egress.Backend].
func (b *Backend) UnitAddress(_ context.Context, name string) (string, error) {
	u, err := b.unit(name)
	return u.address, err
}

func (b *Backend) unit(name string) (unit, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	u, ok := b.units[name]
	if !ok && b.err == nil {
		return u, errors.NotFoundf("unit %q", name)
	}
	return u, b.err
}

// WatchMachine implements [egress.Backend].
func (b *Backend) WatchMachine(_ context.Context, id string) (watcher.Watcher[struct{}], error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.err != nil:
		return nil, b.err
	case b.machines[id] == nil:
		return nil, errors.NotFoundf("machine %q", id)
	}
	return b.machines[id].Watch(), nil
}
