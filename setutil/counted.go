package setutil

import (
	"iter"
	"net/netip"
	"slices"

	"github.com/cidrwatch/cidrwatch/internal/compact"
	"github.com/cidrwatch/cidrwatch/setutil/internal/ipnum"
)

// Counted is a changing collection of prefixes, each with a count of
// references, from which immutable sets are taken. An address is in the set for
// as long as any prefix that holds it has a reference.
//
// Its memory follows the number of distinct prefixes that it holds now.
//
// The zero value is empty and ready. A Counted is for one goroutine at a time
// and must not be copied once used. Its snapshots may go anywhere.
type Counted struct {
	v4 counts[ipv4]
	v6 counts[ipv6]
}

// Add adds one reference to p. It reads p as [Of] does, and ignores what Of ignores.
func (c *Counted) Add(p netip.Prefix) {
	if c.add(p) {
		c.Snapshot()
	}
}

// add reports whether the pending changes hold too much memory to wait for a snapshot.
func (c *Counted) add(p netip.Prefix) bool {
	switch is4, hostBits := classify(p); {
	case hostBits < 0:
		return false
	case is4:
		return c.v4.layerFor(hostBits).add(ipnum.From4(p.Addr()))
	default:
		return c.v6.layerFor(hostBits).add(ipnum.From6(p.Addr()))
	}
}

// AddAll adds one reference for each prefix, repeats included. It sorts them and
// builds the set in one pass, which is the fastest way to take in a large
// listing. The sequence must not use c.
func (c *Counted) AddAll(prefixes iter.Seq[netip.Prefix]) {
	for p := range prefixes {
		c.add(p)
	}
	c.Snapshot()
}

// Remove takes away one reference to p, and reports whether there was one. It
// undoes an Add and is not a subtraction: the prefixes beneath p stay, and if
// another covers p the set does not change.
func (c *Counted) Remove(p netip.Prefix) bool {
	switch is4, hostBits := classify(p); {
	case hostBits < 0:
		return false
	case is4:
		return c.v4.remove(ipnum.From4(p.Addr()), hostBits)
	default:
		return c.v6.remove(ipnum.From6(p.Addr()), hostBits)
	}
}

// Snapshot returns the current set, which later changes leave as it is.
//
// It never copies the set. It folds in the changes since the last snapshot as
// one batch, at O(log n) each, and is O(1) beyond that. Snapshots share what did
// not change, so [Set.DiffFrom] and [Set.Equal] between them cost what did.
func (c *Counted) Snapshot() Set {
	c.v4.flush()
	c.v6.flush()
	return Set{v4: c.v4.union, v6: c.v6.union}
}

// counts is one family of a Counted. Prefixes of one length cannot overlap, so
// each length has a layer, in which removing a prefix is plain subtraction. An
// address leaves the union when no layer holds it any more.
type counts[H half] struct {
	layers []*layer[H] // widest first
	union  *tree[H]    // of the layers' trees
}

// find returns where the layer for hostBits is, or belongs.
func (c *counts[H]) find(hostBits int) (int, bool) {
	for i, l := range c.layers {
		if l.hostBits <= hostBits {
			return i, l.hostBits == hostBits
		}
	}
	return len(c.layers), false
}

// layerFor returns the layer for hostBits, which it makes if need be.
func (c *counts[H]) layerFor(hostBits int) *layer[H] {
	i, ok := c.find(hostBits)
	if !ok {
		c.layers = slices.Insert(c.layers, i, &layer[H]{hostBits: hostBits})
	}
	return c.layers[i]
}

func (c *counts[H]) remove(a addr[H], hostBits int) bool {
	i, ok := c.find(hostBits)
	if !ok {
		return false
	}
	l, cidr := c.layers[i], ipnum.Block(a, hostBits)
	switch {
	case l.remove(cidr):
		if l.hasBacklog() {
			c.flush()
		}
		return true
	case len(l.added) <= maxScanned:
		return l.cancelAdd(cidr)
	}
	c.flush()
	return l.remove(cidr)
}

// flush applies the pending changes to the trees.
func (c *counts[H]) flush() {
	var came, went *tree[H]
	emptied := false
	for _, l := range c.layers {
		if len(l.added)+len(l.removed) > 0 {
			inserted, deleted := l.flush(len(c.layers) > 1)
			came, went = came.union(inserted), went.union(deleted)
		}
		emptied = emptied || l.tree == nil
	}
	if emptied {
		c.layers = slices.DeleteFunc(c.layers, func(l *layer[H]) bool { return l.tree == nil })
	}
	switch len(c.layers) {
	case 0:
		*c = counts[H]{}
	case 1: // the usual case, as when all are single addresses
		c.union = c.layers[0].tree
	default:
		for i := 0; went != nil && i < len(c.layers); i++ {
			went = went.subtract(c.layers[i].tree)
		}
		c.union = c.union.subtract(went).union(came)
	}
}

const (
	maxScanned = 32   // the longest list of pending changes to search one by one
	minBacklog = 1024 // fewer pending changes than this can always wait for a snapshot
)

