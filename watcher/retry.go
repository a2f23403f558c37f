package watcher

import (
	"context"
	"time"

	"github.com/cidrwatch/cidrwatch/watcher/internal/backoff"
	"github.com/cidrwatch/cidrwatch/watcher/internal/engine"
)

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
