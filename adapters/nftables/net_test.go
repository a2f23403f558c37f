//go:build linux

package nftables

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/cidrwatch/cidrwatch/internal/testenv"
	"github.com/cidrwatch/cidrwatch/setutil"
)

const (
	guardedPort = 5432
	otherPort   = 8080
	patience    = time.Minute
)

// namespace is a network namespace that lasts as long as its test.
type namespace struct {
	tb   testing.TB
	file *os.File
}

// onSpareThread runs f on a thread that ends with it.
func onSpareThread(f func() error) error {
	result := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != os.Getpid() {
			result <- f()
			return
		}
		defer runtime.UnlockOSThread() // the main thread cannot end, so hold it and use another
		result <- onSpareThread(f)
	}()
	return <-result
}

func newNamespace(tb testing.TB) namespace {
	tb.Helper()
	testenv.Root(tb, "make network namespaces")
	testenv.Program(tb, "nft", "nftables")
	testenv.Program(tb, "ip", "iproute2")
	ns := namespace{tb: tb}
	if err := onSpareThread(func() (err error) {
		if err = unix.Unshare(unix.CLONE_NEWNET); err == nil {
			ns.file, err = os.Open("/proc/thread-self/ns/net")
		}
		return err
	}); err != nil {
		testenv.Missing(tb, "run with CAP_SYS_ADMIN, to make network namespaces: %v", err)
	}
	tb.Cleanup(func() { _ = ns.file.Close() })
	return ns
}

func (ns namespace) path() string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), ns.file.Fd()) }

// do runs f so that the sockets and processes that it makes are in the namespace.
func (ns namespace) do(f func() error) error {
	return onSpareThread(func() error {
		if err := unix.Setns(int(ns.file.Fd()), unix.CLONE_NEWNET); err != nil {
			return err
		}
		return f()
	})
}

func (ns namespace) run(input, program string, args ...string) string {
	ns.tb.Helper()
	var stdout, stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &stdout, &stderr
	require.NoError(ns.tb, ns.do(cmd.Run), "%s %s %s: %s", program, args, input, &stderr)
	return stdout.String()
}

func (ns namespace) nft(script string) string {
	ns.tb.Helper()
	return ns.run(script+"\n", "nft", "-f", "-")
}

// listed returns the elements of the two sets, as nft prints them.
func (ns namespace) listed() []string {
	ns.tb.Helper()
	var listing struct {
		Nftables []struct {
			Set struct {
				Name string
				Elem []json.RawMessage
			}
		}
	}
	require.NoError(ns.tb, json.Unmarshal([]byte(ns.run("", "nft", "--json", "list", "ruleset")), &listing))
	var listed []string
	for _, object := range listing.Nftables {
		if !strings.HasPrefix(object.Set.Name, "allow_") {
			continue
		}
		for _, raw := range object.Set.Elem {
			var addr netip.Addr
			var element struct {
				Prefix struct {
					Addr netip.Addr
					Len  int
				}
			}
			switch {
			case json.Unmarshal(raw, &addr) == nil:
				listed = append(listed, netip.PrefixFrom(addr, addr.BitLen()).String())
			case json.Unmarshal(raw, &element) == nil && element.Prefix.Addr.IsValid():
				listed = append(listed, netip.PrefixFrom(element.Prefix.Addr, element.Prefix.Len).String())
			default:
				listed = append(listed, string(raw))
			}
		}
	}
	return listed
}

func (ns namespace) requireListed(want setutil.Set) {
	ns.tb.Helper()
	listed := ns.listed()
	require.Equal(ns.tb, want.Len(), len(listed), "want %.300s, nft lists %.300s", want, strings.Join(listed, ","))
	for i, cidr := range want.Strings() {
		require.Equal(ns.tb, cidr, listed[i])
	}
}

func (ns namespace) target(cfg TargetConfig) *Target {
	ns.tb.Helper()
	cfg.Table, cfg.Namespace = "test", ns.path()
	target, err := NewTarget(cfg)
	require.NoError(ns.tb, err)
	return target
}

// network is a server, joined by a veth pair to a client that can have any
// address. Neither has any other link.
type network struct {
	namespace // the server's
	client    namespace
}

var serverV4, serverV6 = netip.MustParseAddr("169.254.0.1"), netip.MustParseAddr("fd00::1")

