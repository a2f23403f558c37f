package watcher

import "fmt"

// PerKey runs one watcher for each row of w, and returns a watcher of their
// latest states by key. When a row changes its watcher is replaced, and the old
// state stays until the new one has had its first event. When a row is removed
// its watcher is stopped. An error from start or from one of the watchers ends
// it, and names the key.
//
// The first event waits until every row has a state.
//
//	w         ─{a b}─────────────────{-a}─
//	start(a)   ──1─────────────2─────┤
//	start(b)   ────7──────────────────────
//	out       ─────{a:1 b:7}───{a:2}─{-a}─
func PerKey[W Watcher[T], K comparable, V, T any](w Watcher[Delta[K, V]], start func(key K, value V) (W, error)) Watcher[Delta[K, T]] {
	return New("per key", func(s *Stage[Delta[K, T]]) error {
		p := &perKey[K, T]{stage: s, inputs: make(map[K]*Input), awaited: make(map[K]struct{}), first: make(map[K]T)}
		Follow(s, "", w, func(d Delta[K, V]) error {
			for key, value := range d.Changed {
				if _, heard := p.first[key]; p.first != nil && !heard {
					p.awaited[key] = struct{}{}
				}
				p.stop(key)
				child, err := start(key, value)
				if err != nil {
					return prefixed(fmt.Sprint(key), err)
				}
				p.follow(key, child)
			}
			for _, key := range d.Removed {
				p.stop(key)
			}
			p.emit(Delta[K, T]{Removed: d.Removed})
			return nil
		})
		return onlyStates[T]("PerKey", "Collect on each key's watcher")
	})
}

type perKey[K comparable, T any] struct {
	stage   *Stage[Delta[K, T]]
	inputs  map[K]*Input
	awaited map[K]struct{} // the rows that the first event waits for
	first   map[K]T        // the first event so far, and nil once it is emitted
}

func (p *perKey[K, T]) follow(key K, child Watcher[T]) {
	p.inputs[key] = Follow(p.stage, fmt.Sprint(key), child, func(state T) error {
		delete(p.awaited, key)
		p.emit(Delta[K, T]{Changed: map[K]T{key: state}})
		return nil
	})
}

func (p *perKey[K, T]) stop(key K) {
	if in, ok := p.inputs[key]; ok {
		in.Stop()
		delete(p.inputs, key)
	}
}

func (p *perKey[K, T]) emit(d Delta[K, T]) {
	if p.first == nil {
		p.stage.Emit(d)
		return
	}
	d.ApplyTo(p.first)
	for _, key := range d.Removed {
		delete(p.awaited, key)
	}
	if len(p.awaited) == 0 {
		p.stage.Emit(Delta[K, T]{Changed: p.first})
		p.first = nil
	}
}
