package etcd

import (
	"bytes"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/cidrwatch/cidrwatch/watcher"
)

// PrefixConfig says which keys to watch as rows, and how to read them.
type PrefixConfig[V any] struct {
	// Client is required. It stays the host's, to close after the watcher.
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
// transaction come in one event.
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
		t := &table[V]{cfg: cfg, stage: s, seen: make(map[string]stored)}
		return follow(s, source{cfg.Client, cfg.Prefix, clientv3.GetPrefixRangeEnd(cfg.Prefix), cfg.Timeout, cfg.Backoff}, t.update)
	})
}

// table turns updates into deltas.
type table[V any] struct {
	cfg     PrefixConfig[V]
	stage   *watcher.Stage[watcher.Delta[string, V]]
	seen    map[string]stored
	started bool

	// What the update in hand has done so far.
	changed  map[string]V
	removed  map[string]bool
	troubles map[string]error // nil for a recovery
}

// stored is what a key held when it was last seen.
type stored struct {
	value   []byte
	created int64 // the revision, which tells a key from an earlier one of its name
	hasRow  bool
	bad     bool
}

func (t *table[V]) update(u update) {
	t.changed, t.removed, t.troubles = make(map[string]V), make(map[string]bool), make(map[string]error)
	if u.listing {
		t.removeUnlisted(u.events)
	}
	for _, e := range u.events {
		if e.Type == clientv3.EventTypeDelete {
			t.remove(t.name(e.Kv))
		} else {
			t.put(t.name(e.Kv), e.Kv)
		}
	}

	delta := watcher.Delta[string, V]{Changed: t.changed}
	for name := range t.removed {
		delta.Removed = append(delta.Removed, name)
	}
	// A fault is known before the event that lacks its row, and a recovery after
	// the event that brings it.
	t.report(true)
	if !t.started || len(delta.Changed)+len(delta.Removed) > 0 {
		t.stage.Emit(delta)
	}
	t.report(false)
	t.started, t.changed, t.removed, t.troubles = true, nil, nil, nil
}

func (t *table[V]) name(kv *mvccpb.KeyValue) string { return string(kv.Key[len(t.cfg.Prefix):]) }

func (t *table[V]) removeUnlisted(listing []*mvccpb.Event) {
	listed := make(map[string]bool, len(listing))
	for _, e := range listing {
		listed[t.name(e.Kv)] = true
	}
	for name := range t.seen {
		if !listed[name] {
			t.remove(name)
		}
	}
}

func (t *table[V]) remove(name string) {
	if t.seen[name].hasRow {
		t.removed[name] = true
	}
	if t.seen[name].bad {
		t.troubles[name] = nil
	}
	delete(t.changed, name)
	delete(t.seen, name)
}

func (t *table[V]) put(name string, kv *mvccpb.KeyValue) {
	old, known := t.seen[name]
	if known && bytes.Equal(old.value, kv.Value) && (!old.bad || old.created == kv.CreateRevision) {
		old.created = kv.CreateRevision
		t.seen[name] = old
		return
	}
	row, err := t.cfg.Decode(kv.Value)
	if err == nil {
		t.changed[name] = row
		delete(t.removed, name)
	} else if old.created != kv.CreateRevision {
		t.remove(name) // it was deleted while we were cut off, and its row with it
	}
	if err != nil || old.bad {
		t.troubles[name] = err
	}
	t.seen[name] = stored{value: kv.Value, created: kv.CreateRevision, hasRow: err == nil || t.seen[name].hasRow, bad: err != nil}
}

func (t *table[V]) report(faults bool) {
	for name, err := range t.troubles {
		if name == "" {
			name = t.cfg.Prefix // the empty subject would mean the whole source
		}
		if faults == (err != nil) {
			t.stage.SetTrouble(name, err)
		}
	}
}
