//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"

	"github.com/cidrwatch/cidrwatch/adapters/dns"
	"github.com/cidrwatch/cidrwatch/adapters/nftables"
	"github.com/cidrwatch/cidrwatch/setutil"
)

const (
	tableName   = "dnsgate"
	hostName    = "host"
	gatewayName = "gateway" // which the names of both its policies start with
)

// A guard is two policies on the same traffic, and a packet must pass both. One judges only
// the start of a connection, and the other every packet.
type guard struct {
	starts, packets *nftables.Policy
	ports           nftables.Ports
	always          nftables.Rules
}

// guards returns those of this host's own connections, and of the ones that it routes.
func (o options) guards() (host, gateway guard, err error) {
	host, err = o.newGuard(nftables.PolicyConfig{Name: hostName, Traffic: nftables.Outbound}, o.ownRules())
	if err == nil {
		gateway, err = o.newGuard(nftables.PolicyConfig{Name: gatewayName, Traffic: nftables.ForwardedTo, Interfaces: o.gateways}, nil)
	}
	return host, gateway, err
}

func (o options) newGuard(cfg nftables.PolicyConfig, always nftables.Rules) (g guard, err error) {
	g.ports, g.always = o.guard, always
	if cfg.Table, cfg.All = tableName, o.remove; !o.remove {
		cfg.TCP, cfg.UDP = o.guard, o.guard
	}
	cfg.LetFinish = true
	if g.starts, err = nftables.NewPolicy(cfg); err == nil {
		cfg.Name, cfg.LetFinish = cfg.Name+"-open", false
		g.packets, err = nftables.NewPolicy(cfg)
	}
	return g, err
}

// close refuses new connections, but for those that an earlier start admitted.
func (g guard) close(ctx context.Context) error { return g.starts.Guard(ctx) }

func (g guard) apply(ctx context.Context, access dns.Access) error {
	return errors.Join(g.packets.Apply(ctx, g.rules(access.Open)), g.starts.Apply(ctx, g.rules(access.New)))
}

func (g guard) rules(addrs setutil.Set) nftables.Rules {
	rules := nftables.Rules{"names": {Addresses: addrs, TCP: g.ports, UDP: g.ports}}
	maps.Copy(rules, g.always)
	return rules
}

func (g guard) remove(ctx context.Context) error {
	if err := g.starts.Remove(ctx); err != nil { // as when a dnsgate is running, which needs both
		return err
	}
	return g.packets.Remove(ctx)
}

// ownRules lets the gate reach its servers, though their ports may be guarded.
func (o options) ownRules() nftables.Rules {
	rules := nftables.Rules{}
	for i, server := range o.upstreams {
		addr, port := server.Addr().WithZone(""), nftables.MustParsePorts(fmt.Sprint(server.Port()))
		rules[fmt.Sprint("upstream", i)] = nftables.Rule{Addresses: setutil.Of(netip.PrefixFrom(addr, addr.BitLen())), TCP: port, UDP: port}
	}
	return rules
}
