//go:build linux

package main

import (
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/cidrwatch/cidrwatch/adapters/feed"
	"github.com/cidrwatch/cidrwatch/adapters/file"
	"github.com/cidrwatch/cidrwatch/blocklist"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

func isURL(list string) bool { return strings.Contains(list, "://") }

func watchList(list string) watcher.Watcher[setutil.Set] {
	if isURL(list) {
		return feed.Watch(feed.Config{URL: list})
	}
	return watchFile(list)
}

// watchFile follows a file, which may hold nothing but comments.
func watchFile(path string) watcher.Watcher[setutil.Set] {
	return file.Watch(file.Config[setutil.Set]{Path: path, Decode: feed.Decoder{AllowEmpty: true}.Decode, Equal: setutil.Set.Equal, WaitAtStart: true})
}

// nameOf returns the name under which a list is logged and remembered. A URL's user and
// query may be secrets, so a hash stands for them.
func nameOf(list string) string {
	if u, err := url.Parse(list); err == nil && isURL(list) {
		return fmt.Sprintf("%s%s#%.4x", u.Host, u.Path, sha256.Sum256([]byte(list)))
	}
	return "file " + list
}

// approveOnSignal approves all that is held at each SIGUSR1, until stop is called.
func approveOnSignal(blocked *blocklist.Watcher) (stop func()) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1)
	go func() {
		for range signals {
			for name, held := range blocked.Pending() {
				if err := blocked.Approve(held.ID); err != nil {
					slog.Error("not approved", "list", name, "error", err)
				}
			}
		}
	}()
	return func() {
		signal.Stop(signals)
		close(signals)
	}
}
