package setutil

import (
	"math/big"
	"net/netip"
	"slices"
	"sync/atomic"

	"github.com/cidrwatch/cidrwatch/setutil/internal/ipnum"
)

type (
	half         = ipnum.Half
	addr[H half] = ipnum.Addr[H]
	span[H half] = ipnum.Span[H]
	ipv4         = ipnum.V4
	ipv6         = ipnum.V6
)

// Nodes are small because every change copies one at each level. Only those on
// a tree's right edge may hold less than the minimum.
const (
	minSpans, maxSpans       = 8, 32
	minChildren, maxChildren = 4, 16
	bulkSpans                = maxSpans - minSpans // a new leaf's size: it has room to grow, and enough is left for the next
	maxHeight                = 16                  // enough for minSpans × minChildren¹⁵ spans
)

// tree is the addresses of one family: a B+ tree of sorted spans, no two of
// which touch. The nil tree is empty. Its addresses never change, so
// sets share subtrees freely, and equal pointers mean equal addresses.
type tree[H half] struct {
	spans      []span[H] // in a leaf
	*branch[H]           // in any other node
	total      total[H]
}

type branch[H half] struct {
	n        int16
	height   int16                // 1 if the children are leaves
	lookups  atomic.Uint32        // in a root, a sample of those made without an index
	lasts    [maxChildren]addr[H] // where each child ends, padded with the family's last address
	children [maxChildren]*tree[H]
	index    atomic.Pointer[index[H]] // in a root that has had many lookups
}

// newLeaf copies spans into a leaf.
func newLeaf[H half](spans []span[H], sum total[H]) *tree[H] {
	if len(spans) == 0 {
		return nil
	}
	t := blankLeaf(len(spans), sum)
	copy(t.spans, spans)
	return t
}

// blankLeaf returns a leaf of n spans to fill in, in one allocation of about the
// right size.
func blankLeaf[H half](n int, sum total[H]) *tree[H] {
	var t *tree[H]
	var room []span[H]
	switch {
	case n <= 2:
		l := new(leafWith[H, [2]span[H]])
		t, room = &l.tree, l.room[:n]
	case n <= 10:
		l := new(leafWith[H, [10]span[H]])
		t, room = &l.tree, l.room[:n]
	case n <= 18:
		l := new(leafWith[H, [18]span[H]])
		t, room = &l.tree, l.room[:n]
	case n <= 26:
		l := new(leafWith[H, [26]span[H]])
		t, room = &l.tree, l.room[:n]
	default:
		l := new(leafWith[H, [maxSpans]span[H]])
		t, room = &l.tree, l.room[:n]
	}
	t.spans, t.total = room, sum
	return t
}

type leafWith[H half, Array any] struct {
	tree tree[H]
	room Array
}

// newBranch returns a node with no children yet, in one allocation.
func newBranch[H half]() *tree[H] {
	both := new(struct {
		tree   tree[H]
		branch branch[H]
	})
	both.tree.branch = &both.branch
	return &both.tree
}

func (t *tree[H]) isLeaf() bool { return t.branch == nil }

// level is 0 for a leaf, and one more for each branch above it.
func (t *tree[H]) level() int {
	if t.isLeaf() {
		return 0
	}
	return int(t.height)
}

func (t *tree[H]) first() addr[H] {
	for !t.isLeaf() {
		t = t.children[0]
	}
	return t.spans[0].First
}

func (t *tree[H]) last() addr[H] {
	if t.isLeaf() {
		return t.spans[len(t.spans)-1].Last
	}
	return t.lasts[t.n-1]
}

// len returns the number of CIDRs.
func (t *tree[H]) len() int {
	if t == nil {
		return 0
	}
	return t.total.cidrs
}

func (t *tree[H]) addrCount() *big.Int {
	switch {
	case t == nil:
		return new(big.Int)
	case t.total.addrs == addr[H]{}:
		return new(big.Int).Lsh(big.NewInt(1), uint(ipnum.AddrBits[H]()))
	}
	return t.total.addrs.BigInt()
}

// search returns the index of the first child that ends at or after a. It finds
// the right four, then the right one, each with comparisons that run together.
func (b *branch[H]) search(a addr[H]) int {
	i := 4 * (b.lasts[3].Below(a) + b.lasts[7].Below(a) + b.lasts[11].Below(a))
	four := b.lasts[i&12:][:4]
	return i + four[0].Below(a) + four[1].Below(a) + four[2].Below(a)
}

// seek finds the first span that ends at or after a, and returns it with the
// rest of its leaf. If there is none it returns nothing.
func (t *tree[H]) seek(a addr[H]) []span[H] {
	if t == nil || t.last().Less(a) {
		return nil
	}
	for !t.isLeaf() {
		t = t.children[t.search(a)]
	}
	return t.spans[ipnum.Search(t.spans, a):]
}

