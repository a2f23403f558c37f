//go:build linux

package host

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cidrwatch/cidrwatch/adapters/nftables/internal/layout"
	"github.com/cidrwatch/cidrwatch/adapters/nftables/internal/netlink"
)

// Publication is a DNAT rule, or a part of one, that sends some ports to a range of addresses.
type Publication struct {
	Protocol byte             // 0 for TCP and UDP alike
	Ports    layout.PortRange // that clients ask for

	To, LastTo netip.Addr
	ToPorts    layout.PortRange
	Paired     bool // Ports lead to ToPorts one by one, and not each to any

	// UnclearIn names the rule's chain, if it is not known which ports lead where.
	UnclearIn string

	ownFrom, ownTo int  // the run of the host's addresses that the rule is for
	byAddress      bool // it names destinations
	obscure        bool // it tests something, such as a mark, that may stand for a port or a destination
}

// natTable is the rules of a table that may lead to DNAT, by chain.
type natTable struct {
	family     byte
	onArrival  []string // the NAT chains of the prerouting hook
	chains     map[string][]layout.Rule
	elementsOf func(set string) ([]element, error)
	own        []netip.Addr // the host's addresses, in order
}

// Sets is the named sets and maps that [Published] has read. It is safe for concurrent use.
type Sets struct{ read sync.Map }

type setName struct {
	family     byte
	table, set string
}

// Holds reports whether some elements are of one of them.
func (s *Sets) Holds(elements netlink.Object) bool {
	_, ok := s.read.Load(setName{elements.Family, elements.Text(netlink.TableAttr), elements.Text(unix.NFTA_SET_ELEM_LIST_SET)})
	return ok
}

// Published returns the publications among the rules of nft, iptables-nft and iptables-legacy,
// for a host with these addresses. It adds to sets, unless that is nil.
func Published(ctx context.Context, ns netlink.Namespace, legacy Legacy, own []netip.Addr, sets *Sets) (found []Publication, err error) {
	s, err := ns.Dial(unix.NETLINK_NETFILTER, netlink.DefaultBuffer)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	tables, err := readNATTables(ctx, s, sets)
	if err != nil {
		return nil, err
	}
	for _, t := range legacy {
		tables = append(tables, t.translate())
	}
	for _, t := range tables {
		t.own = slices.Compact(slices.SortedFunc(slices.Values(own), netip.Addr.Compare))
		more, err := t.published()
		if err != nil {
			return nil, err
		}
		found = append(found, more...)
	}
	return found, nil
}

func readNATTables(ctx context.Context, s *netlink.Socket, sets *Sets) (tables []natTable, err error) {
	chains, err := s.Objects(ctx, netlink.NoLimit, unix.NFPROTO_UNSPEC, unix.NFT_MSG_GETCHAIN)
	if err != nil {
		return nil, err
	}
	type place struct {
		family byte
		name   string
	}
	var places []place
	onArrival := map[place][]string{}
	for _, c := range chains {
		p, hook := place{c.Family, c.Text(netlink.TableAttr)}, c.Nested(unix.NFTA_CHAIN_HOOK).Number(unix.NFTA_HOOK_HOOKNUM)
		if c.Text(unix.NFTA_CHAIN_TYPE) == "nat" && hook == unix.NF_INET_PRE_ROUTING && !isOfKubeProxy(p.name, "") {
			if onArrival[p] = append(onArrival[p], c.Text(unix.NFTA_CHAIN_NAME)); len(onArrival[p]) == 1 {
				places = append(places, p)
			}
		}
	}
	for _, p := range places {
		rules, err := s.Objects(ctx, netlink.NoLimit, p.family, unix.NFT_MSG_GETRULE, netlink.String(netlink.TableAttr, p.name))
		if err != nil {
			return nil, err
		}
		t := natTable{family: p.family, onArrival: onArrival[p], chains: map[string][]layout.Rule{}}
		t.elementsOf = func(set string) ([]element, error) {
			if sets != nil && !strings.HasPrefix(set, "__") { // first, so that no change is missed
				sets.read.Store(setName{p.family, p.name, set}, nil)
			}
			return readElements(ctx, s, p.family, p.name, set)
		}
		for _, rule := range rules {
			if chain := rule.Text(unix.NFTA_RULE_CHAIN); MayLeadToDNAT(rule) {
				t.chains[chain] = append(t.chains[chain], rule.Get(unix.NFTA_RULE_EXPRESSIONS))
			}
		}
		tables = append(tables, t)
	}
	return tables, nil
}

