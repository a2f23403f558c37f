//go:build linux

package guard

import (
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/cidrwatch/cidrwatch/adapters/nftables/internal/host"
	"github.com/cidrwatch/cidrwatch/adapters/nftables/internal/layout"
	"github.com/cidrwatch/cidrwatch/adapters/nftables/internal/netlink"
)

// With LetFinish, a guard remembers each connection that conntrack has called established,
// since conntrack's table can be flushed:
//
//	PREFIX connections/tcp/v4, ...   the client's address, the server's, and their ports
//
// It does so for as long after the last packet as conntrack does by default. Sets that are
// new start with the host's own TCP connections, which conntrack may have lost as well.
const (
	openTCPLasts = layout.ConnectionLasts
	othersLast   = 2 * time.Minute // UDP, and TCP that is opening or closing
)

func (g Guard) connectionSets(protocol byte) layout.Pair {
	return layout.PairAt(g.Prefix + "connections/" + ProtocolName(protocol))
}

// openConnections returns the keys of the host's guarded TCP connections, for each set that is
// about to be made. A UDP socket does not show whether it has had a reply.
func (g Guard) openConnections(ctx context.Context, ns netlink.Namespace, have, want layout.Layout) (map[string][]string, error) {
	const tcp = unix.IPPROTO_TCP
	seeds, sets := map[string][]string{}, g.connectionSets(tcp)
	isNew := func(set string) bool { return want.Sets[set].Kind.IsLearned() && !have.Sets[set].Kind.IsLearned() }
	if g.Traffic >= ForwardedFrom || !isNew(sets.V4) && !isNew(sets.V6) {
		return seeds, nil
	}
	sockets, err := host.Sockets(ctx, ns, tcp)
	for _, s := range sockets {
		client, server, otherRole := s.Local, s.Peer, host.Accepted
		if g.Traffic == Inbound {
			client, server, otherRole = s.Peer, s.Local, host.Dialed
		}
		set := sets.V6
		if server.Addr().Is4() {
			set = sets.V4
		}
		guarded := g.All || slices.ContainsFunc(g.Ports[tcp], func(r layout.PortRange) bool { return r.Contains(server.Port()) })
		// A seed that found its set full would fail its transaction, and there are two rounds.
		if guarded && isNew(set) && s.Role != otherRole && s.Role != host.Listening && !s.Connecting && len(seeds[set]) < layout.MaxFlows/2 {
			key := slices.Concat(client.Addr().AsSlice(), server.Addr().AsSlice(),
				layout.PortKey(client.Port()), []byte{0, 0}, layout.PortKey(server.Port()), []byte{0, 0})
			seeds[set] = append(seeds[set], string(key))
		}
	}
	return seeds, err
}

// asClientAsked stands in for a way, where the connection is to be named as its client knows it.
var asClientAsked = way{name: "asked"}

// letFinish returns rules that accept the packets of an open connection. A SYN is never one,
// though it has the addresses and ports of a connection that was not seen to close.
func (b builder) letFinish(w way) []rule {
	if !b.LetFinish {
		return nil
	}
	established := inState(expr.CtStateBitESTABLISHED)
	byProtocol := func(w way) (rules []rule) {
		for _, protocol := range Protocols {
			keep := b.keepConnection(protocol, w)
			known := append([]rule{join(established, keep)}, b.withConnection(protocol, w, inSet, keep)...)
			if w.name != asClientAsked.name { // after a flush, either end may be taken for the server
				known = append(known, b.withConnection(protocol, w.other(), inSet, accept)...)
			}
			rules = append(rules, b.byProtocol("finish/"+w.name, protocol, known))
		}
		return append(rules, join(established, accept))
	}
	translated := join(isDNAT, goTo(b.chain("finish/asked", byProtocol(asClientAsked)...)))
	return []rule{jump(b.chain("finish/"+w.name, append([]rule{join(isSYN, goOn), translated}, byProtocol(w)...)...))}
}

