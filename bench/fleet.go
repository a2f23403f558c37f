package main

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/cidrwatch/cidrwatch/egress"
	"github.com/cidrwatch/cidrwatch/egress/egresstest"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// mover gives the machines new addresses, one after another.
type mover struct {
	addrs, spare []netip.Addr // addrs[i] is that of machine i
	moves        int
}

func newMover(in input) *mover {
	addrs, spare := in.addrs()
	return &mover{addrs: addrs, spare: spare}
}

func (m *mover) clone() *mover {
	return &mover{slices.Clone(m.addrs), slices.Clone(m.spare), m.moves}
}

func (m *mover) move() (machine int, from, to netip.Addr) {
	i, j := m.moves%len(m.addrs), m.moves%len(m.spare)
	m.moves++
	m.addrs[i], m.spare[j] = m.spare[j], m.addrs[i]
	return i, m.spare[j], m.addrs[i]
}

func unitName(i int) string    { return "app/" + strconv.Itoa(i) }
func machineName(i int) string { return "machine-" + strconv.Itoa(i) }

func names(n int, name func(int) string) []string {
	all := make([]string, n)
	for i := range all {
		all[i] = name(i)
	}
	return all
}

// source is a fleet of units, each on a machine of its own with one address.
type source interface {
	watch() (*egress.Watcher, error)
	remove(units []string)
}

// tables is the source for [egress.New].
type tables struct {
	units    *watcher.Table[string, egress.Unit]
	machines *watcher.Table[string, egress.Machine]
}

func newTables(addrs []netip.Addr) tables {
	units, machines := rowsOf(addrs)
	return tables{watcher.NewTable(units), watcher.NewTable(machines)}
}

func rowsOf(addrs []netip.Addr) (map[string]egress.Unit, map[string]egress.Machine) {
	units, machines := make(map[string]egress.Unit, len(addrs)), make(map[string]egress.Machine, len(addrs))
	for i, a := range addrs {
		machine := machineName(i)
		units[unitName(i)] = egress.Unit{Machine: machine}
		machines[machine] = egress.Machine{Addresses: []netip.Addr{a}}
	}
	return units, machines
}

func (t tables) watch() (*egress.Watcher, error) {
	return egress.New(egress.Config{Units: t.units.Watch(), Machines: t.machines.Watch()})
}

func (t tables) remove(units []string) {
	t.units.Apply(watcher.Delta[string, egress.Unit]{Removed: units})
}

func (t tables) setAddr(machine string, a netip.Addr) {
	t.machines.Set(machine, egress.Machine{Addresses: []netip.Addr{a}})
}

// backend is the source for [egress.NewFromBackend].
type backend struct{ *egresstest.Backend }

func newBackend(addrs []netip.Addr) backend {
	b := egresstest.NewBackend()
	for i, a := range addrs {
		b.SetUnit(unitName(i), machineName(i), a.String())
	}
	b.Enter(names(len(addrs), unitName)...)
	return backend{b}
}

func (b backend) watch() (*egress.Watcher, error) {
	return egress.NewFromBackend(egress.BackendConfig{Backend: b.Backend, Relation: b.Backend, Application: "app"})
}

func (b backend) remove(units []string) { b.Leave(units...) }

// start watches a source, and waits for the first set. The caller stops the watcher.
func start(s source) (*egress.Watcher, setutil.Set, error) {
	w, err := s.watch()
	if err != nil {
		return nil, setutil.Set{}, err
	}
	first, err := receive(w)
	return w, first, err
}

// receive is [watcher.Next] without the cost of a context.
func receive[T any](w watcher.Watcher[T]) (T, error) {
	event, ok := <-w.Changes()
	if !ok {
		return event, cmp.Or[error](w.Wait(), watcher.ErrEnded)
	}
	return event, nil
}

// await reads sets until one is the wanted one, and fails if none is.
func await(sets <-chan setutil.Set, last, want setutil.Set) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for !last.Equal(want) {
		select {
		case next, ok := <-sets:
			if !ok {
				return watcher.ErrEnded
			}
			last = next
		case <-ctx.Done():
			return fmt.Errorf("wrong answer: the set stays at %d CIDRs, which differ from the %d wanted", last.Len(), want.Len())
		}
	}
	return nil
}
