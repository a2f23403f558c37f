//go:build linux

package host

import (
	"bytes"
	"context"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cidrwatch/cidrwatch/adapters/nftables/internal/netlink"
)

// element is an entry in a set or map of any type: the keys from first to last, and a map's
// value or the chain that it leads to.
type element struct {
	first, last, value []byte
	chain              string
}

// readElements returns the entries of a set, in the order of their keys.
func readElements(ctx context.Context, s *netlink.Socket, family byte, table, set string) (elements []element, err error) {
	const keyEnd = 10 // NFTA_SET_ELEM_KEY_END, which a range of concatenated keys has
	messages, err := s.Objects(ctx, netlink.NoLimit, family, unix.NFT_MSG_GETSETELEM,
		netlink.String(netlink.TableAttr, table), netlink.String(unix.NFTA_SET_ELEM_LIST_SET, set))
	var ends [][]byte // of the other ranges, each of which is an element of its own, just past the range
	for _, m := range messages {
		for _, item := range m.Nested(unix.NFTA_SET_ELEM_LIST_ELEMENTS) {
			a := netlink.Parse(item.Data)
			data := func(kind uint16) []byte { return a.Nested(kind).Get(unix.NFTA_DATA_VALUE) }
			if a.Number(unix.NFTA_SET_ELEM_FLAGS)&unix.NFT_SET_ELEM_INTERVAL_END != 0 {
				ends = append(ends, data(unix.NFTA_SET_ELEM_KEY))
			} else {
				elements = append(elements, element{data(unix.NFTA_SET_ELEM_KEY), data(keyEnd), data(unix.NFTA_SET_ELEM_DATA), chainIn(a.Nested(unix.NFTA_SET_ELEM_DATA))})
			}
		}
	}
	slices.SortFunc(ends, bytes.Compare)
	slices.SortFunc(elements, func(a, b element) int { return bytes.Compare(a.first, b.first) })
	for i := range elements {
		e := &elements[i]
		next, isEnd := slices.BinarySearchFunc(ends, e.first, bytes.Compare)
		if isEnd {
			next++
		}
		switch {
		case e.last != nil:
		case len(ends) == 0 && len(elements) == 1 && len(bytes.Trim(e.first, "\x00")) == 0: // the range of all keys has no end
			e.last = bytes.Repeat([]byte{0xff}, len(e.first))
		case len(ends) == 0 || len(e.first) == 0:
			e.last = e.first
		case next == len(ends):
			e.last = bytes.Repeat([]byte{0xff}, len(e.first))
		default:
			e.last = keyBefore(ends[next])
		}
	}
	return elements, err
}

func keyBefore(key []byte) []byte {
	before := bytes.Clone(key)
	for i := range slices.Backward(before) {
		if before[i]--; before[i] != 0xff {
			break
		}
	}
	return before
}

// chainIn returns the chain to which some data jumps or goes, if it is such a verdict.
func chainIn(data netlink.Attrs) string {
	return data.Nested(unix.NFTA_DATA_VERDICT).Text(unix.NFTA_VERDICT_CHAIN)
}
