package watcher

import (
	"sync"
	"time"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/internal/compact"
	"github.com/cidrwatch/cidrwatch/watcher/internal/engine"
)

// subscribers holds the watchers of a Value or a Table, with an M for each.
type subscribers[T, M any] struct {
	mu       sync.Mutex // also guards the owner's data
	members  compact.Set[subscriber[T, M]]
	ready    bool
	last     engine.Write // no write to the owner is newer
	err      error
	troubles compact.Map[string, catacomb.Trouble] // by subject
}

type subscriber[T, M any] struct {
	stage *Stage[T]
	own   M
}

// join adds s until it ends, and calls sendInitial if the owner is ready. It must
// be called from a handler of s.
func (a *subscribers[T, M]) join(s *Stage[T], own M, sendInitial func()) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.err != nil {
		return a.err
	}
	member := &subscriber[T, M]{s, own}
	a.members.Add(member)
	s.node.AtEnd(func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.members.Delete(member)
	})
	s.node.BeginWrite(a.last)
	defer s.node.EndWrite()
	for subject, trouble := range a.troubles.All() {
		s.SetTroubleSince(subject, trouble.Err, trouble.Since)
	}
	if a.ready {
		sendInitial()
	}
	return nil
}

// broadcast calls send for each watcher, as one write. The caller holds a.mu.
func (a *subscribers[T, M]) broadcast(send func(*Stage[T], M)) {
	if a.members.Len() > 1 {
		write := engine.NewWrite()
		for m := range a.members.All {
			m.stage.node.BeginWrite(write)
		}
	}
	for m := range a.members.All {
		send(m.stage, m.own)
		m.stage.node.EndWrite()
	}
	a.last = engine.NewWrite()
}

func (a *subscribers[T, M]) fail(err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.err != nil {
		return
	}
	a.err = engine.EndReason(err)
	// A watcher leaves under a.mu. So one that is killed in answer to another's
	// failure still ends with this error, and not cleanly.
	a.broadcast(func(s *Stage[T], _ M) { s.node.Fail(a.err) })
}

func (a *subscribers[T, M]) setTrouble(subject string, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	trouble, had := a.troubles.Get(subject)
	if trouble.Err = err; !had {
		trouble.Since = time.Now()
	}
	if err != nil {
		a.troubles.Set(subject, trouble)
	} else if !a.troubles.Delete(subject) {
		return
	}
	a.broadcast(func(s *Stage[T], _ M) { s.SetTroubleSince(subject, err, trouble.Since) })
}
