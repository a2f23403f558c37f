package etcd

import (
	"cmp"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/cidrwatch/cidrwatch/watcher"
)

// PrefixConfig says which keys to watch as rows, and how to read them.
type PrefixConfig[V any] struct {
	// Client is required. The caller owns and closes it.
	Client *clientv3.Client

	// Prefix ends in a slash. The rest of each key names its row.
	Prefix string

	// Decode turns a value into a row, as [DecodeUnit] and [DecodeMachine] do. It
	// is required, and must not modify the bytes.
	Decode func(value []byte) (V, error)

	// Timeout is how long etcd may take over a listing, or stay silent when asked
	// whether it is there. The default is 10 s.
	Timeout time.Duration

	// Backoff paces the attempts to connect again. Its default Max is half the
	// Timeout.
	Backoff watcher.Backoff
}

// WatchPrefix returns a watcher of the keys under a prefix. The changes of one
// transaction come in one event. For units with their machines, use [WatchFleet].
//
// A value that does not decode is trouble, with the row's name as its subject.
// The key keeps its last good row, or has none if it has had no good value since
// it was created or since the watcher started.
//
//	etcd  ─{a:1 b:2}──a:bad──────b:3────cut off, -b────back─
//	out   ─{a:1 b:2}──(trouble)──{b:3}──(trouble)──────{-b}─
func WatchPrefix[V any](cfg PrefixConfig[V]) watcher.Watcher[watcher.Delta[string, V]] {
	return watcher.New("etcd "+cfg.Prefix, func(s *watcher.Stage[watcher.Delta[string, V]]) error {
		if err := validatePrefix(cfg.Client, cfg.Prefix); err != nil {
			return err
		}
		if cfg.Decode == nil {
			return invalid("Decode is nil")
		}
		subject := func(name string) string { return cmp.Or(name, cfg.Prefix) } // "" would mean the whole source
		t := &table[V]{prefix: cfg.Prefix, decode: cfg.Decode, rows: watcher.NewRowWriter(s, subject)}
		return follow(s, source{cfg.Client, cfg.Prefix, clientv3.GetPrefixRangeEnd(cfg.Prefix), cfg.Timeout, cfg.Backoff}, t.update)
	})
}
