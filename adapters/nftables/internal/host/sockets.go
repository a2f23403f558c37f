//go:build linux

package host

import (
	"context"
	"encoding/binary"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cidrwatch/cidrwatch/adapters/nftables/internal/netlink"
)

// Role is the part that a socket plays.
type Role int

// A connected UDP socket is always Unknown.
const (
	Unknown   Role = iota
	Listening      // for UDP, bound and not connected
	Accepted
	Dialed
)

// Socket is a TCP or UDP socket of the host.
type Socket struct {
	Local, Peer netip.AddrPort
	Role        Role
	Connecting  bool // it has sent a SYN, and had no answer
}

// states is those in which a socket may yet carry data.
var states = map[byte]uint32{
	unix.IPPROTO_UDP: 1<<unix.BPF_TCP_ESTABLISHED | 1<<unix.BPF_TCP_CLOSE,
	unix.IPPROTO_TCP: 1<<unix.BPF_TCP_ESTABLISHED | 1<<unix.BPF_TCP_LISTEN | 1<<unix.BPF_TCP_SYN_SENT | 1<<unix.BPF_TCP_FIN_WAIT1 |
		1<<unix.BPF_TCP_FIN_WAIT2 | 1<<unix.BPF_TCP_CLOSE_WAIT | 1<<unix.BPF_TCP_LAST_ACK | 1<<unix.BPF_TCP_CLOSING,
}

// Sockets returns the sockets of a protocol.
func Sockets(ctx context.Context, ns netlink.Namespace, protocol byte) (found []Socket, err error) {
	s, err := ns.Dial(unix.NETLINK_SOCK_DIAG, netlink.DefaultBuffer)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	for _, family := range []byte{unix.AF_INET, unix.AF_INET6} {
		ask := func(flags int, id []byte) ([][]byte, error) { // with struct inet_diag_req_v2
			request := binary.NativeEndian.AppendUint32([]byte{family, protocol, 1 << (diagInfo - 1), 0}, states[protocol])
			return s.List(ctx, netlink.NoLimit, netlink.Request(unix.SOCK_DIAG_BY_FAMILY, flags, append(request, id...)))
		}
		listed, err := ask(unix.NLM_F_DUMP, make([]byte, idSize))
		if err != nil {
			return nil, err
		}
		for _, data := range listed {
			socket, open := parseSocket(protocol, data)
			// A busy connection's counters can move while they are read.
			for look := 0; look < 100 && open && socket.Role == Unknown && protocol == unix.IPPROTO_TCP; look++ {
				again, err := ask(unix.NLM_F_ACK, data[4:][:idSize])
				if err != nil {
					break
				} else if open = len(again) > 0; open {
					socket, open = parseSocket(protocol, again[0])
				}
			}
			if open {
				found = append(found, socket)
			}
		}
	}
	return found, nil
}

const (
	diagSize = 72 // of struct inet_diag_msg
	idSize   = 48 // of struct inet_diag_sockid
	diagInfo = 2  // INET_DIAG_INFO, the attribute that holds struct tcp_info
)

func parseSocket(protocol byte, data []byte) (s Socket, open bool) {
	end := func(addrAt, portAt int) netip.AddrPort {
		return netip.AddrPortFrom(addressIn(data[0], data[addrAt:]).Unmap(), port(data[portAt:]))
	}
	s = Socket{Local: end(8, 4), Peer: end(24, 6), Connecting: data[1] == unix.BPF_TCP_SYN_SENT}
	if s.Peer.Port() == 0 {
		s.Role = Listening
	} else if protocol == unix.IPPROTO_TCP {
		s.Role = roleOf(data[1], binary.NativeEndian.Uint32(data[60:]), netlink.Parse(data[diagSize:]).Get(diagInfo))
	}
	const timeWait = 3 // the timer of one that its program has closed
	return s, data[2] != timeWait
}

// roleOf tells which end opened a TCP connection. The kernel keeps no flag for that. But a
// SYN takes a sequence number, and only a socket that dialed counts its own: an accepted one
// is made after the handshake. So it has used one number more than it has sent bytes.
func roleOf(state byte, unacknowledged uint32, info []byte) Role {
	if len(info) < 216 {
		return Unknown
	}
	counter := func(at int) uint64 { return binary.NativeEndian.Uint64(info[at:]) }
	acknowledged, unsent, sent, resent := counter(120), uint64(binary.NativeEndian.Uint32(info[144:])), counter(200), counter(208)
	if packetsInFlight := binary.NativeEndian.Uint32(info[24:]); packetsInFlight == 0 {
		unacknowledged = uint32(unsent) // which, unlike the other, was read together with the rest
	}
	extra := acknowledged + uint64(unacknowledged) - unsent - (sent - resent)
	if closing := []byte{unix.BPF_TCP_FIN_WAIT1, unix.BPF_TCP_FIN_WAIT2, unix.BPF_TCP_CLOSING, unix.BPF_TCP_LAST_ACK}; slices.Contains(closing, state) && unsent == 0 {
		extra-- // a FIN takes one too
	}
	switch extra {
	case 0:
		return Accepted
	case 1:
		return Dialed
	}
	return Unknown
}

// addressIn returns the address at the start of b. The families of sockets and of netfilter
// have the same numbers.
func addressIn(family byte, b []byte) netip.Addr {
	if family == unix.AF_INET {
		return netip.AddrFrom4([4]byte(b))
	}
	return netip.AddrFrom16([16]byte(b))
}
