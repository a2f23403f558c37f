//go:build linux

package nftables

import (
	"bytes"
	"net/netip"
	"slices"

	nft "github.com/google/nftables"

	"github.com/cidrwatch/cidrwatch/setutil"
)

// encode returns the kernel's form of the prefixes. Each is an element for its
// first address and one for the address after its last, if there is one.
func encode(prefixes []netip.Prefix) []nft.SetElement {
	elements := make([]nft.SetElement, 0, 2*len(prefixes))
	for _, p := range prefixes {
		elements = append(elements, nft.SetElement{Key: p.Addr().AsSlice()})
		if end := lastOf(p).Next(); end.IsValid() {
			elements = append(elements, nft.SetElement{Key: end.AsSlice(), IntervalEnd: true})
		}
	}
	return elements
}

// decode returns the addresses that the elements of one set admit, and whether
// encode gives just those elements for them. It sorts the elements.
func decode(elements []nft.SetElement) (set setutil.Set, regular bool) {
	slices.SortFunc(elements, compareElements)
	var prefixes []netip.Prefix
	for i, e := range elements {
		first, ok := netip.AddrFromSlice(e.Key)
		if !ok || e.IntervalEnd {
			continue
		}
		last := lastOf(netip.PrefixFrom(first, 0))
		if i+1 < len(elements) {
			end, _ := netip.AddrFromSlice(elements[i+1].Key)
			last = end.Prev()
		}
		prefixes = append(prefixes, setutil.Range{First: first, Last: last}.Prefixes()...)
	}
	set = setutil.Of(prefixes...)
	return set, slices.CompareFunc(elements, encode(set.Prefixes()), compareElements) == 0
}

// compareElements orders by address. Where two intervals touch, the end of one
// comes before the start of the other.
func compareElements(a, b nft.SetElement) int {
	switch order := bytes.Compare(a.Key, b.Key); {
	case order != 0 || a.IntervalEnd == b.IntervalEnd:
		return order
	case a.IntervalEnd:
		return -1
	default:
		return 1
	}
}

func lastOf(p netip.Prefix) netip.Addr {
	b := p.Addr().AsSlice()
	for i := range b {
		b[i] |= 0xff >> max(p.Bits()-8*i, 0)
	}
	last, _ := netip.AddrFromSlice(b)
	return last
}
