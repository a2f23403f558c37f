package httpallow_test

import (
	"net"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/cidrwatch/cidrwatch/adapters/httpallow"
)

// caller is a connection from a given peer, and a listener that accepts it until
// it is closed.
type caller struct {
	net.Conn
	peer   net.Addr
	closed bool
}

func (c *caller) RemoteAddr() net.Addr { return c.peer }
func (c *caller) Addr() net.Addr       { return nil }
func (c *caller) Close() error         { c.closed = true; return nil }

func (c *caller) Accept() (net.Conn, error) {
	if c.closed {
		return nil, net.ErrClosed
	}
	return c, nil
}

func TestListenerJudgesThePeer(t *testing.T) {
	target := newTarget(t, httpallow.TargetConfig{TrustedProxies: proxies}, "192.0.2.1", "fe80::1")
	for _, tt := range []struct {
		peer net.Addr
		want error
	}{
		{&net.TCPAddr{IP: net.ParseIP("::ffff:192.0.2.1")}, nil},
		{&net.TCPAddr{IP: net.ParseIP("fe80::1"), Zone: "eth0"}, nil},
		{&net.UDPAddr{IP: net.ParseIP("192.0.2.1")}, nil},
		{&net.TCPAddr{IP: net.ParseIP("10.0.0.1")}, net.ErrClosed},
		{&net.UnixAddr{Name: "192.0.2.1:80"}, net.ErrClosed},
		{nil, net.ErrClosed},
	} {
		_, err := target.Listener(&caller{peer: tt.peer}).Accept()
		assert.ErrorIs(t, err, tt.want, tt.peer)
	}
}

func TestAcceptDoesNotAllocate(t *testing.T) {
	target := newTarget(t, httpallow.TargetConfig{}, "192.0.2.1")
	inner := &caller{peer: &net.TCPAddr{IP: net.ParseIP("192.0.2.1")}}
	listener := target.Listener(inner)
	assert.Zero(t, testing.AllocsPerRun(100, func() { _, _ = listener.Accept() }))
	assert.False(t, inner.closed)
}
