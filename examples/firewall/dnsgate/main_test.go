//go:build linux

package main

import (
	"bufio"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cidrwatch/cidrwatch/internal/testkit/netns"
	"github.com/cidrwatch/cidrwatch/internal/testkit/testenv"
)

func reaches(ns *netns.Namespace, addr netip.Addr, port uint16) bool {
	return ns.Reaches("tcp", netip.Addr{}, netip.AddrPortFrom(addr, port))
}

func TestEveryFreshAnswerConnects(t *testing.T) {
	n := netns.NewNetwork(t)
	n.Outside.Echo(80, 443)
	n.Masquerade()
	upstream := serveRotating(t, n.Outside, netns.OutsideAddrs.V4)
	listen := netip.AddrPortFrom(netns.GatewayAddrs.V4, 53)
	startGate(t, n.Host, fmt.Sprint("-names ", namesFile(t, "rotating.test\n"), " -upstream ", upstream, " -listen ", listen,
		" -guard 443 -gateway eth1 -clients 198.18.1.0/30 -forward"))

	for name, ns := range map[string]*netns.Namespace{"on the host": n.Host, "through the gateway": n.Container} {
		t.Run(name, func(t *testing.T) {
			var connected, strays atomic.Int32
			var clients sync.WaitGroup
			for _, family := range []string{"ip4", "ip6", "ip4", "ip6"} {
				clients.Go(func() {
					for range 250 {
						addrs, err := resolver(ns, listen).LookupNetIP(t.Context(), family, "rotating.test.")
						if !assert.NoError(t, err) {
							return
						}
						if reaches(ns, addrs[0], 443) {
							connected.Add(1)
						}
						if reaches(ns, addrs[0].Next(), 443) {
							strays.Add(1)
						}
					}
				})
			}
			clients.Wait()
			assert.EqualValues(t, 1000, connected.Load())
			assert.Zero(t, strays.Load())

			addrs, err := resolver(ns, listen).LookupNetIP(t.Context(), "ip", "unlisted.test.")
			require.NoError(t, err)
			require.Len(t, addrs, 2)
			for _, addr := range addrs {
				assert.False(t, reaches(ns, addr, 443))
				assert.True(t, reaches(ns, addr, 80), "other ports are left alone")
			}
		})
	}
	assert.Contains(t, n.Outside.Run("", "dig", "-r", "@"+listen.Addr().String(), "rotating.test"), "status: REFUSED")
}

// site is a host with a real name server outside.
type site struct {
	netns.Network
	t           *testing.T
	names, args string
}

func newSite(t *testing.T) site {
	t.Parallel()
	s := site{Network: netns.NewNetwork(t), t: t, names: namesFile(t, "# ours\n*.a.test\n")}
	s.Outside.Echo(443)
	upstream := startDnsmasq(t, s.Outside, netns.OutsideAddrs.V4, spelled)
	s.args = fmt.Sprint("-names ", s.names, " -upstream ", upstream, " -listen 127.0.0.1:53 -guard 443")
	return s
}

// dig reports whether the gate gave the address for its name in the domain.
func (s site) dig(addr netip.Addr, domain string) bool {
	return s.Host.Run("", "dig", "-r", "+short", "+time=30", "@127.0.0.1", spell(addr, domain)) == addr.String()+"\n"
}

func (s site) await(what string, done func() bool) {
	s.t.Helper()
	require.Eventually(s.t, done, time.Minute, 20*time.Millisecond, what)
}

func TestItFollowsTheFileAndSurvivesAKill(t *testing.T) {
	s := newSite(t)
	state := s.names + ".new-folder/state"
	gate := startGate(t, s.Host, s.args+" -state "+state)
	a, b := nth(1), nth(2)
	assert.False(t, reaches(s.Host, a, 443))
	assert.True(t, s.dig(a, "a.test") && reaches(s.Host, a, 443))
	assert.False(t, s.dig(b, "b.test") || reaches(s.Host, b, 443))

	save(t, s.names, "*.a.test\r\n*.B.test # new\r\n")
	s.await("the new name", func() bool { return s.dig(b, "b.test") })
	assert.True(t, reaches(s.Host, b, 443))

	kill(gate)
	assert.True(t, reaches(s.Host, a, 443) && !reaches(s.Host, nth(3), 443), "the rules stay")
	s.Host.Nft("flush ruleset")
	gate = startGate(t, s.Host, s.args+" -state "+state)
	assert.True(t, reaches(s.Host, a, 443) && reaches(s.Host, b, 443) && !reaches(s.Host, nth(3), 443))

	s.Host.Nft("flush ruleset")
	s.await("the repair", func() bool { return !reaches(s.Host, nth(3), 443) && reaches(s.Host, a, 443) })
	save(t, s.names, "*.b.test\n")
	s.await("the withdrawal", func() bool { return !reaches(s.Host, a, 443) })
	assert.True(t, reaches(s.Host, b, 443))

	stop(t, gate)
	require.NoError(t, s.Host.Do(program("-remove").Run))
	assert.True(t, reaches(s.Host, a, 443))
}

