package watcher

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/catacomb"
)

// SyncOptions tunes [Sync]. The zero value works.
type SyncOptions struct {
	// Name stands for the Sync in reports and logs, and leads the target's
	// errors. The default is "sync".
	Name string

	// Timeout limits each call to the target. The default is a minute.
	Timeout time.Duration

	// Resync is how often the value is applied again, to mend drift. The default
	// is a minute, and a negative time means never.
	Resync time.Duration

	// Backoff paces the calls after one that failed. A new value cuts the pause
	// down to Backoff.Min, so that a revocation does not wait out a long one.
	Backoff Backoff

	// DenyOnFailure says what happens when the watcher fails. By default the
	// target keeps the last value. With this set, Sync first applies the zero
	// value, which for an address set denies everyone. It tries until that
	// succeeds or it is killed, and then makes one last try that only Timeout
	// cuts short. An error that only comes of stopping the Sync denies nobody.
	DenyOnFailure bool
}

// Syncer is the worker that [Sync] returns.
type Syncer struct {
	inner Watcher[struct{}]
	ready chan struct{}
}

// Sync keeps target equal to the states of w, which it owns. It makes one call
// at a time, always with the newest state, and none before the first. A failure
// of the target is trouble, and is tried again. A failure of w ends it. Stopping
// leaves the target as it is.
//
//	w      ─a──b─c─d──────────────────────────
//	Apply   [a    ][d ✗]···[d   ]········[d  ]
//	                   back-off    resync
func Sync[T any](w Watcher[T], target Target[T], opts SyncOptions) *Syncer {
	opts.Name = cmp.Or(opts.Name, "sync")
	opts.Timeout = cmp.Or(opts.Timeout, time.Minute)
	opts.Resync = cmp.Or(opts.Resync, time.Minute)

	l := &syncLoop[T]{opts: opts, input: w, target: target, wake: make(chan struct{}, 1), unsure: true}
	l.ready = make(chan struct{})
	inner := New(opts.Name, func(s *Stage[struct{}]) error {
		l.stage = s
		// The loop starts before the input can kill the stage, so that it always
		// runs, and can always deny.
		err := onlyStates[T]("Sync", "Collect first")
		if target == nil {
			err = errors.NotValidf("nil target")
		} else if opts.Timeout < 0 {
			err = errors.NotValidf("negative Timeout")
		}
		if err == nil {
			s.Go(l.run)
		}
		in := Follow(s, "", w, l.onValue)
		if opts.DenyOnFailure {
			in.OnEnd(l.onFailure)
			in.onClose = l.deny
		}
		return err
	})
	return &Syncer{inner: inner, ready: l.ready}
}

// WaitReady blocks until the target has first been made equal to the watcher. If
// the Syncer ends before that, it returns the reason, or [ErrEnded].
func (s *Syncer) WaitReady(ctx context.Context) error {
	select {
	case <-s.ready:
	case <-nodeOf(s.inner).catacomb.Dead():
	case <-ctx.Done():
	}
	select {
	case <-s.ready:
		return nil
	default:
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return endReason(s.Wait())
}

// Kill asks the Syncer and its watcher to stop, and cancels a call in progress.
func (s *Syncer) Kill() { s.inner.Kill() }

// Wait blocks until both have stopped, and returns the reason.
func (s *Syncer) Wait() error { return s.inner.Wait() }

// Unwrap lets reports reach the watcher.
func (s *Syncer) Unwrap() catacomb.Worker { return s.inner }

type syncLoop[T any] struct {
	opts   SyncOptions
	input  Watcher[T]
	target Target[T]
	stage  *Stage[struct{}]
	ready  chan struct{}
	wake   chan struct{} // signals a new value

	mu      sync.Mutex
	value   T
	failure error // of the input; the value is then zero

	// The rest belongs to run.
	unsure  bool // the target may differ from what was last applied
	applied bool // a value of the input has been applied
	denied  bool // the zero value has been, after a failure
}

func (l *syncLoop[T]) onValue(value T) error {
	l.want(value, nil)
	return nil
}

func (l *syncLoop[T]) onFailure(err error) error {
	l.deny(err)
	l.stage.SetTrouble("watcher", err)
	return nil
}

func (l *syncLoop[T]) deny(failure error) {
	var zero T
	l.want(zero, failure)
}

func (l *syncLoop[T]) want(value T, failure error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.value, l.failure = value, failure
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// newest returns what to apply, and takes back the signal for it.
func (l *syncLoop[T]) newest() (T, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	select {
	case <-l.wake:
	default:
	}
	return l.value, l.failure
}

func (l *syncLoop[T]) run(ctx context.Context) error {
	err := prefixed(l.opts.Name, l.keepEqual(ctx))
	if !l.opts.DenyOnFailure {
		return err
	}
	// The input may have failed unnoticed: a Sync beside this one, on the same
	// source, can fail first and have their parent kill this one.
	l.stage.Kill(err)
	stopErr := catacomb.Stop(l.input)
	_, failure := l.newest()
	if upstream := nodeOf(l.input); failure == nil && upstream != nil && upstream.failed.Load() {
		failure = stopErr
	}
	if failure == nil || l.denied {
		return cmp.Or(failure, stopErr)
	}
	var zero T
	if err := l.call(context.WithoutCancel(ctx), zero); err != nil {
		return fmt.Errorf("%w; and %s could not deny: %w", failure, l.opts.Name, err)
	}
	return failure
}

// keepEqual returns when the stage is dying, the target has failed for good, or
// it has denied.
func (l *syncLoop[T]) keepEqual(ctx context.Context) error {
	var resync <-chan time.Time
	attempt := func() error { return l.attempt(ctx) }
	for !l.denied && ctx.Err() == nil {
		select {
		case <-l.wake:
		case <-resync:
			l.unsure = true
		case <-ctx.Done():
			return nil
		}
		thorough := l.unsure
		if err := l.stage.node.retry(l.opts.Backoff, l.wake, attempt); err != nil {
			return err
		}
		// Only a thorough pass restarts the clock, or a busy input would put the
		// resync off for ever.
		if thorough && l.opts.Resync > 0 {
			resync = time.After(jittered(l.opts.Resync))
		}
		if l.applied && !l.stage.out.isReady() && ctx.Err() == nil {
			l.stage.Emit(struct{}{})
			close(l.ready)
		}
	}
	return nil
}

func (l *syncLoop[T]) attempt(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	value, failure := l.newest()
	if err := l.call(ctx, value); err != nil {
		if adviceOf(err).notYet {
			l.stage.SetTrouble("", nil) // the target answers again
		}
		return err
	}
	l.applied, l.denied = failure == nil, failure != nil
	return nil
}

func (l *syncLoop[T]) call(ctx context.Context, value T) (err error) {
	ctx, cancel := context.WithTimeout(ctx, l.opts.Timeout)
	defer cancel()
	if r, ok := l.target.(Resyncer[T]); ok && l.unsure {
		err = r.Resync(ctx, value)
	} else {
		err = l.target.Apply(ctx, value)
	}
	l.unsure = err != nil
	return err
}
