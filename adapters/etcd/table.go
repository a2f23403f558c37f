package etcd

import (
	"bytes"
	"context"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/cidrwatch/cidrwatch/internal/compact"
)

// table turns updates into rows.
type table[V any] struct {
	prefix string
	decode func(value []byte) (V, error)
	rows   rowWriter[V]
	seen   compact.Map[string, stored]
}

// rowWriter has the methods of a watcher.RowWriter. During each call, seen still has the key's earlier value.
type rowWriter[V any] interface {
	Set(name string, row V)
	Delete(name string)
	SetTrouble(name string, err error)
	Flush()
}

// stored is what a key held when it was last seen. A new listing is compared with it.
type stored struct {
	value   []byte
	created int64 // the revision, which tells a key from an earlier one of its name
	hasRow  bool
	bad     bool
}

func (t *table[V]) update(ctx context.Context, u update) {
	if u.listing {
		t.removeUnlisted(u.events)
		t.seen.Reserve(len(u.events))
	}
	for _, e := range u.events {
		switch {
		case ctx.Err() != nil:
			return
		case e.Type == clientv3.EventTypeDelete:
			t.remove(t.name(e.Kv))
		default:
			t.put(t.name(e.Kv), e.Kv)
		}
	}
	t.rows.Flush()
}

func (t *table[V]) name(kv *mvccpb.KeyValue) string { return string(kv.Key[len(t.prefix):]) }

func (t *table[V]) removeUnlisted(listing []*mvccpb.Event) {
	if t.seen.Len() == 0 {
		return
	}
	listed := make(map[string]bool, len(listing))
	for _, e := range listing {
		listed[t.name(e.Kv)] = true
	}
	for name := range t.seen.Keys() {
		if !listed[name] {
			t.remove(name)
		}
	}
}

func (t *table[V]) remove(name string) {
	if t.seen.At(name).hasRow {
		t.rows.Delete(name)
	} else {
		t.rows.SetTrouble(name, nil)
	}
	t.seen.Delete(name)
}

func (t *table[V]) put(name string, kv *mvccpb.KeyValue) {
	old, known := t.seen.Get(name)
	sameKey := old.created == kv.CreateRevision
	now := stored{value: kv.Value, created: kv.CreateRevision, hasRow: old.hasRow, bad: old.bad}
	if !known || !bytes.Equal(old.value, kv.Value) || old.bad && !sameKey {
		row, err := t.decode(kv.Value)
		if err == nil {
			t.rows.Set(name, row)
		} else {
			if !sameKey {
				t.remove(name) // it was deleted during an outage, and its row with it
			}
			t.rows.SetTrouble(name, err)
		}
		now.hasRow, now.bad = err == nil || old.hasRow && sameKey, err != nil
	}
	t.seen.Set(name, now)
}
