// Allowlist is a web server that answers only the clients in a list, which it
// follows as the file is edited.
//
//	echo 127.0.0.1 > allowed.txt
//	go run ./examples/allowlist -list allowed.txt
//	curl http://127.0.0.1:8080/     # hello, 127.0.0.1
//	echo '# nobody' > allowed.txt
//	curl http://127.0.0.1:8080/     # Forbidden
//
// A bad edit is logged, and the last good list stays in force.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/cidrwatch/cidrwatch/adapters/file"
	"github.com/cidrwatch/cidrwatch/adapters/httpallow"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

type options struct {
	list, listen string
	proxies      setutil.Set
}

func main() {
	var opts options
	flag.StringVar(&opts.list, "list", "", "the `file` of addresses to admit")
	flag.StringVar(&opts.listen, "listen", "127.0.0.1:8080", "the `address` to serve on")
	flag.Var(&opts.proxies, "trust", "the `CIDRs` of proxies whose X-Forwarded-For counts")
	flag.Parse()
	if opts.list == "" || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, opts, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "allowlist:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, opts options, out io.Writer) error {
	allow, err := httpallow.NewTarget(httpallow.TargetConfig{TrustedProxies: opts.proxies})
	if err != nil {
		return err
	}
	list := file.WatchList(opts.list)
	sync := watcher.Sync(list, allow, watcher.SyncOptions{})

	hello := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "hello,", allow.Client(r))
	})
	server := watcher.Go("server", func(ctx context.Context) error {
		if err := sync.WaitReady(ctx); err != nil {
			return err
		}
		return serve(ctx, opts.listen, allow.Handler(hello), out)
	})
	return watcher.Run(ctx, watcher.Group("allowlist", sync, server))
}

func serve(ctx context.Context, address string, handler http.Handler, out io.Writer) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "serving http://%s/\n", listener.Addr())

	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
