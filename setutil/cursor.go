package setutil

// cursor looks up ascending addresses in a tree. It goes back to the root only
// to leave a leaf, so it suits both a few far jumps and a walk over everything.
type cursor[H half] struct {
	tree *tree[H]
	rest []span[H]
}

// seek returns the first span that ends at or after a.
func (c *cursor[H]) seek(a addr[H]) (span[H], bool) {
	for len(c.rest) > 0 && c.rest[0].last.less(a) {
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
	found, ok := c.seek(s.first)
	switch {
	case !ok || s.last.less(found.first):
		return s, false
	case s.first.less(found.first):
		return span[H]{s.first, found.first.prev()}, false
	case found.last.less(s.last):
		return span[H]{s.first, found.last}, true
	}
	return s, true
}

// holds reports whether all of s is in the tree.
func (c *cursor[H]) holds(s span[H]) bool {
	piece, inside := c.cut(s)
	return inside && piece == s
}
