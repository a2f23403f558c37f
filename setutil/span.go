package setutil

import "net/netip"

// span is the addresses from first to last, both included.
type span[H half] struct{ first, last addr[H] }

// block returns the CIDR that holds a and has that many host bits.
func block[H half](a addr[H], hostBits int) span[H] {
	m := lowBits[H](hostBits)
	return span[H]{addr[H]{a.lo &^ m.lo, a.hi &^ m.hi}, addr[H]{a.lo | m.lo, a.hi | m.hi}}
}

// size is the number of addresses, which wraps round to 0 for a whole family.
func (s span[H]) size() addr[H] { return s.last.minus(s.first).next() }

// reaches reports whether s ends no earlier than just before a, so that a
// later span that starts at a would join it.
func (s span[H]) reaches(a addr[H]) bool { return !s.last.apartFrom(a) }

// enclosing returns the smallest CIDR that holds s.
func (s span[H]) enclosing() span[H] { return block(s.first, s.first.xor(s.last).bitLen()) }

// isCIDR reports whether s is exactly one CIDR.
func (s span[H]) isCIDR() bool {
	host := s.first.xor(s.last)
	return host.or(s.last) == s.last && host.next().andNot(host) == host.next()
}

// firstCIDR returns the largest CIDR that starts where s does and lies in it.
func (s span[H]) firstCIDR() span[H] {
	if s.first == s.last || s.isCIDR() {
		return s
	}
	return block(s.first, min(s.first.trailingZeros(), s.size().bitLen()-1))
}

// cidrCount returns how many CIDRs it takes to write s. They grow towards the
// middle of the enclosing CIDR and shrink after it, one for each bit set in
// the size of either side.
func (s span[H]) cidrCount() int {
	if s.isCIDR() {
		return 1
	}
	middle := block(s.last, s.first.xor(s.last).bitLen()-1).first
	return middle.minus(s.first).onesCount() + s.last.minus(middle).next().onesCount()
}

// cidrs yields the fewest CIDRs that make up s, in order.
func (s span[H]) cidrs(yield func(span[H]) bool) {
	for {
		cidr := s.firstCIDR()
		if !yield(cidr) || cidr.last == s.last {
			return
		}
		s.first = cidr.last.next()
	}
}

// prefix converts a span that is one CIDR.
func (s span[H]) prefix() netip.Prefix {
	return netip.PrefixFrom(s.first.ip(), addrBits[H]()-s.first.xor(s.last).bitLen())
}

func (s span[H]) appendPrefixes(dst []netip.Prefix) []netip.Prefix {
	for cidr := range s.cidrs {
		dst = append(dst, cidr.prefix())
	}
	return dst
}

// appendPrefixes appends the CIDRs of each span to dst.
func appendPrefixes[H half](dst []netip.Prefix, spans []span[H]) []netip.Prefix {
	for _, s := range spans {
		switch {
		case s.first != s.last:
			dst = s.appendPrefixes(dst)
		case addrBits[H]() == 32: // single addresses are the bulk of large sets, and these calls inline
			dst = append(dst, netip.PrefixFrom(s.first.ip4(), 32))
		default:
			dst = append(dst, netip.PrefixFrom(s.first.ip6(), 128))
		}
	}
	return dst
}

// search returns the index of the first of the sorted spans that ends at or
// after a, or of the last if none does. There must be at least one span.
func search[H half](spans []span[H], a addr[H]) int {
	i, n := 0, len(spans)
	if n > 8 { // find the right quarter with loads that wait for memory together
		quarter := (n + 3) >> 2
		i = quarter*(spans[quarter-1].last.below(a)+spans[2*quarter-1].last.below(a)) +
			(n-3*quarter)*spans[n-quarter-1].last.below(a)
		n = quarter
	}
	for ; n > 1; n -= n >> 1 {
		i += n >> 1 & -spans[i+n>>1-1].last.below(a)
	}
	return i
}

// total sums up some spans, no two of which touch.
type total[H half] struct {
	cidrs int
	addrs addr[H]
}

func totalOf[H half](spans []span[H]) total[H] {
	var t total[H]
	hosts := 0
	for _, s := range spans {
		if s.first == s.last {
			hosts++
		} else {
			t = t.plus(total[H]{s.cidrCount(), s.size()})
		}
	}
	return t.plus(total[H]{hosts, addr[H]{lo: H(hosts)}})
}

func (t total[H]) plus(u total[H]) total[H] {
	return total[H]{t.cidrs + u.cidrs, t.addrs.plus(u.addrs)}
}

func (t total[H]) minus(u total[H]) total[H] {
	return total[H]{t.cidrs - u.cidrs, t.addrs.minus(u.addrs)}
}
