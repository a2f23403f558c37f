package egress

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"time"

	"github.com/juju/collections/set"
)

const (
	maxLookups    = 16 // at one time
	lookupTimeout = 30 * time.Second
)

// hostName wants a last label that starts with a letter. That keeps 192.0.2.010
// and 0x7f000001 from a resolver that would take them for addresses.
var hostName = regexp.MustCompile(`^([A-Za-z0-9_-]{1,63}\.)*[A-Za-z][A-Za-z0-9_-]{0,62}\.?$`)

func isHostName(text string) bool { return len(text) <= 254 && hostName.MatchString(text) }

// names looks up the host names of a roster's units, outside its handlers.
type names struct {
	roster     *roster
	hosts      map[string]*host
	again      *schedule // of hosts
	slots      chan struct{}
	unanswered int
}

type host struct {
	units     set.Strings
	addresses []netip.Addr
	answered  bool
	failures  int
}

func newNames(r *roster) *names {
	n := &names{roster: r, hosts: make(map[string]*host), slots: make(chan struct{}, maxLookups)}
	n.again = newSchedule(r.stage, func(due []string) error {
		for _, name := range due {
			n.lookUp(name, n.hosts[name])
		}
		return nil
	})
	return n
}

// assign makes the unit's addresses follow a host name, or with "" none. The unit
// keeps those that it has until there is an answer.
func (n *names) assign(unit, name string) {
	m := n.roster.members[unit]
	if m.host == name {
		return
	}
	n.leave(unit, m.host)
	if m.host = name; name == "" {
		return
	}
	h := n.hosts[name]
	if h == nil {
		h = &host{units: set.NewStrings()}
		n.hosts[name] = h
		n.unanswered++
		n.lookUp(name, h)
	}
	if h.units.Add(unit); h.answered {
		n.roster.setAddresses(unit, h.addresses)
	}
}

func (n *names) leave(unit, name string) {
	h := n.hosts[name]
	if h == nil {
		return
	}
	if h.units.Remove(unit); !h.units.IsEmpty() {
		return
	}
	if !h.answered {
		n.unanswered--
	}
	delete(n.hosts, name)
	n.again.cancel(name)
	n.roster.stage.SetTrouble("host "+name, nil)
}

func (n *names) lookUp(name string, h *host) {
	stage := n.roster.stage
	stage.Go(func(ctx context.Context) error {
		select {
		case n.slots <- struct{}{}:
			defer func() { <-n.slots }()
		case <-ctx.Done():
			return nil
		}
		ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
		defer cancel()
		addresses, err := n.roster.Resolver.LookupNetIP(ctx, "ip", name)
		stage.Do(func() error {
			if n.hosts[name] == h {
				n.answer(name, h, addresses, err)
			}
			return nil
		})
		return nil
	})
}

func (n *names) answer(name string, h *host, addresses []netip.Addr, err error) {
	r := n.roster
	dnsErr, _ := errors.AsType[*net.DNSError](err)
	if err == nil || dnsErr != nil && dnsErr.IsNotFound {
		if !h.answered {
			n.unanswered--
		}
		h.answered, h.addresses = true, slices.SortedFunc(slices.Values(addresses), netip.Addr.Compare)
		for unit := range h.units {
			r.setAddresses(unit, h.addresses)
		}
		r.emit()
	}
	r.stage.SetTrouble("host "+name, err)

	if err == nil {
		h.failures = 0
		n.again.after(name, r.ResolveEvery)
	} else {
		h.failures++
		n.again.after(name, min(r.Backoff.Delay(h.failures), r.ResolveEvery))
	}
}
