//go:build linux

package nftables

import (
	"bytes"
	"encoding/binary"
	"slices"

	nft "github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/userdata"
	"github.com/juju/errors"
	"golang.org/x/sys/unix"
)

// guard is the chain that closes ports to everyone outside the sets.
type guard struct {
	chain *nft.Chain
	rules [][]expr.Any // with none, there is to be no chain
}

// ruleComment marks our rules. The library drops the expressions that it does
// not know, so without it a rule that was replaced by hand could pass for ours.
var ruleComment = userdata.AppendString(nil, userdata.TypeComment, "cidrwatch")

func newGuard(table *nft.Table, cfg TargetConfig, families []family) guard {
	g := guard{chain: &nft.Chain{
		Table:    table,
		Name:     cfg.Name + "_guard",
		Type:     nft.ChainTypeFilter,
		Hooknum:  nft.ChainHookInput,
		Priority: nft.ChainPriorityFilter,
		Policy:   new(nft.ChainPolicyAccept),
	}}
	closePorts := func(transport byte, ports []uint16, reject *expr.Reject) {
		for _, port := range slices.Compact(slices.Sorted(slices.Values(ports))) {
			for _, f := range families {
				g.rules = append(g.rules, []expr.Any{
					&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1},
					&expr.Cmp{Register: 1, Data: []byte{transport}},
					&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2},
					&expr.Cmp{Register: 1, Data: binary.BigEndian.AppendUint16(nil, port)},
					&expr.Meta{Key: expr.MetaKeyNFPROTO, Register: 1},
					&expr.Cmp{Register: 1, Data: []byte{f.protocol}},
					&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: f.sourceOffset, Len: f.set.KeyType.Bytes},
					&expr.Lookup{SourceRegister: 1, SetName: f.set.Name, Invert: true},
					reject,
				})
			}
		}
	}
	closePorts(unix.IPPROTO_TCP, cfg.TCPPorts, &expr.Reject{Type: unix.NFT_REJECT_TCP_RST})
	closePorts(unix.IPPROTO_UDP, cfg.UDPPorts, &expr.Reject{Type: unix.NFT_REJECT_ICMPX_UNREACH, Code: unix.NFT_REJECT_ICMPX_PORT_UNREACH})
	return g
}

// find returns the kernel's chain of the guard's name, or nil.
func (g guard) find(conn *nft.Conn) (*nft.Chain, error) {
	chains, err := conn.ListChainsOfTableFamily(g.chain.Table.Family)
	if err != nil {
		return nil, errors.Annotate(err, "reading the chains")
	}
	for _, chain := range chains {
		if chain.Table.Name == g.chain.Table.Name && chain.Name == g.chain.Name {
			return chain, nil
		}
	}
	return nil, nil
}

// check returns the repair that the chain needs, or nil.
func (g guard) check(conn *nft.Conn) (repair, error) {
	chain, err := g.find(conn)
	switch {
	case err != nil || chain == nil && len(g.rules) == 0:
		return nil, err
	case chain == nil:
		return g.install, nil
	case len(g.rules) == 0 || chain.Type != g.chain.Type || !holds(chain.Hooknum, *g.chain.Hooknum) || !holds(chain.Priority, *g.chain.Priority):
		return func(conn *nft.Conn) error {
			conn.DelChain(chain)
			return g.install(conn)
		}, nil
	}
	rules, err := conn.GetRules(g.chain.Table, g.chain)
	if err != nil {
		return nil, errors.Annotatef(err, "reading chain %s", g.chain.Name)
	}
	if holds(chain.Policy, *g.chain.Policy) && slices.EqualFunc(rules, g.rules, isRule) {
		return nil, nil
	}
	return g.install, nil
}

// install makes the chain if it is missing, and replaces its rules.
func (g guard) install(conn *nft.Conn) error {
	if len(g.rules) == 0 {
		return nil
	}
	conn.AddChain(g.chain)
	conn.FlushChain(g.chain)
	for _, exprs := range g.rules {
		conn.AddRule(&nft.Rule{Table: g.chain.Table, Chain: g.chain, Exprs: exprs, UserData: ruleComment})
	}
	return nil
}

func isRule(rule *nft.Rule, exprs []expr.Any) bool {
	return bytes.Equal(rule.UserData, ruleComment) && slices.EqualFunc(rule.Exprs, exprs, func(a, b expr.Any) bool {
		x, errA := expr.Marshal(unix.NFPROTO_INET, a)
		y, errB := expr.Marshal(unix.NFPROTO_INET, b)
		return errA == nil && errB == nil && bytes.Equal(x, y)
	})
}

func holds[T comparable](p *T, value T) bool { return p != nil && *p == value }
