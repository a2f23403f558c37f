package egress

import (
	"errors"
	"net/netip"
	"slices"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/egress/internal/backend"
	"github.com/cidrwatch/cidrwatch/egress/internal/join"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// Watcher is a [watcher.Watcher] of address sets that can explain itself.
type Watcher struct{ running[setutil.Set] }

// startSets starts a Watcher whose state is what setup returns.
func startSets(name string, setup func(*watcher.Stage[setutil.Set]) (state, error)) (*Watcher, error) {
	w := new(Watcher)
	if err := w.start(name, func(s *watcher.Stage[setutil.Set]) (state, error) {
		s.Distinct(setutil.Set.Equal)
		return setup(s)
	}); err != nil {
		return nil, err
	}
	return w, nil
}

// Changes returns the channel of sets. It is closed when the watcher stops, and
// then reads as the empty set: check ok, or use [watcher.Sync] or [watcher.All].
func (w *Watcher) Changes() <-chan setutil.Set { return w.worker.Changes() }

// StringsWatcher is a [watcher.Watcher] of address sets as text.
type StringsWatcher struct{ running[[]string] }

// Changes returns the channel of sets, each as from [setutil.Set.Strings]. It is
// closed when the watcher stops.
func (w *StringsWatcher) Changes() <-chan []string { return w.worker.Changes() }

// Strings returns a watcher of the sets of w as text, which owns w. Each event
// costs O(n). It ends when w does, with the same result.
func Strings(w *Watcher) *StringsWatcher {
	texts := new(StringsWatcher)
	_ = texts.start("strings", func(s *watcher.Stage[[]string]) (state, error) { // it cannot fail
		s.Distinct(slices.Equal)
		watcher.Follow(s, "", w, func(set setutil.Set) error {
			s.Emit(set.Strings())
			return nil
		})
		return nil, nil
	})
	texts.clean = func(err error) bool { return errors.Is(err, watcher.ErrEnded) && w.Err() == nil }
	return texts
}

// running is the outside of a stage.
type running[T any] struct {
	worker watcher.Watcher[T]
	stage  *watcher.Stage[T]
	state  state
	clean  func(error) bool // says that an error of the worker stands for a clean exit
}

// state is that of a stage's handlers. A stage with only one set names it "".
type state interface {
	Explain(group string, addr netip.Addr) join.Answer
}

// noting is a state that takes notes for the audit trail, in a journal that it embeds.
type noting interface {
	Keep(w catacomb.Worker, describe func())
	Describe()
}

// start runs the stage that setup builds. If setup fails, its inputs are stopped
// before start returns.
func (r *running[T]) start(name string, setup func(*watcher.Stage[T]) (state, error)) (err error) {
	r.clean = func(err error) bool { return errors.Is(err, backend.ErrRelationGone) }
	r.worker = watcher.New(name, func(s *watcher.Stage[T]) error {
		r.stage = s
		r.state, err = setup(s)
		return err
	})
	if err != nil {
		_ = catacomb.Stop(r.worker) // it ends with err
	} else if notes, ok := r.state.(noting); ok {
		notes.Keep(r.worker, notes.Describe)
	}
	return err
}

// Kill asks the watcher and its inputs to stop. It does not wait.
func (r *running[T]) Kill() { r.worker.Kill() }

// Wait blocks until the watcher and its inputs have stopped, and returns the
// reason: nil after a clean stop.
func (r *running[T]) Wait() error { return r.result(r.worker.Wait()) }

// Stop is Kill and then Wait.
func (r *running[T]) Stop() error { return catacomb.Stop(r) }

// Err returns tomb.ErrStillAlive while the watcher runs, and then the reason for
// its end.
func (r *running[T]) Err() error { return r.result(r.stage.Err()) }

// Unwrap lets reports reach the inputs.
func (r *running[T]) Unwrap() catacomb.Worker { return r.worker }

func (r *running[T]) result(err error) error {
	if r.clean(err) {
		return nil
	}
	return err
}
