package egress

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"

	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// fleet joins units to machines, and counts the references to each address: one
// from each unit that has it, and one from each machine that has it and is in
// use. Each method takes the new references before it drops the old, so an
// address that stays is never touched in the set.
type fleet struct {
	units     map[string]Unit
	machines  map[string]machine
	addresses setutil.Counted
	news      map[string]error // troubles to report, or with nil to clear
}

// machine is kept while it is known or in use.
type machine struct {
	addresses []netip.Addr
	users     int32 // the units that have no address of their own
	known     bool
}

func newFleet() *fleet {
	return &fleet{units: make(map[string]Unit), machines: make(map[string]machine)}
}

func (f *fleet) applyUnits(d watcher.Delta[string, Unit]) {
	// A whole listing is copied in one go, which is far cheaper than row by row.
	listing := len(f.units) == 0 && len(d.Changed) > 0
	if listing {
		f.units = maps.Clone(d.Changed)
	}
	for name, unit := range d.Changed {
		var old Unit
		if !listing {
			old, f.units[name] = f.units[name], unit
		}
		f.replaceUnit(name, old, unit)
	}
	for _, name := range d.Removed {
		f.replaceUnit(name, f.units[name], Unit{})
		delete(f.units, name)
	}
}

func (f *fleet) replaceUnit(name string, old, unit Unit) {
	f.add(unit.Addresses)
	if unit.usesMachine() {
		f.use(unit.Machine, +1)
	}
	f.remove(old.Addresses)
	if old.usesMachine() {
		f.use(old.Machine, -1)
	}
	f.check("unit", name, old.Addresses, unit.Addresses)
}

func (u Unit) usesMachine() bool { return len(u.Addresses) == 0 && u.Machine != "" }

func (f *fleet) use(key string, by int32) {
	m := f.machines[key]
	if m.users == 0 {
		f.add(m.addresses)
	}
	if m.users += by; m.users == 0 {
		f.remove(m.addresses)
	}
	f.store(key, m)
}

func (f *fleet) applyMachines(d watcher.Delta[string, Machine]) {
	if len(f.machines) == 0 {
		f.machines = make(map[string]machine, len(d.Changed))
	}
	for key, m := range d.Changed {
		f.replaceMachine(key, m.Addresses, true)
	}
	for _, key := range d.Removed {
		f.replaceMachine(key, nil, false)
	}
}

func (f *fleet) replaceMachine(key string, addresses []netip.Addr, known bool) {
	m := f.machines[key]
	if m.users > 0 {
		f.add(addresses)
		f.remove(m.addresses)
	}
	f.check("machine", key, m.addresses, addresses)
	m.addresses, m.known = addresses, known
	f.store(key, m)
}

func (f *fleet) store(key string, m machine) {
	if m.known || m.users > 0 {
		f.machines[key] = m
	} else {
		delete(f.machines, key)
	}
}

func (f *fleet) add(addresses []netip.Addr) {
	for _, addr := range addresses {
		if usable(addr) {
			f.addresses.Add(netip.PrefixFrom(addr, addr.BitLen()))
		}
	}
}

func (f *fleet) remove(addresses []netip.Addr) {
	for _, addr := range addresses {
		if usable(addr) {
			f.addresses.Remove(netip.PrefixFrom(addr, addr.BitLen()))
		}
	}
}

// check notes the trouble, or the recovery, of a row whose addresses changed.
func (f *fleet) check(kind, key string, old, addresses []netip.Addr) {
	err := unusable(addresses)
	if err == nil && unusable(old) == nil {
		return
	}
	if f.news == nil {
		f.news = make(map[string]error)
	}
	f.news[kind+" "+key] = err
}

func (f *fleet) takeNews() map[string]error {
	news := f.news
	f.news = nil
	return news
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
