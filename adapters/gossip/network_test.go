package gossip

import (
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
)

// network decides what passes between members, on real sockets or in memory.
type network struct {
	mu     sync.Mutex
	sides  map[string]int // by address; only members on one side reach each other
	loss   float64        // the share of packets and streams that vanish
	rand   *rand.Rand
	ports  map[string]*memoryPort
	dialed map[string]int // streams, by destination
}

func newNetwork(seed uint64) *network {
	return &network{
		sides: map[string]int{}, ports: map[string]*memoryPort{}, dialed: map[string]int{},
		rand: rand.New(rand.NewPCG(seed, 0)),
	}
}

// split cuts the nodes off from the rest. With none, it heals the network.
func (n *network) split(nodes ...*node) {
	n.mu.Lock()
	defer n.mu.Unlock()
	clear(n.sides)
	for _, node := range nodes {
		n.sides[node.Addr().String()] = 1
	}
}

func (n *network) setLoss(share float64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.loss = share
}

func (n *network) dials(to netip.AddrPort) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.dialed[to.String()]
}

// gate is a transport that obeys a network.
type gate struct {
	memberlist.Transport
	net     *network
	addr    string
	crashed bool // guarded by the network's lock
}

func (g *gate) fate(to string) (cut, lost bool) {
	g.net.mu.Lock()
	defer g.net.mu.Unlock()
	return g.crashed || g.net.sides[g.addr] != g.net.sides[to], g.net.rand.Float64() < g.net.loss
}

func (g *gate) WriteTo(packet []byte, to string) (time.Time, error) {
	if cut, lost := g.fate(to); cut || lost {
		return time.Now(), nil
	}
	return g.Transport.WriteTo(packet, to)
}

func (g *gate) DialTimeout(to string, timeout time.Duration) (net.Conn, error) {
	g.net.mu.Lock()
	g.net.dialed[to]++
	g.net.mu.Unlock()
	switch cut, lost := g.fate(to); {
	case cut:
		time.Sleep(timeout) // as when a firewall drops packets
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: os.ErrDeadlineExceeded}
	case lost: // the sender's write succeeds, and nobody reads it
		near, far := net.Pipe()
		go func() { _, _ = io.Copy(io.Discard, far) }()
		return near, nil
	}
	return g.Transport.DialTimeout(to, timeout)
}

// memoryPort is a transport with no sockets, which works in a synctest bubble.
type memoryPort struct {
	net     *network
	addr    netip.AddrPort
	packets chan *memberlist.Packet
	streams chan net.Conn
	closed  chan struct{}
	once    sync.Once
}

func (n *network) listen(addr netip.AddrPort) *memoryPort {
	p := &memoryPort{
		net: n, addr: addr,
		packets: make(chan *memberlist.Packet, 256), streams: make(chan net.Conn), closed: make(chan struct{}),
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.ports[addr.String()] = p
	return p
}

func (n *network) port(addr string) *memoryPort {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.ports[addr]
}

func (p *memoryPort) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return p.addr.Addr().AsSlice(), int(p.addr.Port()), nil
}

func (p *memoryPort) PacketCh() <-chan *memberlist.Packet { return p.packets }
func (p *memoryPort) StreamCh() <-chan net.Conn           { return p.streams }

func (p *memoryPort) Shutdown() error {
	p.once.Do(func() { close(p.closed) })
	return nil
}

func (p *memoryPort) WriteTo(packet []byte, to string) (time.Time, error) {
	if far := p.net.port(to); far != nil {
		select {
		case far.packets <- &memberlist.Packet{Buf: packet, From: net.UDPAddrFromAddrPort(p.addr), Timestamp: time.Now()}:
		default:
		}
	}
	return time.Now(), nil
}

func (p *memoryPort) DialTimeout(to string, _ time.Duration) (net.Conn, error) {
	if far := p.net.port(to); far != nil {
		mine, theirs := net.Pipe()
		select {
		case far.streams <- theirs:
			return mine, nil
		case <-far.closed:
		}
	}
	return nil, &net.OpError{Op: "dial", Net: "tcp", Err: errors.New("connection refused")}
}
