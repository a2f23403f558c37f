package etcd

import (
	"cmp"
	"hash/maphash"
	"iter"
	"slices"
)

const shardBits = 6

var nameSeed = maphash.MakeSeed()

// rowMap is an immutable map by name. A new version shares with the old one every shard
// that it does not change, so making it and comparing the two cost a shard for each
// row that changed. The zero value is empty.
type rowMap[T any] struct {
	shards [1 << shardBits]*shard[T]
}

// shard is in the order of its keys, so that two are compared in one pass that reads no name.
type shard[T any] []entry[T]

type entry[T any] struct {
	rowKey
	row T
}

type rowKey struct {
	hash uint64
	name string
}

func keyOf(name string) rowKey { return rowKey{maphash.String(nameSeed, name), name} }

func (k rowKey) shard() uint64 { return k.hash >> (64 - shardBits) }

func (k rowKey) compare(other rowKey) int {
	if k.hash != other.hash || k.name == other.name {
		return cmp.Compare(k.hash, other.hash)
	}
	return cmp.Compare(k.name, other.name)
}

func (s *shard[T]) entries() []entry[T] {
	if s == nil {
		return nil
	}
	return *s
}

func search[T any](entries []entry[T], key rowKey) (int, bool) {
	return slices.BinarySearchFunc(entries, key, entry[T].compare)
}

func (m *rowMap[T]) get(name string) (row T, ok bool) {
	key := keyOf(name)
	entries := m.shards[key.shard()].entries()
	i, ok := search(entries, key)
	if ok {
		row = entries[i].row
	}
	return row, ok
}

func (m *rowMap[T]) all() iter.Seq2[string, T] {
	return func(yield func(string, T) bool) {
		for _, s := range m.shards {
			for _, e := range s.entries() {
				if !yield(e.name, e.row) {
					return
				}
			}
		}
	}
}

// with returns m with some rows set, and then some removed.
func (m *rowMap[T]) with(changed map[string]T, removed []string) rowMap[T] {
	type edit struct {
		entry[T]
		removes bool
	}
	edits := make([]edit, 0, len(removed)+len(changed))
	for _, name := range removed {
		edits = append(edits, edit{entry[T]{rowKey: keyOf(name)}, true})
	}
	for name, row := range changed {
		edits = append(edits, edit{entry[T]{keyOf(name), row}, false})
	}
	slices.SortStableFunc(edits, func(a, b edit) int { return a.compare(b.rowKey) })
	edits = slices.CompactFunc(edits, func(a, b edit) bool { return a.rowKey == b.rowKey })

	next := *m
	for len(edits) > 0 {
		i := edits[0].shard()
		old := m.shards[i].entries()
		merged := make(shard[T], 0, len(old))
		for ; len(edits) > 0 && edits[0].shard() == i; edits = edits[1:] {
			at, found := search(old, edits[0].rowKey)
			if merged, old = append(merged, old[:at]...), old[at:]; found {
				old = old[1:]
			}
			if !edits[0].removes {
				merged = append(merged, edits[0].entry)
			}
		}
		next.shards[i] = new(append(merged, old...))
	}
	return next
}

// diffFrom returns the arguments of with that turn old into m.
func (m *rowMap[T]) diffFrom(old *rowMap[T], equal func(a, b T) bool) (changed map[string]T, removed []string) {
	changed = make(map[string]T)
	for i, s := range m.shards {
		if s == old.shards[i] {
			continue
		}
		before := old.shards[i].entries()
		for _, e := range s.entries() {
			for ; len(before) > 0 && before[0].compare(e.rowKey) < 0; before = before[1:] {
				removed = append(removed, before[0].name)
			}
			had := len(before) > 0 && before[0].rowKey == e.rowKey
			if !had || !equal(before[0].row, e.row) {
				changed[e.name] = e.row
			}
			if had {
				before = before[1:]
			}
		}
		for _, e := range before {
			removed = append(removed, e.name)
		}
	}
	return changed, removed
}
