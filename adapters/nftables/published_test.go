//go:build linux

package nftables

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cidrwatch/cidrwatch/adapters/nftables/internal/layout"
	"github.com/cidrwatch/cidrwatch/blocklist/blocklisttest"
	"github.com/cidrwatch/cidrwatch/internal/testkit/netns"
	"github.com/cidrwatch/cidrwatch/internal/testkit/testenv"
	"github.com/cidrwatch/cidrwatch/watcher"
)

var straightToContainer = placement{dialled: netns.ContainerAddrs, inside: behindHost}

// translate adds a rule for each family, and the declarations that it needs. In both, IP stands
// for the family, and HOST, GATEWAY and BACKEND for addresses.
func (s site) translate(declarations, rule string) {
	for family, pick := range map[string]func(netns.Addrs) netip.Addr{
		"ip":  func(a netns.Addrs) netip.Addr { return a.V4 },
		"ip6": func(a netns.Addrs) netip.Addr { return a.V6 },
	} {
		backend := pick(netns.ContainerAddrs)
		s.Nft(strings.NewReplacer("IP", family, "HOST", pick(netns.HostAddrs).String(), "GATEWAY", pick(netns.GatewayAddrs).String(),
			"BACKEND:", strings.TrimSuffix(netip.AddrPortFrom(backend, 0).String(), "0"), "BACKEND", backend.String()).Replace(
			fmt.Sprintf("table IP nat {\n%s\nchain published { type nat hook prerouting priority dstnat; %s; }; }", declarations, rule)))
	}
}

func TestBackendIsGuardedHoweverItIsPublished(t *testing.T) {
	const both = "meta l4proto { tcp, udp } "
	for rule, port := range map[string]uint16{
		both + "th dport { 80, 443 } dnat to BACKEND":                                   443,
		both + "th dport { 80, 440-443 } dnat to BACKEND":                               443,
		both + "dnat to th dport map { 443 : BACKEND }":                                 443,
		both + "dnat to th dport map { 400-443 : BACKEND }":                             443,
		both + "dnat IP to th dport map { 443 : BACKEND . 80, 445 : BACKEND . 444 }":    80,
		both + "dnat IP to IP daddr . th dport map { HOST . 443 : BACKEND . 80 }":       80,
		both + "th dport 443 dnat to numgen inc mod 2 map { 0 : BACKEND, 1 : BACKEND }": 443,
		both + "th dport != 444 dnat to BACKEND":                                        443,
		both + "th dport != { 22, 444 } dnat to BACKEND":                                443,
		both + "th dport < 444 dnat to BACKEND":                                         443,
		"meta l4proto . th dport { tcp . 443, udp . 443 } dnat to BACKEND":              443,
		both + "IP daddr . th dport { HOST . 443, BACKEND . 444 } dnat to BACKEND":      443,
		both + "ct original proto-dst 443 dnat to BACKEND":                              443,
		both + "th dport 443 dnat to GATEWAY-BACKEND":                                   443,
		both + "th dport 443 dnat to BACKEND:440-450":                                   443,
		both + "th dport 443 dnat to BACKEND:79-80":                                     80,
	} {
		t.Run(rule, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, straightToContainer)
			s.serve(port, 444)
			s.translate("", "IP daddr != BACKEND "+rule)
			require.NoError(t, s.policy(guarding("443,444")).Apply(t.Context(), Rules{"a": admitting("443", members...)}))
			s.expect(false, strangers, port)
			s.expect(true, members, port)
			s.expect(true, strangers, 444) // which is guarded, but not published
		})
	}
}

