//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	kernel "github.com/google/nftables"
	"github.com/ti-mo/conntrack"

	"github.com/cidrwatch/cidrwatch/setutil"
)

// inUse returns the addresses that have a connection on a guarded port. Conntrack and the
// policies each keep a record of those, and either can be flushed.
func (o options) inUse(context.Context) (setutil.Set, error) {
	tracked, trackedErr := o.trackedServers()
	remembered, err := rememberedServers()
	return tracked.Union(remembered), errors.Join(trackedErr, err)
}

// rememberedServers reads the sets in which a policy with LetFinish keeps its connections.
func rememberedServers() (setutil.Set, error) {
	conn := new(kernel.Conn)
	sets, err := conn.GetSets(&kernel.Table{Family: kernel.TableFamilyINet, Name: tableName})
	if err != nil {
		return setutil.Set{}, fmt.Errorf("listing the sets: %w", err)
	}
	sets = slices.DeleteFunc(sets, func(s *kernel.Set) bool { return !strings.Contains(s.Name, "/connections/") })
	if !slices.ContainsFunc(sets, func(s *kernel.Set) bool { return strings.HasPrefix(s.Name, hostName+"/") }) {
		return setutil.Set{}, errors.New("the rules have yet to be repaired")
	}
	var servers []netip.Prefix
	for _, set := range slices.Repeat(sets, 2) { // a listing can skip an element when others expire during it
		elements, err := conn.GetSetElements(set)
		if err != nil {
			return setutil.Set{}, fmt.Errorf("listing %s: %w", set.Name, err)
		}
		for _, e := range elements {
			size := max(len(e.Key)-8, 0) / 2 // the client, the server, and two ports of four bytes
			if addr, ok := netip.AddrFromSlice(e.Key[size : 2*size]); ok {
				servers = append(servers, netip.PrefixFrom(addr, addr.BitLen()))
			}
		}
	}
	return setutil.Of(servers...), nil
}

func (o options) trackedServers() (setutil.Set, error) {
	conn, err := conntrack.Dial(nil)
	if err != nil {
		return setutil.Set{}, fmt.Errorf("opening conntrack: %w", err)
	}
	defer func() { _ = conn.Close() }()
	flows, err := conn.Dump(nil)
	if err != nil {
		return setutil.Set{}, fmt.Errorf("listing conntrack: %w", err)
	}
	var servers []netip.Prefix
	for _, flow := range flows {
		// NAT makes the directions differ, and conntrack may have seen the server's packet first.
		for _, way := range []conntrack.Tuple{flow.TupleOrig, flow.TupleReply} {
			if addr := way.IP.DestinationAddress; o.guard.Contains(way.Proto.DestinationPort) {
				servers = append(servers, netip.PrefixFrom(addr, addr.BitLen()))
			}
			if addr := way.IP.SourceAddress; o.guard.Contains(way.Proto.SourcePort) {
				servers = append(servers, netip.PrefixFrom(addr, addr.BitLen()))
			}
		}
	}
	return setutil.Of(servers...), nil
}
