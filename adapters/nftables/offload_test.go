//go:build linux

package nftables

import (
	"net/netip"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cidrwatch/cidrwatch/adapters/nftables/internal/netlink"
	"github.com/cidrwatch/cidrwatch/adapters/nftables/internal/table"
	"github.com/cidrwatch/cidrwatch/blocklist/blocklisttest"
	"github.com/cidrwatch/cidrwatch/internal/testkit/netns"
	"github.com/cidrwatch/cidrwatch/internal/testkit/testenv"
	"github.com/cidrwatch/cidrwatch/setutil"
)

// offload has the host offload all that it routes, and reports whether it can. On a kernel
// without flowtables, the target is only told that there is one.
func (s site) offload(t *table.Table) bool {
	nft := exec.Command("nft", `table inet fast { flowtable flows { hook ingress priority 0; devices = { eth0, eth1 }; };
		chain forward { type filter hook forward priority -1; meta l4proto { tcp, udp } flow add @flows; }; }`)
	if s.Do(nft.Run) == nil {
		return true
	}
	s.tb.Log("this kernel has no flowtables")
	t.HasFlowtables = func(*netlink.Socket) (bool, error) { return true, nil }
	return false
}

// tracked counts the lines of conntrack's table that have the peer, and some text.
func (s site) tracked(peer netip.Addr, text string) (n int) {
	family := map[bool]string{true: "ipv4", false: "ipv6"}[peer.Is4()]
	for line := range strings.Lines(s.Run("", testenv.Program(s.tb, "conntrack", "conntrack"), "-L", "-f", family)) {
		if strings.Contains(line, "="+peer.String()+" ") && strings.Contains(line, text) {
			n++
		}
	}
	return n
}

func TestRevokingTakesFlowsOutOfAFlowtable(t *testing.T) {
	type admit func(peers setutil.Set) error
	policy := func(cfg PolicyConfig) func(site) (*table.Table, admit) {
		return func(s site) (*table.Table, admit) {
			p := s.policy(cfg)
			return p.table, func(peers setutil.Set) error {
				return p.Apply(t.Context(), Rules{"a": {Addresses: peers, TCP: MustParsePorts("443"), UDP: MustParsePorts("443")}})
			}
		}
	}
	target := func(s site) (*table.Table, admit) {
		target := s.target(TargetConfig{TCPPorts: []uint16{443}, UDPPorts: []uint16{443}})
		return target.table, func(peers setutil.Set) error { return target.Apply(t.Context(), peers) }
	}
	blocker := func(s site) (*table.Table, admit) {
		b := s.blocker()
		return b.table, func(peers setutil.Set) error {
			return b.Apply(t.Context(), blocklisttest.Of(strangerSet.Subtract(peers)))
		}
	}
	published, in, out := placements[1], placements[2], placements[4]
	for name, c := range map[string]struct {
		placement
		guard  func(site) (*table.Table, admit)
		spared bool
	}{
		"published":           {published, policy(guarding("443")), false},
		"straight to it":      {straightToContainer, policy(guarding("443")), false},
		"Target":              {published, target, false},
		"in":                  {in, policy(PolicyConfig{All: true, Interfaces: []string{"eth0"}}), false},
		"out":                 {out, policy(guarding("443")), false},
		"Blocker":             {out, blocker, false},
		"another port":        {out, policy(guarding("444")), true},
		"another interface":   {out, policy(PolicyConfig{All: true, Interfaces: []string{"eth0"}}), true},
		"only passes through": {straightToContainer, policy(guarding("444")), true},
		"LetFinish":           {in, policy(PolicyConfig{All: true, LetFinish: true}), true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, c.placement)
			if c.dialled == netns.ContainerAddrs && c.traffic == Inbound {
				s.network.Publish(443, 443)
			}
			table, admit := c.guard(s)
			offloads := s.offload(table)
			require.NoError(t, admit(everyone))
			flows := s.open(members, strangers)
			if offloads {
				await(t, func() bool {
					requireAllOpen(t, flows[1])
					return s.tracked(strangers[0], "OFFLOAD")+s.tracked(strangers[1], "OFFLOAD") == len(flows[1])
				})
			}
			require.NoError(t, admit(memberSet))
			for i := range members {
				assert.Equal(t, 4, s.tracked(members[i], ""), members[i])
				assert.Equal(t, map[bool]int{true: 4}[c.spared], s.tracked(strangers[i], "dport=443 "), strangers[i])
			}
			requireAllOpen(t, flows[0])
			if c.spared {
				requireAllOpen(t, flows[1])
				return
			}
			for _, f := range flows[1] { // the kernel looks for deleted flows once a second
				for deadline := time.Now().Add(patience); f.passes(); time.Sleep(20 * time.Millisecond) {
					require.True(t, offloads && time.Now().Before(deadline), "%s still reaches %s", f.from.name, f.to.name)
				}
			}
		})
	}
}

func TestOffloadedFlowToAShiftedPortGoesByTheHostsPort(t *testing.T) {
	s := newSite(t, straightToContainer)
	s.iptables("legacy", "-A PREROUTING -d HOST -p tcp -m tcp --dport 440:450 -j DNAT --to-destination TO:8440-8450/440")
	p := s.policy(guarding("440-450"))
	s.offload(p.table)
	require.NoError(t, p.Apply(t.Context(), Rules{"a": admitting("443-444", members...)}))
	for _, port := range []uint16{8443, 8444} {
		s.listen(port, port).pair("tcp", members[0])
	}
	require.NoError(t, p.Apply(t.Context(), Rules{"a": admitting("443", members...)}))
	assert.Equal(t, 1, s.tracked(members[0], "dport=8443 "))
	assert.Zero(t, s.tracked(members[0], "dport=8444 "))
}
