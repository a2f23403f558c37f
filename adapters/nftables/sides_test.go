//go:build linux

package nftables

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/cidrwatch/cidrwatch/blocklist/blocklisttest"
	"github.com/cidrwatch/cidrwatch/internal/testkit/netns"
	"github.com/cidrwatch/cidrwatch/internal/testkit/testenv"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// These tests are of guards that cover the ports of clients too, and of rules that name no
// port. So neither says which end of a flow is its server.

func onEveryPort(peers ...netip.Addr) Rules {
	return Rules{"a": {Addresses: admitting("1", peers...).Addresses, All: true}}
}

func (s site) flush() {
	testenv.Program(s.tb, "conntrack", "conntrack")
	s.Run("", "conntrack", "-F")
}

func assertNonePasses(t *testing.T, flows []flow) {
	t.Helper()
	for _, f := range flows {
		assert.False(t, f.passes(), "%s still reaches %s", f.from.name, f.to.name)
	}
}

func requireAllOpen(t *testing.T, flows []flow) {
	t.Helper()
	for _, f := range flows {
		f.requireOpen(t)
	}
}

func only(transport string, flows []flow) (chosen []flow) {
	for _, f := range flows {
		if f.isTCP() == (transport == "tcp") {
			chosen = append(chosen, f)
		}
	}
	return chosen
}

func TestOlderConnectionsToAServerThatNoLongerListens(t *testing.T) {
	for name, guard := range map[string]func(site, Traffic) error{
		"All": func(s site, traffic Traffic) error {
			return s.namespace.policy(PolicyConfig{Traffic: traffic, All: true}).Apply(t.Context(), onEveryPort(members...))
		},
		"Blocker": func(s site, traffic Traffic) error {
			return s.blocker(traffic).Apply(t.Context(), blocklisttest.Of(strangerSet))
		},
	} {
		for _, traffic := range []Traffic{Inbound, Outbound} {
			t.Run(name+"/"+trafficNames[traffic], func(t *testing.T) {
				t.Parallel()
				s := newSite(t, placements[0])
				out := s
				out.placement = placements[3]
				flows := map[Traffic][][]flow{}
				for traffic, server := range map[Traffic]server{Inbound: s.listen(50051, 50051), Outbound: out.listen(50052, 50052)} {
					flows[traffic] = server.open(members, strangers)
					require.NoError(t, server.tcp.Close())
				}
				require.NoError(t, guard(s, traffic))
				assertNonePasses(t, only("tcp", flows[traffic][1]))
				requireAllOpen(t, only("tcp", flows[traffic][0]))
				requireAllOpen(t, only("tcp", flows[Outbound-traffic][1]))
			})
		}
	}
}

func TestConnectionsThatOpenedWhileTheChainsWereOutOfForce(t *testing.T) {
	const sleep, wake = "add table inet test { flags dormant; }", "add table inet test"
	for _, lapse := range []string{"saved and loaded", "dormant", "dormant under a Sync"} {
		t.Run(lapse, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, placements[0])
			out := s
			out.placement = placements[3]
			rules, p := onEveryPort(members...), s.policy(PolicyConfig{All: true})
			ctx := t.Context()
			if lapse == "dormant under a Sync" {
				keep(t, watcher.Const(rules), p)
			} else {
				require.NoError(t, p.Apply(ctx, rules))
			}
			begin, end := sleep, wake
			if lapse == "saved and loaded" {
				begin, end, p = "flush ruleset", s.Nft("list ruleset"), s.policy(PolicyConfig{All: true})
			}
			unlock := p.lock() // as if its process were paused
			s.Nft(begin)
			inbound, outbound := s.listen(50051, 50051).open(members, strangers), out.listen(50052, 50052).open(strangers)
			s.Nft(end)
			unlock()
			if lapse == "dormant under a Sync" {
				require.NoError(t, p.Apply(ctx, rules)) // which takes the kernel's reports, unless the Sync has
			} else {
				require.NoError(t, p.Resync(ctx, rules))
			}
			assertNonePasses(t, only("tcp", inbound[1]))
			requireAllOpen(t, only("tcp", slices.Concat(inbound[0], outbound[0])))
		})
	}
}

// A socket's counters tell who opened it, and they move while they are read.
func TestOlderBusyUploadIsNotInbound(t *testing.T) {
	s := newSite(t, placements[3])
	listener := s.server().Listen(50051)
	client := s.connect("tcp", strangers[0], 50051)
	server, err := listener.Accept()
	require.NoError(t, err)
	var running sync.WaitGroup
	running.Go(func() {
		_, err := io.Copy(io.Discard, server)
		assert.NoError(t, err)
		assert.NoError(t, server.Close())
	})
	ctx, stop := context.WithCancel(t.Context())
	running.Go(func() {
		for data := make([]byte, 1<<20); ctx.Err() == nil; {
			if _, err := client.Write(data); !assert.NoError(t, err) {
				break
			}
		}
		assert.NoError(t, client.Close())
	})
	p := s.namespace.policy(PolicyConfig{All: true})
	for range 3 {
		assert.NoError(t, p.Apply(t.Context(), nil))
		assert.NoError(t, p.Remove(t.Context()))
	}
	stop()
	running.Wait()
}

