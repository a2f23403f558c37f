package syncer

import (
	"slices"
	"sync"
	"time"

	"github.com/cidrwatch/cidrwatch/internal/agenda"
)

// A lane is a queue of the calls of one kind. A lane goes ahead of those after it.
type lane int

const (
	laneNew        lane = iota // a new value
	laneRetry                  // a value that has failed once or twice
	laneFailing                // a value that keeps failing
	laneSlow                   // a value for a target that was slow, but succeeded
	laneCutShort               // a value for a target that was interrupted, and may hang
	laneHung                   // a value for a target that was slow and then failed
	laneRepair                 // drift, a removal or a listing
	laneResync                 // a periodic resync
	laneSlowResync             // anything but a value, for a target that was slow
	laneCount
)

// A pool is a share of the calls that may run at once. The two that are not urgent have
// half each, and together they leave one call free.
type pool int

const (
	urgent     pool = iota // may interrupt a call that is overdue
	background             // may only be interrupted
	patient                // is never interrupted, so that a slow target gets its value too
)

// lanes gives each lane its pool, and the turns that it yields to others before it takes
// one, so that none starves.
var lanes = [laneCount]struct {
	pool   pool
	yields int
}{
	laneNew: {urgent, 0}, laneRetry: {urgent, 1}, laneFailing: {background, 8},
	laneSlow: {patient, 8}, laneCutShort: {patient, 8}, laneHung: {patient, 8},
	laneRepair: {background, 8}, laneResync: {background, 16}, laneSlowResync: {patient, 16},
}

// ticket is a job's place in a lane, or among the running calls.
type ticket[J any] struct {
	job J

	lane lane
	due  time.Time

	running, interrupted bool
	overdue              time.Time // when the call may be interrupted
	cancel               func()    // the call
}

// scheduler decides which job makes the next call. The lock of idle guards it.
type scheduler[J any] struct {
	parallel int
	strict   bool      // no work will be added, so no lane can starve
	idle     sync.Cond // the goroutines that have no call to make

	queues  [laneCount]agenda.Agenda[*ticket[J]]
	yielded [laneCount]int
	running []*ticket[J]
	inPool  [patient + 1]int

	timer  *time.Timer
	wakeAt time.Time // zero while the timer is not set
}

// put moves a ticket to a lane, unless it is there with the same time.
func (s *scheduler[J]) put(t *ticket[J], l lane, due time.Time) {
	if t.lane != l || !t.due.Equal(due) || !s.queues[l].Has(t) {
		s.queues[t.lane].Delete(t)
		t.lane, t.due = l, due
		s.queues[l].Set(t, due)
	}
}

// head returns the first ticket of a lane, if the lane's pool has room for it.
func (s *scheduler[J]) head(l lane) *ticket[J] {
	if p := lanes[l].pool; p != urgent &&
		(s.inPool[p] >= max(1, s.parallel/2) || s.inPool[background]+s.inPool[patient] >= max(1, s.parallel-1)) {
		return nil
	}
	t, _, _ := s.queues[l].First()
	return t
}

// start returns the ticket whose call is to run now, if any. The caller sets its overdue
// and its cancel.
func (s *scheduler[J]) start(now time.Time) (next *ticket[J]) {
	for l := range laneCount {
		if t := s.head(l); t != nil && !t.due.After(now) {
			if s.yielded[l]++; next == nil || !s.strict && s.yielded[l] > lanes[l].yields {
				next = t
			}
		}
	}
	if next != nil {
		s.queues[next.lane].Delete(next)
		s.yielded[next.lane], next.running, next.interrupted = 0, true, false
		s.running = append(s.running, next)
		s.inPool[lanes[next.lane].pool]++
	}
	return next
}

func (s *scheduler[J]) finish(t *ticket[J]) {
	i := slices.Index(s.running, t)
	s.running, t.running, t.cancel = slices.Delete(s.running, i, i+1), false, nil
	s.inPool[lanes[t.lane].pool]--
}

func (s *scheduler[J]) urgentWaiting() int {
	return s.queues[laneNew].Len() + s.queues[laneRetry].Len()
}

// advance must follow each change. It wakes a goroutine for a ticket that is due or, if
// all are busy and an urgent one is due, interrupts a call that is overdue. Otherwise it
// sets the timer for the first moment at which either could be so.
func (s *scheduler[J]) advance(now time.Time) {
	busy := len(s.running) == s.parallel
	var first *ticket[J]
	for l := range laneCount {
		if t := s.head(l); t != nil && (!busy || lanes[l].pool == urgent) && (first == nil || t.due.Before(first.due)) {
			first = t
		}
	}
	switch {
	case first == nil:
	case first.due.After(now):
		s.wake(first.due, now)
	case !busy:
		s.idle.Signal()
	default:
		s.interrupt(now)
	}
}

// interrupt cancels overdue calls, but no more than there are urgent tickets.
func (s *scheduler[J]) interrupt(now time.Time) {
	wanted := s.urgentWaiting()
	for _, t := range s.running {
		if t.interrupted {
			wanted--
		}
	}
	for _, t := range s.running {
		switch {
		case wanted <= 0 || t.interrupted || lanes[t.lane].pool == patient:
		case t.overdue.After(now):
			s.wake(t.overdue, now)
		default:
			t.interrupted, wanted = true, wanted-1
			t.cancel()
		}
	}
}

// cancelAll cancels the running calls. Those that are overdue count as interrupted.
func (s *scheduler[J]) cancelAll(now time.Time) {
	for _, t := range s.running {
		t.interrupted = t.interrupted || !t.overdue.After(now)
		t.cancel()
	}
}

// wake has advance called again, no later than at.
func (s *scheduler[J]) wake(at, now time.Time) {
	if !s.wakeAt.IsZero() && !at.Before(s.wakeAt) {
		return
	}
	s.stopTimer()
	s.wakeAt, s.timer = at, time.AfterFunc(at.Sub(now), func() {
		s.idle.L.Lock()
		defer s.idle.L.Unlock()
		s.stopTimer()
		s.advance(time.Now())
	})
}

func (s *scheduler[J]) stopTimer() {
	if s.wakeAt = (time.Time{}); s.timer != nil {
		s.timer.Stop()
	}
}

// clear empties the lanes.
func (s *scheduler[J]) clear() {
	clear(s.queues[:])
	s.stopTimer()
}
