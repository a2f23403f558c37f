// Package ipnum does arithmetic on IP addresses and ranges of them, as integers.
package ipnum

import (
	"encoding/binary"
	"math/big"
	"math/bits"
	"net/netip"
	"slices"
)

// Half is half an address. Go compiles generic code once for each integer
// type, with no indirect calls, so writing an address as two halves gives each
// family its own machine code from one source. The hottest methods ask whether
// ^H(0) == 0xffff, which is a constant there, and treat IPv4 as one word.
type Half interface{ V4 | V6 }

// V4 is half an IPv4 address.
type V4 = uint16

// V6 is half an IPv6 address.
type V6 = uint64

// Addr is an address, or a number of addresses, as an integer that wraps round.
type Addr[H Half] struct{ Lo, Hi H }

// AddrBits returns 32 or 128.
func AddrBits[H Half]() int { return 2 * bits.Len64(uint64(^H(0))) }

// LastAddr returns the family's highest address.
func LastAddr[H Half]() Addr[H] { return Addr[H]{^H(0), ^H(0)} }

// From4 converts an IPv4 address, mapped or not.
func From4(ip netip.Addr) Addr[V4] {
	b := ip.As4()
	return FromWord(binary.BigEndian.Uint32(b[:]))
}

// FromWord converts an IPv4 address that is a number.
func FromWord(v uint32) Addr[V4] { return Addr[V4]{Lo: V4(v), Hi: V4(v >> 16)} }

// From6 converts an IPv6 address.
func From6(ip netip.Addr) Addr[V6] {
	b := ip.AsSlice() // As16 copies the array, which stalls the processor
	return Addr[V6]{Lo: binary.BigEndian.Uint64(b[8:]), Hi: binary.BigEndian.Uint64(b)}
}

// IP converts a back.
func (a Addr[H]) IP() netip.Addr {
	if AddrBits[H]() == 32 {
		return a.ip4()
	}
	return a.ip6()
}

func (a Addr[H]) ip4() netip.Addr {
	var b [4]byte
	binary.BigEndian.PutUint32(b[:], uint32(a.Hi)<<16|uint32(a.Lo))
	return netip.AddrFrom4(b)
}

func (a Addr[H]) ip6() netip.Addr {
	var b [16]byte
	binary.BigEndian.PutUint64(b[:8], uint64(a.Hi))
	binary.BigEndian.PutUint64(b[8:], uint64(a.Lo))
	return netip.AddrFrom16(b)
}

// Below returns 1 if a < b and 0 if not, without a branch to mispredict.
func (a Addr[H]) Below(b Addr[H]) int {
	if ^H(0) == 0xffff {
		return int((uint64(uint32(a.Lo)|uint32(a.Hi)<<16) - uint64(uint32(b.Lo)|uint32(b.Hi)<<16)) >> 63)
	}
	_, borrow := bits.Sub64(uint64(a.Lo), uint64(b.Lo), 0)
	_, borrow = bits.Sub64(uint64(a.Hi), uint64(b.Hi), borrow)
	return int(borrow)
}

// Less reports whether a < b.
func (a Addr[H]) Less(b Addr[H]) bool { return a.Below(b) != 0 }

// ApartFrom reports whether a+1 < b, so that there is a gap between them.
func (a Addr[H]) ApartFrom(b Addr[H]) bool {
	if ^H(0) == 0xffff {
		return (uint64(a.Lo)|uint64(a.Hi)<<16)+1 < uint64(b.Lo)|uint64(b.Hi)<<16
	}
	lo, borrow := bits.Sub64(uint64(b.Lo), uint64(a.Lo), 0)
	hi, borrow := bits.Sub64(uint64(b.Hi), uint64(a.Hi), borrow)
	return borrow == 0 && hi|lo>>1 != 0
}

// Plus returns a + b.
func (a Addr[H]) Plus(b Addr[H]) Addr[H] {
	sum := Addr[H]{a.Lo + b.Lo, a.Hi + b.Hi}
	if sum.Lo < a.Lo {
		sum.Hi++
	}
	return sum
}

