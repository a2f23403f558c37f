package watcher

import (
	"fmt"
	"slices"
	"time"

	"github.com/cidrwatch/cidrwatch/internal/agenda"
	"github.com/cidrwatch/cidrwatch/internal/compact"
)

// PerKey runs one watcher for each row of w, and returns a watcher of their
// latest states by key. When a row changes its watcher is replaced, and the old
// state stays, with any trouble that it was in, until the new one has had its first
// event. When a row is removed its watcher is stopped. An error from start or from
// one of the watchers ends it, and names the key.
//
// The first event waits until each row of w's first event has a state, or has gone.
// It waits for a later row only if that takes the place of one which it waited for.
//
//	w         ─{a b}─────────────────{-a}─
//	start(a)   ──1─────────────2─────┤
//	start(b)   ────7──────────────────────
//	out       ─────{a:1 b:7}───{a:2}─{-a}─
func PerKey[W Watcher[T], K comparable, V, T any](w Watcher[Delta[K, V]], start func(key K, value V) (W, error)) Watcher[Delta[K, T]] {
	return New("per key", func(s *Stage[Delta[K, T]]) error {
		p, listed := newPerKey(s), false
		p.rows = Follow(s, "", w, func(d Delta[K, V]) error {
			await := !listed || slices.ContainsFunc(d.Removed, p.awaited.Has)
			listed = true
			for key, value := range d.Changed {
				c := p.retire(key, fmt.Sprint(key), await)
				w, err := start(key, value)
				if err != nil {
					return prefixed(c.name, err)
				}
				p.follow(key, c, w)
			}
			p.remove(d.Removed...)
			return nil
		})
		return onlyStates[T]("PerKey", "Collect on each key's watcher")
	})
}

// perKey runs a watcher for each key, and emits their states.
type perKey[K comparable, T any] struct {
	stage    *Stage[Delta[K, T]]
	rows     *Input
	children compact.Map[K, *child]
	awaited  compact.Map[K, struct{}] // the keys that the first event waits for
	first    map[K]T                  // the first event so far, and nil once it is emitted
	settled  func(K, *child)          // is told when a key has a fresh state, or is gone
}

type child struct {
	name  string
	input *Input
	old   leftover
	late  bool // its silence is trouble of its own, so it holds no recovery
}

func newPerKey[K comparable, T any](s *Stage[Delta[K, T]]) *perKey[K, T] {
	return &perKey[K, T]{stage: s, first: make(map[K]T), settled: func(K, *child) {}}
}

// retire stops the key's watcher, if it has one, to make way for the next. Its state stays,
// with any trouble that it was in. With await, the first event waits for the key.
func (p *perKey[K, T]) retire(key K, name string, await bool) *child {
	if _, heard := p.first[key]; await && p.first != nil && !heard {
		p.awaited.Set(key, struct{}{})
	}
	c := p.children.At(key)
	if c == nil {
		c = &child{name: name}
		p.children.Set(key, c)
		return c
	}
	if retire(p.stage, name, &c.old, c.input, p.rows); c.late {
		c.old.releaseRecoveries()
	}
	return c
}

func (p *perKey[K, T]) follow(key K, c *child, w Watcher[T]) {
	c.input = Follow(p.stage, c.name, w, func(state T) error {
		p.awaited.Delete(key)
		p.emit(Delta[K, T]{Changed: map[K]T{key: state}})
		c.old.clear()
		p.settled(key, c)
		return nil
	})
}

func (p *perKey[K, T]) remove(keys ...K) {
	for _, key := range keys {
		p.awaited.Delete(key)
	}
	p.emit(Delta[K, T]{Removed: keys})
	for _, key := range keys {
		if c := p.children.At(key); c != nil {
			c.input.Stop()
			c.old.clear()
			p.settled(key, c)
			p.children.Delete(key)
		}
	}
}

func (p *perKey[K, T]) emit(d Delta[K, T]) {
	if p.first == nil {
		p.stage.Emit(d)
	} else if d.ApplyTo(p.first); p.awaited.Len() == 0 {
		p.stage.Emit(Delta[K, T]{Changed: p.first})
		p.first = nil
	}
}

// KeyOptions tunes [RestartPerKey]. The zero value works.
type KeyOptions[K comparable] struct {
	// Backoff paces the restarts of each key.
	Backoff Backoff

	// Wait is how long a key's watcher may take over its first event. After that it is
	// trouble, and no longer holds back the first event of the whole. The default is 10 s.
	Wait time.Duration

	// Subject names the trouble of a key. The default is fmt.Sprint.
	Subject func(key K) string

	// StaleTogether makes a key that is out of date count as the whole watcher being so,
	// as with [PerKey], so that [MaxStale] acts on it.
	StaleTogether bool
}

