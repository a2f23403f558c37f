package backend

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/cidrwatch/cidrwatch/egress/internal/fleet"
	"github.com/cidrwatch/cidrwatch/internal/agenda"
	"github.com/cidrwatch/cidrwatch/internal/compact"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// swapWait is how long the units that leave in one event wait for an answer about
// those that enter in it. A quick backend then makes one event of a replacement.
const swapWait = 5 * time.Millisecond

// unitTable turns a backend's notifications into the units of a join. It asks
// about a unit when that is announced, when its machine notifies, and with
// back-off while nothing would.
type unitTable struct {
	Config
	stage    *watcher.Stage[watcher.Delta[string, fleet.Unit]]
	rows     *watcher.RowWriter[string, fleet.Unit]
	members  compact.Map[string, *member]
	machines compact.Map[string, *watchedMachine]
	retries  *agenda.Schedule[string] // of units
	names    *names
	swap     *watcher.Timer // emits the departures that wait for swapWait
	swapping bool
	asking   questions
	notices  int // from all machines

	releases []func() // of the holds that end with the next emit

	announced bool // the relation has had its first event
	awaited   int  // the batches and host names that the first event waits for
	ready     bool
}

// member is a unit in the relation.
type member struct {
	fleet.Unit
	name     string
	host     string // the name that its addresses come from, if any
	trouble  error  // says that its address is unusable
	failures int    // consecutive questions that gave no address
	changed  bool   // since it was last written to the rows

	queued, asked *question // the question about it that waits, and the one that is out
	entry         *batch    // that of its first question: a later answer does not take it in before the others

	lostMachine bool // its machine's watcher ended because that was gone
}

func (r *unitTable) watch() watcher.Watcher[watcher.Delta[string, fleet.Unit]] {
	return watcher.New("application "+r.Application, func(s *watcher.Stage[watcher.Delta[string, fleet.Unit]]) error {
		r.stage = s
		r.rows = watcher.NewRowWriter(s, func(name string) string { return "unit " + name })
		r.retries = agenda.NewSchedule(s.Timer, func(due []string) error {
			r.askAbout(slices.Values(due), false)
			return nil
		})
		r.swap = s.Timer(func() error {
			r.emit()
			return nil
		})
		r.names = newNames(r)
		open(s, "relation units", func(ctx context.Context) (watcher.Watcher[watcher.Delta[string, struct{}]], error) {
			return r.Relation.WatchUnits(ctx, r.Application)
		}, r.onUnits, relationError)
		return nil
	})
}

func (r *unitTable) onUnits(d watcher.Delta[string, struct{}]) error {
	// The first event waits for the first units, and for those that take their place.
	await := !r.ready && (!r.announced || len(d.Removed) > 0)
	r.announced = true
	entered := false
	for name := range d.Changed {
		if !r.members.Has(name) {
			entered = true
			r.members.Set(name, &member{name: name, changed: true})
		}
	}
	r.askAbout(maps.Keys(d.Changed), await)

	for _, name := range d.Removed {
		if m, ok := r.members.Get(name); ok {
			r.place(m, "")
			r.setAddress(m, "")
			r.retries.At(name, time.Time{})
			r.members.Delete(name)
			r.rows.Delete(name)
			r.withdraw(m)
		}
	}
	switch {
	case !entered || len(d.Removed) == 0:
		r.emit()
	case !r.swapping:
		r.swap.Reset(swapWait)
		r.swapping, r.releases = true, append(r.releases, r.stage.Hold())
	}
	return nil
}

// answer takes in what the backend said of a unit.
func (r *unitTable) answer(m *member, address string, err error) {
	if err != nil || m.lostMachine && r.machines.At(m.Machine).notified == 0 {
		// Trust a returning machine only after it notifies or survives a retry.
		r.postpone(m)
	} else {
		m.failures = 0
		r.retries.At(m.name, time.Time{})
		r.setAddress(m, address)
	}
	m.lostMachine = m.lostMachine && err != nil
}

// postpone leaves the unit with no address, and asks again later.
func (r *unitTable) postpone(m *member) {
	r.setAddress(m, "")
	m.failures++
	r.retries.At(m.name, time.Now().Add(r.Backoff.Delay(m.failures)))
}

// setAddress takes the backend's word for a unit's address.
func (r *unitTable) setAddress(m *member, address string) {
	var (
		addresses []netip.Addr
		host      string
		trouble   error
	)
	switch addr, err := netip.ParseAddr(address); {
	case address == "":
	case err == nil:
		addresses = []netip.Addr{addr}
	case !isHostName(address):
		trouble = fmt.Errorf("skipped its address: %w", err)
	case r.Resolver == nil:
		trouble = fmt.Errorf("skipped the host name %q: there is no Resolver", address)
	default:
		host = address
	}
	if r.names.assign(m, host); host == "" {
		m.setAddresses(addresses)
	}
	m.trouble, m.changed = trouble, m.changed || trouble != nil || m.trouble != nil
}

func (m *member) setAddresses(addresses []netip.Addr) {
	if !slices.Equal(m.Addresses, addresses) {
		m.Addresses, m.changed = addresses, true
	}
}

// write puts the unit into the next event, if it has changed and is still a member.
func (r *unitTable) write(m *member) {
	if m.changed && m.entry.unanswered == 0 && r.members.At(m.name) == m {
		m.changed = false
		r.rows.Set(m.name, m.Unit)
		r.rows.SetTrouble(m.name, m.trouble)
	}
}

// emit sends what has been written, once the whole truth is known.
func (r *unitTable) emit() {
	if r.ready = r.ready || r.announced && r.awaited == 0; r.ready {
		r.rows.Flush()
	}
	r.swap.Stop()
	for _, release := range r.releases {
		release()
	}
	r.swapping, r.releases = false, nil
}
