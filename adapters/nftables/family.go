//go:build linux

package nftables

import (
	"fmt"
	"net/netip"
	"slices"

	nft "github.com/google/nftables"
	"github.com/juju/errors"
	"golang.org/x/sys/unix"

	"github.com/cidrwatch/cidrwatch/setutil"
)

// prefixesPerMessage keeps a list of elements within the 16-bit length of a
// netlink attribute. The library lets a longer one wrap round without an error,
// and the kernel then stores a part of it, whose last interval may have no end.
const prefixesPerMessage = 512

// family is the kernel's set for IPv4 or for IPv6.
type family struct {
	set          *nft.Set
	of           func(setutil.Set) setutil.Set // takes this family's part
	protocol     byte
	sourceOffset uint32 // of the source address in a packet's header
}

func newFamilies(table *nft.Table, name string) []family {
	// Without an ID, the library takes one from a counter that has no lock.
	return []family{{
		set:          &nft.Set{Table: table, ID: 4, Name: name + "_v4", KeyType: nft.TypeIPAddr, Interval: true},
		of:           setutil.Set.IPv4,
		protocol:     unix.NFPROTO_IPV4,
		sourceOffset: 12,
	}, {
		set:          &nft.Set{Table: table, ID: 6, Name: name + "_v6", KeyType: nft.TypeIP6Addr, Interval: true},
		of:           setutil.Set.IPv6,
		protocol:     unix.NFPROTO_IPV6,
		sourceOffset: 8,
	}}
}

// exists reports whether the set is there. One that cannot serve is an error.
func (f family) exists(conn *nft.Conn) (bool, error) {
	set, err := conn.GetSetByName(f.set.Table, f.set.Name)
	switch {
	case errors.Is(err, unix.ENOENT):
		return false, nil
	case err != nil:
		return false, errors.Annotatef(err, "reading set %s", f.set.Name)
	case set.KeyType.Name != f.set.KeyType.Name || !set.Interval || set.IsMap || set.Constant || set.HasTimeout:
		return false, fmt.Errorf("set %s must have type %s and only the flag interval", f.set.Name, f.set.KeyType.Name)
	}
	return true, nil
}

// update adds to the transaction what turns have into want. With afresh it does
// not rely on have.
func (f family) update(conn *nft.Conn, have, want setutil.Set, afresh bool) error {
	if afresh || want.IsEmpty() && !have.IsEmpty() {
		conn.FlushSet(f.set)
		have = setutil.Set{}
	}
	// The kernel refuses overlaps even within a transaction, so removals go first.
	added, removed := want.DiffFrom(have)
	if err := f.send(conn.SetDeleteElements, removed); err != nil {
		return err
	}
	return f.send(conn.SetAddElements, added)
}

func (f family) send(queue func(*nft.Set, []nft.SetElement) error, prefixes []netip.Prefix) error {
	for part := range slices.Chunk(prefixes, prefixesPerMessage) {
		if err := queue(f.set, encode(part)); err != nil {
			return errors.Annotatef(err, "encoding set %s", f.set.Name)
		}
	}
	return nil
}
