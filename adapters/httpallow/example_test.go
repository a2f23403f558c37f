package httpallow_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"

	"github.com/cidrwatch/cidrwatch/adapters/httpallow"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

func ExampleTarget_Handler() {
	allow, err := httpallow.NewTarget(httpallow.TargetConfig{TrustedProxies: netip.MustParsePrefix("10.0.0.0/8")})
	if err != nil {
		log.Panic(err)
	}
	partners := watcher.NewValue(setutil.MustParse("198.51.100.0/24"))
	sync := watcher.Sync(partners.Watch(), allow, watcher.SyncOptions{})
	defer sync.Kill()
	if err := sync.WaitReady(context.Background()); err != nil {
		log.Panic(err)
	}

	handler := allow.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "hello,", allow.Client(r))
	}))
	for _, peer := range []string{"10.0.0.1", "203.0.113.9"} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
		r.RemoteAddr = peer + ":4711"
		r.Header.Set("X-Forwarded-For", "198.51.100.7")
		handler.ServeHTTP(w, r)
		fmt.Print("through ", peer, ": ", w.Body)
	}
	// Output:
	// through 10.0.0.1: hello, 198.51.100.7
	// through 203.0.113.9: Forbidden
}

func ExampleTarget_Listener() {
	allow, err := httpallow.NewTarget(httpallow.TargetConfig{})
	if err != nil {
		log.Panic(err)
	}
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Listener = allow.Listener(server.Listener)
	server.Start()
	defer server.Close()
	connects := func() bool {
		response, err := server.Client().Get(server.URL)
		return err == nil && response.Body.Close() == nil
	}
	fmt.Println("before the first set:", connects())

	sync := watcher.Sync(watcher.Const(setutil.MustParse("127.0.0.1", "::1")), allow, watcher.SyncOptions{})
	defer sync.Kill()
	if err := sync.WaitReady(context.Background()); err != nil {
		log.Panic(err)
	}
	fmt.Println("after it:", connects())
	// Output:
	// before the first set: false
	// after it: true
}