func TestAddressesThatARuleListsSayWhetherItPublishes(t *testing.T) {
	for rule, publishes := range map[string]bool{
		"IP daddr { HOST, GATEWAY } dnat to BACKEND":                 true,
		"ct original IP daddr HOST dnat to BACKEND":                  true,
		"ct original IP daddr BACKEND tcp dport 443 dnat to BACKEND": false,
		"IP daddr HOST/25 dnat to BACKEND":                           true,
		"IP daddr HOST/24 dnat to BACKEND":                           true,
		"IP daddr HOST-GATEWAY dnat to BACKEND":                      true,
		"IP daddr @whole dnat to BACKEND":                            true,
		"IP daddr @own dnat to BACKEND":                              true,
		"IP daddr @others dnat to BACKEND":                           false,
		"IP daddr != @own dnat to BACKEND":                           false,
		"fib daddr type local dnat to BACKEND":                       true,
		"fib daddr type != local dnat to BACKEND":                    false,
		"iifname eth0 counter dnat to BACKEND":                       true,
	} {
		t.Run(rule, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, straightToContainer)
			s.serve(443)
			s.translate(`set own { typeof IP daddr; flags interval; elements = { HOST/30 }; }
				set whole { typeof IP daddr; flags interval; elements = { HOST/0 }; }
				set others { typeof IP daddr; elements = { BACKEND }; }`, rule)
			require.NoError(t, s.policy(guarding("443")).Apply(t.Context(), nil))
			s.expect(!publishes, strangers, 443)
		})
	}
}

// No packet arrives on wan0, so a client that routes to the backend meets no DNAT.
func TestMatchesThatHideNoPortAreFollowed(t *testing.T) {
	for rule, publishes := range map[string]bool{
		"-m iprange --dst-range HOST-HOST":                    true,
		"-m iprange --dst-range BACKEND-BACKEND":              false,
		"-i wan0 -m iprange ! --src-range BACKEND-BACKEND":    true,
		"-i wan0 -m state --state NEW":                        true,
		"-i wan0 -m conntrack --ctstate NEW":                  true,
		"-m conntrack --ctorigdst HOST":                       true,
		"-m conntrack --ctorigdst BACKEND":                    false,
		"-i wan0 -p tcp -m conntrack --ctorigdstport 440:450": true,
		"-i wan0 -p tcp -m conntrack --ctorigdstport 444":     false,
		"-i wan0 -p tcp -m conntrack ! --ctorigdstport 444":   true,
		"-i wan0 -p tcp -m tcp --syn":                         true,
		"-i wan0 -p tcp -m multiport --sports 1024:65535":     true,
		"-i wan0 -m statistic --mode random --probability .5": true,
		"-i wan0 -m limit --limit 100/s":                      true,
		"iifname wan0 ct state new":                           true,
		"iifname wan0 ct state { new, established }":          true,
		"iifname wan0 tcp sport 1024-65535":                   true,
		"iifname wan0 tcp sport 20 tcp dport 443":             true,
		"iifname wan0 tcp sport 443 tcp dport 444":            false,
		"iifname wan0 jhash IP saddr mod 2 == 0":              true,
		"ether saddr 02:00:00:00:00:01":                       true,
		"iifname wan0 tcp flags syn":                          true,
		"iifname wan0 numgen random mod 2 == 0":               true,
	} {
		kinds := []string{"nft", "legacy"}
		if rule[0] != '-' {
			kinds = []string{""}
		}
		for _, kind := range kinds {
			t.Run(kind+" "+rule, func(t *testing.T) {
				t.Parallel()
				s := newSite(t, straightToContainer)
				s.serve(443)
				if kind == "" {
					s.translate("", rule+" dnat to BACKEND")
				} else {
					s.iptables(kind, "-A PREROUTING "+rule+" -j DNAT --to-destination BACKEND")
				}
				require.NoError(t, s.policy(guarding("443")).Apply(t.Context(), Rules{"a": admitting("443", members...)}))
				for i := range strangers {
					assert.Equal(t, !publishes, s.reaches("tcp", strangers[i], 443), strangers[i])
				}
			})
		}
	}
}

