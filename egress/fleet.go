package egress

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/cidrwatch/cidrwatch/egress/internal/fleet"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// Unit is one running copy of an application.
type Unit struct {
	// Machine is the key of the machine that hosts it, if it has one yet.
	Machine string `json:"machine,omitempty"`

	// Addresses are its own. If there are any, usable or not, its machine's do
	// not count for it.
	Addresses []netip.Addr `json:"addresses,omitempty"`

	// Labels decide which groups it is in.
	Labels map[string]string `json:"labels,omitempty"`
}

// Equal reports whether the two have the same machine, labels and list of addresses.
func (u Unit) Equal(other Unit) bool {
	return u.Machine == other.Machine && slices.Equal(u.Addresses, other.Addresses) && maps.Equal(u.Labels, other.Labels)
}

// Machine hosts units.
type Machine struct {
	// Addresses count while a unit with none of its own is on the machine.
	Addresses []netip.Addr `json:"addresses,omitempty"`
}

// Equal reports whether the two have the same list of addresses.
func (m Machine) Equal(other Machine) bool { return slices.Equal(m.Addresses, other.Addresses) }

// Config holds the inputs of [New].
type Config struct {
	// Units gives the units by name. [watcher.Diff] with [Unit.Equal] makes it from
	// whole listings, such as a file's.
	Units watcher.Watcher[watcher.Delta[string, Unit]]

	// Machines gives the machines by key. It is optional.
	Machines watcher.Watcher[watcher.Delta[string, Machine]]

	// Overrides are in order of precedence, highest first.
	Overrides []watcher.Watcher[setutil.Set]
}

// New returns a watcher of the addresses from which the units are seen. It owns
// the inputs: if it returns an error, it has stopped them.
//
// While no unit has an address the set is empty. Otherwise it is the first
// override that is not empty, and failing that the units' addresses. An address
// stays until its last unit leaves. One that is zero, unspecified or zoned is
// skipped, and reported as trouble.
//
// The first event comes once every input has had its own, even if the set is
// empty. Each later one differs from the one before. An address is added only once
// the inputs have caught up with all that was written before its cause, so a move is
// one event even if it touches several inputs. If one is slow, removals go ahead
// without it.
//
// After an outage each input recovers in its own time, and today's units on
// yesterday's machines make a set that was never true. So once Units and Machines
// have both been out of date, their changes wait until both have recovered. After a
// minute, removals go ahead:
//
//	units     ─{u on m}──✗·······{u on n}───────
//	machines  ─{m}───────✗·················{n}──
//	out       ─[m]─────────────────────────[n]──
func New(cfg Config) (*Watcher, error) {
	return startSets("egress", func(s *watcher.Stage[setutil.Set]) (state, error) {
		return fleet.NewAll(s, fleet.Config[Unit, Machine](cfg), nil)
	})
}