// layer counts the references to the prefixes of one length. The tree stands for
// the first reference to each, so only a prefix with several needs a map entry.
// A prefix's count is one if it is in tree and not in removed, plus its entry in
// extra, plus the times that it is in added.
type layer[H half] struct {
	hostBits int
	tree     *tree[H]
	size     int                       // the number of prefixes in tree
	extra    compact.Map[addr[H], int] // by each prefix's first address

	// The changes since the last flush.
	added     []span[H]
	removed   []span[H]
	isRemoved map[addr[H]]struct{} // an index of removed, once that is too long to scan
}

// hasBacklog reports whether the pending changes hold too much memory, next to
// the tree, to wait for a snapshot.
func (l *layer[H]) hasBacklog() bool {
	return len(l.added) > minBacklog+3*l.size || len(l.removed) > minBacklog+l.size/2
}

func (l *layer[H]) add(a addr[H]) (hasBacklog bool) {
	l.added = ipnum.AppendDoubling(l.added, ipnum.Block(a, l.hostBits))
	return l.hasBacklog()
}

// remove takes away a reference from before the last flush, if there is one.
func (l *layer[H]) remove(cidr span[H]) bool {
	switch n := l.extra.At(cidr.First); {
	case n > 1:
		l.extra.Set(cidr.First, n-1)
	case n == 1:
		l.extra.Delete(cidr.First)
	default:
		return l.tree.contains(cidr.First) && l.markRemoved(cidr)
	}
	return true
}

// markRemoved adds cidr to removed, and reports whether it was not there yet.
func (l *layer[H]) markRemoved(cidr span[H]) bool {
	if len(l.removed) < maxScanned {
		if slices.Contains(l.removed, cidr) {
			return false
		}
	} else {
		if l.isRemoved == nil {
			l.isRemoved = make(map[addr[H]]struct{}, 2*maxScanned)
			for _, s := range l.removed {
				l.isRemoved[s.First] = struct{}{}
			}
		}
		if l.isRemoved[cidr.First] = struct{}{}; len(l.isRemoved) == len(l.removed) {
			return false
		}
	}
	l.removed = append(l.removed, cidr)
	return true
}

// cancelAdd takes away a reference from after the last flush, if there is one.
func (l *layer[H]) cancelAdd(cidr span[H]) bool {
	i := slices.Index(l.added, cidr)
	if i >= 0 {
		l.added = slices.Delete(l.added, i, i+1)
	}
	return i >= 0
}

// flush applies the pending changes. If asked, it returns the addresses that
// entered the tree and those that left it.
func (l *layer[H]) flush(wantChanges bool) (inserted, deleted *tree[H]) {
	ipnum.Sort(l.added)
	ipnum.Sort(l.removed)
	if l.tree == nil {
		l.build()
		if wantChanges {
			inserted = l.tree
		}
	} else {
		edits := l.appendEdits(make([]edit[H], 0, fewEdits))
		l.tree = l.tree.applyEdits(edits)
		if wantChanges {
			inserted, deleted = treeOfEdits(edits, true), treeOfEdits(edits, false)
		}
	}
	l.added, l.removed, l.isRemoved = emptied(l.added), emptied(l.removed), nil
	return inserted, deleted
}

// build makes the first tree, out of the sorted additions.
func (l *layer[H]) build() {
	repeated := 0
	for rest := l.added; len(rest) > 0; l.size++ {
		n := runLength(rest)
		repeated += min(n-1, 1)
		rest = rest[n:]
	}
	l.extra.Reserve(repeated)
	for rest := l.added; repeated > 0 && len(rest) > 0; {
		n := runLength(rest)
		if n > 1 {
			l.extra.Set(rest[0].First, n-1)
		}
		rest = rest[n:]
	}
	l.tree = treeOfSorted(l.added)
}

// appendEdits merges the sorted changes into the edits that the tree needs, and
// updates the counts.
func (l *layer[H]) appendEdits(edits []edit[H]) []edit[H] {
	edits = slices.Grow(edits, len(l.added)+len(l.removed))
	added, removed, inTree := l.added, l.removed, cursor[H]{tree: l.tree}
	for len(added)+len(removed) > 0 {
		if len(added) == 0 || len(removed) > 0 && removed[0].First.Less(added[0].First) {
			edits, removed = append(edits, edit[H]{span: removed[0]}), removed[1:]
			l.size--
			continue
		}
		cidr, n := added[0], runLength(added)
		added = added[n:]
		switch {
		case len(removed) > 0 && removed[0] == cidr: // it left and came back
			removed = removed[1:]
			n--
		case !inTree.holds(cidr):
			edits = append(edits, edit[H]{span: cidr, insert: true})
			l.size++
			n--
		}
		if n > 0 {
			l.extra.Set(cidr.First, l.extra.At(cidr.First)+n)
		}
	}
	return edits
}

// runLength returns how many times the first span is repeated at the start.
func runLength[H half](spans []span[H]) int {
	n := 1
	for n < len(spans) && spans[n].First == spans[0].First {
		n++
	}
	return n
}

// emptied returns an empty list, which reuses the old one's memory if that is small.
func emptied[H half](spans []span[H]) []span[H] {
	if cap(spans) > fewEdits {
		return nil
	}
	return spans[:0]
}

// treeOfEdits returns the spans of the insertions, or of the deletions.
func treeOfEdits[H half](edits []edit[H], insert bool) *tree[H] {
	var b builder[H]
	for _, e := range edits {
		if e.insert == insert {
			b.add(e.span)
		}
	}
	return b.finish()
}
