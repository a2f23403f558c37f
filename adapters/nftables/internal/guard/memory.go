//go:build linux

package guard

import (
	"context"
	"slices"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/cidrwatch/cidrwatch/adapters/nftables/internal/host"
	"github.com/cidrwatch/cidrwatch/adapters/nftables/internal/layout"
	"github.com/cidrwatch/cidrwatch/adapters/nftables/internal/netlink"
)

// A guard whose ports may include those of clients keeps its own memory of who has served
// whom, since conntrack's is short and can be flushed. Rules add to it from the packets that
// were let through, and [Guard.Seeds] from the sockets that are older than the rules:
//
//	PREFIX listening/tcp, udp     the host's ports that have served
//	PREFIX dialing/tcp            those from which it has connected
//	PREFIX flows/tcp/v4, ...      a client's address, its server's, and the server's port
//
// No packet takes a port out, since one port can do both at once.

func (g Guard) listeningSet(protocol byte) string {
	return g.Prefix + "listening/" + ProtocolName(protocol)
}

func (g Guard) dialingSet() string { return g.Prefix + "dialing/tcp" }

func (g Guard) flowSets(protocol byte) layout.Pair {
	return layout.PairAt(g.Prefix + "flows/" + ProtocolName(protocol))
}

// listening adds the set of the host's ports that have served, and returns its name.
func (b builder) listening(protocol byte) string {
	kind := layout.LearnedPorts
	if protocol == unix.IPPROTO_UDP {
		kind = layout.RecentPorts // any socket that sends may come to be answered first
	}
	b.Sets[b.listeningSet(protocol)] = layout.Set{Kind: kind}
	return b.listeningSet(protocol)
}

func (b builder) dialing() string {
	b.Sets[b.dialingSet()] = layout.Set{Kind: layout.LearnedPorts}
	return b.dialingSet()
}

// withFlow returns a rule for each family, which loads the flow of a packet that goes the
// given way, and goes on with the family's set. The guard may have no use for flows.
func (b builder) withFlow(protocol byte, w way, rest func(set string) rule) []rule {
	if b.BothSides {
		return nil
	}
	sets := b.flowSets(protocol)
	b.Sets[sets.V4], b.Sets[sets.V6] = layout.Set{Kind: layout.RecentIPv4Flows}, layout.Set{Kind: layout.RecentIPv6Flows}
	key := func(sourceAt, size, second, third uint32) rule {
		clientAt, serverAt, portAt := sourceAt, sourceAt+size, uint32(2)
		if w.name == reply.name {
			clientAt, serverAt, portAt = serverAt, clientAt, 0
		}
		return join(networkHeader(clientAt, size),
			encode(&expr.Payload{DestRegister: second, Base: expr.PayloadBaseNetworkHeader, Offset: serverAt, Len: size}),
			encode(&expr.Payload{DestRegister: third, Base: expr.PayloadBaseTransportHeader, Offset: portAt, Len: 2}))
	}
	return []rule{
		join(isIPv4, key(12, 4, unix.NFT_REG32_01, unix.NFT_REG32_02), rest(sets.V4)),
		join(isIPv6, key(8, 16, unix.NFT_REG_2, unix.NFT_REG_3), rest(sets.V6)),
	}
}

// ifKnownFlow returns rules that do action if the packet goes the given way in a flow that is
// remembered. Its protocol must be known already.
func (b builder) ifKnownFlow(protocol byte, w way, action rule) []rule {
	return b.withFlow(protocol, w, func(set string) rule { return join(inSet(set), action) })
}

// keepKnownFlow returns rules that go on with such a packet, and keep its flow from being
// forgotten for as long as it is tried.
func (b builder) keepKnownFlow(protocol byte, w way) []rule {
	if b.BothSides {
		return nil
	}
	keep := b.chain("keep/"+ProtocolName(protocol)+"/"+w.name, b.withFlow(protocol, w, remember)...)
	return b.ifKnownFlow(protocol, w, goTo(keep))
}

// learnFlows returns rules that remember the flows of the packets that go one way.
func (b builder) learnFlows(protocol byte, w way) []rule {
	if !b.isWide(protocol) || b.BothSides {
		return nil
	}
	// The ports alone tell most flows, which would fill the sets.
	rules := []rule{join(isProtocol(protocol), w.ports(atLeast(firstEphemeralPort), below(firstUnprivilegedPort)), accept)}
	certain := sawOpening
	if protocol == unix.IPPROTO_UDP { // conntrack is wrong if it has met a known flow halfway
		rules, certain = append(rules, b.ifKnownFlow(protocol, w.other(), accept)...), nil
	}
	learn := b.chain("learn/"+ProtocolName(protocol)+"/"+w.name, append(rules, b.withFlow(protocol, w, remember)...)...)
	return []rule{join(certain, inDirection(w.direction), isProtocol(protocol), goTo(learn))}
}

