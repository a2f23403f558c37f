package setutil

// stroke puts a span into a tree (on), or takes it out.
type stroke[H half] struct {
	span[H]
	on bool
}

// fewStrokes is the most strokes in a small change, which is held on the stack.
const fewStrokes = 8

// paint returns t with the strokes applied, which must be in order and must
// not overlap. The result shares every subtree that they leave alone, so m
// strokes cost O(m log n), and never much more than a linear merge.
func (t *tree[H]) paint(strokes []stroke[H]) *tree[H] {
	if len(strokes) == 0 {
		return t
	}
	if t != nil && len(strokes) <= fewStrokes {
		if out := t.retouch(strokes); out != nil {
			return out
		}
	}
	var b builder[H]
	if t != nil {
		strokes = b.paintTree(t, strokes, true)
	}
	b.paintRest(strokes)
	return b.finish()
}

// paintRest adds the strokes that come after every old span.
func (b *builder[H]) paintRest(strokes []stroke[H]) {
	for _, k := range strokes {
		if k.on {
			b.add(k.span)
		}
	}
}

// paintTree adds t as the strokes leave it, and returns those that may reach
// further. All that are left belong to the right edge, whose small nodes must
// not end up in the middle of the new tree.
func (b *builder[H]) paintTree(t *tree[H], strokes []stroke[H], rightEdge bool) []stroke[H] {
	whole := span[H]{last: t.last()}
	switch {
	case len(strokes) == 0 || !rightEdge && !whole.reaches(strokes[0].first):
		if b.share(t) {
			return strokes
		}
	case !strokes[0].last.less(whole.last) && !t.first().less(strokes[0].first):
		return strokes // all of t is painted over
	}
	if t.isLeaf() {
		for _, s := range t.spans {
			strokes = b.paintSpan(s, strokes)
		}
		return strokes
	}
	for i, kid := range t.kids[:t.n] {
		strokes = b.paintTree(kid, strokes, rightEdge && i == int(t.n)-1)
	}
	return strokes
}

// paintSpan adds the strokes that end before s does, and what shows of s
// between them. It returns the other strokes.
func (b *builder[H]) paintSpan(s span[H], strokes []stroke[H]) []stroke[H] {
	for ; len(strokes) > 0 && !s.last.less(strokes[0].first); strokes = strokes[1:] {
		k := strokes[0]
		if s.first.less(k.first) {
			b.add(span[H]{s.first, k.first.prev()})
		}
		if !k.last.less(s.last) {
			return strokes
		}
		if k.on {
			b.add(k.span)
		}
		if !k.last.less(s.first) {
			s.first = k.last.next()
		}
	}
	b.add(s)
	return strokes
}