// Minus returns a - b.
func (a Addr[H]) Minus(b Addr[H]) Addr[H] {
	diff := Addr[H]{a.Lo - b.Lo, a.Hi - b.Hi}
	if a.Lo < b.Lo {
		diff.Hi--
	}
	return diff
}

// Next returns a + 1.
func (a Addr[H]) Next() Addr[H] { return a.Plus(Addr[H]{Lo: 1}) }

// Prev returns a - 1.
func (a Addr[H]) Prev() Addr[H] { return a.Minus(Addr[H]{Lo: 1}) }

// Or returns a | b.
func (a Addr[H]) Or(b Addr[H]) Addr[H] { return Addr[H]{a.Lo | b.Lo, a.Hi | b.Hi} }

// Xor returns a ^ b.
func (a Addr[H]) Xor(b Addr[H]) Addr[H] { return Addr[H]{a.Lo ^ b.Lo, a.Hi ^ b.Hi} }

func (a Addr[H]) andNot(b Addr[H]) Addr[H] { return Addr[H]{a.Lo &^ b.Lo, a.Hi &^ b.Hi} }

// lowBits returns the number whose n lowest bits are set.
func lowBits[H Half](n int) Addr[H] {
	return Addr[H]{Lo: 1<<uint(n) - 1, Hi: ^H(0) >> uint(AddrBits[H]()-n)}
}

// BitLen returns how many bits it takes to write a.
func (a Addr[H]) BitLen() int {
	if a.Hi != 0 {
		return AddrBits[H]()/2 + bits.Len64(uint64(a.Hi))
	}
	return bits.Len64(uint64(a.Lo))
}

func (a Addr[H]) onesCount() int {
	return bits.OnesCount64(uint64(a.Hi)) + bits.OnesCount64(uint64(a.Lo))
}

// TrailingZeros returns how many of the lowest bits are zero.
func (a Addr[H]) TrailingZeros() int { return a.Prev().andNot(a).BitLen() }

// BigInt returns a as a number.
func (a Addr[H]) BigInt() *big.Int { return new(big.Int).SetBytes(a.IP().AsSlice()) }

// shifted returns the low 64 bits of a >> n.
func (a Addr[H]) shifted(n int) uint64 {
	switch {
	case ^H(0) == 0xffff:
		return uint64(uint32(a.Lo)|uint32(a.Hi)<<16) >> (n & 63)
	case n >= 64:
		return uint64(a.Hi) >> (n & 63)
	}
	return uint64(a.Lo)>>(n&63) | uint64(a.Hi)<<1<<(^n&63)
}

// StepsFrom returns (a-start) >> shift, or 0 if a < start, or the largest number
// if it does not fit.
func (a Addr[H]) StepsFrom(start Addr[H], shift int) uint64 {
	if ^H(0) == 0xffff {
		return uint64(max(int64(uint32(a.Lo)|uint32(a.Hi)<<16)-int64(uint32(start.Lo)|uint32(start.Hi)<<16), 0)) >> (shift & 63)
	}
	lo, borrow := bits.Sub64(uint64(a.Lo), uint64(start.Lo), 0)
	hi, borrow := bits.Sub64(uint64(a.Hi), uint64(start.Hi), borrow)
	return (lo>>uint(shift) | hi<<uint(64-shift) | hi>>uint(shift-64) | -min(hi>>uint(shift), 1)) & (borrow - 1)
}

// Float returns a, rounded.
func (a Addr[H]) Float() float64 { return float64(a.Hi)*(float64(^H(0))+1) + float64(a.Lo) }

// Span is the addresses from first to last, both included.
type Span[H Half] struct{ First, Last Addr[H] }

// Block returns the CIDR that holds a and has that many host bits.
func Block[H Half](a Addr[H], hostBits int) Span[H] {
	m := lowBits[H](hostBits)
	return Span[H]{Addr[H]{a.Lo &^ m.Lo, a.Hi &^ m.Hi}, Addr[H]{a.Lo | m.Lo, a.Hi | m.Hi}}
}