// published follows arriving packets through each jump, and returns the DNAT that they meet.
func (t *natTable) published() (found []Publication, err error) {
	type visit struct {
		chain   string
		packets Publication
	}
	var queue []visit
	for _, chain := range t.onArrival {
		queue = append(queue, visit{chain, Publication{Ports: everyPort, ownTo: len(t.own)}})
	}
	for queued := map[visit]bool{}; len(queue) > 0; queue = queue[1:] {
		for _, rule := range t.chains[queue[0].chain] {
			paths, err := t.pathsThrough(rule, queue[0].packets)
			if err != nil {
				return nil, err
			}
			for _, p := range paths {
				if next := (visit{p.chain, p.Publication}); p.chain != "" && !queued[next] {
					queue, queued[next] = append(queue, next), true
				}
				if p.To.IsValid() {
					found = append(found, p.ends(queue[0].chain)...)
				}
			}
		}
	}
	return found, nil
}

// isOfKubeProxy reports whether a table or a chain holds Kubernetes' Services. Those publish
// nothing of the host's: other nodes translate their own connections to a ClusterIP or a node
// port, and send them straight to the backend.
func isOfKubeProxy(table, chain string) bool {
	return table == "kube-proxy" || slices.ContainsFunc([]string{"KUBE-SERVICES", "KUBE-NODEPORTS", "KUBE-EXT-", "KUBE-SVC-", "KUBE-SVL-", "KUBE-SEP-"},
		func(prefix string) bool { return strings.HasPrefix(chain, prefix) })
}

// LeadsAway reports whether the rule sends a port of a host with these addresses to another machine.
func (p Publication) LeadsAway(own []netip.Addr) bool {
	return !p.To.IsLoopback() && (p.To != p.LastTo || !slices.Contains(own, p.To))
}

// Within returns the part that is for some ports. Its Ports may be empty.
func (p Publication) Within(ports layout.PortRange) Publication {
	part := p
	part.Ports = layout.PortRange{First: max(ports.First, p.Ports.First), Last: min(ports.Last, p.Ports.Last)}
	if shift := p.ToPorts.First - p.Ports.First; p.Paired {
		part.ToPorts = layout.PortRange{First: part.Ports.First + shift, Last: part.Ports.Last + shift}
	}
	return part
}

// KeepsPorts reports whether each port leads to the one of the same number.
func (p Publication) KeepsPorts() bool { return p.Paired && p.Ports == p.ToPorts }

// PortFor returns the first port that leads to one of ToPorts.
func (p Publication) PortFor(reached uint16) uint16 {
	if p.Paired {
		return p.Ports.First + reached - p.ToPorts.First
	}
	return p.Ports.First
}

// MayLeadToDNAT reports whether a rule may be one that [Published] reads.
func MayLeadToDNAT(rule netlink.Object) bool {
	if isOfKubeProxy(rule.Text(netlink.TableAttr), rule.Text(unix.NFTA_RULE_CHAIN)) || layout.IsOurs(rule) {
		return false
	}
	return slices.ContainsFunc(layout.Rule(rule.Get(unix.NFTA_RULE_EXPRESSIONS)).Expressions(), func(e layout.Expression) bool {
		switch e.Name {
		case "nat":
			return e.Number(unix.NFTA_NAT_TYPE) == unix.NFT_NAT_DNAT
		case "target":
			return isDNAT(e.Text(unix.NFTA_TARGET_NAME))
		case "immediate":
			return chainIn(e.Nested(unix.NFTA_IMMEDIATE_DATA)) != ""
		}
		return e.Name == "lookup" && e.Get(unix.NFTA_LOOKUP_DREG) != nil && e.Number(unix.NFTA_LOOKUP_DREG) == unix.NFT_REG_VERDICT
	})
}

func isDNAT(target string) bool { return target == "DNAT" || target == "NETMAP" }
