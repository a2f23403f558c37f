package httpallow_test

import (
	"context"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cidrwatch/cidrwatch/adapters/httpallow"
	"github.com/cidrwatch/cidrwatch/internal/allowtest"
)

func serve(t *testing.T, listener net.Listener, handler http.Handler) string {
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return listener.Addr().String()
}

func TestHandlerConforms(t *testing.T) {
	allowtest.Conform(t, func(t *testing.T) allowtest.Gate {
		target := newTarget(t, httpallow.TargetConfig{})
		on := func(host string) string { return serve(t, allowtest.Listen(t, host), target.Handler(allowtest.App)) }
		return allowtest.Gate{Target: target, IPv4: on("127.0.0.1"), IPv6: on("::1"), Refusal: allowtest.Forbidden}
	})
}

func TestListenerConforms(t *testing.T) {
	allowtest.Conform(t, func(t *testing.T) allowtest.Gate {
		target := newTarget(t, httpallow.TargetConfig{})
		on := func(host string) string { return serve(t, target.Listener(allowtest.Listen(t, host)), allowtest.App) }
		return allowtest.Gate{Target: target, IPv4: on("127.0.0.1"), IPv6: on("::1"), Refusal: allowtest.HungUp}
	})
}

func TestBehindARealProxy(t *testing.T) {
	target := newTarget(t, httpallow.TargetConfig{TrustedProxies: netip.MustParsePrefix("127.0.0.1/32")}, "127.0.0.2")
	direct := allowtest.Gate{IPv4: allowtest.Serve(t, target.Handler(allowtest.App))}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: direct.IPv4})
	proxied := allowtest.Gate{IPv4: allowtest.Serve(t, proxy)}

	claim := http.Header{"X-Forwarded-For": {"127.0.0.2"}}
	for _, gate := range []allowtest.Gate{direct, proxied} {
		assert.Equal(t, allowtest.Admitted, gate.Ask(allowtest.Client{From: "127.0.0.2"}))
		assert.Equal(t, allowtest.Forbidden, gate.Ask(allowtest.Client{From: "127.0.0.3"}))
		assert.Equal(t, allowtest.Forbidden, gate.Ask(allowtest.Client{From: "127.0.0.3", Header: claim}))
	}
}

func TestNameOfAUnixPeerIsNoAddress(t *testing.T) {
	t.Chdir(t.TempDir())
	listener, err := net.Listen("unix", "server")
	require.NoError(t, err)
	serve(t, listener, newTarget(t, httpallow.TargetConfig{}, "192.0.2.1").Handler(nothing))

	dial := func(context.Context, string, string) (net.Conn, error) {
		return net.DialUnix("unix", &net.UnixAddr{Name: "192.0.2.1:80"}, &net.UnixAddr{Name: "server"})
	}
	client := http.Client{Transport: &http.Transport{DialContext: dial}}
	response, err := client.Get("http://localhost/")
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	assert.Equal(t, http.StatusForbidden, response.StatusCode)
}
