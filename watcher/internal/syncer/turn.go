package syncer

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/internal/resync"
	"github.com/cidrwatch/cidrwatch/watcher/internal/backoff"
	"github.com/cidrwatch/cidrwatch/watcher/internal/engine"
)

// turn is one call that a job makes, with no lock held.
type turn[K comparable, V any] struct {
	job    *job[K, V]
	start  time.Time
	listed Target[V]
	value  V
	size   int // of the value, if hasSize

	denied, resync, removal, hasSize bool
}

// attempt makes the next call of a job. The caller holds l.mu, which is released meanwhile.
func (l *Loop[K, V]) attempt(parent context.Context, j *job[K, V], now time.Time) {
	if j.listed != nil && !j.gone {
		j.listed = nil // it now has a row, whose own target takes over
		j.dropTarget()
	}
	t := &turn[K, V]{job: j, start: now, listed: j.listed, value: j.value, denied: j.denied, removal: l.removable(j)}
	t.resync = j.drifted || j.resyncAt.IsZero() || l.Resync > 0 && !now.Before(j.resyncAt)
	ctx, cancel := context.WithDeadline(parent, now.Add(l.Timeout))
	j.drifted, j.tried, j.cancel, j.overdue = false, j.version, cancel, now.Add(cmp.Or(j.patience, l.slowCall()))
	l.sched.advance(now)
	l.mu.Unlock()

	var err error = errors.ConstError("it did not return")
	defer func() { // also after a panic, which the last tries must not wait for
		cancel()
		l.mu.Lock()
		l.sched.finish(&j.ticket)
		l.settle(t, err, time.Now())
	}()
	err = l.call(ctx, t)
	t.size, t.hasSize = sizeOf(t.value)
}

func (l *Loop[K, V]) call(ctx context.Context, t *turn[K, V]) error {
	j := t.job
	switch {
	case j == l.listing:
		return l.list(ctx)
	case t.removal:
		err := l.Remove(ctx, j.key)
		j.link.removed(t.start, err)
		return engine.Prefixed("removing", err)
	case j.target == nil:
		if err := l.open(ctx, j, t.listed); err != nil {
			return err
		}
	}
	ctx = context.WithValue(ctx, linkKey{}, j.link)
	if t.resync {
		ctx = resync.With(ctx)
	}
	switch {
	case !t.denied || l.Only != nil:
	case l.Deny != nil:
		t.value = l.Deny(j.key)
	default:
		// The host has never seen this value, which may be a nil pointer.
		err := catacomb.Try(func() error { return resync.Apply(ctx, j.target, t.value) })
		if errors.As(err, new(*catacomb.PanicError)) {
			err = backoff.Mark(fmt.Errorf("set SyncRowsConfig.Deny to a value that denies, as the zero value gave a %w", err), backoff.Advice{Permanent: true})
		}
		return err
	}
	return resync.Apply(ctx, j.target, t.value)
}

// open gives the job its target, which is made unless List has found it.
func (l *Loop[K, V]) open(ctx context.Context, j *job[K, V], target Target[V]) (err error) {
	if l.Only != nil {
		target = l.Only
	} else if target == nil {
		if target, err = l.Target(ctx, j.key); err != nil {
			return err
		} else if target == nil {
			return backoff.Mark(errors.NotValidf("nil target"), backoff.Advice{Permanent: true})
		}
	}
	j.target = target
	j.link = &Link{
		node: l.Node, subject: j.subject, backoff: l.Backoff, repairs: &l.counts.repairs, queue: &l.observers,
		drifted: func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			j.drifted = true
			l.schedule(j)
			l.sched.advance(time.Now())
		},
	}
	return nil
}

const errUndecided = errors.ConstError("a target has no row, but is not known to be a leftover")

// list gives each leftover target a job.
func (l *Loop[K, V]) list(ctx context.Context) error {
	// List may see the target of a key before it is removed, and denying would bring it back.
	ended := make(map[K]bool)
	l.locked(func() { l.ended = ended })
	found, err := l.List(ctx)
	stale := l.Stale() // before the rows: a trouble clears only after the event of its recovery

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended = nil; err != nil {
		return err
	}
	again, now := false, time.Now()
	for key, target := range found {
		switch j := l.jobs.At(key); {
		case j != nil:
			if again = again || j.kept; j.gone && !j.running && j.target == nil {
				j.listed = target
			}
		case ended[key], !l.denying() && (stale[""] || stale[l.Subject(key)]):
			again = true
		default:
			j = l.jobOf(key)
			j.gone, j.listed, j.kept = true, target, len(stale) > 0 && l.Remove != nil
			l.deny(j, now)
			again = again || j.kept
		}
	}
	if again && !l.denying() {
		return backoff.Mark(errUndecided, backoff.Advice{NotYet: true})
	}
	return nil
}