func TestBackendOfANetmapIsGuarded(t *testing.T) {
	nft := func(rule string) func(site) {
		return func(s site) {
			s.Nft(fmt.Sprintf("table inet nat { chain published { type nat hook prerouting priority dstnat; %s; %s; }; }",
				fmt.Sprintf(rule, "ip", "203.0.113.0/25", "198.18.1.0/25"), fmt.Sprintf(rule, "ip6", "2001:db8:1::/64", "fd00:0:0:1::/64")))
		}
	}
	iptables := func(kind string) func(site) {
		return func(s site) {
			const rule = "*nat\n-A PREROUTING -d %s -j NETMAP --to %s\nCOMMIT\n"
			s.Run(fmt.Sprintf(rule, "203.0.113.0/25", "198.18.1.0/25"), testenv.Program(s.tb, "iptables-"+kind+"-restore", "iptables"))
			s.Run(fmt.Sprintf(rule, "2001:db8:1::/64", "fd00:0:0:1::/64"), testenv.Program(s.tb, "ip6tables-"+kind+"-restore", "iptables"))
		}
	}
	for name, publish := range map[string]func(site){
		"nft": nft("%[1]s daddr %[2]s dnat %[1]s prefix to %[3]s"), "a map": nft("dnat %[1]s prefix to %[1]s daddr map { %[2]s : %[3]s }"),
		"iptables-nft": iptables("nft"), "iptables-legacy": iptables("legacy"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, straightToContainer)
			s.serve(443)
			publish(s)
			s.IP("address add 203.0.113.3/32 dev eth0\naddress add 203.0.113.130/32 dev eth0")
			keep(t, watcher.Const(Rules{"a": admitting("443", members...)}), s.policy(guarding("443")))
			s.expect(true, strangers, 443) // no address of the host leads there

			s.IP("address add 203.0.113.2/32 dev eth0\naddress add 2001:db8:1::2/128 dev eth0 nodad")
			await(t, func() bool { return !s.reaches("tcp", strangers[0], 443) && !s.reaches("tcp", strangers[1], 443) })
			s.expect(true, members, 443)
			s.dialled = netns.Addrs{V4: netip.MustParseAddr("203.0.113.2")}
			s.expect(true, members[:1], 443)
		})
	}
}

func TestChangesToASetOfAddressesAreFollowed(t *testing.T) {
	s := newSite(t, straightToContainer)
	s.serve(443)
	s.translate("set public { typeof IP daddr; }", "IP daddr @public dnat to BACKEND")
	keep(t, watcher.Const(Rules{}), s.policy(guarding("443")))
	s.expect(true, strangers, 443)
	s.Nft(fmt.Sprintf("add element ip nat public { %s }", netns.HostAddrs.V4))
	await(t, func() bool { return !s.reaches("tcp", strangers[0], 443) })
	s.Nft("flush set ip nat public")
	await(t, func() bool { return s.reaches("tcp", strangers[0], 443) })
}

func TestDNATThatCannotBeFollowedIsReported(t *testing.T) {
	for rule, reported := range map[string]bool{
		"meta mark 1 dnat to BACKEND":                                     true,
		"dnat to ct mark map { 1 : BACKEND }":                             true,
		"tcp dport 443 dnat to IP saddr":                                  true,
		"tcp dport 444 dnat to IP saddr":                                  false,
		"tcp dport 443 dnat to :80":                                       false,
		"meta mark 1 dnat to HOST":                                        false,
		"meta mark 1 tcp dport 443 dnat to BACKEND":                       false,
		"-m mark --mark 1 -j DNAT --to-destination BACKEND":               true,
		"! -d HOST -j DNAT --to-destination BACKEND":                      true,
		"-m addrtype ! --dst-type LOCAL -j DNAT --to-destination BACKEND": true,
		"-m addrtype --dst-type LOCAL -j DNAT --to-destination BACKEND":   false,
	} {
		t.Run(rule, func(t *testing.T) {
			l := captureLog(t)
			s := newSite(t, straightToContainer)
			if strings.Contains(rule, "-j") {
				s.iptables("legacy", "-A PREROUTING "+rule)
			} else {
				s.translate("", rule)
			}
			require.NoError(t, s.policy(guarding("443")).Apply(t.Context(), nil))
			assert.Equal(t, reported, l.count("cannot tell which ports of the host lead where") > 0)
		})
	}
}