// learnRouted adds the chain that learns from what the host routes.
func (b builder) learnRouted() {
	b.learn(hook{name: "forward", number: unix.NF_INET_FORWARD}, b.learnFlows(unix.IPPROTO_TCP, request),
		b.learnFlows(unix.IPPROTO_UDP, request), b.learnFlows(unix.IPPROTO_UDP, reply))
}

// learnOwn adds the chains that learn from the host's own packets, which arrive going one way.
func (b builder) learnOwn(arriving way) {
	const tcp, udp = unix.IPPROTO_TCP, unix.IPPROTO_UDP
	var ports []rule
	if b.isWide(tcp) {
		ports = append(ports, join(isSYNACK, sourcePort, remember(b.listening(tcp))))
		if b.Traffic == Outbound {
			ports = append(ports, join(isSYN, sourcePort, remember(b.dialing())))
		}
	}
	if b.isWide(udp) && b.Traffic == Inbound {
		set := b.listening(udp)
		ports = append(ports, join(inDirection(1), isUDP, sourcePort, remember(set)),
			join(inDirection(0), isUDP, sourcePort, inSet(set), destinationPort, atLeast(firstUnprivilegedPort), sourcePort, remember(set)))
	}
	b.learn(hook{name: "input", number: unix.NF_INET_LOCAL_IN}, b.learnFlows(udp, arriving))
	b.learn(hook{name: "output", number: unix.NF_INET_LOCAL_OUT}, ports, b.learnFlows(udp, arriving.other()))
}

// learn adds a chain just after those that judge, so that it sees nothing that they refuse.
func (b builder) learn(h hook, parts ...[]rule) {
	if rules := slices.Concat(parts...); len(rules) > 0 {
		h.priority = 1
		b.baseChain(h.name+"/learn", h, append(b.skipLoopback(h), rules...))
	}
}

// Seeds returns the keys, by set, that stand for the host's sockets in the guard's memory. There
// are none if that has been learning all along. If it may only have lapsed, there are just those of
// TCP: a UDP socket does not show its part, and the guess would overrule what has been learned.
func (g Guard) Seeds(ctx context.Context, ns netlink.Namespace, have, want layout.Layout) (map[string][]string, error) {
	seeds, err := g.openConnections(ctx, ns, have, want)
	if err != nil {
		return seeds, err
	}
	var protocols []byte
	switch {
	case g.Traffic >= ForwardedFrom:
	case g.hasMissedSome(have, want):
		protocols = Protocols
	case have.MayHaveLapsed && want.Sets[g.listeningSet(unix.IPPROTO_TCP)].Kind.IsLearned():
		protocols = []byte{unix.IPPROTO_TCP}
	}
	add := func(set string, key ...[]byte) {
		if _, ok := want.Sets[set]; ok {
			seeds[set] = append(seeds[set], string(slices.Concat(key...)))
		}
	}
	for _, protocol := range protocols {
		sockets, err := host.Sockets(ctx, ns, protocol)
		if err != nil {
			return seeds, err
		}
		hasListener := map[uint16]bool{}
		for _, s := range sockets {
			hasListener[s.Local.Port()] = hasListener[s.Local.Port()] || s.Role == host.Listening
		}
		for _, s := range sockets {
			port := layout.PortKey(s.Local.Port())
			mayServe, mayDial := s.Role != host.Dialed, s.Role == host.Dialed || s.Role == host.Unknown && !hasListener[s.Local.Port()]
			if protocol == unix.IPPROTO_UDP && s.Role == host.Unknown { // most are clients, on ports that the kernel chose
				mayServe = s.Local.Port() < firstEphemeralPort
			}
			if mayServe {
				add(g.listeningSet(protocol), port)
			}
			if mayDial && protocol == unix.IPPROTO_TCP {
				add(g.dialingSet(), port)
			} else if mayDial && g.Traffic == Outbound {
				set := g.flowSets(protocol).V6
				if s.Peer.Addr().Is4() {
					set = g.flowSets(protocol).V4
				}
				add(set, s.Local.Addr().AsSlice(), s.Peer.Addr().AsSlice(), layout.PortKey(s.Peer.Port()), []byte{0, 0})
			}
		}
	}
	return seeds, nil
}

func (g Guard) hasMissedSome(have, want layout.Layout) bool {
	const tcp, udp = unix.IPPROTO_TCP, unix.IPPROTO_UDP
	for _, name := range []string{g.listeningSet(tcp), g.listeningSet(udp), g.dialingSet(), g.flowSets(udp).V4, g.flowSets(udp).V6} {
		if set, ok := want.Sets[name]; ok && (have.Sets[name].Kind != set.Kind || have.Sets[name].Irregular) {
			return true
		}
	}
	name := g.Prefix + "output/learn"
	learning, ok := want.Chains[name]
	return ok && len(layout.ChangedChains(have, layout.Layout{Chains: map[string]layout.Chain{name: learning}})) > 0
}
