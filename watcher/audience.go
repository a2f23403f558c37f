package watcher

import (
	"sync"
	"time"

	"github.com/cidrwatch/cidrwatch/catacomb"
)

// audience is the watchers of a Value or a Table, with an M for each.
type audience[T, M any] struct {
	mu       sync.Mutex // also guards the owner's data
	members  map[*Stage[T]]M
	ready    bool
	err      error
	troubles map[string]catacomb.Trouble // by subject
}

// join adds s until it ends, and calls greet for its first event if the owner
// is ready. It must be called from a handler of s.
func (a *audience[T, M]) join(s *Stage[T], member M, greet func()) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.err != nil {
		return a.err
	}
	if a.members == nil {
		a.members = make(map[*Stage[T]]M)
	}
	a.members[s] = member
	s.node.atEnd(func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.members, s)
	})
	for subject, trouble := range a.troubles {
		s.SetTroubleSince(subject, trouble.Err, trouble.Since)
	}
	if a.ready {
		greet()
	}
	return nil
}

func (a *audience[T, M]) fail(err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.err != nil {
		return
	}
	a.err = endReason(err)
	// A watcher leaves under a.mu. So one that is killed in answer to another's
	// failure still ends with this error, and not cleanly.
	for s := range a.members {
		s.node.failed.Store(true)
		s.Kill(a.err)
	}
}

func (a *audience[T, M]) setTrouble(subject string, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	trouble, had := a.troubles[subject]
	if trouble.Err = err; !had {
		trouble.Since = time.Now()
	}
	switch {
	case err == nil:
		delete(a.troubles, subject)
	case a.troubles == nil:
		a.troubles = map[string]catacomb.Trouble{subject: trouble}
	default:
		a.troubles[subject] = trouble
	}
	for s := range a.members {
		s.SetTroubleSince(subject, err, trouble.Since)
	}
}