// Size is the number of addresses, which wraps round to 0 for a whole family.
func (s Span[H]) Size() Addr[H] { return s.Last.Minus(s.First).Next() }

// Reaches reports whether s ends no earlier than just before a, so that a
// later span that starts at a would join it.
func (s Span[H]) Reaches(a Addr[H]) bool { return !s.Last.ApartFrom(a) }

// Enclosing returns the smallest CIDR that holds s.
func (s Span[H]) Enclosing() Span[H] { return Block(s.First, s.First.Xor(s.Last).BitLen()) }

// isCIDR reports whether s is exactly one CIDR.
func (s Span[H]) isCIDR() bool {
	host := s.First.Xor(s.Last)
	return host.Or(s.Last) == s.Last && host.Next().andNot(host) == host.Next()
}

// FirstCIDR returns the largest CIDR that starts where s does and lies in it.
func (s Span[H]) FirstCIDR() Span[H] {
	if s.First == s.Last || s.isCIDR() {
		return s
	}
	return Block(s.First, min(s.First.TrailingZeros(), s.Size().BitLen()-1))
}

// CIDRCount returns how many CIDRs it takes to write s. They grow towards the
// middle of the enclosing CIDR and shrink after it, one for each bit set in
// the size of either side.
func (s Span[H]) CIDRCount() int {
	if s.isCIDR() {
		return 1
	}
	middle := Block(s.Last, s.First.Xor(s.Last).BitLen()-1).First
	return middle.Minus(s.First).onesCount() + s.Last.Minus(middle).Next().onesCount()
}

// CIDRs yields the fewest CIDRs that make up s, in order.
func (s Span[H]) CIDRs(yield func(Span[H]) bool) {
	for {
		cidr := s.FirstCIDR()
		if !yield(cidr) || cidr.Last == s.Last {
			return
		}
		s.First = cidr.Last.Next()
	}
}

// Prefix converts a span that is one CIDR.
func (s Span[H]) Prefix() netip.Prefix {
	return netip.PrefixFrom(s.First.IP(), AddrBits[H]()-s.First.Xor(s.Last).BitLen())
}

// AppendPrefixes appends the CIDRs of s to dst.
func (s Span[H]) AppendPrefixes(dst []netip.Prefix) []netip.Prefix {
	for cidr := range s.CIDRs {
		dst = append(dst, cidr.Prefix())
	}
	return dst
}

// AppendPrefixes appends the CIDRs of each span to dst.
func AppendPrefixes[H Half](dst []netip.Prefix, spans []Span[H]) []netip.Prefix {
	for _, s := range spans {
		switch {
		case s.First != s.Last:
			dst = s.AppendPrefixes(dst)
		case AddrBits[H]() == 32: // single addresses are the bulk of large sets, and these calls inline
			dst = append(dst, netip.PrefixFrom(s.First.ip4(), 32))
		default:
			dst = append(dst, netip.PrefixFrom(s.First.ip6(), 128))
		}
	}
	return dst
}

// Search returns the index of the first of the sorted spans that ends at or
// after a, or of the last if none does. There must be at least one span.
func Search[H Half](spans []Span[H], a Addr[H]) int {
	i, n := 0, len(spans)
	if n > 8 { // find the right quarter with loads that wait for memory together
		quarter := (n + 3) >> 2
		i = quarter*(spans[quarter-1].Last.Below(a)+spans[2*quarter-1].Last.Below(a)) +
			(n-3*quarter)*spans[n-quarter-1].Last.Below(a)
		n = quarter
	}
	for ; n > 1; n -= n >> 1 {
		i += n >> 1 & -spans[i+n>>1-1].Last.Below(a)
	}
	return i
}

// AppendDoubling doubles a full slice, where append would copy a long list five
// times over.
func AppendDoubling[H Half](spans []Span[H], s Span[H]) []Span[H] {
	if len(spans) == cap(spans) {
		spans = slices.Grow(spans, len(spans))
	}
	return append(spans, s)
}
