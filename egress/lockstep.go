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
	set                       setutil.Set // the addresses to act on
	unitsStale, machinesStale bool
	phase                     phase
	timer                     *watcher.Timer
}

type phase int

const (
	inStep  phase = iota
	cutOff        // both inputs have been out of date, and one still is
	holding       // and a change has come since
	overdue       // and has waited for maxHold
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

func (l *lockstep) noteUnits(troubles []catacomb.Trouble)    { l.unitsStale = outOfDate(troubles) }
func (l *lockstep) noteMachines(troubles []catacomb.Trouble) { l.machinesStale = outOfDate(troubles) }

func outOfDate(troubles []catacomb.Trouble) bool {
	return slices.ContainsFunc(troubles, func(t catacomb.Trouble) bool { return t.Subject == "" })
}

// advance takes the fleet's newest addresses, unless they have to wait.
func (l *lockstep) advance(newest setutil.Set) {
	switch {
	case !l.unitsStale && !l.machinesStale:
		if l.phase == holding {
			l.timer.Stop()
		}
		l.phase = inStep
	case l.phase == inStep && l.unitsStale && l.machinesStale:
		l.phase = cutOff
	case l.phase == cutOff && !newest.Equal(l.set):
		l.phase = holding
		l.timer.Reset(maxHold)
	}
	if l.phase != holding {
		l.set = newest
	}
}
