package backend

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"time"

	"github.com/juju/collections/set"

	"github.com/cidrwatch/cidrwatch/internal/agenda"
	"github.com/cidrwatch/cidrwatch/internal/compact"
)

const (
	maxLookups    = 16 // at one time
	lookupTimeout = 30 * time.Second
)

// hostName wants a last label that starts with a letter. That keeps 192.0.2.010
// and 0x7f000001 from a resolver that would take them for addresses.
var hostName = regexp.MustCompile(`^([A-Za-z0-9_-]{1,63}\.)*[A-Za-z][A-Za-z0-9_-]{0,62}\.?$`)

func isHostName(text string) bool { return len(text) <= 254 && hostName.MatchString(text) }

// names looks up the host names of a unitTable's units, outside its handlers.
type names struct {
	unitTable *unitTable
	hosts     compact.Map[string, *host]
	again     *agenda.Schedule[string] // of hosts
	slots     chan struct{}
}

type host struct {
	units     set.Strings
	addresses []netip.Addr
	answered  bool
	awaited   bool // by the first event
	failures  int
}

func newNames(r *unitTable) *names {
	n := &names{unitTable: r, slots: make(chan struct{}, maxLookups)}
	n.again = agenda.NewSchedule(r.stage.Timer, func(due []string) error {
		for _, name := range due {
			n.lookUp(name, n.hosts.At(name))
		}
		return nil
	})
	return n
}

// assign makes the unit's addresses follow a host name, or with "" none. The unit
// keeps those that it has until there is an answer.
func (n *names) assign(m *member, name string) {
	if m.host == name {
		return
	}
	n.leave(m.name, m.host)
	if m.host = name; name == "" {
		return
	}
	h := n.hosts.At(name)
	if h == nil {
		h = &host{units: set.NewStrings(), awaited: m.asked != nil && m.asked.batch != nil && m.asked.batch.awaited}
		n.hosts.Set(name, h)
		if h.awaited {
			n.unitTable.awaited++
		}
		n.lookUp(name, h)
	}
	if h.units.Add(m.name); h.answered {
		m.setAddresses(h.addresses)
	}
}

func (n *names) leave(unit, name string) {
	h := n.hosts.At(name)
	if h == nil {
		return
	}
	if h.units.Remove(unit); !h.units.IsEmpty() {
		return
	}
	n.stopAwaiting(h)
	n.hosts.Delete(name)
	n.again.At(name, time.Time{})
	n.unitTable.stage.SetTrouble("host "+name, nil)
}

func (n *names) stopAwaiting(h *host) {
	if h.awaited {
		h.awaited = false
		n.unitTable.awaited--
	}
}

func (n *names) lookUp(name string, h *host) {
	stage := n.unitTable.stage
	stage.Go(func(ctx context.Context) error {
		select {
		case n.slots <- struct{}{}:
			defer func() { <-n.slots }()
		case <-ctx.Done():
			return nil
		}
		ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
		defer cancel()
		addresses, err := n.unitTable.Resolver.LookupNetIP(ctx, "ip", name)
		stage.Do(func() error {
			if n.hosts.At(name) == h {
				n.answer(name, h, addresses, err)
			}
			return nil
		})
		return nil
	})
}

func (n *names) answer(name string, h *host, addresses []netip.Addr, err error) {
	r := n.unitTable
	dnsErr, _ := errors.AsType[*net.DNSError](err)
	if err == nil || dnsErr != nil && dnsErr.IsNotFound {
		n.stopAwaiting(h)
		h.answered, h.addresses = true, slices.SortedFunc(slices.Values(addresses), netip.Addr.Compare)
		for unit := range h.units {
			m := r.members.At(unit)
			m.setAddresses(h.addresses)
			r.write(m)
		}
		r.emit()
	}
	r.stage.SetTrouble("host "+name, err)

	if err == nil {
		h.failures = 0
		n.again.At(name, time.Now().Add(r.ResolveEvery))
	} else {
		h.failures++
		n.again.At(name, time.Now().Add(min(r.Backoff.Delay(h.failures), r.ResolveEvery)))
	}
}
