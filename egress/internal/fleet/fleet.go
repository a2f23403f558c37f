// Package fleet joins units to machines and overrides, for one set or for one for each group.
package fleet

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"net/netip"

	"github.com/cidrwatch/cidrwatch/egress/internal/join"
	"github.com/cidrwatch/cidrwatch/internal/cause"
	"github.com/cidrwatch/cidrwatch/internal/compact"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// Unit is the underlying type of egress.Unit.
type Unit = struct {
	Machine   string            `json:"machine,omitempty"`
	Addresses []netip.Addr      `json:"addresses,omitempty"`
	Labels    map[string]string `json:"labels,omitempty"`
}

// Machine is that of egress.Machine.
type Machine = struct {
	Addresses []netip.Addr `json:"addresses,omitempty"`
}

// Fleet joins units to machines, for any number of sets. A set has one reference to
// an address from each of its units that has it, and one from each machine that has
// it and hosts one of its units. Callers add the new references before they drop the
// old, so an address that stays is never touched.
type Fleet struct {
	join.Join[*group]
	machines  compact.Map[string, machine]
	overrides []setutil.Set
	unitsOf   func(*group) iter.Seq2[string, Unit]

	lockstep lockstep
	frozen   bool // the lockstep holds back the changes of units and machines
	counted  bool // the sets have had their units

	// A large first listing of units waits for the other inputs, as that order is the faster.
	listing func()
}

// group is one set of a fleet.
type group struct {
	join.Set
	counted   setutil.Counted
	addresses setutil.Set   // of its units, as last taken from counted
	overrides []setutil.Set // its own, ahead of the fleet's
	notes     *setNotes     // nil unless the journal is on
	selector
}

// machine is kept while it is known or in use.
type machine struct {
	addresses []netip.Addr
	known     bool

	// For each set, how many of its units take their addresses from the machine. Most
	// machines serve one set, which needs no map.
	users  int32
	first  *group
	others map[*group]int32
}

// count changes the number of users in a set, and returns the new number.
func (m *machine) count(t *group, by int32) int32 {
	n, isOther := m.others[t]
	if !isOther && (m.first == t || m.first == nil) {
		if m.first, m.users = t, m.users+by; m.users == 0 {
			m.first = nil
		}
		return m.users
	}
	switch n += by; {
	case n == 0 && len(m.others) == 1:
		m.others = nil
	case n == 0:
		delete(m.others, t)
	case m.others == nil:
		m.others = map[*group]int32{t: n}
	default:
		m.others[t] = n
	}
	return n
}

// groups ranges over the sets that have a user.
func (m *machine) groups(yield func(*group) bool) {
	if (m.first == nil || yield(m.first)) && m.others != nil {
		maps.Keys(m.others)(yield)
	}
}

func usesMachine(u Unit) bool { return len(u.Addresses) == 0 && u.Machine != "" }

// gain makes a unit count in a set. Why is for the journal, which is told nothing if that is empty.
func (f *Fleet) gain(t *group, why, name string, u Unit) {
	f.noteUnit(t, cause.Gained, why, name, u)
	for p := range hosts(f.use(t, u, +1)) {
		t.counted.Add(p)
	}
}

// lose undoes gain.
func (f *Fleet) lose(t *group, why, name string, u Unit) {
	f.noteUnit(t, cause.Lost, why, name, u)
	for p := range hosts(f.use(t, u, -1)) {
		t.counted.Remove(p)
	}
}

// use returns the addresses that gain or lose a reference as a unit comes or goes.
func (f *Fleet) use(t *group, u Unit, by int32) []netip.Addr {
	f.Touch(t)
	if !usesMachine(u) {
		return u.Addresses
	}
	m := f.machines.At(u.Machine)
	users := m.count(t, by)
	if f.store(u.Machine, m); users == max(by, 0) { // the first has come, or the last has gone
		return m.addresses
	}
	return nil
}

func applyMachines[M ~Machine](f *Fleet, d watcher.Delta[string, M]) {
	f.machines.Reserve(len(d.Changed))
	for key, m := range d.Changed {
		f.replaceMachine(key, Machine(m).Addresses, true)
	}
	for _, key := range d.Removed {
		f.replaceMachine(key, nil, false)
	}
}

func (f *Fleet) replaceMachine(key string, addresses []netip.Addr, known bool) {
	m := f.machines.At(key)
	for t := range m.groups {
		f.noteMachine(t, key, m.addresses, addresses)
		f.gain(t, "", "", Unit{Addresses: addresses})
		f.lose(t, "", "", Unit{Addresses: m.addresses})
	}
	f.check("machine", key, m.addresses, addresses)
	m.addresses, m.known = addresses, known
	f.store(key, m)
}

func (f *Fleet) store(key string, m machine) {
	if m.known || m.first != nil || m.others != nil {
		f.machines.Set(key, m)
	} else {
		f.machines.Delete(key)
	}
}

// addressesOf returns those that count for the unit.
func (f *Fleet) addressesOf(u Unit) []netip.Addr {
	if usesMachine(u) {
		return f.machines.At(u.Machine).addresses
	}
	return u.Addresses
}

// check notes the trouble, or the recovery, of a row whose addresses changed.
func (f *Fleet) check(kind, key string, old, addresses []netip.Addr) {
	if err := unusable(addresses); err != nil || unusable(old) != nil {
		f.Faults.Set(kind+" "+key, err)
	}
}

// hosts ranges over the usable addresses, as prefixes.
func hosts(addresses []netip.Addr) iter.Seq[netip.Prefix] {
	return func(yield func(netip.Prefix) bool) {
		for _, addr := range addresses {
			if usable(addr) && !yield(netip.PrefixFrom(addr, addr.BitLen())) {
				return
			}
		}
	}
}

func usable(addr netip.Addr) bool {
	return addr.IsValid() && addr.Zone() == "" && !addr.Unmap().IsUnspecified()
}

// unusable says what is wrong with the first address that is not usable.
func unusable(addresses []netip.Addr) error {
	for _, addr := range addresses {
		switch {
		case usable(addr):
		case !addr.IsValid():
			return errors.New("skipped a zero address")
		case addr.Zone() != "":
			return fmt.Errorf("skipped %v: an address with a zone means nothing to another host", addr)
		default:
			return fmt.Errorf("skipped %v: the address is unspecified", addr)
		}
	}
	return nil
}