// keepConnection returns a verdict that remembers a packet's connection, and accepts it even
// if the set is full.
func (b builder) keepConnection(protocol byte, w way) rule {
	keep := func(name string, lasts time.Duration, first ...rule) rule {
		update := b.withConnection(protocol, w, func(set string) rule { return rememberFor(set, lasts) }, nil)
		return goTo(b.chain("finish/"+w.name+"/"+ProtocolName(protocol)+name, append(append(first, update...), accept)...))
	}
	briefly := keep("/brief", othersLast)
	if protocol != unix.IPPROTO_TCP {
		return briefly
	}
	// The last ACK looks like any other, but conntrack knows that it is about to forget.
	endsSoon := join(inState(expr.CtStateBitESTABLISHED), conntrack(expr.CtKeyEXPIRATION),
		encode(&expr.Byteorder{SourceRegister: 1, DestRegister: 1, Op: expr.ByteorderHton, Len: 4, Size: 4}),
		compare(expr.CmpOpLte, binary.BigEndian.AppendUint32(nil, uint32(othersLast.Milliseconds()))...))
	return keep("/long", openTCPLasts, join(endsSoon, briefly), join(isTCP, transportHeader(13, 1), hasAnyBit(fin|rst), briefly))
}

// withConnection returns a rule for each family, which loads the connection of a packet that
// goes the given way, uses the family's set, and does action.
func (b builder) withConnection(protocol byte, w way, use func(set string) rule, action rule) []rule {
	sets := b.connectionSets(protocol)
	b.Sets[sets.V4], b.Sets[sets.V6] = layout.Set{Kind: layout.IPv4Connections}, layout.Set{Kind: layout.IPv6Connections}
	v4, v6 := join(isIPv4, w.flow(12, 4, unix.NFT_REG32_01, unix.NFT_REG32_02, unix.NFT_REG32_03)), join(isIPv6, w.flow(8, 16, unix.NFT_REG_2, unix.NFT_REG_3, unix.NFT_REG32_09))
	if w.name == asClientAsked.name {
		v4 = join(isProtocol(protocol), tracked(0, unix.NFT_CT_SRC_IP), trackedInto(unix.NFT_REG32_01, 0, unix.NFT_CT_DST_IP),
			trackedInto(unix.NFT_REG32_02, 0, unix.NFT_CT_PROTO_SRC), trackedInto(unix.NFT_REG32_03, 0, unix.NFT_CT_PROTO_DST))
		v6 = join(isProtocol(protocol), tracked(0, unix.NFT_CT_SRC_IP6), trackedInto(unix.NFT_REG_2, 0, unix.NFT_CT_DST_IP6),
			trackedInto(unix.NFT_REG_3, 0, unix.NFT_CT_PROTO_SRC), trackedInto(unix.NFT_REG32_09, 0, unix.NFT_CT_PROTO_DST))
	}
	return []rule{join(v4, use(sets.V4), action), join(v6, use(sets.V6), action)}
}

// flow loads the client's address into register 1, and into the others the server's, the
// client's port and the server's port.
func (w way) flow(sourceAt, size, server, clientPort, serverPort uint32) rule {
	clientAt, serverAt, clientPortAt, serverPortAt := sourceAt, sourceAt+size, uint32(0), uint32(2)
	if w.name == reply.name {
		clientAt, serverAt, clientPortAt, serverPortAt = serverAt, clientAt, serverPortAt, clientPortAt
	}
	return join(networkHeader(clientAt, size),
		encode(&expr.Payload{DestRegister: server, Base: expr.PayloadBaseNetworkHeader, Offset: serverAt, Len: size}),
		encode(&expr.Payload{DestRegister: clientPort, Base: expr.PayloadBaseTransportHeader, Offset: clientPortAt, Len: 2}),
		encode(&expr.Payload{DestRegister: serverPort, Base: expr.PayloadBaseTransportHeader, Offset: serverPortAt, Len: 2}))
}
