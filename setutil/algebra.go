package setutil

import "slices"

// Union returns the addresses that are in s or in t.
func (s Set) Union(t Set) Set {
	return Set{v4: s.v4.union(t.v4), v6: s.v6.union(t.v6)}
}

// Intersect returns the addresses that are in both s and t.
func (s Set) Intersect(t Set) Set {
	return Set{v4: s.v4.intersect(t.v4), v6: s.v6.intersect(t.v6)}
}

// Subtract returns the addresses that are in s and not in t.
func (s Set) Subtract(t Set) Set {
	return Set{v4: s.v4.subtract(t.v4), v6: dropMapped(s.v6.subtract(t.v6))}
}

// Overlaps reports whether any address is in both s and t.
func (s Set) Overlaps(t Set) bool { return s.v4.overlaps(t.v4) || s.v6.overlaps(t.v6) }

// ContainsSet reports whether every address in t is in s.
func (s Set) ContainsSet(t Set) bool { return s.v4.covers(t.v4) && s.v6.covers(t.v6) }

// Each operation below walks the smaller tree, and only looks up or paints the
// larger one.

func (t *tree[H]) union(u *tree[H]) *tree[H] {
	if t.len() < u.len() {
		t, u = u, t
	}
	return t.paintWith(u, true)
}

func (t *tree[H]) subtract(u *tree[H]) *tree[H] {
	switch {
	case t == u:
		return nil
	case t.len() >= u.len():
		return t.paintWith(u, false)
	case !t.overlaps(u):
		return t
	}
	rest, _ := t.filter(u, false, -1)
	return rest
}

func (t *tree[H]) intersect(u *tree[H]) *tree[H] {
	if t.len() < u.len() {
		t, u = u, t
	}
	switch {
	case t.covers(u):
		return u
	case u.covers(t):
		return t
	}
	if both, ok := u.filter(t, true, 4*u.len()+2*maxSpans); ok {
		return both
	}
	// u takes in long runs of t, which are cheaper to share than to copy.
	outside, _ := treeOf([]span[H]{{last: lastAddr[H]()}}).filter(u, false, -1)
	return t.paintWith(outside, false)
}

func (t *tree[H]) overlaps(u *tree[H]) bool {
	if t.len() < u.len() {
		t, u = u, t
	}
	c := cursor[H]{tree: t}
	for s := range u.all {
		if found, ok := c.seek(s.first); !ok || !s.last.less(found.first) {
			return ok
		}
	}
	return false
}

// covers reports whether all of u is in t. It leaps through both trees, since
// one span of t can account for any number of u's.
func (t *tree[H]) covers(u *tree[H]) bool {
	if t == u || u == nil {
		return true
	}
	outer, inner := cursor[H]{tree: t}, cursor[H]{tree: u}
	for s, more := inner.seek(addr[H]{}); more; {
		found, ok := outer.seek(s.first)
		if !ok || s.first.less(found.first) {
			return false
		}
		if found.last == lastAddr[H]() {
			break
		}
		// The address after found is not in t, so the next span must start beyond it.
		if s, more = inner.seek(found.last.next()); more && found.reaches(s.first) {
			return false
		}
	}
	return true
}

// filter returns the parts of t that are inside u, or those outside it. It
// gives up after cutting t into limit pieces, unless limit is negative.
func (t *tree[H]) filter(u *tree[H], keepInside bool, limit int) (*tree[H], bool) {
	var b builder[H]
	c := cursor[H]{tree: u}
	for s := range t.all {
		for {
			if limit--; limit == -1 {
				return nil, false
			}
			piece, inside := c.cut(s)
			if inside == keepInside {
				b.add(piece)
			}
			if piece.last == s.last {
				break
			}
			s.first = piece.last.next()
		}
	}
	return b.finish(), true
}

// paintWith returns t with all of u put in, or taken out.
func (t *tree[H]) paintWith(u *tree[H], on bool) *tree[H] {
	if u == nil || t == u && on {
		return t
	}
	strokes := slices.Grow(make([]stroke[H], 0, fewStrokes), u.len())
	c := cursor[H]{tree: t}
	for s := range u.all {
		// A stroke that changes nothing would still copy a leaf.
		if piece, inside := c.cut(s); piece != s || inside != on {
			strokes = append(strokes, stroke[H]{s, on})
		}
	}
	return t.paint(strokes)
}

// mapped is ::ffff:0:0/96, where IPv6 writes the IPv4 addresses.
var mapped = block(addr[ipv6]{lo: 0xffff << 32}, 32)

// dropMapped takes the mapped block out of t if it would be listed as a CIDR
// of its own, because that CIDR reads back as every IPv4 address.
func dropMapped(t *tree[ipv6]) *tree[ipv6] {
	rest := t.seek(mapped.first)
	if len(rest) == 0 || mapped.last.less(rest[0].first) {
		return t
	}
	if s, parent := rest[0], block(mapped.first, 33); !parent.first.less(s.first) && !s.last.less(parent.last) {
		return t
	}
	return t.paint([]stroke[ipv6]{{span: mapped}})
}