func newNetwork(t *testing.T) network {
	t.Helper()
	n := network{newNamespace(t), newNamespace(t)}
	n.run("link add eth0 address 02:00:00:00:00:01 type veth peer name eth0 address 02:00:00:00:00:02 netns "+n.client.path(), "ip", "-batch", "-")
	for i, ns := range []namespace{n.namespace, n.client} {
		ns.run(fmt.Sprintf(`link set lo up
			link set eth0 up
			address add 169.254.0.%[1]d/30 dev eth0
			address add fd00::%[1]d/126 dev eth0 nodad
			neighbour add 169.254.0.%[2]d lladdr 02:00:00:00:00:0%[2]d dev eth0
			neighbour add fd00::%[2]d lladdr 02:00:00:00:00:0%[2]d dev eth0
			`, 1+i, 2-i), "ip", "-batch", "-")
	}
	n.run("route add default via 169.254.0.2\nroute add ::/0 via fd00::2", "ip", "-batch", "-")
	for _, family := range []string{"-4", "-6"} {
		n.client.run("rule add iif eth0 table 100\nroute add local default dev lo table 100", "ip", family, "-batch", "-")
	}
	n.serve(guardedPort)
	n.serve(otherPort)
	return n
}

// serve echoes one byte to each TCP and UDP client.
func (n network) serve(port int) {
	var tcp net.Listener
	var udp net.PacketConn
	require.NoError(n.tb, n.do(func() (err error) {
		if tcp, err = net.Listen("tcp", fmt.Sprint(":", port)); err == nil {
			udp, err = net.ListenPacket("udp", fmt.Sprint(":", port))
		}
		return err
	}))
	var servers sync.WaitGroup
	n.tb.Cleanup(func() {
		_, _ = tcp.Close(), udp.Close()
		servers.Wait()
	})
	servers.Go(func() {
		for conn, err := tcp.Accept(); err == nil; conn, err = tcp.Accept() {
			go func() {
				defer conn.Close() //nolint:errcheck // the client judges
				for b := make([]byte, 1); ; _, _ = conn.Write(b) {
					if _, err := conn.Read(b); err != nil {
						return
					}
				}
			}()
		}
	})
	servers.Go(func() {
		b := make([]byte, 1)
		for _, from, err := udp.ReadFrom(b); err == nil; _, from, err = udp.ReadFrom(b) {
			_, _ = udp.WriteTo(b, from)
		}
	})
}

func (n network) dial(transport string, from netip.Addr, port uint16) (conn net.Conn, err error) {
	to, level, option := serverV4, unix.SOL_IP, unix.IP_TRANSPARENT
	if from.Is6() {
		to, level, option = serverV6, unix.SOL_IPV6, unix.IPV6_TRANSPARENT
	}
	dialer := net.Dialer{
		Timeout:   patience,
		LocalAddr: &net.TCPAddr{IP: from.AsSlice()},
		Control: func(_, _ string, raw syscall.RawConn) (err error) {
			return errors.Join(raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), level, option, 1) }), err)
		},
	}
	if transport == "udp" {
		dialer.LocalAddr = &net.UDPAddr{IP: from.AsSlice()}
	}
	err = n.client.do(func() error {
		conn, err = dialer.Dial(transport, netip.AddrPortFrom(to, port).String())
		return err
	})
	return conn, err
}

func echo(conn net.Conn) error {
	_ = conn.SetDeadline(time.Now().Add(patience))
	b := []byte{1}
	_, err := conn.Write(b)
	if err == nil {
		_, err = conn.Read(b)
	}
	return err
}

// reaches reports whether a client gets an answer. Any failure but a refusal
// fails the test.
func (n network) reaches(transport string, from netip.Addr, port uint16) bool {
	conn, err := n.dial(transport, from, port)
	if err == nil {
		err = echo(conn)
		if tcp, ok := conn.(*net.TCPConn); ok {
			_ = tcp.SetLinger(0) // or the ports run out
		}
		_ = conn.Close()
	}
	if !errors.Is(err, unix.ECONNREFUSED) && !errors.Is(err, unix.ECONNRESET) {
		assert.NoError(n.tb, err)
	}
	return err == nil
}

func (n network) admits(client string) bool {
	return n.reaches("tcp", netip.MustParseAddr(client), guardedPort)
}

// requireAdmitted checks that, of the clients, just those in the set get in.
func (n network) requireAdmitted(set setutil.Set, clients ...string) {
	n.tb.Helper()
	for _, client := range clients {
		require.Equal(n.tb, set.Contains(netip.MustParseAddr(client)), n.admits(client), "whether %s is admitted", client)
	}
}

// probe connects without a pause, until the result is called, from clients that
// must always get in and from clients that never may.
func (n network) probe(always, never []string) (stop func()) {
	done := make(chan struct{})
	var probes sync.WaitGroup
	for want, clients := range map[bool][]string{true: always, false: never} {
		probes.Go(func() {
			for round := 1; ; round++ {
				for _, client := range clients {
					if !assert.Equal(n.tb, want, n.admits(client), "whether %s is admitted, in round %d", client, round) {
						return
					}
				}
				select {
				case <-done:
					n.tb.Logf("%d connections, admitted: %t", round*len(clients), want)
					return
				default:
				}
			}
		})
	}
	stop = sync.OnceFunc(func() {
		close(done)
		probes.Wait()
	})
	n.tb.Cleanup(stop)
	return stop
}
