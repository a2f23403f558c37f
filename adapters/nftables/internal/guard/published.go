//go:build linux

package guard

import (
	"fmt"
	"math"
	"slices"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/cidrwatch/cidrwatch/adapters/nftables/internal/host"
	"github.com/cidrwatch/cidrwatch/adapters/nftables/internal/layout"
)

// askedForHost is the conntrack label of a connection that arrived for one of the host's
// own addresses. After DNAT nothing else says so.
const askedForHost = 126

// backend is where DNAT sends some guarded ports of the host.
type backend struct {
	host.Publication      // of one protocol
	wide             bool // the host's ports are in a guarded range that may also hold those of clients
}

func (b builder) backends() (all []backend) {
	seen := map[backend]bool{}
	for _, p := range b.host.published {
		if p.UnclearIn != "" || !p.LeadsAway(b.host.addresses) {
			continue
		}
		for _, protocol := range Protocols {
			guarded := b.Ports[protocol]
			if b.All {
				guarded = []layout.PortRange{p.Ports}
			}
			for _, r := range guarded {
				part := p.Within(r)
				found := backend{host.Publication{Protocol: protocol, Ports: part.Ports, To: p.To, LastTo: p.LastTo, ToPorts: part.ToPorts, Paired: p.Paired}, b.All || isLong(r)}
				if part.Ports.Size() > 0 && (p.Protocol == 0 || p.Protocol == protocol) && !seen[found] {
					all, seen[found] = append(all, found), true
				}
			}
		}
	}
	return all
}

// alike cuts each backend whose ports are shifted into runs on which the list admits the same
// peers, since no rule can work out the host's port from the backend's.
func (b builder) alike(backends []backend) (runs []backend) {
	for _, to := range backends {
		if to.Paired && !to.KeepsPorts() {
			for _, edge := range b.list.edges(to.Protocol) {
				if edge > to.Ports.First && edge <= to.Ports.Last {
					runs = append(runs, backend{to.Within(layout.PortRange{Last: edge - 1}), to.wide})
					to.Publication = to.Within(layout.PortRange{First: edge, Last: math.MaxUint16})
				}
			}
		}
		runs = append(runs, to)
	}
	return runs
}

// checkBackend returns rules that go on if a packet goes the given way, and a suffix for
// their chain's name. They accept a flow that the backend has opened as a client, from a
// port that happens to be published. A client's SYN or first datagram is always judged.
func (b builder) checkBackend(to backend, w way) (suffix string, rules []rule) {
	rules = checkOpening(w)
	if !to.wide {
		return "", rules
	}
	rules = append(rules, join(inDirection(w.direction), isUDP, goOn))
	if w.name == request.name {
		rules = append(rules, join(inState(expr.CtStateBitINVALID|expr.CtStateBitUNTRACKED), isUDP, goOn))
	}
	suffix, limits := "/wide", []uint16{firstUnprivilegedPort}
	if to.KeepsPorts() && to.Ports.Contains(firstUnprivilegedPort) && to.Ports.Contains(math.MaxUint16) {
		suffix, limits = "/whole", append(limits, firstEphemeralPort) // it has no other ports for its clients
	}
	for _, protocol := range Protocols {
		var older []rule
		if b.isWide(protocol) {
			older = b.keepKnownFlow(protocol, w)
		}
		for _, limit := range limits {
			older = append(older, join(isProtocol(protocol), w.ports(below(limit), atLeast(limit)), accept))
		}
		rules = append(rules, b.byProtocol("published/"+w.name+suffix, protocol, older))
	}
	return suffix, rules
}

// published guards the backends of guarded ports against clients that route straight to
// them, and so meet no DNAT. It also resets a backend that goes on sending to a client
// that was revoked, which postrouting cannot do.
func (b builder) published() {
	backends := b.alike(b.backends())
	if slices.ContainsFunc(backends, func(to backend) bool { return to.wide }) {
		b.learnRouted()
	}
	for _, w := range []way{request, reply} {
		if len(backends) == 0 && w.name == request.name {
			continue
		}
		b.attach(hook{"forward", unix.NF_INET_FORWARD, 0, w, b.skipBridged()}, func(h hook) []rule {
			judge := func(name string, to backend, admit []rule) rule {
				kind, rules := b.checkBackend(to, w)
				name += kind
				direction := jump(b.chain("published/"+w.name+kind, rules...))
				return goTo(b.chain("published/"+w.name+"/"+name, slices.Concat(b.onGuardedInterfaces(w), []rule{direction}, b.letFinish(w), admit, b.refuse(h))...))
			}
			asAsked := judge("dnat", backend{}, b.list.admit(b.Layout, w.client, askedPort))
			var translated, direct []rule
			if w.name == reply.name {
				translated = when(hasLabel(askedForHost), b.ifGuarded(askedPort, asAsked)...)
			}
			for _, to := range backends {
				var action rule
				if to.KeepsPorts() {
					action = judge("same", to, b.list.admit(b.Layout, w.client, w.serverPort))
				} else {
					action = judge(fmt.Sprint(ProtocolName(to.Protocol), to.Ports.First), to, b.list.admitOn(b.Layout, w.client, to.Protocol, to.Ports.First))
				}
				match := join(w.server.between(to.To, to.LastTo), isProtocol(to.Protocol), w.serverPort, within(to.ToPorts))
				translated, direct = append(translated, join(match, askedPort, within(to.Ports), asAsked)), append(direct, join(match, action))
			}
			return append([]rule{join(isDNAT, goTo(b.chain("published/"+w.name+"/translated", translated...)))}, direct...)
		})
	}
}