// RestartPerKey is [PerKey] for keys that fail alone. Each key's watcher is started on a
// goroutine of its own, so start may block, and may be running for several keys. If start
// fails or the watcher does, it is restarted as by [Restart], and the key keeps its last
// state. Every trouble in a key's tree has that key as its subject.
//
// A row that is written again, and is equal, restarts nothing. Until the row changes, a
// [Permanent] error leaves the key in trouble, and a watcher that ends cleanly, with nil
// from Wait, leaves it removed.
//
//	w         ─{a b}────────────────────────────
//	start(a)   ──1────✗···──2──────────────end
//	start(b)   ─────────────────7───────────────
//	out       ─────────{a:1}─{a:2}─{b:7}───{-a}─
//	           └ Wait ┘
func RestartPerKey[W Watcher[T], K comparable, V, T any](
	w Watcher[Delta[K, V]], equal func(a, b V) bool, start func(key K, value V) (W, error), opts KeyOptions[K],
) Watcher[Delta[K, T]] {
	opts.Wait = orDefault(opts.Wait, 10*time.Second)
	return New("restart per key", func(s *Stage[Delta[K, T]]) error {
		r := &restartPerKey[K, T]{perKey: newPerKey(s), opts: opts}
		r.due, r.settled = agenda.NewSchedule(s.Timer, r.onLate), r.onSettled
		var rows compact.Map[K, V]
		r.rows = Follow(s, "", w, func(d Delta[K, V]) error {
			if r.firstBy.IsZero() {
				r.firstBy = time.Now().Add(opts.Wait)
			}
			_ = track(&rows, d, unchanged, func(c rowChange[K, V]) {
				if c.has && (!c.had || !equal(c.old, c.new)) {
					r.start(c.key, func() (Watcher[T], error) { return start(c.key, c.new) })
				}
			})
			r.remove(d.Removed...)
			return nil
		})
		return onlyStates[T]("RestartPerKey", "Collect on each key's watcher")
	})
}

// restartPerKey adds to perKey the time that each key has for its first event.
type restartPerKey[K comparable, T any] struct {
	*perKey[K, T]
	opts     KeyOptions[K]
	firstBy  time.Time                // until when the first event waits
	silent   compact.Map[K, struct{}] // the keys that no watcher has answered for since their row changed
	due      *agenda.Schedule[K]      // when each becomes trouble
	lateKeys int
}

// subject returns that of a key's troubles from outside.
func (r *restartPerKey[K, T]) subject(c *child) string {
	if r.opts.StaleTogether {
		return ""
	}
	return c.name
}

func (r *restartPerKey[K, T]) start(key K, start func() (Watcher[T], error)) {
	isNew := r.silent.Set(key, struct{}{}) // a row that keeps changing must not put the time off
	if isNew && r.first != nil {
		r.due.At(key, r.firstBy)
	} else if isNew {
		r.due.At(key, time.Now().Add(r.opts.Wait))
	}
	c := r.retire(key, subjectOf(r.opts.Subject, key), isNew)
	r.follow(key, c, restartKey(r.subject(c), start, r.opts.Backoff))
	in := c.input.engine
	in.OnClose(func(ending error) {
		if in.Failed() {
			r.stage.Kill(ending) // start has panicked
		} else {
			r.remove(key)
		}
	})
}

func (r *restartPerKey[K, T]) onSettled(key K, c *child) {
	r.silent.Delete(key)
	if r.due.At(key, time.Time{}); c.late {
		c.late = false
		if r.lateKeys--; r.lateKeys == 0 || !r.opts.StaleTogether {
			r.stage.SetTrouble(r.subject(c), nil)
		}
	}
}

func (r *restartPerKey[K, T]) onLate(keys []K) error {
	for _, key := range keys {
		r.awaited.Delete(key)
		c := r.children.At(key)
		if c.input.staleness().Any.Err != nil {
			r.due.At(key, time.Now().Add(r.opts.Wait)) // it has a better reason, for now
		} else {
			c.late = true
			r.lateKeys++
			r.stage.SetTrouble(r.subject(c), fmt.Errorf("the watcher of %s has had no event", c.name))
		}
		c.old.releaseRecoveries() // the key is in trouble of its own, and fails alone
	}
	r.emit(Delta[K, T]{})
	return nil
}

// restartKey is [Restart] for one key. It ends when a watcher ends cleanly, and outlives
// a permanent error.
func restartKey[T any](subject string, start func() (Watcher[T], error), backoff Backoff) Watcher[T] {
	return New("restart", func(s *Stage[T]) error {
		s.node.ConfineTrouble(subject)
		r := newRestarter(s)
		r.mayEnd = true
		s.node.Go(func() error {
			if err := r.keepRunning(start, backoff); err != nil && !s.node.Dying() {
				s.SetTrouble("", err)
			}
			return nil
		})
		return nil
	})
}
