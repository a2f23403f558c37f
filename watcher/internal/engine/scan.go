package engine

import (
	"iter"
	"slices"

	"github.com/cidrwatch/cidrwatch/internal/compact"
)

// scan is one pass over the stages upstream, to find whether a write up to the goal is
// still on its way. It stops at the first. It visits only the inputs that are active: a
// write activates the path from its source to the root, and a scan deactivates those
// that it finds idle.
type scan struct {
	goal, unseen stamp // a write from unseen on comes during the pass, and may be missed
	waiter       *Node // if set, it is woken when one of the visited stages moves on

	oldest  stamp  // of the writes on their way, of those seen
	newest  stamp  // of the writes that the stage's view of its inputs depends on
	blocker *Node  // the stage that has a write up to the goal, if that ended the scan
	unread  *Input // or else a host's channel that may have one
	rewired bool   // a stage got an input during the pass, which must be made again: see markRewired

	hubs compact.Map[*Node, struct{}] // those visited, which many paths may lead to
}

// reached reports whether all writes up to the goal have come in.
func (s *scan) reached() bool { return s.oldest > s.goal }

// caughtUp reports whether the inputs show the sources as they were at one moment.
func (s *scan) caughtUp() bool { return s.reached() && s.oldest > s.newest && !s.rewired }

// takenIn returns the newest write that the stage is known to depend on.
func (n *Node) takenIn() stamp {
	return max(n.progress.newest.Load(), n.progress.filtered.Load(), n.setUpAt.Load())
}

// scanUpstream is called by a handler. Unless the goal is reached, a handler will run
// again when it may be.
func (n *Node) scanUpstream(goal stamp) scan {
	if write := n.nextInQueue(); write != 0 && write <= goal {
		return scan{goal: goal, oldest: write} // so that inputs which change together cost one pass
	}
	if s := n.scan(goal, nil); s.reached() {
		return s
	}
	return n.scan(goal, n)
}

func (n *Node) scan(goal stamp, waiter *Node) scan {
	s := scan{goal: goal, unseen: firstStamp + clock.Load() + 1, waiter: waiter}
	s.hubsOf(n)
	s.inputs(n)
	s.oldest, s.newest = older(s.oldest, s.unseen), max(s.newest, n.takenIn())
	s.rewired = s.rewired || n.rewired.Load() >= s.unseen
	return s
}

// hubsOf visits the hubs that feed a stage. A hub activates only the subscribers that it
// writes to, so they are not found on the active paths.
func (s *scan) hubsOf(n *Node) {
	for hub := range n.hubs.KeysUnder(&n.mu) {
		if s.blocker == nil && s.hubs.Set(hub, struct{}{}) {
			s.hubsOf(hub)
			s.stage(hub)
			s.newest = max(s.newest, hub.progress.newest.Load()) // it skips some subscribers, so all its writes count
			s.rewired = s.rewired || hub.rewired.Load() >= s.unseen
		}
	}
}

// stage visits a stage and its active inputs, but not its outbox.
func (s *scan) stage(n *Node) {
	if s.waiter != nil {
		s.waiter.await(n) // before its stamps are read
	}
	s.inputs(n)
	s.found(n.progress.inHand(), n)
	s.newest = max(s.newest, n.progress.filtered.Load())
}

func (s *scan) inputs(n *Node) {
	for in := range n.active.KeysUnder(&n.mu) {
		if s.blocker != nil {
			return
		}
		before, goal := s.oldest, s.goal
		if s.oldest = 0; in.cause <= goal {
			s.goal = max(goal, in.followedAt) // the same goal, in the stamps of the other side
		}
		if up := in.upstream; up != nil {
			s.stage(up)
			s.found(up.out.pending(), up)
		}
		if in.channel != nil {
			in.channel.scan(s)
		} else if in.upstream.idle() {
			in.deactivateIfIdle()
		}
		if s.goal = goal; in.restamp(s.oldest) > goal {
			s.blocker = nil // it is the stamp on this side of the input that says whether the pass may end
		}
		s.oldest = older(before, in.restamp(s.oldest))
	}
}

func (s *scan) found(write stamp, at *Node) {
	s.oldest = older(s.oldest, write)
	if write != 0 && write <= s.goal && s.blocker == nil {
		s.blocker = at
	}
}

// markRewired is called by a handler that has added an input. Its write has thereby moved
// upstream, where a scan that is under way may have looked already.
func (n *Node) markRewired(now stamp) {
	raise(&n.rewired, now)
	if in := n.out.reader.Load(); in != nil {
		in.node.markRewired(now)
	}
}

