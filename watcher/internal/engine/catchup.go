package engine

import (
	"fmt"
	"time"
)

const (
	// patience is how long a stage waits for a branch before it goes ahead with removals.
	patience = 50 * time.Millisecond

	// overdueAfter is how long additions may wait before that is trouble.
	overdueAfter = 5 * time.Second

	overdueSubject = "waiting additions"
)

// Step tells the handler of a [CatchUp] what it may emit. Package watcher documents
// the steps.
type Step int

// The steps.
const (
	Wait Step = iota
	Revoke
	Commit
)

// CatchUp makes a stage a join, which waits for its inputs before it emits. It belongs
// to the handlers.
type CatchUp struct {
	node    *Node
	handler func(Step) error

	requested bool  // the stage's state has changed since the handler last ran
	stepping  bool  // the handler is running
	adds      bool  // as far as is known, the state has something that waits for Commit
	hold      stamp // the oldest write that the stage's output lacks

	wait                 wait
	pause                pause
	slow, retry, overdue *Timer
}

// wait lasts from a change that finds writes on their way, until the next Commit. It goes
// in rounds: one ends when all writes up to its goal have come in.
type wait struct {
	goal   stamp // zero if there is no wait
	began  stamp
	met    stamp // the goal of the last round
	since  time.Time
	rounds int
	added  bool // an addition has waited during this round
	owed   bool // the handler has been told of a state, and so is owed a Commit
	slow   bool // the wait has outlasted the patience
}

// CatchUp gives the stage its CatchUp. It can have only one.
func (n *Node) CatchUp(handler func(Step) error) *CatchUp {
	c := &CatchUp{node: n, handler: handler}
	n.AtEnd(c.pause.stop)
	c.retry = n.timer(c.startPause)
	c.slow = n.timer(func() error {
		c.wait.slow, c.requested = true, c.requested || c.wait.owed
		return nil
	})
	c.overdue = n.timer(c.reportOverdue)
	if n.catchUp != nil {
		n.Kill(errTwoCatchUps)
	}
	n.catchUp = c
	return c
}

// Request has the handler run once the present handler has returned. A change that comes
// of no input is a write itself.
func (c *CatchUp) Request() {
	c.requested, c.adds = true, true
	if n := c.node; c.stepping || n.progress.handling.Load() == 0 {
		now := newStamp()
		n.begin(span{older(n.progress.handling.Load(), now), now})
		n.out.activate()
	}
}

// NothingToAdd says that nothing waits for Commit, until the next Request.
func (c *CatchUp) NothingToAdd() { c.adds = false }

// check follows each handler of the stage.
func (c *CatchUp) check() error {
	n := c.node
	changed := c.requested || len(n.recovering) > 0
	if !changed && c.wait.goal == 0 {
		return nil
	}
	hold, handling := c.hold, n.progress.handling.Load()
	if changed {
		hold = older(hold, handling)
	}
	n.progress.handling.Store(older(handling, hold)) // what it emits follows from those too

	var err error
	if c.caughtUp() {
		err = n.passRecoveries(c.commit)
	} else {
		err = c.keepWaiting()
	}
	if c.requested { // by the handler itself
		n.recheck.enqueue()
	} else if c.wait.goal == 0 || c.wait.slow && !c.adding() {
		hold = 0 // the output follows from the inputs as they are, as a plain stage's does
	}
	n.moveHold(c.hold, hold)
	c.hold = hold
	return err
}

// caughtUp scans upstream. If it reports false, the stage waits, and a handler will run again.
func (c *CatchUp) caughtUp() bool {
	n, w := c.node, &c.wait
	goal := w.goal
	if goal == 0 {
		goal = n.takenIn()
	}
	s := n.scanUpstream(goal)
	if s.caughtUp() && n.failure.allows(s.newest) {
		return true
	}
	if w.goal == 0 {
		w.goal, w.began, w.since = max(goal, firstStamp), newStamp(), time.Now()
		c.slow.Reset(patience)
	}
	if s.reached() && !s.caughtUp() { // newer writes or inputs have come meanwhile
		w.met, w.goal, w.rounds = w.goal, s.newest, w.rounds+1
		if !w.added {
			c.pause.stop()
		} else if w.rounds >= pauseAfterRounds || time.Since(w.since) >= pauseAfter {
			_ = c.startPause() // it cannot fail
		}
		w.added = false
		n.recheck.enqueue()
	}
	return false
}

func (c *CatchUp) startPause() error {
	began := max(c.wait.began, c.pause.ranOut.Load())
	at, rival := c.pause.start(c.node, began, c.wait.met)
	for rival != nil && rival.waitBegan > began {
		rival.owner.stop()
		at, rival = c.pause.start(c.node, began, c.wait.met)
	}
	if c.wait.goal = max(c.wait.goal, at); rival != nil {
		c.retry.Reset(pauseRetry)
	} else {
		c.retry.Stop()
	}
	return nil
}

