//go:build linux

package guard

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/cidrwatch/cidrwatch/adapters/nftables/internal/host"
	"github.com/cidrwatch/cidrwatch/adapters/nftables/internal/layout"
	"github.com/cidrwatch/cidrwatch/adapters/nftables/internal/netlink"
)

// Host is what the chains need to know of the host. The zero value knows nothing.
type Host struct {
	links     []host.Link
	addresses []netip.Addr
	published []host.Publication
	hasRules  bool // published is what the last reading gave
	legacy    host.Legacy
	sets      *host.Sets
}

// DependsOnLinks reports whether the chains change with the interfaces and their addresses.
func (g Guard) DependsOnLinks() bool { return len(g.Interfaces) > 0 || g.Traffic != Outbound }

// DependsOnRule reports whether the chains change as a rule of any table comes or goes.
func (g Guard) DependsOnRule(r netlink.Object) bool {
	return g.Traffic == Inbound && host.MayLeadToDNAT(r)
}

// FollowSets returns the same test for the elements of any set, by what later surveys read.
// The test needs no lock.
func (h *Host) FollowSets() func(elements netlink.Object) bool {
	h.sets = new(host.Sets)
	return h.sets.Holds
}

// Survey looks at what the guard needs of the host. What it cannot read stays as it was.
// The error says that, and where the interfaces are not what the guard names. The DNAT
// rules may be many, so they are read again only if they or the addresses have changed.
func (h *Host) Survey(ctx context.Context, ns netlink.Namespace, g Guard, rulesChanged bool) error {
	var errs []error
	ok := func(what string, err error) bool {
		if err != nil {
			errs = append(errs, fmt.Errorf("reading %s: %w", what, err))
		}
		return err == nil
	}
	if g.Traffic == Inbound {
		if addresses, err := host.Addresses(ctx, ns); ok("the addresses", err) && !slices.Equal(addresses, h.addresses) {
			h.addresses, rulesChanged = addresses, true
		}
	}
	if g.Traffic == Inbound && (rulesChanged || !h.hasRules) {
		legacy, err := host.ReadLegacy(ns)
		if ok("the rules of iptables-legacy", err) {
			h.legacy = legacy
		}
		published, err := host.Published(ctx, ns, h.legacy, h.addresses, h.sets)
		if h.hasRules = ok("the DNAT rules", err); h.hasRules {
			h.published = published
		}
	}
	if i := slices.IndexFunc(h.published, func(p host.Publication) bool { return g.cannotFollow(p, h.addresses) }); i >= 0 {
		errs = append(errs, fmt.Errorf("it cannot tell which ports of the host lead where by a DNAT rule in chain %s, so a client that routes straight "+
			"to the backend is not judged: name the port and the backend in that rule, or guard the backend with ForwardedFrom", h.published[i].UnclearIn))
	}
	if len(g.Interfaces) > 0 || g.Traffic >= ForwardedFrom || g.Traffic == Inbound && len(h.published) > 0 {
		if links, err := host.Links(ctx, ns); ok("the interfaces", err) {
			_, doubts := g.resolveInterfaces(links)
			h.links, errs = links, append(errs, doubts)
		}
	}
	return errors.Join(errs...)
}

// cannotFollow reports whether a DNAT rule that is unclear may publish a guarded port.
func (g Guard) cannotFollow(p host.Publication, own []netip.Addr) bool {
	return g.Traffic == Inbound && p.UnclearIn != "" && p.LeadsAway(own) && slices.ContainsFunc(Protocols, func(protocol byte) bool {
		overlaps := func(r layout.PortRange) bool { return p.Within(r).Ports.Size() > 0 }
		return (p.Protocol == 0 || p.Protocol == protocol) && (g.All || slices.ContainsFunc(g.Ports[protocol], overlaps))
	})
}

// IsStale reports whether the rules of iptables-legacy have changed since the last survey. It
// holds the lock, which is the one that guards h, only to compare them.
func (h *Host) IsStale(ns netlink.Namespace, lock sync.Locker) bool {
	now, err := host.ReadLegacy(ns)
	lock.Lock()
	defer lock.Unlock()
	return err == nil && !now.Equal(h.legacy)
}
