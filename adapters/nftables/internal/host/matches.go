//go:build linux

package host

import (
	"bytes"
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/cidrwatch/cidrwatch/adapters/nftables/internal/layout"
)

// condition is that a field is in one of some ranges or, if inverted, in none.
type condition struct {
	field    field
	inverted bool
	ranges   []element
}

// conditionsOf returns what a match of iptables asks of a packet's destination and port. It
// is not known if it may also test something that stands for those.
func conditionsOf(family byte, name string, info []byte) (conditions []condition, known bool) {
	daddr := daddr4
	if family == unix.NFPROTO_IPV6 {
		daddr = daddr6
	}
	address := func(at int) []byte { return info[at : at+int(daddr.size)] }
	ports := func(firstAt, lastAt int) element {
		key := func(at int) []byte { return layout.PortKey(binary.NativeEndian.Uint16(info[at:])) }
		return element{first: key(firstAt), last: key(lastAt)}
	}
	add := func(f field, inverted bool, ranges ...element) {
		conditions = append(conditions, condition{f, inverted, ranges})
	}
	switch {
	case (name == "tcp" || name == "udp") && len(info) >= 12:
		// struct xt_tcp or xt_udp: two source ports, two destination ports, and at last what to invert
		const invertDestination = 2 // XT_TCP_INV_DSTPT
		add(dport, info[map[string]int{"tcp": 11, "udp": 8}[name]]&invertDestination != 0, ports(4, 6))
	case name == "multiport" && len(info) >= 48:
		// struct xt_multiport_v1: which ports, a count, 15 ports, 15 flags for those that begin a range, and one to invert
		const sourcePorts = 0 // XT_MULTIPORT_SOURCE
		var ranges []element
		for i := 0; i < int(info[1]); i++ {
			first := i
			if info[32+i] != 0 {
				i++
			}
			ranges = append(ranges, ports(2+2*first, 2+2*i))
		}
		if info[0] != sourcePorts {
			add(dport, info[47] != 0, ranges...)
		}
	case name == "iprange" && len(info) > 64:
		// struct xt_iprange_mtinfo: two sources and two destinations of 16 bytes, and flags
		const destination, invertDestination = 0x02, 0x20 // IPRANGE_DST, IPRANGE_DST_INV
		if info[64]&destination != 0 {
			add(daddr, info[64]&invertDestination != 0, element{first: address(32), last: address(48)})
		}
	case name == "conntrack" && len(info) >= 162:
		// struct xt_conntrack_mtinfo3: four addresses with masks, two times, a protocol, four
		// ports, what to test, what to invert, states, statuses, and the ends of the ports' ranges
		const state, proto, source, destination, sourcePort, destinationPort, stateAlias = 1, 1 << 1, 1 << 2, 1 << 3, 1 << 8, 1 << 9, 1 << 13
		tested, inverted := short(info[146:]), short(info[148:])
		if tested&proto != 0 {
			add(protocol, inverted&proto != 0, element{first: []byte{byte(short(info[136:]))}, last: []byte{byte(short(info[136:]))}})
		}
		if tested&destination != 0 {
			add(daddr, inverted&destination != 0, addressesUnder(address(32), address(48), int(daddr.size)))
		}
		if tested&destinationPort != 0 {
			add(dport, inverted&destinationPort != 0, ports(140, 156))
		}
		return conditions, tested&^(state|proto|source|destination|sourcePort|destinationPort|stateAlias) == 0
	case name == "addrtype" && len(info) >= 8:
		// struct xt_addrtype_info_v1: the source's types, the destination's, and flags
		return nil, short(info[2:]) == 1<<unix.RTN_LOCAL && len(bytes.Trim(info[4:], "\x00")) == 0
	default:
		return nil, saysNothingOfWhere[name]
	}
	return conditions, true
}

var saysNothingOfWhere = map[string]bool{
	"comment": true, "state": true, "statistic": true, "limit": true, "hashlimit": true, "connlimit": true, "mac": true, "physdev": true, "time": true,
}