// The kernel is the reference: each port of the backend is as open as the host's port that leads there.
func TestEachPortOfARangeIsJudgedAsTheHostsOwn(t *testing.T) {
	for _, c := range []struct {
		kind, to string
		shift    uint16
	}{{"nft", "440-450", 0}, {"legacy", "440-450", 0}, {"legacy", "8440-8450/440", 8000}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			t.Parallel()
			s := newSite(t, straightToContainer)
			host := s
			host.dialled = netns.HostAddrs
			s.iptables(c.kind, forBothProtocols("-A PREROUTING -d HOST -p PROTO -m PROTO --dport 440:450 -j DNAT --to-destination TO:"+c.to))
			require.NoError(t, s.policy(guarding("442-446")).Apply(t.Context(), Rules{"a": admitting("443-445", members...)}))
			for port := uint16(440); port <= 447; port++ {
				s.serve(port + c.shift)
				unguarded := port < 442 || port > 446
				admitted := port != 442 && port != 446
				host.expect(unguarded, strangers, port)
				host.expect(admitted, members, port)
				s.expect(unguarded, strangers, port+c.shift)
				s.expect(admitted, members, port+c.shift)
			}
		})
	}
}

func TestSavedGuardOfRangesNeedsNoRepair(t *testing.T) {
	s := newSite(t, straightToContainer)
	s.translate("", "tcp dport 443 dnat to GATEWAY-BACKEND; tcp dport 444 dnat to BACKEND:80-81")
	p := s.policy(guarding("443,444"))
	require.NoError(t, p.Apply(t.Context(), nil))
	s.Nft("flush ruleset\n" + s.Nft("list ruleset"))
	have, err := p.table.Installed(t.Context())
	require.NoError(t, err)
	assert.Empty(t, layout.ChangedChains(have, p.layout(nil)))
}

func TestBackendOfMultiportIsGuarded(t *testing.T) {
	testenv.Program(t, "iptables-nft-restore", "iptables")
	s := newSite(t, straightToContainer)
	s.serve(443, 444, 500)
	s.Run(fmt.Sprintf("*nat\n-A PREROUTING -d %s -p tcp -m multiport --dports 440:443,500 -j DNAT --to-destination %s\nCOMMIT\n",
		netns.HostAddrs.V4, netns.ContainerAddrs.V4), "iptables-nft-restore")
	require.NoError(t, s.policy(guarding("443,444,500")).Apply(t.Context(), nil))
	for port, open := range map[uint16]bool{443: false, 444: true, 500: false} {
		assert.Equal(t, open, s.reaches("tcp", strangers[0], port), port)
	}
}

func TestChangesToAMapOfBackendsAreFollowed(t *testing.T) {
	s := newSite(t, straightToContainer)
	s.serve(443)
	s.translate("map ports { typeof th dport : IP daddr; }", "IP daddr HOST meta l4proto { tcp, udp } dnat to th dport map @ports")
	keep(t, watcher.Const(Rules{}), s.policy(guarding("443")))
	s.expect(true, strangers, 443)
	s.Nft(fmt.Sprintf("add element ip nat ports { 443 : %s }", netns.ContainerAddrs.V4))
	await(t, func() bool { return !s.reaches("tcp", strangers[0], 443) })
	s.Nft("flush map ip nat ports")
	await(t, func() bool { return s.reaches("tcp", strangers[0], 443) })
}

func TestBackendMayBeAClientFromAPublishedPort(t *testing.T) {
	for rule, port := range map[string]uint16{
		"IP daddr HOST meta l4proto { tcp, udp } th dport 30000-65000 dnat to BACKEND": 53,
		"IP daddr HOST dnat to BACKEND": 3478,
	} {
		s := newSite(t, placements[4])
		s.translate("", rule)
		flows := s.listen(port, port).open(strangers)[0] // older than the guards
		b := s.blocker(Inbound)
		require.NoError(t, b.Apply(t.Context(), blocklisttest.Of(strangerSet)))
		for _, f := range flows {
			if f.isTCP() || !f.serverFirst { // any datagram of no known flow may be a client's
				f.requireOpen(t)
			}
		}
		s.placement = straightToContainer
		s.listen(40000, 40000).expectBlocked(true)

		s.Nft("flush ruleset\n" + s.Nft("list ruleset"))
		have, err := b.table.Installed(t.Context())
		require.NoError(t, err)
		assert.Empty(t, layout.ChangedChains(have, b.layout(strangerSet)))
	}
}

