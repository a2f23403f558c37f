package watcher

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/internal/cause"
	"github.com/cidrwatch/cidrwatch/internal/view"
	"github.com/cidrwatch/cidrwatch/watcher/internal/engine"
)

// Stage is the inside of a watcher: what its author uses to emit events, follow
// inputs and report trouble. Every watcher in this package is built on it.
//
// A stage's handlers run one at a time, so they can share state without a lock. They
// are the setup function of [New], and the functions given to [Follow],
// [Input.OnEnd], [Input.OnStale], [Stage.Timer], [Stage.CatchUp] and [Stage.Do]. One that
// blocks holds up the others, and its error or panic ends the watcher. The
// methods of Stage are safe to call from any goroutine.
type Stage[T any] struct {
	node *engine.Node
	out  *engine.Outbox[T]

	name    string
	journal atomic.Pointer[cause.Journal]
}

// New returns the watcher that setup builds. Setup runs before New returns, as
// the stage's first handler, and the watcher then runs until it is killed or
// fails. The name stands for it in reports and logs.
//
// Follow each input before anything in setup can fail, so that the watcher owns
// them all whatever happens.
func New[T any](name string, setup func(s *Stage[T]) error) Watcher[T] {
	s := &Stage[T]{name: name}
	s.node, s.out = engine.New(name, newPolicy[T](), newBuffer[T])
	s.Do(func() error { return cmp.Or(setup(s), checkEventType[T]()) })
	return output[T]{s}
}

// Emit offers an event, and never blocks. If the last one is unread, a state
// replaces it and a [Delta] is merged into it. The first event must be the whole
// truth. Nobody may modify an event once it is emitted.
func (s *Stage[T]) Emit(event T) { s.out.Put(event, false, nil) }

// Replace is Emit for an event that is the whole truth, such as a fresh listing
// after a lost connection. For a [Delta], the rows that were emitted before and
// are not in Changed are removed. For a state it is the same as Emit.
func (s *Stage[T]) Replace(event T) { s.out.Put(event, true, nil) }

// Distinct makes each event differ from the one that the reader took before it.
// Call it before the first Emit. It is for states only.
func (s *Stage[T]) Distinct(equal func(a, b T) bool) {
	if err := onlyStates[T]("Distinct", "DistinctRows"); err != nil {
		s.Kill(err)
		return
	}
	s.out.SetPolicy(differing(equal))
}

// SetTrouble records a fault that the watcher outlives or, if err is nil, its
// end. The subject names the part affected, such as one key, and is empty when
// the watcher as a whole is out of date. On recovery, emit the fresh value
// first and clear the trouble second.
func (s *Stage[T]) SetTrouble(subject string, err error) {
	s.node.SetTrouble(subject, err, time.Time{})
}

// SetTroubleSince is SetTrouble for a fault that began at an earlier time.
func (s *Stage[T]) SetTroubleSince(subject string, err error, since time.Time) {
	s.node.SetTrouble(subject, err, since)
}

// Go runs task on a goroutine that the watcher waits for. A task is not a
// handler: it may block, and must return soon after ctx is done. Its error ends
// the watcher, and nil ends only the task. A watcher that is already stopping
// may never run it.
//
// A task may emit, so each event of a stage with tasks counts as a new write, and the joins after
// it wait for its inputs to rest. A stage that follows busy inputs should use [Stage.Background].
func (s *Stage[T]) Go(task func(ctx context.Context) error) {
	s.node.EmitsFromTasks()
	s.Background(task)
}

// Background is [Stage.Go] for a task that emits only through [Stage.Do], or not at all.
func (s *Stage[T]) Background(task func(ctx context.Context) error) {
	s.node.Go(func() error { return task(s.Context()) })
}

// Do runs handler, once no other is running. It reports false, having run nothing,
// if the watcher is stopping. A handler must not call it.
func (s *Stage[T]) Do(handler func() error) bool { return s.node.Do(handler) }

// Context returns the context that is done once the watcher is stopping.
func (s *Stage[T]) Context() context.Context { return s.node.Context() }

// Kill ends the watcher with err, or cleanly if that is nil. What it has emitted is
// still delivered.
func (s *Stage[T]) Kill(err error) { s.node.Kill(err) }

// Err returns what [catacomb.Catacomb.Err] does for the watcher.
func (s *Stage[T]) Err() error { return s.node.Err() }

// output is the outside of a stage.
type output[T any] struct{ stage *Stage[T] }

func (o output[T]) Changes() <-chan T         { return o.stage.out.Changes() }
func (o output[T]) Kill()                     { o.stage.out.Stop() }
func (o output[T]) Wait() error               { return o.stage.node.Wait() }
func (o output[T]) Node() *engine.Node        { return o.stage.node }
func (o output[T]) Outbox() *engine.Outbox[T] { return o.stage.out }
func (o output[T]) View() view.View           { return o.stage.node.View() }

func (o output[T]) Amend(r *catacomb.Report) {
	r.Ready = r.State == catacomb.Running && o.stage.out.Ready.Load()
}

// Timer runs a handler of a stage at a set time. Only the stage's handlers may
// make or use one.
type Timer struct {
	timer *engine.Timer
}

// Timer returns a stopped timer that runs handler when it fires. It lives as
// long as the stage, so make one and reset it.
func (s *Stage[T]) Timer(handler func() error) *Timer { return &Timer{timer: s.node.Timer(handler)} }

// Reset makes the timer fire once, after d, in place of any earlier setting.
func (t *Timer) Reset(d time.Duration) { t.timer.Reset(d) }

// Stop keeps the timer from firing.
func (t *Timer) Stop() { t.timer.Stop() }
