package backend

import (
	"context"
	"maps"
	"slices"

	"github.com/juju/collections/set"
	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// watchedMachine is a machine of the backend that has units in the unitTable.
type watchedMachine struct {
	units    set.Strings
	input    *watcher.Input // nil until the backend has given a watcher
	notified int            // the unitTable's count of notices at its last one, if any

	opened chan struct{} // closed once the backend has answered
	err    error         // its answer, if it gave no watcher
}

// moveTo puts the question's unit on a machine, or with "" on none, and returns once
// that is watched. It is not a handler.
func (r *unitTable) moveTo(ctx context.Context, q *question, id string) error {
	var (
		machine *watchedMachine
		isNew   bool
	)
	r.stage.Do(func() error {
		if q.batch != nil {
			isNew = id != "" && !r.machines.Has(id)
			if machine = r.machines.At(id); machine != nil && machine.notified > q.notices {
				r.askAbout(slices.Values([]string{q.member.name}), false) // the notice may have been of its leaving
			}
			r.place(q.member, id)
			machine = r.machines.At(id)
		}
		return nil
	})
	if machine == nil {
		return errors.NotAssigned // or the answer no longer matters
	}
	if isNew {
		r.watchMachine(ctx, id, machine)
	}
	select {
	case <-machine.opened:
		return errors.Annotate(machine.err, "machine "+id)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *unitTable) watchMachine(ctx context.Context, id string, machine *watchedMachine) {
	defer close(machine.opened)
	w, err := r.Backend.WatchMachine(ctx, id)
	machine.err = err
	r.stage.Do(func() error {
		switch {
		case r.machines.At(id) != machine: // its units have left meanwhile
		case err != nil:
			for _, name := range machine.units.Values() {
				r.place(r.members.At(name), "")
			}
		default:
			r.followMachine(id, machine, w)
		}
		return nil
	})
	if err == nil && machine.input == nil {
		_ = catacomb.Stop(w) // it came too late to matter
	}
}

func (r *unitTable) followMachine(id string, machine *watchedMachine, w watcher.Watcher[struct{}]) {
	machine.input = watcher.Follow(r.stage, "machine "+id, w, func(struct{}) error {
		r.notices++
		machine.notified = r.notices
		r.askAbout(maps.Keys(machine.units), false)
		return nil
	})
	machine.input.OnEnd(func(err error) error {
		if !absent(err) {
			return err
		}
		for _, name := range machine.units.Values() {
			m := r.members.At(name)
			m.lostMachine = true
			r.place(m, "")
			r.postpone(m)
			r.withdraw(m)
			r.write(m)
		}
		r.emit()
		return nil
	})
}

// place puts the unit on a machine, or with "" on none. A machine that loses its last
// unit is watched no more.
func (r *unitTable) place(m *member, id string) {
	if m.Machine == id {
		return
	}
	if old, ok := r.machines.Get(m.Machine); ok {
		if old.units.Remove(m.name); old.units.IsEmpty() {
			r.machines.Delete(m.Machine)
			if old.input != nil {
				old.input.Stop()
			}
		}
	}
	if m.Machine, m.changed = id, true; id == "" {
		return
	}
	if !r.machines.Has(id) {
		r.machines.Set(id, &watchedMachine{units: set.NewStrings(), opened: make(chan struct{})})
	}
	r.machines.At(id).units.Add(m.name)
}
