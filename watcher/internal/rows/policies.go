package rows

import (
	"maps"
	"slices"

	"github.com/cidrwatch/cidrwatch/internal/compact"
)

// Merging is the policy for deltas. It keeps the keys that exist, in order to
// tell a new row from a changed one.
type Merging[K comparable, V any] struct {
	keys    compact.Map[K, struct{}]
	backlog Backlog[K, V]
}

// Fold is an engine.Policy.
func (m *Merging[K, V]) Fold(next Delta[K, V], whole bool, unread Delta[K, V], recalled bool) (Delta[K, V], bool) {
	return m.backlog.Add(Record(&m.keys, next, whole, func(V) struct{} { return struct{}{} }), unread, recalled)
}

// Backlog merges changes into the delta that one reader has yet to take, at a
// cost that depends on the change and not on the delta.
//
// A row that comes and goes unread leaves no trace, which is what bounds the
// delta by the size of the table.
type Backlog[K comparable, V any] struct {
	started bool // a delta has been offered
	first   bool // the delta on offer is the reader's first
	created []K  // the keys of the delta on offer that are new to the reader

	// A delta is first offered as it came, shared with others. The first merge
	// copies it, and builds these.
	unseen    map[K]struct{} // created, as a set
	peak      int            // the most rows that it has had
	removedAt map[K]int      // the index of each key in Removed
}

// Fold is for the changes of a table that a pause has added up. It takes each row to be
// known to the reader, which at worst leads to the removal of an unknown key.
func (b *Backlog[K, V]) Fold(next Delta[K, V], _ bool, unread Delta[K, V], recalled bool) (Delta[K, V], bool) {
	return b.Add(Change[K, V]{Delta: next}, unread, recalled)
}

// Add returns the delta to offer, if any. Unread is the last one, if it was recalled.
func (b *Backlog[K, V]) Add(next Change[K, V], unread Delta[K, V], recalled bool) (Delta[K, V], bool) {
	if !recalled {
		*b = Backlog[K, V]{started: true, first: !b.started}
		if !b.first {
			b.created = next.created
		}
		return next.Delta, b.first || !next.empty()
	}
	if next.empty() {
		return unread, true
	}
	sum := Sum[K, V]{unread, b.removedAt}
	if b.unseen == nil {
		sum = b.own(unread)
	}
	for _, key := range next.Removed {
		if _, unseen := b.unseen[key]; unseen || b.first {
			sum.Drop(key)
			delete(b.unseen, key)
		} else {
			sum.Remove(key)
		}
	}
	for _, key := range next.created {
		if _, known := sum.removedAt[key]; !known && !b.first {
			b.unseen[key] = struct{}{}
		}
	}
	for key, value := range next.Changed {
		sum.Set(key, value)
	}
	if b.removedAt, b.peak = sum.removedAt, max(b.peak, len(sum.Changed)); len(sum.Changed) < b.peak/8 {
		sum.Changed, b.unseen, b.peak = compact.Copy(sum.Changed), compact.Copy(b.unseen), 0
	}
	return sum.Delta, b.first || !sum.empty()
}

// own returns a private copy of the delta on offer.
func (b *Backlog[K, V]) own(shared Delta[K, V]) (sum Sum[K, V]) {
	b.unseen = make(map[K]struct{}, len(b.created))
	for _, key := range b.created {
		b.unseen[key] = struct{}{}
	}
	b.created, b.peak, sum.Changed = nil, len(shared.Changed), compact.Clone(shared.Changed)
	for _, key := range shared.Removed {
		sum.Remove(key)
	}
	return sum
}

// Distinct is the policy that offers only rows which differ. It keeps the rows that the reader
// holds, and applies each delta to them once that has been read.
type Distinct[K comparable, V any] struct {
	Equal   func(a, b V) bool
	held    compact.Map[K, heldRow[V]]
	started bool      // the reader has had a delta
	offered Sum[K, V] // the last on offer
	onOffer bool
}

type heldRow[V any] struct {
	value V
	known bool // false if the value has been forgotten
}

// Fold is an engine.Policy.
func (d *Distinct[K, V]) Fold(next Delta[K, V], whole bool, unread Delta[K, V], recalled bool) (Delta[K, V], bool) {
	if !recalled {
		d.noteRead()
	} else if len(unread.Removed) > len(d.offered.Removed) {
		for _, key := range unread.Removed { // undoes forgetRemovals, as the offer was not read after all
			d.held.Set(key, heldRow[V]{})
			d.offered.Remove(key)
		}
	}
	if whole {
		next.Removed = slices.Clone(next.Removed)
		for _, key := range slices.AppendSeq(slices.Collect(d.held.Keys()), maps.Keys(d.offered.Changed)) {
			if _, stays := next.Changed[key]; !stays {
				next.Removed = append(next.Removed, key)
			}
		}
	}
	for key, value := range next.Changed {
		if held := d.held.At(key); held.known && d.Equal(held.value, value) {
			d.offered.Drop(key)
		} else {
			d.offered.Set(key, value)
		}
	}
	for _, key := range next.Removed {
		if d.offered.Drop(key); d.held.Has(key) {
			d.offered.Remove(key)
		}
	}
	if d.offered.Changed == nil && (!d.started || len(d.offered.Removed) > 0) {
		d.offered.Changed = make(map[K]V)
	}
	d.onOffer = !d.started || !d.offered.empty()
	offered := d.offered.Delta
	if len(next.Removed) > 64 && len(next.Removed) > d.held.Len()/2 {
		d.forgetRemovals()
	}
	return offered, d.onOffer
}

// noteRead applies the last offer to the rows that the reader holds.
func (d *Distinct[K, V]) noteRead() {
	d.held.Reserve(len(d.offered.Changed))
	for key, value := range d.offered.Changed {
		d.held.Set(key, heldRow[V]{value, true})
	}
	d.forgetRemovals()
	d.started, d.offered = d.started || d.onOffer, Sum[K, V]{}
}

// forgetRemovals drops the rows that the offer removes. After a mass removal that is
// done at once, since the next event may be long in coming.
func (d *Distinct[K, V]) forgetRemovals() {
	for _, key := range d.offered.Removed {
		d.held.Delete(key)
	}
	d.offered.Removed, d.offered.removedAt = nil, nil
}
