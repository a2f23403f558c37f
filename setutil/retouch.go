package setutil

// retouch is paint's short cut for the usual change, in which each stroke falls
// inside one leaf and the tree keeps its shape. It copies the path to each such
// leaf and adjusts the totals, without reading any node beside the path. It
// returns nil for any other change.
func (t *tree[H]) retouch(strokes []stroke[H]) *tree[H] {
	if t.isLeaf() {
		return t.retouchLeaf(strokes)
	}
	var out *tree[H]
	for len(strokes) > 0 {
		i, n := min(t.search(strokes[0].first), int(t.n)-1), 0
		for n < len(strokes) && (i == int(t.n)-1 || !t.lasts[i].less(strokes[n].last)) {
			n++
		}
		if n == 0 || i > 0 && t.lasts[i-1].next() == strokes[0].first {
			return nil // the stroke touches two kids
		}
		kid := t.kids[i].retouch(strokes[:n])
		if kid == nil {
			return nil
		}
		if out == nil {
			out = newBranch[H]()
			*out.branch, out.total = *t.branch, t.total
		}
		out.total = out.total.minus(t.kids[i].total).plus(kid.total)
		out.kids[i], out.lasts[i] = kid, kid.last()
		strokes = strokes[n:]
	}
	return out
}

func (t *tree[H]) retouchLeaf(strokes []stroke[H]) *tree[H] {
	// Spans from..to are repainted: those under the strokes, and one on either side.
	from := max(search(t.spans, strokes[0].first)-1, 0)
	to := from
	var b builder[H]
	b.n = copy(b.spans[:], t.spans[:from])
	for ; to < len(t.spans) && len(strokes) > 0; to++ {
		strokes = b.paintSpan(t.spans[to], strokes)
	}
	b.paintRest(strokes)

	n := b.n + len(t.spans) - to
	if b.top > 0 || n > maxSpans || n < min(minSpans, len(t.spans)) {
		return nil
	}
	sum := t.total.minus(totalOf(t.spans[from:to])).plus(totalOf(b.spans[from:b.n]))
	copy(b.spans[b.n:], t.spans[to:])
	return newLeaf(b.spans[:n], sum)
}
