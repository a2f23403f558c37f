package blocklist

import (
	"cmp"
	"fmt"
	"io/fs"
	"net/netip"
	"slices"
	"time"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/blocklist/internal/blocked"
	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/egress"
	"github.com/cidrwatch/cidrwatch/internal/faults"
	"github.com/cidrwatch/cidrwatch/internal/ident"
	"github.com/cidrwatch/cidrwatch/internal/statefile"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

const (
	bansName  = "bans"
	neverName = "never"

	// silentListWait is how long a list may say nothing at the start, not even that it is
	// in trouble, before the remembered one is used.
	silentListWait = 10 * time.Second
	saveRetry      = 5 * time.Second
)

// source is one source of a Watcher, and its list in force.
type source struct {
	*blocking
	name, path string
	input      watcher.Watcher[setutil.Set]
	file       *statefile.File
	save       func()

	memory     blocked.Memory
	remembered bool // memory is all that a target can hold of it
	isNew      bool // no target was given its list in the last run, so memory need not be in its file
	ready      bool // memory is in force
	held       egress.PendingChange

	newest   setutil.Set // from the input
	heard    bool
	down     bool // the whole input is out of date
	doubtful bool // that, or one of its rows is bad
	lost     bool // it started by reporting lost entries, as egress.Grants do after damage
}

func newSource(b *blocking, name string, w watcher.Watcher[setutil.Set], path string) *source {
	s := &source{blocking: b, name: name, path: path, input: w, file: blocked.Format.File(path)}
	s.file.Reserve = true
	s.save = b.saver(name+": file", func() error { return s.memory.Write(s.file) })
	return s
}

func (s *source) follow() {
	input := watcher.Follow(s.stage, s.name, s.input, func(set setutil.Set) error {
		if !set.Equal(s.newest) {
			s.held.ID = ""
		}
		s.newest, s.heard = set, true
		s.judge()
		return nil
	})
	input.OnTrouble(func(troubles []catacomb.Trouble) error {
		s.down = slices.ContainsFunc(troubles, func(t catacomb.Trouble) bool { return t.Subject == "" })
		s.doubtful = s.down || slices.ContainsFunc(troubles, func(t catacomb.Trouble) bool { return !faults.IsHarmless(t.Err) })
		s.lost = s.lost || !s.heard && slices.ContainsFunc(troubles, func(t catacomb.Trouble) bool { return t.Subject == "lost" })
		if s.down {
			s.useRemembered()
		}
		s.judge()
		return nil
	})
	if s.name != neverName { // one that is only slow may have an address that the file lacks
		s.stage.Timer(func() error { s.useRemembered(); return nil }).Reset(silentListWait)
	}
}

// load reports whether the file is whole, or else missing.
func (s *source) load() (sound bool) {
	var err error
	s.memory, err = blocked.Read(s.path)
	if s.remembered = err == nil; err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.memory.Size = 1 // there was a list, so an empty one is not believed
		s.stage.SetTrouble(s.name+": file", err)
		return false
	}
	return true
}

func (s *source) useRemembered() {
	if !s.remembered || s.ready {
		return
	}
	message := "the source is not ready, so the remembered list is in force"
	if s.isNew {
		message = "the source is new and not ready, so the lists of the last run are in force"
	}
	s.stage.SetTrouble(s.name, errors.New(message))
	s.putInForce(s.memory)
}

// judge takes as much of the newest list as can be believed.
func (s *source) judge() {
	if !s.heard || !s.ready && s.down {
		return
	}
	next, change := s.memory, egress.ChangeBetween(s.memory.Set, s.newest)
	next.Lost, s.lost = (next.Lost || s.lost) && !change.Removed.IsEmpty(), false

	var surge, collapse string
	if s.name != neverName {
		surge = blocked.Surge(change.Added.Subtract(s.expected), s.maxShare)
	}
	if next.Lost {
		collapse = "it has lost entries"
	} else if s.name != bansName {
		collapse = next.Collapse(s.newest)
	}
	reason := cmp.Or(surge, collapse)
	switch {
	case reason == "" && (!s.doubtful || change.Removed.IsEmpty()):
		s.accept()
		return
	case surge == "":
		next.Set = next.Set.Union(change.Added)
	case s.name == bansName && collapse == "" && !s.doubtful:
		next.Set = next.Set.Subtract(change.Removed) // the earlier bans still run out
	}
	if s.ready || s.remembered { // or else the target may hold more than is known here
		s.putInForce(next)
	}
	s.hold(reason)
}

func (s *source) accept() {
	s.putInForce(blocked.Memory{Set: s.newest, Size: s.newest.Len()})
	s.hold("")
}

// hold reports why the newest list is held or, given "", that it is not.
func (s *source) hold(reason string) {
	if reason == "" {
		s.held = egress.PendingChange{}
		s.stage.SetTrouble(s.name, nil)
		return
	}
	if s.held.Reason = reason; s.held.ID == "" {
		s.held.ID, s.held.Since = ident.New(), time.Now()
	}
	s.stage.SetTrouble(s.name, fmt.Errorf("%w (%s): %s", egress.ErrHeld, s.held.ID, reason))
}

// putInForce writes first, so that a crash forgets nothing that a target was given.
func (s *source) putInForce(next blocked.Memory) {
	before := s.memory
	if s.memory = next; !next.Equal(before) || !s.ready && (!s.remembered || s.isNew) {
		s.save()
	}
	if !s.ready {
		before, s.ready = blocked.Memory{}, true
	}
	change := egress.ChangeBetween(before.Set, next.Set)
	s.touched = s.touched.Union(change.Added).Union(change.Removed)
	s.catchUp.Request()
}

// reasonFor returns the part that the source plays for addr.
func (s *source) reasonFor(addr netip.Addr) egress.Reason {
	switch inForce := s.memory.Set.Contains(addr); {
	case !s.ready:
		return egress.NotReady
	case inForce && s.name == neverName:
		return egress.Excluded
	case s.heard && inForce != s.newest.Contains(addr):
		return egress.Held
	case inForce:
		return egress.InInput
	}
	return egress.NoInput
}