// sharingPorts lets a listener and its own program's clients have one port.
func sharingPorts(_, _ string, raw syscall.RawConn) error {
	return raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) })
}

func TestPortThatServesAndDialsIsJudgedBothWays(t *testing.T) {
	for _, traffic := range []Traffic{Inbound, Outbound} {
		s := newSite(t, placements[0])
		p := s.namespace.policy(PolicyConfig{Traffic: traffic, All: true})
		require.NoError(t, p.Apply(t.Context(), onEveryPort(strangers...)))
		var listener net.Listener
		require.NoError(t, s.Do(func() (err error) {
			listener, err = (&net.ListenConfig{Control: sharingPorts}).Listen(t.Context(), "tcp4", ":4001")
			return err
		}))
		t.Cleanup(func() { _ = listener.Close() })
		accept := func(listener net.Listener, client net.Conn) flow {
			server, err := listener.Accept()
			require.NoError(t, err)
			t.Cleanup(func() { _, _ = client.Close(), server.Close() })
			return flow{from: endOf("the client", client), to: endOf("the server", server)}
		}
		open := map[Traffic]func() flow{
			Inbound: func() flow { return accept(listener, s.connect("tcp", strangers[0], 4001)) },
			Outbound: func() flow {
				outside, dialer := s.network.Outside.Listen(4002), net.Dialer{Control: sharingPorts, LocalAddr: &net.TCPAddr{Port: 4001}}
				var client net.Conn
				require.NoError(t, s.Do(func() (err error) {
					client, err = dialer.Dial("tcp4", netip.AddrPortFrom(strangers[0], 4002).String())
					return err
				}))
				return accept(outside, client)
			},
		}
		guarded := open[traffic]()
		open[Outbound-traffic]()
		require.NoError(t, p.Apply(t.Context(), nil))
		s.flush()
		assert.False(t, guarded.passes(), trafficNames[traffic])
	}
}

func TestFlowsThatConntrackForgotKeepTheirServers(t *testing.T) {
	// The ports of each would suggest another server, or none.
	for _, ports := range []struct{ clients, server uint16 }{{40000, 50051}, {2000, 50051}, {600, 2049}} {
		for _, top := range topologies() {
			switch top.name {
			case "host", "outbound", "router in", "router out":
			default:
				continue
			}
			t.Run(fmt.Sprint(top.name, ports), func(t *testing.T) {
				t.Parallel()
				s := newSite(t, top.placement)
				s.clientPorts(ports.clients, ports.clients+299)
				p := s.policy(PolicyConfig{All: true, Interfaces: top.interfaces})
				require.NoError(t, p.Apply(t.Context(), onEveryPort(append(members, strangers...)...)))
				flows := s.listen(ports.server, ports.server).open(members, strangers)
				require.NoError(t, p.Apply(t.Context(), onEveryPort(members...)))
				s.flush()
				assertNonePasses(t, flows[1])
				requireAllOpen(t, flows[0])
			})
		}
	}
}

func TestOlderUDPClientOfTheHostIsKnownByItsSocket(t *testing.T) {
	s := newSite(t, placements[3])
	flows := s.listen(50051, 50051).open(members, strangers)
	require.NoError(t, s.policy(PolicyConfig{All: true}).Apply(t.Context(), onEveryPort(members...)))
	assertNonePasses(t, flows[1])
	requireAllOpen(t, flows[0])
}

func TestOlderConnectionsThroughARouter(t *testing.T) {
	for _, named := range []bool{true, false} {
		s := newSite(t, placements[2])
		flows := s.listen(50051, 50051).open(members, strangers)
		rules := onEveryPort(members...)
		if named {
			rules = Rules{"a": admitting("50050-50060", members...)}
		}
		require.NoError(t, s.policy(PolicyConfig{All: true}).Apply(t.Context(), rules))
		assertNonePasses(t, flows[1])
		if named {
			requireAllOpen(t, only("tcp", flows[0]))
		} else { // nothing tells them from connections that the container, a stranger, has opened
			assertNonePasses(t, only("tcp", flows[0]))
		}
	}
}

func TestBackendKeepsAClientFromALowPortOut(t *testing.T) {
	s := newSite(t, straightToContainer)
	s.translate("", "IP daddr HOST meta l4proto { tcp, udp } th dport 2049 dnat to BACKEND")
	s.clientPorts(600, 899)
	p := s.policy(PolicyConfig{All: true})
	require.NoError(t, p.Apply(t.Context(), onEveryPort(append(members, strangers...)...)))
	flows := s.listen(2049, 2049).open(members, strangers)
	require.NoError(t, p.Apply(t.Context(), onEveryPort(members...)))
	s.flush()
	assertNonePasses(t, flows[1])
	requireAllOpen(t, flows[0])
}

// clientPorts sets the ports that clients are given, on every machine.
func (s site) clientPorts(first, last uint16) {
	for _, ns := range []*netns.Namespace{s.network.Outside, s.network.Host, s.network.Container} {
		ns.Sysctl("ipv4/ip_unprivileged_port_start", "0")
		ns.Sysctl("ipv4/ip_local_port_range", fmt.Sprint(first, " ", last))
	}
}
