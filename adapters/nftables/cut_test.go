//go:build linux

package nftables

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// end is one end of an open connection.
type end struct {
	name    string
	send    func() error
	receive func(wait time.Duration) error
	conn    net.Conn
}

func endOf(name string, conn net.Conn) end {
	return end{
		name: name,
		conn: conn,
		send: func() error { _, err := conn.Write([]byte{1}); return err },
		receive: func(wait time.Duration) error {
			_ = conn.SetReadDeadline(time.Now().Add(wait))
			_, err := conn.Read(make([]byte, 1))
			return err
		},
	}
}

func (e end) control(use func(fd int)) {
	raw, _ := e.conn.(syscall.Conn).SyscallConn() // it fails only for a nil connection
	_ = raw.Control(func(fd uintptr) { use(int(fd)) })
}

// hasData reports whether data is waiting, and takes it. A packet crosses these links within
// the call that sends it, so the wait can be short. Unlike a read with a deadline, it looks
// however late it is scheduled.
func (e end) hasData() (has bool) {
	e.control(func(fd int) {
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 2)
		for range 2 { // the first may only report a refusal
			n, _, _ := unix.Recvfrom(fd, make([]byte, 64), unix.MSG_DONTWAIT)
			has = has || n > 0
		}
	})
	return has
}

// isIdle reports whether all that was sent has been acknowledged.
func (e end) isIdle() (idle bool) {
	e.control(func(fd int) {
		waiting, err := unix.IoctlGetInt(fd, unix.SIOCOUTQ)
		idle = err == nil && waiting == 0
	})
	return idle
}

// flow is a connection on which data is to go one way.
type flow struct {
	from, to    end
	serverFirst bool
}

func (f flow) isTCP() bool { return strings.Contains(f.from.name, "tcp") }

func (f flow) requireOpen(tb testing.TB) {
	tb.Helper()
	require.NoError(tb, f.from.send(), f.from.name)
	require.NoError(tb, f.to.receive(patience), f.to.name)
}

// server listens, and does nothing more unless a test tells it to.
type server struct {
	site
	asked uint16 // the port at which clients reach it
	tcp   *net.TCPListener
	udp   *net.UDPConn
}

func (s site) listen(asked, served uint16) server {
	return server{s, asked, s.server().Listen(served).(*net.TCPListener), s.server().ListenUDP(served)}
}

// pair opens a connection, and returns its ends.
func (s server) pair(transport string, peer netip.Addr) (client, server end) {
	name := fmt.Sprint(transport, " with ", peer)
	client = endOf("the client of "+name, s.connect(transport, peer, s.asked))
	if transport == "tcp" {
		require.NoError(s.tb, s.tcp.SetDeadline(time.Now().Add(patience)))
		conn, err := s.tcp.Accept()
		require.NoError(s.tb, err)
		s.tb.Cleanup(func() { _ = conn.Close() })
		for _, c := range []net.Conn{client.conn, conn} { // only the test decides who sends next
			require.NoError(s.tb, c.(*net.TCPConn).SetKeepAlive(false))
		}
		return client, endOf("the server of "+name, conn)
	}
	require.NoError(s.tb, client.send())
	control := make([]byte, 128)
	require.NoError(s.tb, s.udp.SetReadDeadline(time.Now().Add(patience)))
	_, n, _, from, err := s.udp.ReadMsgUDP(make([]byte, 1), control)
	require.NoError(s.tb, err, name)
	clear(control[unix.CmsgLen(net.IPv6len):n]) // answer from that address, but by any interface
	server = endOf("the server of "+name, s.udp)
	server.send = func() error { _, _, err := s.udp.WriteMsgUDP([]byte{1}, control[:n], from); return err }
	return client, server
}

// hearsFrom reports whether a new connection gets through. It need not be refused with an answer.
func (s server) hearsFrom(transport string, peer netip.Addr) bool {
	client, from, to := s.route(peer, s.asked)
	conn, err := client.DialWithin(30*time.Millisecond, transport, from, to)
	if err != nil {
		return false
	}
	defer func() { _ = conn.Close() }()
	return transport == "tcp" || flow{from: endOf("", conn), to: endOf("", s.udp)}.passes()
}

// flow opens a connection, on which the client or the server is to send next.
func (s server) flow(transport string, peer netip.Addr, serverFirst bool) flow {
	client, server := s.pair(transport, peer)
	flow{from: server, to: client}.requireOpen(s.tb)
	if serverFirst {
		client, server = server, client
	}
	return flow{client, server, serverFirst}
}

// open returns connections for each peer and transport: one on which the client is to
// send, and one for the server.
func (s server) open(peers ...[]netip.Addr) (flows [][]flow) {
	for _, group := range peers {
		var opened []flow
		for _, peer := range group {
			for _, transport := range transports {
				for _, serverFirst := range []bool{false, true} {
					opened = append(opened, s.flow(transport, peer, serverFirst))
				}
			}
		}
		flows = append(flows, opened)
	}
	return flows
}

// open is [server.open] on port 443.
func (s site) open(peers ...[]netip.Addr) [][]flow {
	return s.listen(443, s.serverPort(443)).open(peers...)
}

