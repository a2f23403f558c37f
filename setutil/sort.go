package setutil

import "math/bits"

const (
	insertionMax = 24 // the most spans that an insertion sort is quicker for
	maxDigitBits = 11 // so that the counters stay in the processor's first cache
)

// sortSpans sorts by first address.
func sortSpans[H half](spans []span[H]) { radixSort(spans, nil) }

// radixSort sorts on the leading bits in which the spans differ, taking just
// enough of them to tell most spans apart, and then sorts each run that is left.
// So long IPv6 addresses take no more passes than IPv4 ones.
func radixSort[H half](spans, scratch []span[H]) {
	if len(spans) <= insertionMax {
		insertionSort(spans)
		return
	}
	var differ addr[H]
	descents := 0
	for i, s := range spans[1:] {
		differ = differ.or(s.first.xor(spans[i].first))
		descents += s.first.below(spans[i].first)
	}
	if descents == 0 {
		return
	}
	if scratch == nil {
		scratch = make([]span[H], len(spans))
	}

	top := differ.bitLen()
	wanted := min(bits.Len(uint(len(spans)))+4, top)
	passes := (wanted + maxDigitBits - 1) / maxDigitBits
	digitBits := (wanted + passes - 1) / passes
	bottom := max(top-passes*digitBits, 0)
	from, to := spans, scratch[:len(spans)]
	for pass := range passes {
		sortByDigit(to, from, bottom+pass*digitBits, digitBits)
		from, to = to, from
	}
	if passes%2 == 1 {
		copy(spans, from)
	}
	if bottom > 0 {
		sortRuns(spans, scratch, lowBits[H](bottom))
	}
}

// sortByDigit copies from into to, in the stable order of one digit.
func sortByDigit[H half](to, from []span[H], shift, digitBits int) {
	var next [1 << maxDigitBits]uint32
	mask := (uint64(1)<<digitBits - 1) % (1 << maxDigitBits)
	for i := range from {
		next[from[i].first.shifted(shift)&mask]++
	}
	var sum uint32
	for digit, n := range next[:mask+1] {
		next[digit] = sum
		sum += n
	}
	for i := range from {
		digit := from[i].first.shifted(shift) & mask
		to[next[digit]] = from[i]
		next[digit]++
	}
}

// sortRuns finishes sorting spans that are in order but for the unsorted bits.
func sortRuns[H half](spans, scratch []span[H], unsorted addr[H]) {
	for i := 1; i < len(spans); i++ {
		if !spans[i].first.less(spans[i-1].first) {
			continue
		}
		run := spans[i].first.or(unsorted)
		start := i - 1
		for start > 0 && spans[start-1].first.or(unsorted) == run {
			start--
		}
		for i < len(spans) && spans[i].first.or(unsorted) == run {
			i++
		}
		radixSort(spans[start:i], scratch)
	}
}

func insertionSort[H half](spans []span[H]) {
	for i, s := range spans {
		for ; i > 0 && s.first.less(spans[i-1].first); i-- {
			spans[i] = spans[i-1]
		}
		spans[i] = s
	}
}
