package engine

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/internal/compact"
	"github.com/cidrwatch/cidrwatch/internal/faults"
)

// channel reads a channel that a goroutine of the host's writes. Such events carry no
// stamp, and no scan can see one that is in the host's hands. So the reader works in
// rounds. It notes the time, and counts the events that are owed to it: those in the
// channel's buffer and, if the goroutine relays a stage, all that the stage has offered.
// Once it has handled those, it records that all earlier sends are handled.
//
// A relay that drops an event looks like a slow one, and is waited for.
type channel struct {
	in         *Input
	checked    atomic.Uint64 // all that was sent before this has been handled
	relayed    atomic.Uint64 // the oldest write that a relay has yet to pass on
	owesEvents atomic.Bool   // the relay does

	// The rest belongs to the reader.
	reports           reports
	offered, received int // the events of the stage behind a relay
	round, next       round
}

type round struct {
	start      stamp                            // zero until it starts
	oldest     stamp                            // of the writes that a relay took before that
	recoveries compact.Map[troubleKey, trouble] // those that came before that
	buffered   int                              // the events still to come from the channel's buffer
	owed       int                              // what received must reach
	last       bool                             // the worker has ended, so the buffer has all that is left
	wanted     bool                             // the reader was woken during the round before
}

func (c *channel) oldest() stamp { return older(c.relayed.Load(), c.checked.Load()+1) }

// scan does not end the pass, so that all the channels are woken together.
func (c *channel) scan(s *scan) {
	oldest := c.oldest()
	if s.oldest = older(s.oldest, oldest); oldest > s.goal {
		return
	}
	if s.unread == nil || c.owesEvents.Load() {
		s.unread = c.in
	}
	if s.waiter != nil {
		signal(c.in.wake)
	}
}

func startReading[T any](c *channel, changes <-chan T, hasReports bool, handle func(T) error) {
	n := c.in.node
	ctx, cancel := context.WithCancel(n.ctx)
	if hasReports {
		c.reports = reports{name: uniqueName(), changed: make(chan struct{}, 1)}
		catacomb.NotifyTrouble(ctx, c.in.worker, c.reports.changed)
	}
	var done <-chan struct{} // a link signals the end, which keeps the select short
	if c.in.worker == nil {
		done = n.done
	}
	if !n.Go(func() error {
		defer cancel()
		for c.in.state() == open && !n.Dying() {
			event, hasEvent, isClosed := await(c, changes, done)
			step(c, changes, event, hasEvent, isClosed, handle)
		}
		return nil
	}) {
		cancel()
	}
}

// await waits for something to do.
func await[T any](c *channel, changes <-chan T, done <-chan struct{}) (event T, hasEvent, isClosed bool) {
	if c.round.buffered > 0 {
		select {
		case event, hasEvent = <-changes:
			c.round.buffered--
			return event, hasEvent, !hasEvent
		default:
			c.round.buffered = 0 // the sender has taken them back
			return event, false, false
		}
	}
	select {
	case event, hasEvent = <-changes:
		return event, hasEvent, !hasEvent
	case <-c.reports.changed:
		signal(c.reports.changed) // for step to find
	case <-c.in.wake:
	case <-done:
	}
	return event, false, false
}

// step handles what woke the reader: an event, the closing of the channel, or neither.
func step[T any](c *channel, changes <-chan T, event T, hasEvent, isClosed bool, handle func(T) error) {
	in, n := c.in, c.in.node
	now, ended := newStamp(), in.ended.Load()
	if up := in.upstream; up != nil && (isClosed || ended) {
		up.out.close(up.unsent()) // the relay may have ended first
	}
	h, isWrite := c.collect(hasEvent)
	if h.writes.oldest = older(c.oldest(), h.endedAt); isWrite {
		h.writes.newest = now
		c.awaitResume(h.writes.oldest)
	}

	r, recoversAfter := &c.round, &c.next
	if r.start == 0 {
		*r = round{start: now, recoveries: c.next.recoveries, buffered: len(changes), owed: c.offered}
		c.next, recoversAfter = round{}, r
	} else {
		c.next.wanted = true
	}
	if ended && !r.last {
		r.last, r.buffered = true, len(changes)
	}
	// The stage behind a relay may have taken an event back.
	complete := isClosed || r.buffered == 0 && (r.last || c.received >= min(r.owed, c.offered))
	isLast := isClosed || complete && r.last
	if !hasEvent && len(h.news) == 0 && !isLast && (r.recoveries.Len() == 0 || !complete) {
		if complete {
			c.endRound()
			n.inputMoved()
		}
		return
	}
	n.Do(func() error {
		in.begin(h.writes)
		for key := range h.news {
			r.recoveries.Delete(key)
			c.next.recoveries.Delete(key)
		}
		err := deliver(in, h.news, event, hasEvent, handle)
		for key, t := range h.news {
			recoversAfter.recoveries.Set(key, t)
		}
		if err != nil || !complete {
			return err
		}
		err = in.conclude(r.recoveries.Take(), 0)
		if c.endRound(); err != nil || !isLast {
			return err
		}
		return in.conclude(c.next.recoveries.Take(), older(h.endedAt, newStamp()))
	})
}