func TestBackendsKeepaliveDoesNotLetABlockedClientBackIn(t *testing.T) {
	s := newSite(t, placement{dialled: netns.HostAddrs, inside: behindHost, snat: true})
	s.translate("", "IP daddr HOST meta l4proto { tcp, udp } dnat to th dport map { 5000 : BACKEND }")
	flows := s.listen(5000, 5000).open(strangers)[0]
	require.NoError(t, s.blocker(Inbound).Apply(t.Context(), blocklisttest.Of(strangerSet)))
	s.flush()
	for _, f := range flows {
		assert.False(t, f.passes(), f.from.name)
		assert.False(t, flow{from: f.to, to: f.from}.passes(), f.to.name)
	}
}

// iptables loads some rules into the nat table of each family, with programs such as
// iptables-legacy. In them HOST and BACKEND stand for addresses, and TO for one before a port.
func (s site) iptables(kind, rules string) {
	for program, r := range map[string]*strings.Replacer{
		"iptables-":  strings.NewReplacer("HOST", netns.HostAddrs.V4.String(), "BACKEND", netns.ContainerAddrs.V4.String(), "TO:", netns.ContainerAddrs.V4.String()+":", "ELSEWHERE", "203.0.113.1"),
		"ip6tables-": strings.NewReplacer("HOST", netns.HostAddrs.V6.String(), "BACKEND", netns.ContainerAddrs.V6.String(), "TO:", "["+netns.ContainerAddrs.V6.String()+"]:", "ELSEWHERE", "2001:db8:1::1"),
	} {
		s.Run("*nat\n"+r.Replace(rules)+"\nCOMMIT\n", testenv.Program(s.tb, program+kind+"-restore", "iptables"))
	}
}

// forBothProtocols repeats a rule, in which PROTO stands for the protocol.
func forBothProtocols(rule string) string {
	return "\n" + strings.ReplaceAll(rule, "PROTO", "tcp") + "\n" + strings.ReplaceAll(rule, "PROTO", "udp")
}

func TestBackendsOfIPTablesAreFoundThroughJumps(t *testing.T) {
	rules := ":PORTS - [0:0]\n:POD - [0:0]\n:OTHER - [0:0]\n:UNUSED - [0:0]\n-A PREROUTING -m addrtype --dst-type LOCAL -j PORTS" +
		forBothProtocols("-A PORTS ! -i eth1 -p PROTO -m PROTO --dport 443 -j DNAT --to-destination TO:80") +
		forBothProtocols("-A PORTS -p PROTO -m multiport --dports 444,450:460 -m comment --comment pod -g POD") +
		forBothProtocols("-A POD -p PROTO -j DNAT --to-destination TO:81") +
		forBothProtocols("-A PREROUTING -d ELSEWHERE -p PROTO -j OTHER") +
		forBothProtocols("-A OTHER -p PROTO -m PROTO --dport 443 -j DNAT --to-destination TO:82") +
		forBothProtocols("-A UNUSED -p PROTO -m PROTO --dport 443 -j DNAT --to-destination TO:83")
	for _, kind := range []string{"nft", "legacy"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, straightToContainer)
			s.serve(80, 81, 82, 83)
			s.iptables(kind, rules)
			require.NoError(t, s.policy(guarding("443,444")).Apply(t.Context(), Rules{"a": admitting("443,444", members...)}))
			s.expect(false, strangers, 80, 81)
			s.expect(true, members, 80, 81)
			s.expect(true, strangers, 82, 83) // no port of the host leads there
		})
	}
}

