// Command blocklist serves HTTP to everyone but the addresses on a published list.
//
//	blocklist -url URL -never never.txt -state DIR -listen :8080
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"

	"github.com/cidrwatch/cidrwatch/adapters/feed"
	"github.com/cidrwatch/cidrwatch/adapters/file"
	"github.com/cidrwatch/cidrwatch/adapters/httpallow"
	"github.com/cidrwatch/cidrwatch/blocklist"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

func main() {
	url := flag.String("url", "", "the list to block, with one address or CIDR a line")
	never := flag.String("never", "never.txt", "the addresses never to block")
	state := flag.String("state", "blocklist.state", "the folder that keeps the last good lists")
	listen := flag.String("listen", "localhost:8080", "the address to serve")
	flag.Parse()
	listener, err := net.Listen("tcp", *listen)
	if err == nil {
		err = run(context.Background(), listener, *url, *never, *state)
	}
	log.Fatal(err)
}

func run(ctx context.Context, listener net.Listener, url, never, state string) error {
	gate, err := httpallow.NewBlocker(httpallow.TargetConfig{})
	if err != nil {
		return err
	}
	abusers, err := blocklist.New(blocklist.Config{
		Lists: map[string]watcher.Watcher[setutil.Set]{
			"abusers": feed.Watch(feed.Config{URL: url, Decoder: feed.Decoder{Format: feed.Plain}}),
		},
		Never:    file.Watch(file.Config[setutil.Set]{Path: never, Decode: setutil.Read, WaitAtStart: true}),
		StateDir: state,
	})
	if err != nil {
		return err
	}
	server := &http.Server{Handler: gate.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "hello,", gate.Client(r))
	}))}
	serving := watcher.Go("server", func(ctx context.Context) error {
		context.AfterFunc(ctx, func() { _ = server.Close() })
		if err := server.Serve(listener); ctx.Err() == nil {
			return err
		}
		return nil
	})
	return watcher.Run(ctx, watcher.Group("blocklist", watcher.Sync(abusers, gate, watcher.SyncOptions{}), serving))
}
