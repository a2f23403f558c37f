package rows

import (
	"maps"
	"slices"

	"github.com/cidrwatch/cidrwatch/internal/compact"
)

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
