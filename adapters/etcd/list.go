package etcd

import (
	"bytes"
	"time"

	"github.com/juju/errors"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

var errNoList = errors.NewNotFound(nil, `the key does not exist: to mean "empty", give it a blank value`)

// ListConfig says which key holds a list of addresses.
type ListConfig struct {
	// Client is required. It stays the host's, to close after the watcher.
	Client *clientv3.Client

	// Key holds a plain list, as [setutil.Read] takes it. It is required.
	Key string

	// Timeout and Backoff are as in [PrefixConfig].
	Timeout time.Duration
	Backoff watcher.Backoff
}

// WatchList returns a watcher of the addresses that one key lists, such as an
// override. A blank value is the empty set.
//
// A key that is missing or does not parse is trouble, and never the empty set:
// the last good list stays, and with none yet the watcher is not ready. So a
// mistyped key cannot make an override give way, or an exclusion lapse.
//
//	etcd  ─missing────a──bad────────""──deleted───
//	out   ─(trouble)──a──(trouble)──[]──(trouble)─
func WatchList(cfg ListConfig) watcher.Watcher[setutil.Set] {
	return watcher.New("etcd "+cfg.Key, func(s *watcher.Stage[setutil.Set]) error {
		if err := validateKey(cfg.Client, cfg.Key); err != nil {
			return err
		}
		s.Distinct(setutil.Set.Equal)
		return follow(s, source{cfg.Client, cfg.Key, "", cfg.Timeout, cfg.Backoff}, func(u update) {
			err := errNoList
			for _, e := range u.events {
				var set setutil.Set
				if e.Type == clientv3.EventTypeDelete {
					err = errNoList
				} else if set, err = setutil.Read(bytes.NewReader(e.Kv.Value)); err == nil {
					s.Emit(set)
				}
			}
			s.SetTrouble("", err)
		})
	})
}
