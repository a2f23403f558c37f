package watcher

import (
	"sync"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/internal/compact"
	"github.com/cidrwatch/cidrwatch/watcher/internal/engine"
)

// Shared is one of several watchers of the same upstream, and makes more.
type Shared[T any] struct {
	first     Watcher[T]
	claim     func(*engine.Node) bool
	subscribe func(*Stage[T]) error
}

// Share lets many readers follow w. The result is the first of them, and its
// Watch method makes the others. Each starts from the current state and keeps
// its own pace, and each is stopped on its own. The last to stop takes w with
// it, and a failure of w ends them all.
//
//	w        ─a──b─────c─
//	first    ─a──b─────c─
//	Watch()         b──c─
func Share[T any](w Watcher[T]) *Shared[T] {
	value := new(Value[T])
	publish, subscribe := value.Set, value.subscribe
	if kind, ok := asDelta[T](); ok {
		publish, subscribe = kind.newTable()
	}
	shared, _ := share[T, struct{}](w, publish, subscribe, nil)
	return shared
}

// share calls publish with each event of w, and subscribe with the stage of each reader.
func share[T any, K comparable](
	w Watcher[T], publish func(T), subscribe func(*Stage[T]) error, keyOf func(subject string) (K, bool),
) (*Shared[T], *engine.Hub[K]) {
	hub := engine.NewHub(New("share", func(s *Stage[struct{}]) error {
		Follow(s, "", w, func(event T) error {
			s.out.Ready.Store(true)
			publish(event)
			return nil
		})
		return nil
	}), keyOf)
	sh := &Shared[T]{subscribe: subscribe, claim: func(n *engine.Node) bool { return hub.Subscribe(n, engine.Part[K]{}) }}
	sh.first = sh.Watch()
	return sh, hub
}

// Watch returns another watcher of the upstream. It works for as long as any of
// them runs; after that it returns one that has failed.
func (s *Shared[T]) Watch() Watcher[T] {
	return New("subscriber", func(stage *Stage[T]) error {
		if !s.claim(stage.node) {
			return nil
		}
		return s.subscribe(stage)
	})
}

// Changes returns the first watcher's events. Leaving them unread slows nobody.
func (s *Shared[T]) Changes() <-chan T { return s.first.Changes() }

// Kill stops the first watcher, and the upstream if no other is left.
func (s *Shared[T]) Kill() { s.first.Kill() }

// Wait waits for the first watcher, and for the upstream if no other is left.
func (s *Shared[T]) Wait() error { return s.first.Wait() }

// Unwrap lets reports reach the upstream.
func (s *Shared[T]) Unwrap() catacomb.Worker { return s.first }

// SharedRows is a [Shared] watcher of deltas whose rows can also be read and watched
// one at a time.
type SharedRows[K comparable, V any] struct {
	*Shared[Delta[K, V]]
	rows *parts[K, K, V, V]
	hub  *engine.Hub[K]
}

// ShareRows is [Share] for a reader that wants one row: see [SharedRows.WatchRow]. A
// change wakes only the watchers of its own row, and those of all rows.
//
// KeyOf says which row a trouble belongs to, given its subject, and must always give
// the same answer. Such a trouble is kept from the watchers of other rows. To its own
// row's watchers it says that their whole value is out of date, so [MaxStale] counts it.
// Any other trouble reaches them all unchanged, as every one does if keyOf is nil.
//
//	w            ─{a:1}──{b:2}──{a:3}──{-b}─
//	WatchRow(a)  ─1─────────────3───────────
//	WatchRow(b)  ─0──────2─────────────0────
func ShareRows[K comparable, V any](w Watcher[Delta[K, V]], keyOf func(subject string) (K, bool)) *SharedRows[K, V] {
	rows := new(parts[K, K, V, V])
	rows.current = func(key K) V {
		value, _ := rows.table.Get(key)
		return value
	}
	shared, hub := share(w, func(d Delta[K, V]) {
		rows.publish(d, func(exact Delta[K, V], emit func(K, V)) {
			for key, value := range exact.Changed {
				emit(key, value)
			}
			for _, key := range exact.Removed {
				emit(key, *new(V))
			}
		})
	}, rows.table.subscribe, keyOf)
	return &SharedRows[K, V]{Shared: shared, rows: rows, hub: hub}
}

// WatchRow returns a watcher of one row, whose state is the zero value while the row
// is absent. It has no event until the upstream has had one. As with [Shared.Watch],
// it keeps the upstream running.
func (s *SharedRows[K, V]) WatchRow(key K) Watcher[V] {
	return New("row", func(stage *Stage[V]) error {
		if s.hub.Subscribe(stage.node, engine.Part[K]{Key: key, HasKey: true}) {
			s.rows.watch(stage, key)
		}
		return onlyStates[V]("WatchRow", "rows that are states")
	})
}

// Get returns the latest value of a row, and whether it has one. Before the upstream's
// first event none has.
func (s *SharedRows[K, V]) Get(key K) (V, bool) { return s.rows.table.Get(key) }

// parts is a shared table whose readers may each watch one part, as events of type E.
type parts[P, K comparable, V, E any] struct {
	table   Table[K, V]
	current func(P) E // returns a watcher's first event

	mu       sync.Mutex // held through each write to the table
	watchers compact.Multi[P, *Stage[E]]
}

// publish writes to the table, and has split emit what that does to each part.
func (p *parts[P, K, V, E]) publish(d Delta[K, V], split func(exact Delta[K, V], emit func(P, E))) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.table.ready {
		split(p.table.publish(d), func(P, E) {})
		for part, s := range p.watchers.All() {
			s.Emit(p.current(part))
		}
		return
	}
	split(p.table.publish(d), func(part P, event E) {
		for s := range p.watchers.Values(part) {
			s.Emit(event)
		}
	})
}

// watch keeps s among the watchers of a part for as long as it runs. The caller is a handler of s.
func (p *parts[P, K, V, E]) watch(s *Stage[E], part P) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.watchers.Add(part, s); p.table.ready {
		s.Emit(p.current(part))
	}
	s.node.AtEnd(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.watchers.Delete(part, s)
	})
}