// requireCut sends on each flow, and checks that nothing arrives.
func requireCut(tb testing.TB, flows []flow) {
	tb.Helper()
	for _, f := range flows {
		for range 20 {
			_ = f.from.send() // it may be refused at once
		}
		require.False(tb, f.to.hasData(), "%s still receives", f.to.name)
		if f.isTCP() {
			require.NotErrorIs(tb, f.from.receive(patience), os.ErrDeadlineExceeded, "%s was left hanging", f.from.name)
		}
	}
}

func TestRevokingCutsBothDirections(t *testing.T) {
	for _, letFinish := range []bool{false, true} {
		t.Run(fmt.Sprint("LetFinish=", letFinish), func(t *testing.T) {
			everywhere(t, func(t *testing.T, s site) {
				cfg := guarding("443")
				cfg.LetFinish = letFinish
				p := s.policy(cfg)
				require.NoError(t, p.Apply(t.Context(), Rules{"a": admitting("443", members...), "b": admitting("443", strangers...)}))
				flows := s.open(members, strangers)
				require.NoError(t, p.Apply(t.Context(), Rules{"a": admitting("443", members...)}))
				kept := flows[0]
				if letFinish {
					kept = append(kept, flows[1]...)
				} else {
					requireCut(t, flows[1])
				}
				for _, f := range kept {
					f.requireOpen(t)
				}
				s.expect(false, strangers, 443)
			})
		})
	}
}

func TestLetFinishOutlastsAFlushOfConntrack(t *testing.T) {
	for name, cfg := range map[string]PolicyConfig{"one port": guarding("443"), "all": {All: true}} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, s site) {
				cfg := cfg
				cfg.LetFinish, cfg.Interfaces = true, s.interfaces
				p := s.policy(cfg)
				server := s.listen(443, s.serverPort(443))
				require.NoError(t, p.Apply(t.Context(), Rules{"a": admitting("443", members...)}))
				flows := server.open(members)[0]
				require.NoError(t, p.Apply(t.Context(), nil))
				s.flush()
				for _, f := range flows {
					if !f.serverFirst || !s.snat { // NAT has forgotten where the server's packets go
						f.requireOpen(t)
						flow{from: f.to, to: f.from}.requireOpen(t)
					}
				}
				s.clientPorts(50000, 59999)
				for _, peer := range members {
					assert.False(t, server.hearsFrom("tcp", peer) || server.hearsFrom("udp", peer))
				}
			})
		})
	}
}

func TestLetFinishFindsTheHostsConnectionsWhenBothRecordsAreLost(t *testing.T) {
	for _, at := range []placement{placements[0], placements[3]} {
		for name, cfg := range map[string]PolicyConfig{"one port": guarding("443"), "all": {All: true}} {
			t.Run(at.name+", "+name, func(t *testing.T) {
				t.Parallel()
				s := newSite(t, at)
				cfg.LetFinish = true
				p := s.policy(cfg)
				server := s.listen(443, 443)
				require.NoError(t, p.Apply(t.Context(), Rules{"a": admitting("443", members...)}))
				flows := server.open(members)[0]
				s.Nft("flush ruleset")
				s.flush()
				require.NoError(t, p.Resync(t.Context(), nil))
				assert.Contains(t, s.Nft("list set inet test policy/connections/tcp/v6"), "timeout 5d")
				for _, f := range flows {
					if f.isTCP() {
						f.requireOpen(t)
						flow{from: f.to, to: f.from}.requireOpen(t)
					}
				}
				s.clientPorts(50000, 59999)
				for _, peer := range members {
					assert.False(t, server.hearsFrom("tcp", peer) || server.hearsFrom("udp", peer))
				}
			})
		}
	}
}

func TestLetFinishAdmitsNoNewConnectionOnTheSamePorts(t *testing.T) {
	everywhere(t, func(t *testing.T, s site) {
		p := s.policy(PolicyConfig{TCP: MustParsePorts("443"), LetFinish: true})
		server := s.listen(443, s.serverPort(443))
		require.NoError(t, p.Apply(t.Context(), Rules{"a": admitting("443", members...)}))
		s.clientPorts(40002, 40002)
		client, served := server.pair("tcp", members[0])
		require.NoError(t, p.Apply(t.Context(), nil))
		for _, e := range []end{client, served} { // both vanish, as at a reboot, and send nothing
			e.control(func(fd int) { require.NoError(t, unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_REPAIR, 1)) })
			require.NoError(t, e.conn.Close())
		}
		for range 2 {
			ns, from, to := s.route(members[0], 443)
			_, err := ns.Dial("tcp", from, to)
			require.ErrorIs(t, err, unix.ECONNREFUSED)
			s.flush()
		}
	})
}

func TestLetFinishRemembersAClosedConnectionOnlyBriefly(t *testing.T) {
	s := newSite(t, placements[0])
	require.NoError(t, s.policy(PolicyConfig{TCP: MustParsePorts("443"), LetFinish: true}).Apply(t.Context(), Rules{"a": admitting("443", members...)}))
	client, server := s.listen(443, 443).pair("tcp", members[0])
	isKeptForDays := func() bool {
		return regexp.MustCompile(`expires \d+d`).MatchString(s.Nft("list set inet test policy/connections/tcp/v4"))
	}
	await(t, isKeptForDays)
	require.NoError(t, errors.Join(client.conn.Close(), server.conn.Close()))
	await(t, func() bool { return !isKeptForDays() })
}