// connect opens a connection to a new answer for the domain, and returns a check that it still works.
func (s site) connect(ns *netns.Namespace, network string, addr netip.Addr, domain string) (works func() bool) {
	s.await("a connection within the grace", func() bool {
		s.dig(addr, domain)
		conn, err := ns.Dial(network, netip.Addr{}, netip.AddrPortFrom(addr, 443))
		if err != nil {
			return false
		}
		s.t.Cleanup(func() { _ = conn.Close() })
		works = func() bool { return netns.Ping(conn) == nil }
		return s.dig(addr, domain) && works() // it was open before the latest answer expires
	})
	return works
}

// awaitIdleAddressGone returns once an address that nobody connects to has come and left every set.
func (s site) awaitIdleAddressGone(addr netip.Addr) {
	require.True(s.t, s.dig(addr, "a.test"))
	s.await("the end of an idle address", func() bool { return !strings.Contains(s.Host.Nft("list ruleset"), addr.String()) })
}

func TestAConnectionLastsAsLongAsItsNameIsListed(t *testing.T) {
	s := newSite(t)
	s.Masquerade()
	args := s.args + " -grace 1s -gateway eth1"
	save(t, s.names, "*.a.test\n*.b.test\n")
	gate := startGate(t, s.Host, args)
	require.NoError(t, s.Host.Do(func() error { // so that a slow machine does not forget the UDP flows
		return os.WriteFile("/proc/sys/net/netfilter/nf_conntrack_udp_timeout", []byte("600"), 0)
	}))
	connections := func(first uint32, domain string) (working func() int) {
		checks := []func() bool{
			s.connect(s.Host, "tcp", nth(first), domain), s.connect(s.Host, "udp", nth(first+1), domain), s.connect(s.Container, "tcp", nth(first+2), domain),
		}
		return func() int {
			return len(slices.DeleteFunc(slices.Clone(checks), func(works func() bool) bool { return !works() }))
		}
	}
	a, b := connections(1, "a.test"), connections(4, "b.test")
	s.awaitIdleAddressGone(nth(10))
	assert.Equal(t, 6, a()+b(), "past the TTL")
	assert.False(t, reaches(s.Host, nth(1), 443) || reaches(s.Container, nth(3), 443), "an open connection admits no new one")

	stop(t, gate)
	save(t, s.names, "*.a.test\n")
	gate = startGate(t, s.Host, args)
	assert.Zero(t, b(), "withdrawn while it was stopped")
	assert.Equal(t, 3, a(), "after a stop")
	kill(gate)
	startGate(t, s.Host, args)
	s.awaitIdleAddressGone(nth(11))
	assert.Equal(t, 3, a(), "after a kill")
	assert.False(t, reaches(s.Host, nth(1), 443))

	save(t, s.names, "*.b.test\n")
	s.await("the withdrawal", func() bool { return a() == 0 })
}

