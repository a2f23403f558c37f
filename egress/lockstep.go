package egress

import (
	"slices"
	"time"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// maxHold bounds the wait for the second of two recoveries. It is twice the
// longest pause of the default back-off.
const maxHold = time.Minute

// lockstep holds the fleet's addresses still while its units and machines recover
// from an outage that they shared.
type lockstep struct {
	units, machines source
	phase           phase
	timer           *watcher.Timer

	set   setutil.Set // the addresses to act on
	known bool        // set has been taken
}

// source is what lockstep knows of one input.
type source struct{ heard, stale bool }

type phase int

const (
	starting phase = iota // nothing has been heard that an outage could outdate
	inStep
	cutOff  // both inputs have been out of date, and one still is
	holding // and a change has come since
	overdue // and has waited for maxHold
)

func newLockstep(s *watcher.Stage[setutil.Set], update func()) *lockstep {
	l := new(lockstep)
	l.timer = s.Timer(func() error {
		l.phase = overdue
		update()
		return nil
	})
	return l
}

func (s *source) note(troubles []catacomb.Trouble) {
	s.stale = slices.ContainsFunc(troubles, func(t catacomb.Trouble) bool { return t.Subject == "" })
}

func (s source) current() bool { return s.heard && !s.stale }

// hear records an event of one of the inputs.
func (l *lockstep) hear(from *source) {
	if from.heard = true; l.phase == cutOff {
		l.phase = holding
		l.timer.Reset(maxHold)
	}
}

// advance follows each event and trouble. It takes the fleet's addresses, unless
// they have to wait.
func (l *lockstep) advance(addresses *setutil.Counted) {
	heard := l.units.heard && l.machines.heard
	if l.phase == starting && (heard || l.units.current() || l.machines.current()) {
		l.phase = inStep
	}
	switch {
	case l.phase == inStep && l.units.stale && l.machines.stale:
		l.phase = cutOff
	case l.phase > inStep && !l.units.stale && !l.machines.stale:
		l.phase = inStep
		l.timer.Stop()
	}
	if heard && l.phase != holding {
		l.set, l.known = addresses.Snapshot(), true
	}
}