// collect takes all but the event from the stage behind a relay, and reads the worker's report.
// It also reports whether something is the host's own write, and not the stage's.
func (c *channel) collect(hasEvent bool) (h handover, isWrite bool) {
	reported := c.reports.changes(c.in)
	isWrite = hasEvent
	if up := c.in.upstream; up != nil {
		up.out.mu.Lock()
		h = up.out.take(func(writes span) {
			c.next.oldest = older(c.next.oldest, writes.oldest)
			c.relayed.Store(older(c.relayed.Load(), writes.oldest))
			raise(&c.in.node.progress.filtered, writes.newest) // it may have had no event
		})
		c.offered, h.writes.newest = up.out.offered, up.out.newest
		up.out.mu.Unlock()
		isWrite = hasEvent && c.received >= c.offered
		if hasEvent {
			c.received++
		}
		c.received = min(c.received, c.offered)
		if c.owesEvents.Store(c.received < c.offered); c.received < c.offered {
			h.endedAt = older(h.endedAt, c.relayed.Load()) // if the relay has ended, they never come
		}
	}
	if h.news == nil {
		h.news = reported
	} else {
		maps.Copy(h.news, reported)
	}
	return h, isWrite || len(reported) > 0
}

// awaitResume waits for the end of a pause that the write is too new for. The host's channel
// has no outbox to keep it in. A bare one is its stage's only input, so that stage's outbox does.
func (c *channel) awaitResume(write stamp) {
	n := c.in.node
	if c.in.worker == nil {
		return
	}
	for by := n.pausedBy.Load(); c.in.paused(write) && n.pausedBy.Load() == by && c.in.state() == open && !n.Dying(); {
		select {
		case <-c.in.wake:
			defer signal(c.in.wake) // each wake may also stand for something else
		case <-n.done:
		}
	}
}

func (c *channel) endRound() {
	c.checked.Store(c.round.start)
	c.relayed.Store(c.next.oldest)
	if c.round = (round{}); c.next.wanted {
		signal(c.in.wake)
	}
}

// reports follows the troubles of a worker that is no stage, through its reports.
// Each change costs a pass over them all.
type reports struct {
	name    string // unique in the process
	changed chan struct{}
	known   map[troubleKey]catacomb.Trouble
}

// changes returns what has changed since the last call.
func (r *reports) changes(in *Input) news {
	select {
	case <-r.changed:
	default:
		return nil
	}
	changes, known := make(news), make(map[troubleKey]catacomb.Trouble)
	namesakes := make(map[troubleKey]int)
	for _, t := range catacomb.Inspect(in.worker).AllTroubles() {
		if in.label != "" {
			t.Source = strings.TrimPrefix(t.Source, in.label+": ") // the input adds it
		}
		key := troubleKey{r.name + "/" + t.Source, t.Subject, faults.IsHarmless(t.Err)}
		namesakes[key]++
		key.origin += "#" + strconv.Itoa(namesakes[key])
		if old, had := r.known[key]; !had || !old.Since.Equal(t.Since) || fmt.Sprint(old.Err) != fmt.Sprint(t.Err) {
			changes[key] = trouble{Trouble: t}
		}
		known[key] = t
	}
	for key := range r.known {
		if _, lasts := known[key]; !lasts {
			changes[key] = trouble{}
		}
	}
	r.known = known
	return changes
}
