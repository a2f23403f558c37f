package watcher

import (
	"context"
	"sync"
	"time"

	"github.com/cidrwatch/cidrwatch/internal/resync"
	"github.com/cidrwatch/cidrwatch/watcher/internal/syncer"
)

// Target is something that [Sync] keeps equal to a watcher. The two speak through
// the context of each call, as in [IsResync] and [Warn], so a wrapper hides nothing.
type Target[T any] interface {
	// Apply makes the target equal to value. It is called one at a time, may be
	// called again with the same value, and must return soon after ctx is done.
	// An error is trouble, and is tried again: [NotYet], [RetryAfter] and
	// [Permanent] change that.
	Apply(ctx context.Context, value T) error
}

// TargetFunc returns the Target whose Apply is apply.
func TargetFunc[T any](apply func(ctx context.Context, value T) error) Target[T] {
	if apply == nil {
		return nil
	}
	return targetFunc[T](apply)
}

type targetFunc[T any] func(context.Context, T) error

func (f targetFunc[T]) Apply(ctx context.Context, value T) error { return f(ctx, value) }

// IsResync reports whether the call that ctx was made for must compare with what is
// really installed. That is so the first time, after a failure, after drift, and
// periodically. Otherwise a target may trust what it wrote last.
func IsResync(ctx context.Context) bool { return resync.Ask(ctx) }

// WatchDrift is for a target that can hear of outside changes. Called from Apply, it
// runs watch on a goroutine of the Sync until the Sync stops, or is done with the
// target. Each call of drifted then asks for a resync, and never blocks. If watch
// returns early, that asks for one too, in which the target can start another. An
// error from watch puts that off by the Sync's back-off, and is harmless trouble until
// a later watch has lasted for five seconds.
//
// It reports false, and runs nothing, if ctx is not from a running Sync.
func WatchDrift(ctx context.Context, watch func(ctx context.Context, drifted func()) error) bool {
	link := syncer.LinkOf(ctx)
	return link != nil && link.WatchDrift(watch)
}

// Repaired is called from Apply to say that it found an outside change and undid
// it. The Sync logs and counts that, and [Observe] tells of it.
func Repaired(ctx context.Context, what string) {
	if repaired, ok := ctx.Value(repairedKey{}).(func(string)); ok {
		repaired(what)
	} else if link := syncer.LinkOf(ctx); link != nil {
		link.Repaired(what)
	}
}

// Warn is called from Apply to report a fault that does not keep it from succeeding,
// such as a way round the guard. It is trouble of the Sync, marked [ErrHarmless], until
// Warn is called for the same subject with nil. Warn reports false, and does nothing,
// if ctx is not from a Sync.
func Warn(ctx context.Context, subject string, err error) bool {
	link := syncer.LinkOf(ctx)
	if link != nil {
		link.Warn(subject, err)
	}
	return link != nil
}

// Attempt is one call that a Sync made to a target.
type Attempt[T any] struct {
	// Before is the value of the last attempt that succeeded. If none has, First is set,
	// and Before is the zero value, whatever the target held.
	Before T
	First  bool

	// After is the value that the target was given. It has it if Err is nil, and may
	// otherwise have either value, or part of each.
	After T
	Err   error

	Start time.Time
	Took  time.Duration

	// Resync is what [IsResync] said, and Repaired what the target told [Repaired].
	Resync   bool
	Repaired []string

	// Removal says that this was the Remove of a [SyncRowsConfig], and not an Apply.
	Removal bool

	// Skipped is the number of earlier attempts that were merged into this one, because
	// the observer had fallen far behind. Their repairs are not listed.
	Skipped int
}

// maxUnobserved is how many attempts of one target wait before they merge.
const maxUnobserved = 256

// Observe returns a target that applies to target, and then tells observe of the
// attempt. It serves [Sync] and, round the target of each key, [SyncRows].
//
// The observers of a Sync run one at a time, on a goroutine of their own, so a slow one
// delays no call. Each hears of its attempts in order. Past 256 that wait, attempts
// merge, such that each Before is still the After of the last success that it heard of.
// A Sync that ends waits five seconds at most for them. Outside a Sync, Apply calls
// observe itself.
func Observe[T any](target Target[T], observe func(Attempt[T])) Target[T] {
	if target == nil || observe == nil {
		return target
	}
	return &observed[T]{target: target, observe: observe}
}

type observed[T any] struct {
	target  Target[T]
	observe func(Attempt[T])

	mu      sync.Mutex
	applied T
	hasAny  bool
	waiting []Attempt[T]
}

// repairedKey finds, in the context of a call, the function that hears of repairs.
type repairedKey struct{}

func (o *observed[T]) Apply(ctx context.Context, value T) error {
	link := syncer.LinkOf(ctx)
	if link != nil {
		link.AddObserver(o)
	}
	var repaired []string
	inner := context.WithValue(ctx, repairedKey{}, func(what string) {
		Repaired(ctx, what)
		o.mu.Lock()
		defer o.mu.Unlock()
		repaired = append(repaired, what)
	})
	a := Attempt[T]{After: value, Start: time.Now(), Resync: resync.Is(ctx)}
	a.Err = resync.Apply(inner, o.target, value)
	o.mu.Lock()
	a.Repaired, repaired = repaired, nil
	o.mu.Unlock()
	o.record(link, a)
	return a.Err
}

func (o *observed[T]) Removed(link *syncer.Link, start time.Time, err error) {
	o.record(link, Attempt[T]{Start: start, Err: err, Removal: true})
}

func (o *observed[T]) record(link *syncer.Link, a Attempt[T]) {
	o.mu.Lock()
	a.Before, a.First, a.Took = o.applied, !o.hasAny, time.Since(a.Start)
	if a.Err == nil {
		o.applied, o.hasAny = a.After, true
	}
	idle := len(o.waiting) == 0
	if link != nil {
		o.waiting = appendAttempt(o.waiting, a)
	}
	o.mu.Unlock()

	if link == nil {
		o.observe(a)
	} else if idle {
		link.Tell(o.tell)
	}
}

// appendAttempt merges a with the attempts that wait past the limit. A failure leaves a
// success in place, or the change that this made would go untold.
func appendAttempt[T any](waiting []Attempt[T], a Attempt[T]) []Attempt[T] {
	for len(waiting) > maxUnobserved {
		last := waiting[len(waiting)-1]
		if last.Err == nil && (a.Err != nil || a.Removal || last.Removal) {
			break
		}
		a.Before, a.First, a.Skipped = last.Before, last.First, a.Skipped+last.Skipped+1
		waiting = waiting[:len(waiting)-1]
	}
	return append(waiting, a)
}

func (o *observed[T]) tell() {
	o.mu.Lock()
	waiting := o.waiting
	o.waiting = nil
	o.mu.Unlock()
	for _, a := range waiting {
		o.observe(a)
	}
}
