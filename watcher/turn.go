package watcher

import "sync/atomic"

// turn is held while a handler runs. It is as cheap as a mutex when nobody waits.
// Unlike one it is fair, the wait can be given up, and testing/synctest lets time
// pass meanwhile.
type turn struct {
	claims   atomic.Int64  // of the holder, and of all who wait or gave up
	handover chan struct{} // with room for one
}

// take waits for the turn, unless giveUp is closed first.
func (t *turn) take(giveUp <-chan struct{}) bool {
	if t.claims.Add(1) == 1 {
		return true
	}
	select {
	case <-t.handover:
		return true
	case <-giveUp:
		return false // the claim stays, so from now on every turn is handed over
	}
}

func (t *turn) give() {
	if t.claims.Add(-1) > 0 {
		t.handover <- struct{}{}
	}
}
