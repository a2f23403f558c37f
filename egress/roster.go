package egress

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/juju/collections/set"
	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/watcher"
)

// roster turns a backend's notifications into the units that New takes. It asks
// about a unit when that is announced, when its machine notifies, and with
// back-off while nothing would.
type roster struct {
	BackendConfig
	stage    *watcher.Stage[watcher.Delta[string, Unit]]
	members  map[string]*member
	machines map[string]*watchedMachine
	retries  *schedule // of units
	names    *names

	dirty     set.Strings // the units that changed since the last event
	announced bool        // the relation has had its first event
	ready     bool
}

// member is a unit in the relation.
type member struct {
	Unit
	host     string // the name that its addresses come from, if any
	failures int    // the questions in a row that nothing came of

	lostMachine bool // its machine's watcher ended because that was gone
}

func watchRoster(cfg BackendConfig) watcher.Watcher[watcher.Delta[string, Unit]] {
	return watcher.New("application "+cfg.Application, func(s *watcher.Stage[watcher.Delta[string, Unit]]) error {
		r := &roster{
			BackendConfig: cfg,
			stage:         s,
			members:       make(map[string]*member),
			machines:      make(map[string]*watchedMachine),
			dirty:         set.NewStrings(),
		}
		r.retries = newSchedule(s, r.refresh)
		r.names = newNames(r)
		open(s, "relation units", func(ctx context.Context) (watcher.Watcher[watcher.Delta[string, struct{}]], error) {
			return cfg.Relation.WatchUnits(ctx, cfg.Application)
		}, r.onUnits, relationError)
		return nil
	})
}

func (r *roster) onUnits(d watcher.Delta[string, struct{}]) error {
	r.announced = true
	for name := range d.Changed {
		if r.members[name] == nil {
			r.members[name] = new(member)
		}
		if err := r.ask(name); err != nil {
			return err
		}
	}
	for _, name := range d.Removed {
		if r.members[name] != nil {
			r.place(name, "")
			r.setAddress(name, "")
			r.retries.cancel(name)
			r.dirty.Add(name)
			delete(r.members, name)
		}
	}
	r.emit()
	return nil
}

// refresh asks about the units again, and emits what changed as one event.
func (r *roster) refresh(units []string) error {
	for _, name := range units {
		if err := r.ask(name); err != nil {
			return err
		}
	}
	r.emit()
	return nil
}

// ask brings one unit up to date.
func (r *roster) ask(name string) error {
	defer deadline(r.stage, r.Timeout, "unit "+name).Stop()
	ctx, m := r.stage.Context(), r.members[name]

	// Its machine is watched before its address is read, so that no change falls
	// between the two.
	var address string
	id, err := r.locate(ctx, name)
	if r.place(name, id); err == nil {
		address, err = r.Backend.UnitAddress(ctx, name)
	}
	switch {
	case err != nil && !absent(err):
		return errors.Annotate(err, "unit "+name)
	case err != nil, m.lostMachine && !r.machines[id].notified:
		// A machine that was gone has to notify, or to last until the next question.
		r.postpone(name)
	default:
		m.failures = 0
		r.retries.cancel(name)
		r.setAddress(name, address)
	}
	m.lostMachine = m.lostMachine && err != nil
	return nil
}

// locate returns the unit's machine, and watches that if need be.
func (r *roster) locate(ctx context.Context, name string) (id string, err error) {
	if err := ctx.Err(); err != nil {
		return "", err
	}
	switch id, err = r.Backend.UnitMachine(ctx, name); {
	case err != nil:
		return "", err
	case id == "":
		return "", errors.NotAssigned
	case r.machines[id] == nil:
		if err := r.watchMachine(ctx, id); err != nil {
			return "", errors.Annotate(err, "machine "+id)
		}
	}
	return id, nil
}

func absent(err error) bool {
	return errors.Is(err, errors.NotFound) || errors.Is(err, errors.NotAssigned) || errors.Is(err, errors.NotProvisioned)
}

// postpone leaves the unit with no address, and asks again later.
func (r *roster) postpone(name string) {
	r.setAddress(name, "")
	m := r.members[name]
	m.failures++
	r.retries.after(name, r.Backoff.Delay(m.failures))
}

// setAddress takes the backend's word for a unit's address.
func (r *roster) setAddress(name, address string) {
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
	if r.names.assign(name, host); host == "" {
		r.setAddresses(name, addresses)
	}
	r.stage.SetTrouble("unit "+name, trouble)
}

func (r *roster) setAddresses(name string, addresses []netip.Addr) {
	if m := r.members[name]; !slices.Equal(m.Addresses, addresses) {
		m.Addresses = addresses
		r.dirty.Add(name)
	}
}

// emit sends the units that changed, once the whole truth is known.
func (r *roster) emit() {
	if r.ready && r.dirty.IsEmpty() {
		return
	}
	if r.ready = r.ready || r.announced && r.names.unanswered == 0; !r.ready {
		return
	}
	d := watcher.Delta[string, Unit]{Changed: make(map[string]Unit, len(r.dirty))}
	for name := range r.dirty {
		if m := r.members[name]; m != nil {
			d.Changed[name] = m.Unit
		} else {
			d.Removed = append(d.Removed, name)
		}
	}
	r.dirty = set.NewStrings()
	r.stage.Emit(d)
}
