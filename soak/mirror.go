//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// mirror follows the kernel's own announcements of changes to nftables, and so
// sees every state that was ever in force, however briefly.
type mirror struct {
	conn  *netlink.Conn
	edges map[edge]bool

	mu       sync.Mutex
	admitted addresses // replaced, and never modified
	commits  int
}

// edge is where an interval starts, or the first address after it.
type edge struct {
	addr netip.Addr
	rise int // 1 for a start, and -1 for an end
}

// newMirror must be called while the namespace has no sets.
func newMirror() (*mirror, error) {
	conn, err := netlink.Dial(unix.NETLINK_NETFILTER, &netlink.Config{Groups: 1 << (unix.NFNLGRP_NFTABLES - 1)})
	if err != nil {
		return nil, err
	}
	return &mirror{conn: conn, edges: make(map[edge]bool)}, conn.SetReadBuffer(256 << 20)
}

// follow calls judge with the admitted addresses after each transaction.
func (m *mirror) follow(ctx context.Context, judge func(addresses) error) error {
	defer context.AfterFunc(ctx, func() { _ = m.conn.Close() })()
	for {
		messages, err := m.conn.Receive()
		if err != nil {
			return fmt.Errorf("following the kernel: %w", err)
		}
		for _, message := range messages {
			switch kind := message.Header.Type & 0xff; kind {
			case unix.NFT_MSG_NEWSETELEM, unix.NFT_MSG_DELSETELEM:
				err = m.change(message.Data[4:], kind == unix.NFT_MSG_NEWSETELEM)
			case unix.NFT_MSG_DELTABLE, unix.NFT_MSG_DELCHAIN, unix.NFT_MSG_DELRULE, unix.NFT_MSG_DELSET:
				err = errors.New("a part of the guard was deleted")
			case unix.NFT_MSG_NEWGEN:
				err = m.commit(judge)
			}
			if err != nil {
				return err
			}
		}
	}
}

func (m *mirror) change(data []byte, added bool) error {
	for _, element := range attributes(data, unix.NFTA_SET_ELEM_LIST_ELEMENTS, unix.NFTA_LIST_ELEM) {
		addr, ok := netip.AddrFromSlice(slices.Concat(attributes(element, unix.NFTA_SET_ELEM_KEY, unix.NFTA_DATA_VALUE)...))
		if !ok {
			return fmt.Errorf("the kernel announced an element with no address: %x", element)
		}
		e := edge{addr, 1}
		if flags := attributes(element, unix.NFTA_SET_ELEM_FLAGS); len(flags) > 0 && flags[0][3]&unix.NFT_SET_ELEM_INTERVAL_END != 0 {
			e.rise = -1
		}
		if added {
			m.edges[e] = true
		} else {
			delete(m.edges, e)
		}
	}
	return nil
}

// attributes returns the netlink attributes at the end of a path of nested types.
func attributes(data []byte, path ...uint16) (found [][]byte) {
	if len(path) == 0 {
		return [][]byte{data}
	}
	all, _ := netlink.UnmarshalAttributes(data) // what is missed here differs from nft list
	for _, a := range all {
		if a.Type&^netlink.Nested == path[0] {
			found = append(found, attributes(a.Data, path[1:]...)...)
		}
	}
	return found
}

func (m *mirror) commit(judge func(addresses) error) error {
	edges := slices.SortedFunc(maps.Keys(m.edges), func(a, b edge) int { return cmp.Or(a.addr.Compare(b.addr), a.rise-b.rise) })
	admitted := make(addresses, len(edges))
	for i, e := range edges {
		if e.rise < 0 {
			continue
		}
		if i+1 == len(edges) || edges[i+1].rise > 0 {
			return fmt.Errorf("a hole: the interval from %s has no end", e.addr)
		}
		if err := admitted.addRange(e.addr, edges[i+1].addr.Prev()); err != nil {
			return err
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.admitted = admitted
	m.commits++
	return judge(admitted)
}

// state returns the admitted addresses, and how many transactions led to them.
func (m *mirror) state() (addresses, int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.admitted, m.commits
}

func (set addresses) addRange(first, last netip.Addr) error {
	for addr, n := first, 0; addr.IsValid() && !last.Less(addr); addr, n = addr.Next(), n+1 {
		if n > poolSize {
			return fmt.Errorf("a hole: all of %s-%s is admitted", first, last)
		}
		set[addr] = true
	}
	return nil
}

// judgeAgain calls judge with the admitted addresses, which stay so meanwhile.
func (m *mirror) judgeAgain(judge func(addresses) error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return judge(m.admitted)
}
