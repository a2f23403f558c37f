package watcher

import (
	"context"
	"slices"
	"time"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/watcher/internal/backoff"
	"github.com/cidrwatch/cidrwatch/watcher/internal/engine"
)

// slowShutdown is how long a Restart waits to hear why its watcher has ended,
// before it reports trouble without the cause.
const slowShutdown = time.Second

// Restart follows the watcher that start returns, and starts another, with
// back-off, whenever start fails or the watcher ends. That is trouble until the
// new watcher's first event. Only a [Permanent] error ends it, so a bad config is
// tried for ever too. The name stands for it in reports and logs.
//
// The consumer keeps the last good value meanwhile. For a [Delta] it then gets
// the new watcher's rows, and a removal for each that has gone; wrap the result
// in [DistinctRows] to drop the rows that are unchanged.
//
//	first   ─{a b}──✗
//	second           ···─{b c}────
//	out     ─{a b}───────{b c -a}─
func Restart[W Watcher[T], T any](name string, start func() (W, error), backoff Backoff) Watcher[T] {
	return New(name, func(s *Stage[T]) error {
		r := newRestarter(s)
		s.node.Go(func() error { return r.keepRunning(func() (Watcher[T], error) { return start() }, backoff) })
		return nil
	})
}

type restarter[T any] struct {
	stage  *Stage[T]
	ended  chan error
	old    leftover
	mayEnd bool // a watcher that ends cleanly ends the stage

	// These are set while a watcher has closed its channel, and has yet to say why.
	ending  error
	slow    *Timer
	release func()
}

func newRestarter[T any](s *Stage[T]) *restarter[T] {
	r := &restarter[T]{stage: s, ended: make(chan error, 1), release: func() {}}
	r.slow = s.Timer(r.onSlowShutdown)
	return r
}

// keepRunning returns when the stage is dying, or with a permanent error.
func (r *restarter[T]) keepRunning(start func() (Watcher[T], error), backoff Backoff) error {
	return retry(r.stage.Context(), r.stage.node, backoff, func() error {
		w, err := start()
		if err != nil {
			return err
		}
		return r.run(w)
	})
}

// run follows w, and returns the error that it ends with.
func (r *restarter[T]) run(w Watcher[T]) error {
	s := r.stage
	if !s.Do(func() error {
		in := takeOver(s, w, func() {
			s.SetTrouble("", nil)
			r.old.clear()
		})
		in.engine.OnClose(func(ending error) {
			r.ending, r.release = ending, s.Hold() // until the trouble is known
			r.slow.Reset(slowShutdown)
		})
		in.OnEnd(func(err error) error {
			r.slow.Stop()
			if r.mayEnd && catacomb.Try(in.worker.Wait) == nil {
				s.Kill(nil)
			} else {
				r.keepTroubles(in.allTroubles(), err)
			}
			r.release()
			r.ended <- err
			return nil
		})
		return nil
	}) {
		return catacomb.Stop(w)
	}
	select {
	case err := <-r.ended:
		return err
	case <-s.Context().Done():
		return nil
	}
}

func (r *restarter[T]) onSlowShutdown() error {
	r.stage.SetTroubleSince("", r.ending, time.Now().Add(-slowShutdown))
	r.release()
	return nil
}

// keepTroubles carries on the troubles of a watcher that has ended with err, as its
// last value is still served.
func (r *restarter[T]) keepTroubles(troubles []catacomb.Trouble, err error) {
	stale := stalest(troubles)
	if !backoff.AdviceOf(err).NotYet {
		stale.Err = err
	}
	if stale.Err != nil {
		r.stage.SetTroubleSince("", stale.Err, stale.Since)
	}
	keepTroubles(r.stage, "", &r.old, slices.DeleteFunc(troubles, func(t catacomb.Trouble) bool { return t.Subject == "" }))
}

// Backoff paces the tries of something that keeps failing. The pause doubles
// from Min to Max. The zero value goes from 100 ms to 30 s.
type Backoff struct {
	Min, Max time.Duration
}

// Delay returns the pause after the given number of failures in a row, counted
// from one. It is cut short by up to a quarter, at random, so that a fleet does
// not retry in step.
func (b Backoff) Delay(failures int) time.Duration { return backoff.Backoff(b).Delay(failures) }

// NotYet marks err as a normal wait, such as for a dependency. [Sync], [Poll],
// [Restart] and [Supervise] try again with back-off, and raise no trouble, so
// [MaxStale] does not count the wait. A source that was in trouble stays so until
// it has a fresh value. Like the other marks, NotYet keeps the error's text and
// returns nil for nil.
func NotYet(err error) error { return backoff.Mark(err, backoff.Advice{NotYet: true}) }

// Permanent marks err as one that trying again cannot fix. [Sync], [Poll],
// [Restart] and [Supervise] end with it.
func Permanent(err error) error { return backoff.Mark(err, backoff.Advice{Permanent: true}) }

// RetryAfter marks err with the least time to wait before the next try.
func RetryAfter(err error, wait time.Duration) error {
	return backoff.Mark(err, backoff.Advice{Wait: wait})
}

// retry calls attempt until that succeeds or ctx is done, and keeps the stage's
// trouble up to date. It returns only a permanent error.
func retry(ctx context.Context, n *engine.Node, b Backoff, attempt func() error) error {
	var failed backoff.Failures
	for {
		start := time.Now()
		err := attempt()
		a := backoff.AdviceOf(err)
		switch {
		case a.Permanent:
			return err
		case n.Dying():
			return nil
		case err == nil:
			n.SetTrouble("", nil, time.Time{})
			return nil
		case !a.NotYet:
			n.SetTrouble("", err, time.Time{})
		}
		if pause, _ := failed.Add(backoff.Backoff(b), time.Since(start), a); !backoff.Sleep(ctx, pause) {
			return nil
		}
	}
}
