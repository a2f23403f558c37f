//go:build linux

// Package guard builds the chains that enforce the rule which package nftables states.
//
// A packet of a guarded connection is a request, from the client, or a reply. Each base
// chain looks for one of the two, and is a straight line. It accepts, which only ends
// that chain, as soon as the packet turns out to be none of its business:
//
//	exempt?       loopback, related packets, neighbour discovery
//	port?         is the server's port guarded              guard.go
//	interface?    does the connection use a guarded one     interfaces.go
//	direction?    is that end really the server             direction.go, memory.go
//	open?         with LetFinish, is it open already        finish.go
//	admitted?     ask the sets                              list.go
//	refuse
//
// Addresses and ports come from the packet, so they are right whichever end conntrack
// saw first. Conntrack's own record is used only behind DNAT, which it cannot have
// got the wrong way round.
package guard

import (
	"slices"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/cidrwatch/cidrwatch/adapters/nftables/internal/layout"
)

// Traffic is the connections to guard. Its values are those of nftables.Traffic.
type Traffic int

// The kinds of traffic.
const (
	Inbound Traffic = iota
	Outbound
	ForwardedFrom
	ForwardedTo
)

// JudgesClients reports whether the sets are asked about the client, and not the server.
func (t Traffic) JudgesClients() bool { return t == Inbound || t == ForwardedFrom }

// Protocols are those that have ports.
var Protocols = []byte{unix.IPPROTO_TCP, unix.IPPROTO_UDP}

// ProtocolName returns "tcp" or "udp".
func ProtocolName(protocol byte) string {
	return map[byte]string{unix.IPPROTO_TCP: "tcp", unix.IPPROTO_UDP: "udp"}[protocol]
}

// Guard says what is guarded.
type Guard struct {
	Prefix     string // of the names of its sets and chains
	Traffic    Traffic
	All        bool
	Ports      map[byte][]layout.PortRange // by protocol, unless All is set
	Interfaces []string
	LetFinish  bool
	Loopback   bool // guard it too

	// Blocks counts what is refused, in the chain [Guard.Counter], and does not answer
	// a client's attempt to connect.
	Blocks bool

	// BothSides says that other guards refuse the same peers as servers and as clients, so
	// that it need not remember which end of a flow is which.
	BothSides bool
}

// PortSet names the set of the guarded ports. With All there is none.
func (g Guard) PortSet(protocol byte) string { return g.Prefix + "guarded/" + ProtocolName(protocol) }

// Counter names the chain that counts.
func (g Guard) Counter() string { return g.Prefix + "count" }

// way is one of the two ways that a connection's packets go.
type way struct {
	name                   string
	direction              byte // conntrack's, if it saw the client first
	client, server         address
	clientPort, serverPort rule
}

var (
	request = way{"request", 0, source, destination, sourcePort, destinationPort}
	reply   = way{"reply", 1, destination, source, destinationPort, sourcePort}
)

func (w way) other() way {
	if w.name == request.name {
		return reply
	}
	return request
}

// hook is a place where packets that go one way are judged.
type hook struct {
	name     string
	number   uint32
	priority int32
	way      way
	before   []rule // which accept the packets that are not to be judged here
}

// builder adds one guard to a layout.
type builder struct {
	Guard
	layout.Layout
	host Host
	list List
}

// Add adds the chains that refuse the guarded packets which the list does not admit.
func (g Guard) Add(l layout.Layout, h Host, list List) {
	b := builder{g, l, h, list}
	if !g.All {
		for _, protocol := range Protocols {
			l.Sets[g.PortSet(protocol)] = layout.SetOfPorts(g.Ports[protocol])
		}
	}
	switch g.Traffic {
	case Inbound:
		b.inbound()
	case Outbound:
		b.outbound()
	default:
		for _, w := range []way{request, reply} {
			b.attach(hook{"forward", unix.NF_INET_FORWARD, 0, w, b.skipBridged()}, b.judgeAsAsked)
		}
		b.learnRouted()
	}
}