// skipAhead is called before the stage carries on without the input. What was on its way through that
// never comes, so the stage's output is true of no moment before the present write.
func (in *Input) skipAhead() {
	p, writes := &in.node.progress, in.node.cause()
	if state := in.state(); state == stopped {
		return
	} else if state == closed {
		writes.newest = newStamp() // its end is dated earlier than it came
	}
	raise(&p.newest, writes.newest)
	raise(&p.filtered, writes.newest)
	p.handling.CompareAndSwap(0, writes.oldest)
	in.node.out.activate()
	in.node.recheck.enqueue() // which clears that, if the caller is no handler
}

// unsent returns the oldest write that the stage's output lacks. A stage that ends dates its end
// from that write, so that its last value is not taken for a later state.
func (n *Node) unsent() stamp {
	var s scan
	if in := n.out.reader.Load(); !n.Dying() && (in == nil || in.state() == open && !in.node.Dying()) { // or nobody cares
		s = n.scan(0, nil)
		raise(&n.progress.filtered, s.newest) // no scan will come this way again
	}
	if s.rewired {
		return firstStamp
	}
	return older(older(s.oldest, n.progress.inHand()), n.cause().oldest)
}

// await has n woken when upstream moves on.
func (n *Node) await(upstream *Node) {
	p := &upstream.progress
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiters = append(p.waiters, n)
	p.hasWaiters.Store(true)
	n.awaited = append(n.awaited, upstream)
}

// stopWaiting undoes each await. A stage upstream may outlive this one, and never move again.
func (n *Node) stopWaiting() {
	for _, upstream := range n.awaited {
		p := &upstream.progress
		p.mu.Lock()
		p.waiters = slices.DeleteFunc(p.waiters, func(waiter *Node) bool { return waiter == n })
		p.mu.Unlock()
	}
	n.awaited = nil
}

// wakeWaiters tells the stages that wait for this one that it has moved on.
func (n *Node) wakeWaiters() {
	p := &n.progress
	if !p.hasWaiters.Load() {
		return
	}
	p.mu.Lock()
	waiters := p.waiters
	p.waiters = nil
	p.hasWaiters.Store(false)
	p.mu.Unlock()
	for _, waiter := range waiters {
		waiter.recheck.enqueue()
	}
}

// inputMoved is wakeWaiters for progress outside a handler, which the stage itself
// may be waiting for.
func (n *Node) inputMoved() {
	n.wakeWaiters()
	n.recheck.enqueue()
}

// idle reports whether nothing is on its way in the stage or on its active paths.
func (n *Node) idle() bool {
	return n.activeLen.Load() == 0 && n.progress.inHand() == 0 && n.out.pending() == 0
}

// activate puts the input, and the path from it to the root, in sight of a scan. It
// is called after the stamp that is to be seen has been stored.
func (in *Input) activate() {
	if in.activated.Load() {
		return
	}
	n := in.node
	n.mu.Lock()
	defer n.mu.Unlock()
	if in.state() == open && n.active.Add(in) {
		n.activeLen.Add(1)
		n.out.activate()
	}
	in.activated.Store(true) // only now is the whole path active
}

func (in *Input) deactivateIfIdle() {
	in.node.mu.Lock()
	defer in.node.mu.Unlock()
	// Either a writer sees the flag cleared, or this sees its write.
	if in.activated.Store(false); in.upstream.idle() {
		in.deactivateLocked()
	}
}

func (in *Input) deactivateLocked() {
	if n := in.node; n.active.Delete(in) {
		if in.upstream != nil {
			raise(&n.progress.filtered, in.upstream.progress.filtered.Load())
		}
		n.activeLen.Add(-1)
	}
}

// countHubs records that the hubs feed the stage by one more input, or one fewer.
func (n *Node) countHubs(hubs iter.Seq[*Node], by int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	var changed []*Node
	for hub := range hubs {
		count := n.hubs.At(hub) + by
		if count == 0 && n.hubs.Delete(hub) || count > 0 && n.hubs.Set(hub, count) {
			changed = append(changed, hub)
		}
	}
	if n.feeds != nil && changed != nil {
		n.feeds.countHubs(slices.Values(changed), by)
	}
}

// feed makes the stage's hubs count for its reader or, with nil, no longer.
func (n *Node) feed(reader *Node) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if reader != nil {
		reader.countHubs(n.hubs.Keys(), +1)
	} else if n.feeds != nil {
		n.feeds.countHubs(n.hubs.Keys(), -1)
	}
	n.feeds = reader
}
