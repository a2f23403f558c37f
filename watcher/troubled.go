package watcher

import "github.com/cidrwatch/cidrwatch/catacomb"

// Troubled is a state, with the troubles of the watchers that it came from.
type Troubled[T any] struct {
	Value    T
	Troubles []catacomb.Trouble
}

// WithTroubles pairs each state of w with the troubles in its tree, and emits
// when either changes. It serves a consumer that must not act on a stale value:
// a trouble clears only once the value that came with its recovery has passed
// through every stage of w.
//
//	w    ─a──────trouble─────b, recovered─
//	out  ─a []───a [trouble]─b []─────────
func WithTroubles[T any](w Watcher[T]) Watcher[Troubled[T]] {
	return New("with troubles", func(s *Stage[Troubled[T]]) error {
		var (
			current Troubled[T]
			ready   bool
		)
		Follow(s, "", w, func(value T) error {
			current.Value, ready = value, true
			current.Troubles, _ = renew(current.Troubles, troublesOf(w), nil)
			s.Emit(current)
			return nil
		})
		look := func(settled []catacomb.Trouble) (ended []catacomb.Trouble) {
			s.Do(func() error {
				before := current.Troubles
				current.Troubles, ended = renew(before, troublesOf(w), settled)
				if ready && !sameTroubles(before, current.Troubles) {
					s.Emit(current)
				}
				return nil
			})
			return ended
		}
		onTrouble(s, w, func() {
			if ended := look(nil); len(ended) > 0 {
				s.node.settle(s.node.ctx)
				look(ended)
			}
		})
		return onlyStates[T]("WithTroubles", "Collect first")
	})
}

// renew returns the troubles of now, followed by the old ones that have ended and
// are not yet settled. It also returns the latter alone.
func renew(old, now, settled []catacomb.Trouble) (all, ended []catacomb.Trouble) {
	if len(old) == 0 {
		return now, nil
	}
	type key struct {
		source, subject string
		since           int64
	}
	keyOf := func(t catacomb.Trouble) key { return key{t.Source, t.Subject, t.Since.UnixNano()} }
	drop := make(map[key]bool)
	for _, list := range [][]catacomb.Trouble{now, settled} {
		for _, t := range list {
			drop[keyOf(t)] = true
		}
	}
	for _, t := range old {
		if !drop[keyOf(t)] {
			ended = append(ended, t)
		}
	}
	return append(now, ended...), ended
}
