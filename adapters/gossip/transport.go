package gossip

import (
	"context"
	"net"
	"time"

	"github.com/hashicorp/memberlist"
)

// transport makes the streams that memberlist opens end with a context, and
// gives each a deadline. Without it, one silent peer holds up a stop.
type transport struct {
	memberlist.Transport
	ctx  context.Context
	dial func(to memberlist.Address, timeout time.Duration) (net.Conn, error)
}

// newTransport wraps the transport of conf, or else starts listening.
func newTransport(ctx context.Context, conf *memberlist.Config) (*transport, error) {
	t := &transport{Transport: conf.Transport, ctx: ctx}
	switch inner := conf.Transport.(type) {
	case nil:
		listener, err := listen(conf)
		if err != nil {
			return nil, err
		}
		t.Transport = listener
		t.dial = func(to memberlist.Address, timeout time.Duration) (net.Conn, error) {
			return (&net.Dialer{Timeout: timeout}).DialContext(ctx, "tcp", to.Addr)
		}
	case memberlist.NodeAwareTransport:
		t.dial = inner.DialAddressTimeout
	default:
		t.dial = func(to memberlist.Address, timeout time.Duration) (net.Conn, error) {
			return inner.DialTimeout(to.Addr, timeout)
		}
	}
	return t, nil
}

func listen(conf *memberlist.Config) (*memberlist.NetTransport, error) {
	for tries := 1; ; tries++ {
		t, err := memberlist.NewNetTransport(&memberlist.NetTransportConfig{
			BindAddrs: []string{conf.BindAddr}, BindPort: conf.BindPort, Logger: conf.Logger, MetricLabels: conf.MetricLabels,
		})
		// The port that was picked for TCP may be taken for UDP.
		if err == nil || conf.BindPort != 0 || tries == 10 {
			return t, err
		}
	}
}

func (t *transport) WriteToAddress(packet []byte, to memberlist.Address) (time.Time, error) {
	if inner, ok := t.Transport.(memberlist.NodeAwareTransport); ok {
		return inner.WriteToAddress(packet, to)
	}
	return t.WriteTo(packet, to.Addr)
}

func (t *transport) DialAddressTimeout(to memberlist.Address, timeout time.Duration) (net.Conn, error) {
	if err := t.ctx.Err(); err != nil {
		return nil, err
	}
	conn, err := t.dial(to, timeout)
	if err != nil {
		return nil, err
	}
	_ = conn.SetDeadline(time.Now().Add(timeout)) // a broken conn fails its next call too
	return stream{Conn: conn, release: context.AfterFunc(t.ctx, func() { _ = conn.Close() })}, nil
}

type stream struct {
	net.Conn
	release func() bool
}

func (s stream) Close() error {
	s.release()
	return s.Conn.Close()
}