func TestAConnectionOutlastsAFlushOfConntrack(t *testing.T) {
	s := newSite(t)
	s.Masquerade()
	// The host's connections to one address go by DNAT to another, which no name gave.
	s.Host.Nft(fmt.Sprintf("table ip proxy { chain out { type nat hook output priority -100; ip daddr %s dnat to %s; }; }", nth(5), nth(20)))
	args := s.args + " -grace 1s -gateway eth1"
	gate := startGate(t, s.Host, args)
	checks := []func() bool{
		s.connect(s.Host, "tcp", nth(1), "a.test"), s.connect(s.Host, "udp", nth(2), "a.test"),
		s.connect(s.Container, "tcp", nth(3), "a.test"), s.connect(s.Container, "udp", nth(4), "a.test"),
		s.connect(s.Host, "tcp", nth(5), "a.test"),
	}
	working := func() int {
		return len(slices.DeleteFunc(slices.Clone(checks), func(works func() bool) bool { return !works() }))
	}
	flush := func() { s.Host.Run("", testenv.Program(t, "conntrack", "conntrack"), "-F") }
	s.awaitIdleAddressGone(nth(10))
	flush()
	require.Equal(t, 5, working(), "at once")

	flush()
	stop(t, gate)
	startGate(t, s.Host, args)
	s.awaitIdleAddressGone(nth(11))
	require.Equal(t, 5, working(), "after a silence, in which the gate has restarted and looked for connections")

	s.Host.Nft("delete table inet dnsgate")
	s.awaitIdleAddressGone(nth(12))
	require.Equal(t, 5, working(), "after the loss of the other record")

	flush()
	for n := range uint32(5) {
		assert.False(t, reaches(s.Host, nth(1+n), 443) || reaches(s.Container, nth(1+n), 443), "a new connection")
	}
	assert.False(t, s.Host.Reaches("udp", netip.Addr{}, netip.AddrPortFrom(nth(1), 443)))
	save(t, s.names, "*.b.test\n")
	s.await("the withdrawal", func() bool { return working() == 0 })
}

func TestAnIdleConnectionOfTheHostOutlastsTheLossOfBothRecords(t *testing.T) {
	s := newSite(t)
	args := s.args + " -grace 1s"
	gate := startGate(t, s.Host, args)
	works := s.connect(s.Host, "tcp", nth(1), "a.test")
	flush := func() { s.Host.Run("", testenv.Program(t, "conntrack", "conntrack"), "-F") }
	s.awaitIdleAddressGone(nth(10))
	flush()
	s.Host.Nft("flush ruleset")
	s.awaitIdleAddressGone(nth(11))
	require.True(t, works(), "while it runs")

	kill(gate)
	s.Host.Nft("flush ruleset")
	flush()
	startGate(t, s.Host, args)
	s.awaitIdleAddressGone(nth(12))
	require.True(t, works(), "while it was down")
	assert.False(t, reaches(s.Host, nth(1), 443), "a new connection")

	save(t, s.names, "*.b.test\n")
	s.await("the withdrawal", func() bool { return !works() })
}

func TestCutEndsAConnectionWithItsAddress(t *testing.T) {
	s := newSite(t)
	startGate(t, s.Host, s.args+" -grace 1s -cut")
	works := s.connect(s.Host, "tcp", nth(1), "a.test")
	s.await("the expiry", func() bool { return !reaches(s.Host, nth(1), 443) })
	assert.False(t, works())
}

func TestItGuardsUDPToo(t *testing.T) {
	s := newSite(t)
	startGate(t, s.Host, s.args+" -guard 53 -gateway eth1")
	s.Masquerade()
	require.True(t, s.dig(nth(1), "a.test"), "the gate and its server are reached, though their port is guarded")
	for _, ns := range []*netns.Namespace{s.Host, s.Container} {
		assert.True(t, ns.Reaches("udp", netip.Addr{}, netip.AddrPortFrom(nth(1), 443)))
		assert.False(t, ns.Reaches("udp", netip.Addr{}, netip.AddrPortFrom(nth(2), 443)))
	}
}

func stop(t *testing.T, gate *exec.Cmd) {
	require.NoError(t, gate.Process.Signal(syscall.SIGTERM))
	require.NoError(t, gate.Wait())
}

func TestARestartKeepsWhatClientsWereGiven(t *testing.T) {
	s := newSite(t)
	save(t, s.names, "*.a.test\n*.b.test\n")
	gate := startGate(t, s.Host, s.args)
	require.True(t, s.dig(nth(1), "a.test") && s.dig(nth(2), "b.test"))
	stop(t, gate)
	save(t, s.names, "*.a.test\n")
	startGate(t, s.Host, s.args)
	assert.True(t, reaches(s.Host, nth(1), 443))
	assert.False(t, reaches(s.Host, nth(2), 443))
}

