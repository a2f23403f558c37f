// Package cause lets any stage tell the audit trail why its value changed. It knows no
// addresses: egress/internal/audit adds those, and follows the causes upstream.
package cause

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/internal/wrapped"
)

// Cause is what one stage knows of a change. The zero value passes the question on to
// the stage's inputs.
type Cause struct {
	// Text is a few fixed words, such as "unit left".
	Text string

	// Key and Name are an attribute that says which, such as unit=web/0. Machine is a
	// unit's machine, and Reason a grant's reason.
	Key, Name, Machine, Reason string

	// Input names the input that can say more. Empty means any, and Final none.
	Input string
	Final bool

	// AsOf, unless zero, is when the stage heard from that input, if it acted later.
	AsOf Moment
}

// Direction says whether addresses came or went.
type Direction bool

// The directions.
const (
	Gained Direction = true
	Lost   Direction = false
)

// Moment orders the causes of all stages. A clock would not: it may stand still.
type Moment uint64

var clock atomic.Uint64

// Now returns a moment that is later than every one so far.
func Now() Moment { return Moment(clock.Add(1)) }

// Stage is a watcher of package watcher, seen from outside.
type Stage interface {
	StageName() string
	Journal() *atomic.Pointer[Journal] // which is nil until it has one
	Upstream() []catacomb.Worker
	Do(handler func() error) bool
}

// Journal holds the causes of one stage. The zero value is ready, and off until [Start].
type Journal struct {
	// Notes, unless nil, has the causes address by address, in place of modes. Its Start
	// runs as a handler when the journal is turned on.
	Notes interface{ Start() }

	// Skips counts down the searches that pass over a stage with too many inputs.
	Skips atomic.Int32

	on, treeOn atomic.Bool
	mu         sync.Mutex
	modes      []mode // oldest first
}

type mode struct {
	Cause
	from Moment
}

const maxModes = 256

// Audited reports whether an audit reads the journal. With Notes, the answer does not change
// during a handler.
func (j *Journal) Audited() bool { return j.on.Load() }

// SetMode gives the cause of every change from now on. Call it before the change is
// emitted, whether or not the journal is on.
func (j *Journal) SetMode(c Cause) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if n := len(j.modes); n == 0 && c == (Cause{}) || n > 0 && j.modes[n-1].Cause == c {
		return
	}
	if j.modes = append(j.modes, mode{c, Now()}); len(j.modes) > maxModes {
		j.modes = j.modes[1:]
		j.modes[0] = mode{Cause: Cause{Final: true}} // nothing is known of earlier times
	}
}

// Mode returns what SetMode had last been given at a moment.
func (j *Journal) Mode(at Moment) Cause {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, m := range slices.Backward(j.modes) {
		if m.from <= at {
			return m.Cause
		}
	}
	return Cause{}
}

// StageOf looks through wrappers, and appends the names that it meets to path. The
// stage is nil if w is not built on one.
func StageOf(w catacomb.Worker, path []string) (Stage, []string) {
	for w := range wrapped.Layers(w) {
		if s, ok := w.(Stage); ok {
			return s, append(path, s.StageName())
		}
		if named, ok := w.(interface{ Label() string }); ok {
			path = append(path, named.Label())
		}
	}
	return nil, path
}

// Keep makes j the journal of the stage behind w. The constructor of w calls it.
func Keep(w catacomb.Worker, j *Journal) {
	if s, _ := StageOf(w, nil); s != nil {
		s.Journal().Store(j)
	}
}

// Start turns on the journals in the tree of w, and of the inputs that it follows later.
func Start(w catacomb.Worker) {
	s, _ := StageOf(w, nil)
	if s == nil {
		return
	}
	s.Journal().CompareAndSwap(nil, new(Journal))
	j := s.Journal().Load()
	if j.treeOn.Load() {
		return
	}
	if j.Notes == nil {
		j.on.Store(true)
	} else {
		s.Do(func() error {
			if !j.on.Swap(true) {
				j.Notes.Start()
			}
			return nil
		})
	}
	for _, input := range s.Upstream() {
		Start(input)
	}
	j.treeOn.Store(true) // only now, or a second caller could return before the journals upstream are on
}