func TestChangesOnTheWayToABackendAreFollowed(t *testing.T) {
	for name, publish := range map[string]func(s site, port int){
		"iptables-legacy": func(s site, port int) {
			s.iptables("legacy", fmt.Sprintf("-A PREROUTING -d HOST -p tcp -m tcp --dport %d -j DNAT --to-destination TO:80", port))
		},
		"a jump": func(s site, port int) {
			s.Nft(fmt.Sprintf("flush chain ip nat published; add rule ip nat published fib daddr type local tcp dport %d jump pod", port))
		},
		"a map of jumps": func(s site, port int) {
			s.Nft(fmt.Sprintf("flush map ip nat ports; add element ip nat ports { %d : goto pod }", port))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, straightToContainer)
			s.serve(80)
			s.Nft(fmt.Sprintf(`table ip nat { chain pod { meta l4proto tcp dnat to %s:80; }; map ports { type inet_service : verdict; }
				chain published { type nat hook prerouting priority dstnat; fib daddr type local tcp dport vmap @ports; }; }`, netns.ContainerAddrs.V4))
			keep(t, watcher.Const(Rules{}), s.policy(guarding("443")))
			for _, port := range []int{443, 444} {
				publish(s, port)
				await(t, func() bool { return s.reaches("tcp", strangers[0], 80) == (port != 443) })
			}
		})
	}
}

func TestNoLegacyTableIsMadeByLookingForOne(t *testing.T) {
	ns := newNamespace(t)
	require.NoError(t, ns.policy(guarding("443")).Apply(t.Context(), nil))
	assert.Empty(t, ns.Run("", testenv.Program(t, "iptables-legacy-save", "iptables")))
}

// Another node translates its pods' connections to a ClusterIP, and they arrive here addressed
// to the backend. So do those that came by its node port.
func TestServiceIsInboundAtItsNodePortAndForwardedElsewhere(t *testing.T) {
	rules := ":KUBE-SERVICES - [0:0]\n:KUBE-NODEPORTS - [0:0]\n:KUBE-SVC-A - [0:0]\n:KUBE-SEP-A - [0:0]\n-A PREROUTING -j KUBE-SERVICES" +
		forBothProtocols("-A KUBE-SERVICES -d ELSEWHERE -p PROTO -m PROTO --dport 80 -j KUBE-SVC-A") +
		"\n-A KUBE-SERVICES -m addrtype --dst-type LOCAL -j KUBE-NODEPORTS\n-A KUBE-SVC-A -j KUBE-SEP-A" +
		forBothProtocols("-A KUBE-NODEPORTS -p PROTO -m PROTO --dport 30080 -j KUBE-SVC-A") +
		forBothProtocols("-A KUBE-SEP-A -p PROTO -m PROTO -j DNAT --to-destination TO:8080")
	for name, publish := range map[string]func(site){
		"iptables-nft":    func(s site) { s.iptables("nft", rules) },
		"iptables-legacy": func(s site) { s.iptables("legacy", rules) },
		"nftables": func(s site) {
			s.Nft(fmt.Sprintf(`table ip kube-proxy { chain service { meta l4proto { tcp, udp } dnat to %s:8080; }
				chain nat-prerouting { type nat hook prerouting priority dstnat
				ip daddr . meta l4proto . th dport vmap { 203.0.113.1 . tcp . 80 : goto service, 203.0.113.1 . udp . 80 : goto service }
				fib daddr type local meta l4proto . th dport vmap { tcp . 30080 : goto service, udp . 30080 : goto service }; }; }`, netns.ContainerAddrs.V4))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pod := newSite(t, straightToContainer)
			pod.serve(8080)
			publish(pod)
			node, cluster := pod, pod
			node.dialled, cluster.dialled = netns.HostAddrs, netns.Addrs{V4: netip.MustParseAddr("203.0.113.1")}
			require.NoError(t, pod.policy(PolicyConfig{All: true}).Apply(t.Context(), Rules{"a": admitting("30080", members...)}))
			node.expect(false, strangers[:1], 30080)
			node.expect(true, members[:1], 30080)
			cluster.expect(true, strangers[:1], 80)
			pod.expect(true, strangers[:1], 8080)

			cfg := guarding("8080")
			cfg.Name, cfg.Traffic = "pods", ForwardedFrom
			require.NoError(t, pod.namespace.policy(cfg).Apply(t.Context(), Rules{"a": admitting("8080", members...)}))
			for port, s := range map[uint16]site{30080: node, 80: cluster, 8080: pod} {
				s.expect(false, strangers[:1], port)
				s.expect(true, members[:1], port)
			}
		})
	}
}
