package egress

import (
	"context"

	"github.com/juju/collections/set"

	"github.com/cidrwatch/cidrwatch/watcher"
)

// watchedMachine is a machine of the backend that has units in the roster.
type watchedMachine struct {
	input    *watcher.Input
	units    set.Strings
	notified bool
}

func (r *roster) watchMachine(ctx context.Context, id string) error {
	w, err := r.Backend.WatchMachine(ctx, id)
	if err != nil {
		return err
	}
	m := &watchedMachine{units: set.NewStrings()}
	r.machines[id] = m
	m.input = watcher.Follow(r.stage, "machine "+id, w, func(struct{}) error {
		m.notified = true
		return r.refresh(m.units.Values())
	})
	m.input.OnEnd(func(err error) error {
		if !absent(err) {
			return err
		}
		for _, name := range m.units.Values() {
			r.members[name].lostMachine = true
			r.place(name, "")
			r.postpone(name)
		}
		r.emit()
		return nil
	})
	return nil
}

// place puts the unit on a machine that is watched, or with "" on none. A machine
// that loses its last unit is watched no more.
func (r *roster) place(name, id string) {
	m := r.members[name]
	if m.Machine == id {
		return
	}
	if old := r.machines[m.Machine]; old != nil {
		if old.units.Remove(name); old.units.IsEmpty() {
			old.input.Stop()
			delete(r.machines, m.Machine)
		}
	}
	if m.Machine = id; id != "" {
		r.machines[id].units.Add(name)
	}
	r.dirty.Add(name)
}