// inbound judges a connection at the host's sockets, and, if NAT is involved, also outside
// the NAT. Only there can it be seen whether the client asked for the host's own address.
func (b builder) inbound() {
	const beforeDNAT, afterSNAT = -150, 150
	outsideNAT := func(w way, orNew ...rule) []rule {
		rules := slices.Concat(orNew, []rule{join(hasStatus(snat|dnat), goOn), accept})
		return []rule{jump(b.chain("nat/"+w.name, rules...)), join(isOwn(w.server, expr.CmpOpNeq), accept)}
	}
	plainly := func(h hook) []rule { return b.judge(h, h.way.serverPort, h.way.client) }
	isNew := inState(expr.CtStateBitNEW)
	arriving := append(outsideNAT(request, join(isNew, goOn)), join(isNew, setLabel(askedForHost)))
	b.attach(hook{"prerouting", unix.NF_INET_PRE_ROUTING, beforeDNAT, request, arriving}, plainly)
	b.attach(hook{"postrouting", unix.NF_INET_POST_ROUTING, afterSNAT, reply, outsideNAT(reply)}, plainly)

	// A client that was redirected from one guarded port to another needs only the first.
	atSocket := func(h hook) []rule {
		redirected := b.chain("redirected/"+h.way.name, b.list.admit(b.Layout, h.way.client, askedPort)...)
		return b.judge(h, h.way.serverPort, h.way.client, when(isDNAT, b.ifGuarded(askedPort, jump(redirected))...)...)
	}
	b.attach(hook{"input", unix.NF_INET_LOCAL_IN, 0, request, nil}, atSocket)
	b.attach(hook{"output", unix.NF_INET_LOCAL_OUT, 0, reply, nil}, atSocket)
	b.learnOwn(request)
	b.published()
}

// outbound judges requests in output, where they can be refused with an answer. But the
// interface there is that of the first route, which a mark or DNAT may change. So
// postrouting, which sees the true one and can only drop, judges those packets too.
func (b builder) outbound() {
	var before []rule
	marked := join(meta(expr.MetaKeyMARK), compare(expr.CmpOpNeq, native(0)...))
	if len(b.Interfaces) > 0 {
		before = append(before, join(marked, accept))
		notOurs := join(isOwn(source, expr.CmpOpNeq), accept)
		b.attach(hook{"postrouting", unix.NF_INET_POST_ROUTING, 0, request, []rule{notOurs}}, b.judgeAsAsked)
	}
	b.attach(hook{"output", unix.NF_INET_LOCAL_OUT, 0, request, before}, b.judgeAsAsked)
	b.attach(hook{"input", unix.NF_INET_LOCAL_IN, 0, reply, nil}, b.judgeAsAsked)
	b.learnOwn(reply)
}

// judgeAsAsked judges by the address and port that the client asked for, if DNAT has
// changed them and that port is guarded, and otherwise by those in the packet.
func (b builder) judgeAsAsked(h hook) []rule {
	inPacket, original := h.way.client, h.way.client
	var alsoAdmit []rule
	if !b.Traffic.JudgesClients() {
		inPacket, original = h.way.server, asked
	}
	if b.Traffic == Outbound {
		// A client that asked for the host's own address is judged by where that leads.
		// Only output can tell, by the first route, so the others must allow for it.
		alsoAdmit = b.list.admit(b.Layout, inPacket, askedPort)
		if h.number == unix.NF_INET_LOCAL_OUT {
			alsoAdmit = []rule{join(onLoopback(expr.MetaKeyOIF), jump(b.chain("own", alsoAdmit...)))}
		}
	}
	translated := b.chain("dnat/"+h.name+"/"+h.way.name, b.judge(h, askedPort, original, alsoAdmit...)...)
	return append(when(isDNAT, b.ifGuarded(askedPort, goTo(translated))...), b.judge(h, h.way.serverPort, inPacket)...)
}

// judge returns the rules that settle a packet's fate, by a port and an address.
func (b builder) judge(h hook, port rule, addr address, alsoAdmit ...rule) []rule {
	var rules []rule
	if !b.All {
		name := "ports/" + h.way.name
		if slices.Equal(port, askedPort) {
			name = "ports/asked"
		}
		rules = append(rules, jump(b.chain(name, append(b.ifGuarded(port, goOn), accept)...)))
	}
	return slices.Concat(rules, b.onGuardedInterfaces(h.way), []rule{b.checkDirection(h.way)}, b.letFinish(h.way),
		b.list.admit(b.Layout, addr, port), alsoAdmit, b.refuse(h))
}

