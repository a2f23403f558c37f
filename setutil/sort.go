package setutil

import "slices"

// sortSpans sorts by first address.
func sortSpans[H half](spans []span[H]) {
	slices.SortFunc(spans, func(a, b span[H]) int { return b.first.below(a.first) - a.first.below(b.first) })
}
