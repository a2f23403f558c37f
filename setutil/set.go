package setutil

import (
	"iter"
	"math/big"
	"net/netip"
	"slices"

	"github.com/cidrwatch/cidrwatch/setutil/internal/ipnum"
)

// Set is an immutable set of IPv4 and IPv6 addresses. The zero value is empty.
// A Set is two words: pass it by value, and share it between goroutines freely.
// Compare sets with [Set.Equal]; == does not compile.
type Set struct {
	_  [0]func()
	v4 *tree[ipv4]
	v6 *tree[ipv6]
}

// Of returns the set of the addresses in any of the prefixes. It masks host
// bits, and takes an IPv4-mapped prefix as IPv4. It ignores invalid prefixes,
// and mapped ones shorter than /96.
func Of(prefixes ...netip.Prefix) Set {
	v4, v6 := make([]span[ipv4], 0, 4), make([]span[ipv6], 0, 4)
	for i, p := range prefixes {
		switch is4, hostBits := classify(p); {
		case hostBits < 0:
		case is4:
			if len(v4) == cap(v4) {
				v4 = slices.Grow(v4, len(prefixes)-i)
			}
			v4 = append(v4, ipnum.Block(ipnum.From4(p.Addr()), hostBits))
		default:
			if len(v6) == cap(v6) {
				v6 = slices.Grow(v6, len(prefixes)-i)
			}
			v6 = append(v6, ipnum.Block(ipnum.From6(p.Addr()), hostBits))
		}
	}
	return Set{v4: treeOf(v4), v6: treeOf(v6)}
}

// classify returns the family of p and its number of host bits, which is
// negative if p is to be ignored.
func classify(p netip.Prefix) (is4 bool, hostBits int) {
	switch ip, bits := p.Addr(), p.Bits(); {
	case bits < 0:
	case ip.Is4():
		return true, 32 - bits
	case !ip.Is4In6():
		return false, 128 - bits
	case bits >= 96:
		return true, 128 - bits
	}
	return false, -1
}

// Contains reports whether ip is in the set. An IPv4-mapped address counts as
// IPv4, and an IPv6 prefix never contains an IPv4 address. As with
// [netip.Prefix.Contains], the zero address and zoned ones are in no set.
//
// It takes no lock. A large set that is asked often indexes itself, once: that
// call takes O(n), and later ones next to constant time.
func (s Set) Contains(ip netip.Addr) bool {
	switch {
	case ip.Is4(), ip.Is4In6() && ip.Zone() == "":
		return s.v4.lookup(ipnum.From4(ip))
	case !ip.IsValid() || ip.Zone() != "":
		return false
	}
	return s.v6.lookup(ipnum.From6(ip))
}

// Prefixes returns the fewest CIDRs that hold exactly the set's addresses, IPv4
// first and ascending, in a new slice. That costs O(n): to follow a large set
// as it changes, use [Set.DiffFrom].
func (s Set) Prefixes() []netip.Prefix {
	return s.v6.appendPrefixes(s.v4.appendPrefixes(make([]netip.Prefix, 0, s.Len())))
}

// All yields the CIDRs of [Set.Prefixes] without building the slice.
func (s Set) All() iter.Seq[netip.Prefix] {
	return func(yield func(netip.Prefix) bool) {
		for cidr := range s.v4.cidrs {
			if !yield(cidr.Prefix()) {
				return
			}
		}
		for cidr := range s.v6.cidrs {
			if !yield(cidr.Prefix()) {
				return
			}
		}
	}
}

// Len returns the number of CIDRs in [Set.Prefixes], in O(1).
func (s Set) Len() int { return s.v4.len() + s.v6.len() }

// IsEmpty reports whether the set has no addresses.
func (s Set) IsEmpty() bool { return s.v4 == nil && s.v6 == nil }

// AddrCount returns the number of addresses in the set, in O(1).
func (s Set) AddrCount() *big.Int {
	n := s.v6.addrCount()
	return n.Add(n, s.v4.addrCount())
}

// IPv4 returns the IPv4 part of the set, in O(1).
func (s Set) IPv4() Set { return Set{v4: s.v4} }

// IPv6 returns the IPv6 part of the set, in O(1).
func (s Set) IPv6() Set { return Set{v6: s.v6} }

// Range is the addresses from First to Last, both included.
type Range struct{ First, Last netip.Addr }

// Ranges yields the fewest ranges that hold exactly the set's addresses, IPv4
// first and ascending.
func (s Set) Ranges() iter.Seq[Range] {
	return func(yield func(Range) bool) {
		if s.v4.spansApartFrom(nil, func(r span[ipv4]) bool { return yield(Range{r.First.IP(), r.Last.IP()}) }) {
			s.v6.all(func(r span[ipv6]) bool { return yield(Range{r.First.IP(), r.Last.IP()}) })
		}
	}
}

// Prefixes returns the fewest CIDRs that hold exactly the range, ascending. A
// range between two IPv4-mapped addresses is IPv4. There are none if the range
// runs backwards, mixes families, or has an end that is zero or zoned.
func (r Range) Prefixes() []netip.Prefix {
	first, last := r.First.Unmap(), r.Last.Unmap()
	switch {
	case r.First.Zone() != "" || r.Last.Zone() != "":
	case first.Is4() && last.Is4() && !last.Less(first):
		return span[ipv4]{First: ipnum.From4(first), Last: ipnum.From4(last)}.AppendPrefixes(nil)
	case first.Is6() && !r.Last.Less(first):
		all := span[ipv6]{First: ipnum.From6(first), Last: ipnum.From6(r.Last)}.AppendPrefixes(nil)
		// These would read as IPv4, of which an IPv6 range has none.
		return slices.DeleteFunc(all, func(p netip.Prefix) bool { return p.Addr().Is4In6() })
	}
	return nil
}

// String returns the range as "192.0.2.10-192.0.2.20".
func (r Range) String() string { return r.First.String() + "-" + r.Last.String() }