// ifGuarded returns rules that do action if the port is guarded.
func (b builder) ifGuarded(port, action rule) (rules []rule) {
	if b.All {
		return []rule{action}
	}
	for _, protocol := range Protocols {
		if len(b.Ports[protocol]) > 0 {
			rules = append(rules, join(isProtocol(protocol), port, inSet(b.PortSet(protocol)), action))
		}
	}
	return rules
}

func (b builder) refuse(h hook) (rules []rule) {
	// An answer to a stray packet could reset a connection that it does not belong to.
	silently := expr.CtStateBitINVALID
	if len(b.Interfaces) > 0 && h.way.name == request.name {
		rules = b.noteRefused()
	}
	if b.Blocks {
		rules = append(rules, jump(b.chain("count", encode(&expr.Counter{}))))
		if b.Traffic.JudgesClients() && h.way.name == request.name {
			silently |= expr.CtStateBitNEW | expr.CtStateBitUNTRACKED
		}
	}
	if h.number == unix.NF_INET_POST_ROUTING {
		return append(rules, drop) // the kernel cannot reject there
	}
	return append(rules, join(inState(silently), drop), join(isTCP, rejectWithReset), rejectWithICMP)
}

// attach adds a base chain.
func (b builder) attach(h hook, judge func(hook) []rule) {
	b.baseChain(h.name+"/"+h.way.name, h, slices.Concat([]rule{labelOpenings}, b.exemptions(h), h.before, judge(h)))
	if h.way.name == request.name {
		b.noteInterfaces(h)
	}
}

func (b builder) baseChain(name string, h hook, rules []rule) {
	b.Chains[b.Prefix+name] = layout.Chain{Hook: layout.Hook{Type: "filter", Number: h.number, Priority: h.priority}, Rules: rules}
}

// chain adds a chain to jump to, and returns its full name.
func (b builder) chain(name string, rules ...rule) string {
	b.Chains[b.Prefix+name] = layout.Chain{Rules: rules}
	return b.Prefix + name
}

// exemptions accept what is never guarded.
func (b builder) exemptions(h hook) []rule {
	// Related packets are ICMP errors, and our own refusals.
	rules := append([]rule{join(inState(expr.CtStateBitRELATED), accept)}, b.skipLoopback(h)...)
	if b.All {
		// Neighbour discovery, and the multicast group messages of both families. The hop
		// limits keep them from being routed.
		icmp := func(hopLimit, firstType, lastType byte) rule {
			return join(isIPv6, networkHeader(7, 1), is(hopLimit), isProtocol(unix.IPPROTO_ICMPV6),
				transportHeader(0, 1), compare(expr.CmpOpGte, firstType), compare(expr.CmpOpLte, lastType), accept)
		}
		rules = append(rules, icmp(255, 133, 137), icmp(1, 130, 132), icmp(1, 143, 143),
			join(isIPv4, networkHeader(8, 1), is(1), isProtocol(unix.IPPROTO_IGMP), accept))
	}
	return rules
}

func (b builder) skipLoopback(h hook) []rule {
	switch {
	case b.Loopback || h.number == unix.NF_INET_FORWARD:
		return nil
	case h.number == unix.NF_INET_PRE_ROUTING || h.number == unix.NF_INET_LOCAL_IN:
		return []rule{join(onLoopback(expr.MetaKeyIIF), accept)}
	case h.number == unix.NF_INET_LOCAL_OUT && b.Traffic == Outbound: // where DNAT may yet lead away
		leaves := join(isDNAT, isOwn(destination, expr.CmpOpNeq), goOn)
		return []rule{join(onLoopback(expr.MetaKeyOIF), jump(b.chain("loopback", leaves, accept)))}
	}
	return []rule{join(onLoopback(expr.MetaKeyOIF), accept)}
}