func (c *CatchUp) commit() error {
	tell := c.requested || c.wait.owed
	if c.wait.goal != 0 {
		c.wait = wait{}
		c.slow.Stop()
		c.retry.Stop()
		c.pause.stop()
		c.setOverdue(false)
	}
	if !tell {
		return nil
	}
	return c.step(Commit)
}

func (c *CatchUp) keepWaiting() (err error) {
	w := &c.wait
	if c.requested && w.slow {
		w.owed, err = true, c.step(Revoke)
	} else if c.requested {
		w.owed, err = true, c.step(Wait)
	}
	w.added = w.added || c.adding()
	c.setOverdue(c.adding())
	return err
}

func (c *CatchUp) adding() bool { return c.adds && c.wait.owed || len(c.node.recovering) > 0 }

func (c *CatchUp) step(step Step) error {
	c.requested, c.stepping = false, true
	defer func() { c.stepping = false }()
	return c.handler(step)
}

// setOverdue starts the clock of the trouble that says that additions wait, or ends both.
// The trouble is only for reports: the joins downstream wait for this one in any case.
func (c *CatchUp) setOverdue(adding bool) {
	switch {
	case adding && !c.overdue.used:
		c.overdue.Reset(overdueAfter)
	case !adding && c.overdue.used:
		c.overdue.Stop()
		c.node.catacomb.SetTrouble(overdueSubject, nil)
	}
}

func (c *CatchUp) reportOverdue() error {
	s := c.node.scan(c.wait.goal, nil)
	var err error
	switch {
	case s.unread != nil && s.unread.channel.owesEvents.Load():
		err = fmt.Errorf("%s has not passed on every event: a wrapper that drops or merges events must be built with watcher.Relay",
			c.pathTo(s.unread.upstream))
	case s.blocker != nil:
		err = fmt.Errorf("%s is stuck, or too slow for the writes upstream: make it quicker, "+
			"or put watcher.Debounce or a Poll before it, so that it has time to rest", c.pathTo(s.blocker))
	default:
		c.overdue.Reset(patience) // what it waited for has just come
		return nil
	}
	c.node.catacomb.SetTroubleSince(overdueSubject, err, time.Now().Add(-overdueAfter))
	return nil
}

// pathTo names the branch of a stage upstream, from the join or else from a hub.
func (c *CatchUp) pathTo(n *Node) string {
	path := n.name
	for in := n.out.reader.Load(); in != nil; in = in.node.out.reader.Load() {
		if path = joinNames(in.label, path); in.node == c.node {
			break
		}
		path = joinNames(in.node.name, path)
	}
	return path
}

// failure is the end of an input, which is about to end the stage. The stage first
// takes in what the other inputs emitted before it, or runs out of patience.
type failure struct {
	err      error
	at, hold stamp // when it ended, and the write that the stage holds for that
	overdue  bool
}

// failAfterCatchingUp is called by a handler.
func (n *Node) failAfterCatchingUp(in *Input, at stamp) {
	// What ended before the stage was set up, or followed it, counts as ending just after.
	f := &failure{err: &in.ending, at: max(at, n.setUpAt.Load()+1, in.followedAt+1), hold: in.restamp(at)}
	n.moveHold(0, f.hold)
	if first := n.failure; first != nil {
		first.at, first.hold = min(first.at, f.at), min(first.hold, f.hold)
		return
	}
	n.failure = f
	n.timer(func() error {
		f.overdue = true
		return nil
	}).Reset(patience)
}

// allows reports whether a state that depends on the write may be emitted whole.
// Nothing is known of the input that ended from then on.
func (f *failure) allows(write stamp) bool { return f == nil || write < f.at }

// check follows each handler of the stage, and ends it once it is time.
func (f *failure) check(n *Node) error {
	owed := n.catchUp != nil && n.catchUp.wait.owed
	if !f.overdue {
		switch s := n.scanUpstream(f.at - 1); {
		case !s.reached(), n.catchUp == nil && n.progress.held.Load() < f.hold:
			return nil
		case s.rewired, owed && s.caughtUp() && f.allows(s.newest): // since the CatchUp scanned
			if n.recheck.enqueue(); owed {
				n.catchUp.wait.goal = s.goal // a later one may never be reached
			}
			return nil
		}
	}
	if owed {
		if err := n.catchUp.step(Revoke); err != nil {
			return err
		}
	}
	n.settle() // or the write that it has just passed on would date the end
	n.Fail(f.err)
	return nil
}