// contains is seek with the branch's search written out. With no call in the
// loop, the processor can start on one lookup while another waits for memory.
func (t *tree[H]) contains(a addr[H]) bool {
	for t != nil && t.branch != nil {
		b := t.branch
		i := 4 * (b.lasts[3].Below(a) + b.lasts[7].Below(a) + b.lasts[11].Below(a))
		four := b.lasts[i&12:][:4]
		t = b.children[(i+four[0].Below(a)+four[1].Below(a)+four[2].Below(a))&(maxChildren-1)] // nil past the end
	}
	if t == nil {
		return false
	}
	s := &t.spans[ipnum.Search(t.spans, a)]
	return a.Below(s.First)|s.Last.Below(a) == 0
}

// total sums up some spans, no two of which touch.
type total[H half] struct {
	cidrs int
	addrs addr[H]
}

func totalOf[H half](spans []span[H]) total[H] {
	var t total[H]
	hosts := 0
	for _, s := range spans {
		if s.First == s.Last {
			hosts++
		} else {
			t = t.plus(total[H]{s.CIDRCount(), s.Size()})
		}
	}
	return t.plus(total[H]{hosts, addr[H]{Lo: H(hosts)}})
}

func (t total[H]) plus(u total[H]) total[H] {
	return total[H]{t.cidrs + u.cidrs, t.addrs.Plus(u.addrs)}
}

func (t total[H]) minus(u total[H]) total[H] {
	return total[H]{t.cidrs - u.cidrs, t.addrs.Minus(u.addrs)}
}

// leaves yields the spans in order, a leaf at a time.
func (t *tree[H]) leaves(yield func([]span[H]) bool) { t.walk(nil, yield) }

// walk is leaves, less the subtrees that t shares with skip. It reports whether
// it got to the end.
func (t *tree[H]) walk(skip *tree[H], yield func([]span[H]) bool) bool {
	if t == nil || skip != nil && skip.hasNode(t) {
		return true
	}
	if t.isLeaf() {
		return yield(t.spans)
	}
	for _, child := range t.children[:t.n] {
		if !child.walk(skip, yield) {
			return false
		}
	}
	return true
}

// all yields the spans in order.
func (t *tree[H]) all(yield func(span[H]) bool) { t.spansApartFrom(nil, yield) }

// spansApartFrom is walk, a span at a time.
func (t *tree[H]) spansApartFrom(skip *tree[H], yield func(span[H]) bool) bool {
	return t.walk(skip, func(spans []span[H]) bool {
		return !slices.ContainsFunc(spans, func(s span[H]) bool { return !yield(s) })
	})
}

// unsharedSpans returns a copy of the spans that walk visits.
func (t *tree[H]) unsharedSpans(skip *tree[H]) (all []span[H]) {
	t.walk(skip, func(spans []span[H]) bool {
		if cap(all)-len(all) < len(spans) {
			all = slices.Grow(all, len(all)+2*maxSpans)
		}
		all = append(all, spans...)
		return true
	})
	return all
}

// cidrs yields the CIDRs in order.
func (t *tree[H]) cidrs(yield func(span[H]) bool) {
	for spans := range t.leaves {
		for _, s := range spans {
			for cidr := range s.CIDRs {
				if !yield(cidr) {
					return
				}
			}
		}
	}
}

func (t *tree[H]) appendPrefixes(dst []netip.Prefix) []netip.Prefix {
	for spans := range t.leaves {
		dst = ipnum.AppendPrefixes(dst, spans)
	}
	return dst
}

// hasNode reports whether node itself is a part of t.
func (t *tree[H]) hasNode(node *tree[H]) bool {
	for last := node.last(); t != nil && t.level() > node.level(); {
		t = t.children[t.search(last)]
	}
	return t == node
}

// mostlyShares reports whether over half of t's CIDRs are in subtrees of u.
func (t *tree[H]) mostlyShares(u *tree[H]) bool {
	own := 0
	return t.len() < 2*u.len() && t.walk(u, func(spans []span[H]) bool {
		own += totalOf(spans).cidrs
		return 2*own < t.len()
	})
}

// cursor looks up ascending addresses in a tree. It goes back to the root only
// to leave a leaf, so it suits both a few far jumps and a walk over everything.
type cursor[H half] struct {
	tree *tree[H]
	rest []span[H]
}

// seek returns the first span that ends at or after a.
func (c *cursor[H]) seek(a addr[H]) (span[H], bool) {
	for len(c.rest) > 0 && c.rest[0].Last.Less(a) {
		c.rest = c.rest[1:]
	}
	if len(c.rest) == 0 {
		if c.rest = c.tree.seek(a); len(c.rest) == 0 {
			return span[H]{}, false
		}
	}
	return c.rest[0], true
}

// cut splits s where it enters or leaves the tree. It returns the first piece,
// and whether that lies inside.
func (c *cursor[H]) cut(s span[H]) (piece span[H], inside bool) {
	found, ok := c.seek(s.First)
	switch {
	case !ok || s.Last.Less(found.First):
		return s, false
	case s.First.Less(found.First):
		return span[H]{First: s.First, Last: found.First.Prev()}, false
	case found.Last.Less(s.Last):
		return span[H]{First: s.First, Last: found.Last}, true
	}
	return s, true
}

// holds reports whether all of s is in the tree.
func (c *cursor[H]) holds(s span[H]) bool {
	piece, inside := c.cut(s)
	return inside && piece == s
}
