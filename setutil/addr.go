package setutil

import (
	"encoding/binary"
	"math/big"
	"math/bits"
	"net/netip"
)

// half is half an address. Go compiles generic code once for each integer
// type, with no indirect calls, so writing an address as two halves gives each
// family its own machine code from one source. The hottest methods ask whether
// ^H(0) == 0xffff, which is a constant there, and treat IPv4 as one word.
type half interface{ ipv4 | ipv6 }

type (
	ipv4 = uint16
	ipv6 = uint64
)

// addr is an address, or a number of addresses, as an integer that wraps round.
type addr[H half] struct{ lo, hi H }

func halfBits[H half]() int { return bits.Len64(uint64(^H(0))) }

// addrBits returns 32 or 128.
func addrBits[H half]() int { return 2 * bits.Len64(uint64(^H(0))) }

func lastAddr[H half]() addr[H] { return addr[H]{^H(0), ^H(0)} }

// addr4 converts an IPv4 address, mapped or not.
func addr4(ip netip.Addr) addr[ipv4] {
	b := ip.As4()
	return addrFromWord(binary.BigEndian.Uint32(b[:]))
}

func addrFromWord(v uint32) addr[ipv4] { return addr[ipv4]{lo: ipv4(v), hi: ipv4(v >> 16)} }

// addr6 converts an IPv6 address.
func addr6(ip netip.Addr) addr[ipv6] {
	b := ip.AsSlice() // As16 copies the array, which stalls the processor
	return addr[ipv6]{lo: binary.BigEndian.Uint64(b[8:]), hi: binary.BigEndian.Uint64(b)}
}

func (a addr[H]) ip() netip.Addr {
	if addrBits[H]() == 32 {
		return a.ip4()
	}
	return a.ip6()
}

func (a addr[H]) ip4() netip.Addr {
	var b [4]byte
	binary.BigEndian.PutUint32(b[:], uint32(a.hi)<<16|uint32(a.lo))
	return netip.AddrFrom4(b)
}

func (a addr[H]) ip6() netip.Addr {
	var b [16]byte
	binary.BigEndian.PutUint64(b[:8], uint64(a.hi))
	binary.BigEndian.PutUint64(b[8:], uint64(a.lo))
	return netip.AddrFrom16(b)
}

// below returns 1 if a < b and 0 if not, without a branch to mispredict.
func (a addr[H]) below(b addr[H]) int {
	if ^H(0) == 0xffff {
		return int((uint64(uint32(a.lo)|uint32(a.hi)<<16) - uint64(uint32(b.lo)|uint32(b.hi)<<16)) >> 63)
	}
	_, borrow := bits.Sub64(uint64(a.lo), uint64(b.lo), 0)
	_, borrow = bits.Sub64(uint64(a.hi), uint64(b.hi), borrow)
	return int(borrow)
}

func (a addr[H]) less(b addr[H]) bool { return a.below(b) != 0 }

// apartFrom reports whether a+1 < b, so that there is a gap between them.
func (a addr[H]) apartFrom(b addr[H]) bool {
	if ^H(0) == 0xffff {
		return (uint64(a.lo)|uint64(a.hi)<<16)+1 < uint64(b.lo)|uint64(b.hi)<<16
	}
	lo, borrow := bits.Sub64(uint64(b.lo), uint64(a.lo), 0)
	hi, borrow := bits.Sub64(uint64(b.hi), uint64(a.hi), borrow)
	return borrow == 0 && hi|lo>>1 != 0
}

func (a addr[H]) plus(b addr[H]) addr[H] {
	sum := addr[H]{a.lo + b.lo, a.hi + b.hi}
	if sum.lo < a.lo {
		sum.hi++
	}
	return sum
}

func (a addr[H]) minus(b addr[H]) addr[H] {
	diff := addr[H]{a.lo - b.lo, a.hi - b.hi}
	if a.lo < b.lo {
		diff.hi--
	}
	return diff
}

func (a addr[H]) next() addr[H] { return a.plus(addr[H]{lo: 1}) }
func (a addr[H]) prev() addr[H] { return a.minus(addr[H]{lo: 1}) }

func (a addr[H]) or(b addr[H]) addr[H]     { return addr[H]{a.lo | b.lo, a.hi | b.hi} }
func (a addr[H]) xor(b addr[H]) addr[H]    { return addr[H]{a.lo ^ b.lo, a.hi ^ b.hi} }
func (a addr[H]) andNot(b addr[H]) addr[H] { return addr[H]{a.lo &^ b.lo, a.hi &^ b.hi} }

// lowBits returns the number whose n lowest bits are set.
func lowBits[H half](n int) addr[H] {
	return addr[H]{lo: 1<<uint(n) - 1, hi: ^H(0) >> uint(addrBits[H]()-n)}
}

func (a addr[H]) bitLen() int {
	if a.hi != 0 {
		return halfBits[H]() + bits.Len64(uint64(a.hi))
	}
	return bits.Len64(uint64(a.lo))
}

func (a addr[H]) onesCount() int {
	return bits.OnesCount64(uint64(a.hi)) + bits.OnesCount64(uint64(a.lo))
}

func (a addr[H]) trailingZeros() int { return a.prev().andNot(a).bitLen() }

func (a addr[H]) bigInt() *big.Int { return new(big.Int).SetBytes(a.ip().AsSlice()) }

// shifted returns the low 64 bits of a >> n.
func (a addr[H]) shifted(n int) uint64 {
	switch {
	case ^H(0) == 0xffff:
		return uint64(uint32(a.lo)|uint32(a.hi)<<16) >> (n & 63)
	case n >= 64:
		return uint64(a.hi) >> (n & 63)
	}
	return uint64(a.lo)>>(n&63) | uint64(a.hi)<<1<<(^n&63)
}

func (a addr[H]) float() float64 { return float64(a.hi)*(float64(^H(0))+1) + float64(a.lo) }
