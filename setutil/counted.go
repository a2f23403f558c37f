package setutil

import (
	"maps"
	"net/netip"
	"slices"
)

// Counted is a changing collection of prefixes, each with a count of
// references, from which immutable sets are taken. An address is in the set for
// as long as any prefix that holds it has a reference.
//
// The zero value is empty and ready. A Counted is for one goroutine at a time
// and must not be copied once used. Its snapshots may go anywhere.
type Counted struct {
	v4 counts[ipv4]
	v6 counts[ipv6]
}

// Add adds one reference to p. It reads p as [Of] does, and ignores what Of ignores.
func (c *Counted) Add(p netip.Prefix) {
	switch is4, hostBits := classify(p); {
	case hostBits < 0:
	case is4:
		c.v4.add(addr4(p.Addr()), hostBits)
	default:
		c.v6.add(addr6(p.Addr()), hostBits)
	}
}

// Remove takes away one reference to p, and reports whether there was one. It
// undoes an Add and is not a subtraction: the prefixes beneath p stay, and if
// another covers p the set does not change.
func (c *Counted) Remove(p netip.Prefix) bool {
	switch is4, hostBits := classify(p); {
	case hostBits < 0:
		return false
	case is4:
		return c.v4.remove(addr4(p.Addr()), hostBits)
	default:
		return c.v6.remove(addr6(p.Addr()), hostBits)
	}
}

// Snapshot returns the current set, which later changes leave as it is.
//
// It never copies the set. It folds in the changes since the last snapshot as
// one batch, at O(log n) each, and is O(1) beyond that. Snapshots share what did
// not change, so [Set.DiffFrom] and [Set.Equal] between them cost what did.
func (c *Counted) Snapshot() Set {
	c.v4.settle()
	c.v6.settle()
	return Set{v4: c.v4.union, v6: c.v6.union}
}

// counts is one family of a Counted. Prefixes of one length cannot overlap, so
// each length has a layer, in which removing a prefix is plain subtraction. An
// address leaves the union when no layer holds it any more.
type counts[H half] struct {
	layers []*layer[H] // widest first
	union  *tree[H]    // of the layers' trees
}

type layer[H half] struct {
	hostBits int
	refs     map[addr[H]]int // by each prefix's first address
	peak     int             // the most entries that refs has held
	changed  []span[H]       // prefixes that entered or left refs since tree was painted
	anyLeft  bool            // whether any of those left it
	tree     *tree[H]
}

// slack is the size below which a layer does not trouble to give memory back.
const slack = 1024

// find returns where the layer for hostBits is, or belongs.
func (c *counts[H]) find(hostBits int) (int, bool) {
	for i, l := range c.layers {
		if l.hostBits <= hostBits {
			return i, l.hostBits == hostBits
		}
	}
	return len(c.layers), false
}

func (c *counts[H]) add(a addr[H], hostBits int) {
	i, ok := c.find(hostBits)
	if !ok {
		c.layers = slices.Insert(c.layers, i, &layer[H]{hostBits: hostBits, refs: map[addr[H]]int{}})
	}
	l, cidr := c.layers[i], block(a, hostBits)
	before := len(l.refs)
	l.refs[cidr.first]++
	if len(l.refs) > before {
		l.peak = max(l.peak, len(l.refs))
		l.changed = append(l.changed, cidr)
	}
}

func (c *counts[H]) remove(a addr[H], hostBits int) bool {
	i, ok := c.find(hostBits)
	if !ok {
		return false
	}
	l, cidr := c.layers[i], block(a, hostBits)
	switch n := l.refs[cidr.first]; n {
	case 0:
		return false
	case 1:
		delete(l.refs, cidr.first)
		l.changed, l.anyLeft = append(l.changed, cidr), true
		if len(l.changed) > 2*l.peak+slack {
			c.settle() // churn with no snapshots must not pile up
		}
	default:
		l.refs[cidr.first] = n - 1
	}
	return true
}

// settle brings the trees up to date with the references.
func (c *counts[H]) settle() {
	var came, went *tree[H]
	changed := false
	for _, l := range c.layers {
		if len(l.changed) == 0 {
			continue
		}
		strokes := l.takeChanges(make([]stroke[H], 0, fewStrokes))
		l.tree, changed = l.tree.paint(strokes), true
		if len(c.layers) > 1 {
			came, went = came.union(treeOfStrokes(strokes, true)), went.union(treeOfStrokes(strokes, false))
		}
	}
	if !changed {
		return
	}
	c.layers = slices.DeleteFunc(c.layers, func(l *layer[H]) bool { return l.tree == nil })
	switch len(c.layers) {
	case 0:
		c.union = nil
	case 1: // the usual case, as when all are single addresses
		c.union = c.layers[0].tree
	default:
		for _, l := range c.layers {
			went = went.subtract(l.tree)
		}
		c.union = c.union.subtract(went).union(came)
	}
}

// takeChanges appends the strokes that bring the tree up to date, and forgets
// the changes.
func (l *layer[H]) takeChanges(strokes []stroke[H]) []stroke[H] {
	sortSpans(l.changed)
	strokes = slices.Grow(strokes, len(l.changed))
	for _, cidr := range slices.Compact(l.changed) {
		strokes = append(strokes, stroke[H]{cidr, !l.anyLeft || l.refs[cidr.first] > 0})
	}
	l.changed, l.anyLeft = l.changed[:0], false
	if cap(l.changed) > slack {
		l.changed = nil
	}
	if l.peak > 4*len(l.refs)+slack { // a map never shrinks by itself
		l.refs, l.peak = maps.Collect(maps.All(l.refs)), len(l.refs)
	}
	return strokes
}

// treeOfStrokes returns the spans of the strokes that are on, or of the others.
func treeOfStrokes[H half](strokes []stroke[H], on bool) *tree[H] {
	var b builder[H]
	for _, k := range strokes {
		if k.on == on {
			b.add(k.span)
		}
	}
	return b.finish()
}
