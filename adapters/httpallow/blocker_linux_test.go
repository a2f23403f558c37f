package httpallow_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cidrwatch/cidrwatch/adapters/httpallow"
	"github.com/cidrwatch/cidrwatch/blocklist/blocklisttest"
	"github.com/cidrwatch/cidrwatch/internal/testkit/allowtest"
	"github.com/cidrwatch/cidrwatch/setutil"
)

func newBlocker(t *testing.T) *httpallow.Blocker {
	blocker, err := httpallow.NewBlocker(httpallow.TargetConfig{TrustedProxies: proxies})
	require.NoError(t, err)
	return blocker
}

func TestHandlerBlocks(t *testing.T) {
	blocker := newBlocker(t)
	on := func(host string) string { return serve(t, allowtest.Listen(t, host), blocker.Handler(allowtest.App)) }
	allowtest.Gate{IPv4: on("127.0.0.1"), IPv6: on("::1"), Refusal: allowtest.Forbidden}.Blocks(t, blocker)
}

func TestListenerBlocks(t *testing.T) {
	blocker := newBlocker(t)
	on := func(host string) string { return serve(t, blocker.Listener(allowtest.Listen(t, host)), allowtest.App) }
	allowtest.Gate{IPv4: on("127.0.0.1"), IPv6: on("::1"), Refusal: allowtest.HungUp}.Blocks(t, blocker)
}

func TestBlockerCutsWhatIsOpen(t *testing.T) {
	blocker := newBlocker(t)
	conn := dialFrom(t, "127.0.0.2", serve(t, blocker.Listener(allowtest.Listen(t, "127.0.0.1")), echo))
	fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: a\r\n\r\n")
	require.NoError(t, blocker.Apply(t.Context(), blocklisttest.Of(setutil.Set{})))
	assert.True(t, echoes(t, conn), "it waited for the first list")
	require.NoError(t, blocker.Apply(t.Context(), blocklisttest.Of(setutil.MustParse("127.0.0.2"))))
	assert.False(t, echoes(t, conn))
}

func TestRequestsWaitForTheFirstBlockList(t *testing.T) {
	for client, want := range map[string]int{"192.0.2.1": http.StatusForbidden, "192.0.2.2": http.StatusOK, "unknown": http.StatusForbidden, "2001:db8::1%a": http.StatusForbidden} {
		synctest.Test(t, func(t *testing.T) {
			blocker, w, done := newBlocker(t), httptest.NewRecorder(), make(chan bool, 1)
			go func() {
				blocker.Handler(nothing).ServeHTTP(w, request("10.0.0.1:80", "X-Forwarded-For: "+client))
				done <- true
			}()
			synctest.Wait()
			require.Empty(t, done)
			require.NoError(t, blocker.Apply(t.Context(), blocklisttest.Of(setutil.MustParse("192.0.2.1", "2001:db8::1"))))
			<-done
			assert.Equal(t, want, w.Code, client)
		})
	}
}
