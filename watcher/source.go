package watcher

import (
	"cmp"
	"context"
	"time"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/watcher/internal/backoff"
	"github.com/cidrwatch/cidrwatch/watcher/internal/engine"
)

// Const returns a watcher that emits value, and then stays alive until it is
// killed.
//
//	out  a──────────
func Const[T any](value T) Watcher[T] {
	return New("const", func(s *Stage[T]) error {
		s.node.BeginWrite(engine.Write{})
		s.Emit(value)
		s.node.EndWrite()
		return nil
	})
}

// FromChan returns a watcher of the values sent on ch. It receives as fast as
// they come, so a slow consumer never blocks the sender. Closing ch ends it with
// [ErrEnded], after the last value.
//
//	ch   ─a──b──c──close
//	out  ─a──b──c──✗
func FromChan[T any](ch <-chan T) Watcher[T] {
	return New("channel", func(s *Stage[T]) error {
		engine.Follow(s.node, "channel", nil, ch, func(value T) error {
			s.Emit(value)
			return nil
		})
		return nil
	})
}

// Func returns a watcher of what run emits. Run starts on its own goroutine, and
// must return soon after ctx is done. If it returns before that, the watcher
// ends with its error, or with [ErrEnded], and ctx is then done. The name leads
// that error.
//
//	run  ─Emit(a)──Emit(b)──return err
//	out  ─a────────b────────✗
func Func[T any](name string, run func(ctx context.Context, s *Stage[T]) error) Watcher[T] {
	return New(name, func(s *Stage[T]) error {
		s.Go(func(ctx context.Context) error {
			err := run(ctx, s)
			if ctx.Err() == nil {
				err = engine.EndReason(err)
			}
			return prefixed(name, err)
		})
		return nil
	})
}

// Reconnect is [Func] inside [Restart], for a system that lists and then streams. Each
// call of run is one connection, whose first event is the whole truth. When it returns,
// that is trouble, and it is called again with back-off.
//
//	run  ─{a b}──{c}──return err···{b c}────
//	out  ─{a b}──{c}───────────────{b c -a}─
func Reconnect[T any](name string, run func(ctx context.Context, s *Stage[T]) error, backoff Backoff) Watcher[T] {
	return Restart(name, func() (Watcher[T], error) { return Func("connection", run), nil }, backoff)
}

// PollOptions says when to poll. The zero value works.
type PollOptions struct {
	// Interval is the pause after a poll that succeeded. Each pause is longer or
	// shorter by up to a tenth, so that a fleet does not poll in step. The
	// default is a minute.
	Interval time.Duration

	// Timeout limits each poll. The default is a minute.
	Timeout time.Duration

	// Backoff paces the polls after one that failed. By default it grows from a
	// second to the Interval.
	Backoff Backoff
}

// Poll returns a watcher of what fetch returns, which it calls at once and then
// periodically. Each result is the whole truth: for a [Delta], rows that it
// lacks are removed. Use [Distinct] to drop results that repeat.
//
// An error is trouble: the last good value stays, and the poll is tried again.
// [NotYet], [RetryAfter] and [Permanent] change that.
//
//	fetch  a────────err─err──b────────b
//	out    a─────────────────b────────b
func Poll[T any](name string, opts PollOptions, fetch func(ctx context.Context) (T, error)) Watcher[T] {
	return New(name, func(s *Stage[T]) error {
		s.poll(name, opts, fetch)
		return nil
	})
}

// Poll makes the stage poll, as the function [Poll] does. It serves a source that
// has more to set up, such as a first event from a cache.
func (s *Stage[T]) Poll(opts PollOptions, fetch func(ctx context.Context) (T, error)) {
	s.poll("", opts, fetch)
}

func (s *Stage[T]) poll(name string, opts PollOptions, fetch func(ctx context.Context) (T, error)) {
	if opts.Interval < 0 || opts.Timeout < 0 {
		s.Kill(prefixed(name, errors.NotValidf("negative Interval or Timeout")))
		return
	}
	interval := orDefault(opts.Interval, time.Minute)
	timeout := orDefault(opts.Timeout, time.Minute)
	pace := Backoff{
		Min: orDefault(opts.Backoff.Min, min(time.Second, interval)),
		Max: orDefault(opts.Backoff.Max, interval),
	}
	s.Go(func(ctx context.Context) error {
		once := func() error {
			ctx, cancel := context.WithTimeout(ctx, timeout)
			defer cancel()
			value, err := fetch(ctx)
			if err == nil {
				s.Replace(value)
			}
			return err
		}
		for {
			if err := retry(ctx, s.node, pace, once); err != nil {
				return prefixed(name, err)
			}
			if !backoff.Sleep(ctx, backoff.Jittered(interval)) {
				return nil
			}
		}
	})
}

func orDefault(d, fallback time.Duration) time.Duration { return cmp.Or(max(d, 0), fallback) }