func TestARestartWithoutAGatewayAdmitsNoRoutedTraffic(t *testing.T) {
	s := newSite(t)
	s.Masquerade()
	gate := startGate(t, s.Host, s.args+" -gateway eth1")
	works := s.connect(s.Container, "tcp", nth(1), "a.test")
	stop(t, gate)
	save(t, s.names, "*.b.test\n")
	assert.Contains(t, firstLog(t, s.Host, s.args), "admits nothing")
	assert.False(t, reaches(s.Container, nth(1), 443) || works(), "a withdrawn name")
	assert.False(t, reaches(s.Container, nth(2), 443), "an address that no name gave")

	gate = startGate(t, s.Host, s.args+" -gateway eth1")
	assert.True(t, s.dig(nth(2), "b.test") && reaches(s.Container, nth(2), 443))
	stop(t, gate)
	require.NoError(t, s.Host.Do(program("-remove").Run))
	assert.True(t, reaches(s.Container, nth(1), 443))
}

func TestEveryUpstreamIsAsked(t *testing.T) {
	s := newSite(t)
	startGate(t, s.Host, "-upstream 127.0.0.2:53 "+s.args+" -upstream 127.0.0.3:53,127.0.0.4:53") // where nothing listens
	assert.True(t, s.dig(nth(1), "a.test"))
}

// fails runs the program to its end, and returns what it said.
func fails(t *testing.T, ns *netns.Namespace, args string) string {
	var output []byte
	assert.Error(t, ns.Do(func() (err error) {
		output, err = program(args).CombinedOutput()
		return err
	}))
	return string(output)
}

func TestRemoveTakesNothingFromARunningGate(t *testing.T) {
	s := newSite(t)
	var state string
	require.NoError(t, s.Host.Do(func() error {
		state = defaultStateFile()
		return nil
	}))
	gate := startGate(t, s.Host, s.args)
	require.True(t, s.dig(nth(1), "a.test"))
	s.await("the state file", func() bool {
		data, _ := os.ReadFile(state)
		return strings.Contains(string(data), nth(1).String())
	})
	assert.Contains(t, fails(t, s.Host, "-remove"), "already has an owner")
	kill(gate)
	startGate(t, s.Host, s.args)
	assert.True(t, reaches(s.Host, nth(1), 443))
}

func TestABadStartLeavesThePortsClosed(t *testing.T) {
	for _, c := range []struct{ names, listen, cause string }{
		{"/missing/names.txt", "127.0.0.1:53", "/missing/names.txt"},
		{namesFile(t, "a.test\nhttps://b.test\n"), "127.0.0.1:53", `line 2: "https://b.test" is not a host name`},
		{namesFile(t, "a.test\n"), "127.0.0.1:443", "address already in use"},
		{namesFile(t, "a.test\n"), "0.0.0.0:53", "the gate itself"},
	} {
		n := netns.NewNetwork(t)
		n.Outside.Echo(443)
		n.Host.Echo(443)
		n.Masquerade()
		assert.Contains(t, fails(t, n.Host, fmt.Sprint("-upstream 127.0.0.2:53 -guard 443 -gateway eth1 -names ", c.names, " -listen ", c.listen)), c.cause)
		assert.False(t, reaches(n.Host, nth(1), 443), c.cause)
		assert.False(t, reaches(n.Container, nth(1), 443), c.cause)
	}
}

func TestBadFlagsTouchNothing(t *testing.T) {
	ns := netns.New(t)
	good := "-names /missing/names.txt -upstream 127.0.0.2:53 -listen 127.0.0.1:53 -guard 443"
	for args, cause := range map[string]string{
		"-guard 443":                   "are required",
		good + " -guard https":         "-guard",
		good + " -upstream 127.0.0.3":  "an address and its port",
		good + " -names other.txt":     "given twice",
		good + " -listen 127.0.0.9:53": "given twice",
	} {
		assert.Contains(t, fails(t, ns, args), cause)
		assert.Empty(t, ns.Nft("list ruleset"))
	}
}

// firstLog runs the program until it logs a line, and returns that.
func firstLog(t *testing.T, ns *netns.Namespace, args string) string {
	cmd := program(args)
	stderr, err := cmd.StderrPipe()
	require.NoError(t, err)
	start(t, ns, cmd)
	defer kill(cmd)
	defer time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() }).Stop()
	line, _ := bufio.NewReader(stderr).ReadString('\n')
	return line
}

func TestItWarnsOfAMissingInterface(t *testing.T) {
	args := "-names " + namesFile(t, "a.test\n") + " -upstream 127.0.0.2:53 -listen 127.0.0.1:53 -guard 443 -gateway eht1"
	assert.Contains(t, firstLog(t, netns.New(t), args), "no interface eht1")
}
