package egress

import (
	"slices"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// inputs keeps track of the inputs that a stage has yet to hear from.
type inputs struct {
	stage   *watcher.Stage[setutil.Set]
	update  func() // runs after each event
	awaited []string
	err     error // says that one is nil
}

func (in *inputs) ready() bool { return len(in.awaited) == 0 }

// follow hands the events of w to apply and, unless it is nil, its troubles to
// note.
func follow[T any](in *inputs, name string, w watcher.Watcher[T], apply func(T), note func([]catacomb.Trouble)) {
	if w == nil {
		in.err = errors.NotValidf("nil input %s", name)
		return
	}
	in.awaited = append(in.awaited, name)
	input := watcher.Follow(in.stage, name, w, func(event T) error {
		apply(event)
		if i := slices.Index(in.awaited, name); i >= 0 {
			in.awaited = slices.Delete(in.awaited, i, i+1)
		}
		in.update()
		return nil
	})
	if note != nil {
		input.OnTrouble(func(troubles []catacomb.Trouble) error {
			note(troubles)
			in.update()
			return nil
		})
	}
}

// start runs the stage that setup builds. If setup fails, its inputs are stopped
// before start returns.
func start(name string, setup func(*watcher.Stage[setutil.Set]) (explainer, error)) (*Watcher, error) {
	var (
		w   Watcher
		err error
	)
	sets := watcher.New(name, func(s *watcher.Stage[setutil.Set]) error {
		s.Distinct(setutil.Set.Equal)
		w.stage = s
		w.state, err = setup(s)
		return err
	})
	if err != nil {
		_ = catacomb.Stop(sets) // it ends with err
		return nil, err
	}
	w.changes, w.lifecycle = sets.Changes(), lifecycle{worker: sets, err: w.stage.Err, clean: isRelationGone}
	return &w, nil
}
