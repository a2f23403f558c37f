package watcher

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/cidrwatch/cidrwatch/internal/compact"
)

// Merge returns a watcher that notifies whenever one of ws has an event, once
// all of them have had their first.
//
//	ws[0]  ─a─────b────
//	ws[1]  ────x─────y─
//	out    ────•──•──•─
func Merge[T any](ws ...Watcher[T]) Watcher[struct{}] {
	return New("merge", func(s *Stage[struct{}]) error {
		followAll(s, ws, func(int, T) {}, func(int) { s.Emit(struct{}{}) })
		return nil
	})
}

// Combine returns a watcher of the latest state of each of ws, in their order,
// once all of them have had their first.
//
//	ws[0]  ─a─────────b───────────
//	ws[1]  ────x─────────────y────
//	out    ────[a x]──[b x]──[b y]
func Combine[T any](ws ...Watcher[T]) Watcher[[]T] {
	return New("combine", func(s *Stage[[]T]) error {
		latest := make([]T, len(ws))
		followAll(s, ws, func(i int, state T) { latest[i] = state }, func(int) { s.Emit(slices.Clone(latest)) })
		return onlyStates[T]("Combine", "Collect first")
	})
}

// Combine2 returns a watcher of f applied to the latest states of two watchers,
// once both have had their first. An error from f ends it.
//
//	a    ─1──────────2──────────────
//	b    ────x───────────────y──────
//	out  ────f(1,x)──f(2,x)──f(2,y)─
func Combine2[A, B, T any](a Watcher[A], b Watcher[B], f func(A, B) (T, error)) Watcher[T] {
	return New("combine", func(s *Stage[T]) error {
		var latestA A
		var latestB B
		heard := hearing(2)
		emit := func(input int) error {
			if !heard(input) {
				return nil
			}
			combined, err := f(latestA, latestB)
			if err == nil {
				s.Emit(combined)
			}
			return err
		}
		Follow(s, inputName(0), a, func(event A) error {
			latestA = event
			return emit(0)
		})
		Follow(s, inputName(1), b, func(event B) error {
			latestB = event
			return emit(1)
		})
		return cmp.Or(
			onlyStates[A]("Combine2", "Collect first"),
			onlyStates[B]("Combine2", "Collect first"),
			onlyStates[T]("Combine2", "Diff"))
	})
}

// FirstSet returns a watcher of the first of ws whose state is set, or of the
// zero value while none is. It waits for the first event of every one, so a
// fallback never stands in for an input that is merely late.
//
//	ws[0]  ─""─────a─────""─
//	ws[1]  ────x──────y─────
//	out    ────x───a─────y──
func FirstSet[T any](isSet func(T) bool, ws ...Watcher[T]) Watcher[T] {
	return New("first set", func(s *Stage[T]) error {
		const none, undecided = -1, -2
		latest, winner := make([]T, len(ws)), undecided
		followAll(s, ws, func(i int, state T) { latest[i] = state }, func(changed int) {
			before := winner
			winner = slices.IndexFunc(latest, isSet)
			switch {
			case winner == none && before != none:
				var zero T
				s.Emit(zero)
			case winner != none && (winner != before || winner == changed):
				s.Emit(latest[winner])
			}
		})
		return onlyStates[T]("FirstSet", "Collect first")
	})
}

// followAll follows each of ws, and calls take with each event and the index of its input.
// Once all have had an event, which is at once if there are none, it then calls emit.
func followAll[T, U any](s *Stage[T], ws []Watcher[U], take func(i int, event U), emit func(i int)) {
	heard := hearing(len(ws))
	for i, w := range ws {
		Follow(s, inputName(i), w, func(event U) error {
			if take(i, event); heard(i) {
				emit(i)
			}
			return nil
		})
	}
	if len(ws) == 0 {
		emit(0)
	}
}

// hearing returns a function that notes an event of one of n inputs, and reports whether each has had one.
func hearing(n int) func(input int) bool {
	var heard compact.Map[int, struct{}]
	return func(input int) bool { return heard.Len() == n || heard.Set(input, struct{}{}) && heard.Len() == n }
}

func inputName(i int) string { return "input " + strconv.Itoa(i) }
