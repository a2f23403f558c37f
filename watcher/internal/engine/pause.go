package engine

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A join pauses the stages upstream once an addition has waited for this many rounds,
	// or for this long and one round. A branch that is stuck ends no round, so it causes no pause.
	pauseAfterRounds = 16
	pauseAfter       = 16 * time.Millisecond

	// A pause delays removals too, so it is given up after maxPause. The next comes no sooner
	// than that much later, and then twice as much each time.
	maxPause, maxPauseBackoff = time.Second, 32 * time.Second

	// pauseRetry is how often something that waits for another join's pause tries again.
	pauseRetry = 10 * time.Millisecond

	// pauseLead puts a pause far enough ahead of the clock to tell every stage in time.
	pauseLead = 1 << 20
)

// pause lets a join catch up with sources that never rest. Each stage upstream is given
// one stamp, and the outboxes that it reads from keep newer writes aside. A stage can
// be in one pause at a time: that of the join which has waited longest, so none starves.
// A join whose pause has run out goes to the back.
type pause struct {
	mu        sync.Mutex // the limit does not wait for the join's handlers, which may be stuck
	stages    []*Node    // nil unless it is in force
	limit     *time.Timer
	backoff   time.Duration
	notBefore time.Time
	ranOut    atomic.Uint64 // when it last did
}

// pauseClaim is what a stage knows of the pause that it is in.
type pauseClaim struct {
	owner     *pause
	at        stamp
	waitBegan stamp
	quietFrom stamp // a hub that has had no write since then is left to the other joins
}

// start starts the pause, unless it is backing off, or else returns the claim that is in
// the way. A pause that has drained can still have mixed old writes with new, as a timer does.
// It is then started again at a later stamp, within the same limit.
func (p *pause) start(join *Node, waitBegan, quietFrom stamp) (at stamp, rival *pauseClaim) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Now().Before(p.notBefore) {
		return 0, nil
	}
	p.resume()
	claim := &pauseClaim{p, newStamp() + pauseLead, waitBegan, quietFrom}
	if rival := p.claim(join, claim); rival != nil {
		p.resume()
		return 0, rival
	}
	raise(&clock, claim.at-firstStamp)
	for _, n := range p.stages {
		for in := range n.active.KeysUnder(&n.mu) {
			signal(in.wake) // only a round that finds it empty shows that its next event is newer
		}
	}
	if p.limit == nil {
		p.limit = time.AfterFunc(maxPause, p.giveUp)
	}
	return claim.at, nil
}

// claim puts the claim on n and all upstream of it.
func (p *pause) claim(n *Node, claim *pauseClaim) (rival *pauseClaim) {
	if hub := n.hub.Load(); hub != nil {
		if n = hub; hub.activeLen.Load() == 0 && hub.takenIn() <= claim.quietFrom {
			return nil // if it does have a write, the pause starts again, and takes it in
		}
	}
	for !n.pausedBy.CompareAndSwap(nil, claim) {
		if rival = n.pausedBy.Load(); rival == claim {
			return nil // another path has led to the hub
		} else if rival != nil {
			return rival
		}
	}
	p.stages = append(p.stages, n)
	for in := range n.inputs.KeysUnder(&n.mu) {
		if rival == nil && in.upstream != nil {
			rival = p.claim(in.upstream, claim)
		}
	}
	return rival
}

func (p *pause) giveUp() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.resume()
	p.ranOut.Store(newStamp())
	p.backoff = min(max(2*p.backoff, maxPause), maxPauseBackoff)
	p.limit, p.notBefore = nil, time.Now().Add(p.backoff)
}

func (p *pause) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.resume(); p.limit != nil && p.limit.Stop() {
		p.limit, p.backoff = nil, 0
	}
}

// resume passes on the writes that were kept.
func (p *pause) resume() {
	for _, n := range p.stages {
		n.pausedBy.Store(nil)
	}
	for _, n := range p.stages {
		for in := range n.active.KeysUnder(&n.mu) {
			if signal(in.wake); in.upstream != nil {
				in.upstream.out.resume()
			}
		}
	}
	p.stages = nil
}

// paused reports whether a write has to wait before the input takes it.
func (in *Input) paused(write stamp) bool {
	by := in.node.pausedBy.Load()
	return by != nil && in.restamp(write) > by.at
}
