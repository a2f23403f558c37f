package aws

import (
	"net/netip"

	"github.com/cidrwatch/cidrwatch/setutil"
)

// grant lets one CIDR in to one service.
type grant struct {
	service service
	cidr    netip.Prefix
}

func (g grant) overlaps(h grant) bool { return g.service == h.service && g.cidr.Overlaps(h.cidr) }

// within reports whether h admits all that g does.
func (g grant) within(h grant) bool { return g.overlaps(h) && h.cidr.Bits() <= g.cidr.Bits() }

// rule is a grant in a security group.
type rule struct {
	grant
	group string
	id    string // empty until it has been listed
	ours  bool
}

// goal holds the addresses to admit to each service, in one family.
type goal map[service]setutil.Set

// everywhere returns the goal of admitting set to every service.
func (t *Target) everywhere(set setutil.Set) goal {
	g := goal{}
	for _, s := range t.services {
		g[s] = set
	}
	return g
}

// needs reports whether any address that r admits is part of the goal.
func (g goal) needs(r rule) bool { return g[r.service].Overlaps(setutil.Of(r.cidr)) }

// family is an address family, named as in EC2's prefix lists.
type family string

const (
	ipv4 family = "IPv4"
	ipv6 family = "IPv6"
)

func familyOf(cidr netip.Prefix) family {
	if cidr.Addr().Is4() {
		return ipv4
	}
	return ipv6
}

func (f family) part(set setutil.Set) setutil.Set {
	if f == ipv4 {
		return set.IPv4()
	}
	return set.IPv6()
}

func (f family) slots(n int) setutil.Slots {
	if f == ipv4 {
		return setutil.Slots{IPv4: n}
	}
	return setutil.Slots{IPv6: n}
}
