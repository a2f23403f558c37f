package watcher

import (
	"sync"

	"github.com/cidrwatch/cidrwatch/catacomb"
)

// Shared is one of several watchers of the same upstream, and makes more.
type Shared[T any] struct {
	first Watcher[T]
	share *share[T]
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
	sh := &share[T]{hub: new(Value[T])}
	if kind, ok := asDelta[T](); ok {
		sh.hub = kind.newHub()
	}
	sh.upstream = New("share", func(s *Stage[struct{}]) error {
		Follow(s, "", w, func(event T) error {
			s.Emit(struct{}{}) // it is ready
			sh.hub.publish(event)
			return nil
		})
		return nil
	})
	return &Shared[T]{first: sh.watch(), share: sh}
}

// Watch returns another watcher of the upstream. It works for as long as any of
// them runs; after that it returns one that has failed.
func (s *Shared[T]) Watch() Watcher[T] { return s.share.watch() }

// Changes returns the first watcher's events. Leaving them unread slows nobody.
func (s *Shared[T]) Changes() <-chan T { return s.first.Changes() }

// Kill stops the first watcher, and the upstream if no other is left.
func (s *Shared[T]) Kill() { s.first.Kill() }

// Wait waits for the first watcher, and for the upstream if no other is left.
func (s *Shared[T]) Wait() error { return s.first.Wait() }

// Unwrap lets reports reach the upstream.
func (s *Shared[T]) Unwrap() catacomb.Worker { return s.first }

// hub holds the upstream's current state for late subscribers: it is a Value or
// a Table.
type hub[T any] interface {
	publish(event T)
	subscribe(s *Stage[T]) error
}

type share[T any] struct {
	hub      hub[T]
	upstream Watcher[struct{}]

	mu     sync.Mutex
	claims int
}

func (sh *share[T]) watch() Watcher[T] {
	return New("subscriber", func(s *Stage[T]) error {
		upstream := nodeOf(sh.upstream)
		sh.mu.Lock()
		over := upstream.dying()
		sh.claims++
		sh.mu.Unlock()

		s.node.addFeeder(upstream)
		s.node.adopt(&claim[T]{share: sh, node: s.node, released: make(chan struct{})})
		if over {
			return nil // the claim brings the reason
		}
		return sh.hub.subscribe(s)
	})
}

// claim is one subscriber's hold on the upstream, as a child of its catacomb.
type claim[T any] struct {
	share    *share[T]
	node     *node // the subscriber
	once     sync.Once
	released chan struct{}
}

func (c *claim[T]) Kill() {
	c.once.Do(func() {
		c.share.mu.Lock()
		defer c.share.mu.Unlock()
		if c.share.claims--; c.share.claims == 0 {
			c.share.upstream.Kill()
		}
		close(c.released)
	})
}

func (c *claim[T]) Wait() error {
	upstream := nodeOf(c.share.upstream)
	select {
	case <-c.released:
	case <-upstream.ctx.Done():
	}
	if !upstream.dying() {
		return nil
	}
	var end ending
	if !c.node.dying() {
		c.node.kill(&end)
	}
	err := c.share.upstream.Wait()
	end.resolve(endReason(err))
	c.node.inherit(upstream)
	return err
}

func (c *claim[T]) Unwrap() catacomb.Worker { return c.share.upstream }
