// Package grants admits addresses for a time. It is the inside of egress.Grants.
package grants

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/egress/internal/audit"
	"github.com/cidrwatch/cidrwatch/egress/internal/join"
	"github.com/cidrwatch/cidrwatch/internal/agenda"
	"github.com/cidrwatch/cidrwatch/internal/cause"
	"github.com/cidrwatch/cidrwatch/internal/compact"
	"github.com/cidrwatch/cidrwatch/internal/statefile"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// ErrNotSaved is egress.ErrNotSaved.
const ErrNotSaved = errors.ConstError("the grants could not be saved")

var errReadOnly = fmt.Errorf("%w: they are read-only", ErrNotSaved)

// Grant is egress.Grant.
type Grant struct {
	ID        string      `json:"id"`
	Addresses setutil.Set `json:"addresses"`
	Until     time.Time   `json:"until"`
	Reason    string      `json:"reason"`
}

// String describes the grant, less its addresses.
func (g Grant) String() string {
	return fmt.Sprintf("grant %s until %s, for %q", g.ID, g.Until.UTC().Format(time.RFC3339), g.Reason)
}

// Edit makes a grant of the present one with its ID, if there is one.
type Edit func(old Grant, ok bool) (Grant, error)

// Grants holds the grants in force. Only its store touches the disk.
type Grants struct {
	audit.Journal
	stage    *watcher.Stage[setutil.Set]
	clock    Clock
	timer    *watcher.Timer
	store    *store // nil unless there is a file to write
	readOnly bool

	mu      sync.Mutex // lets the store read while handlers run, and after their end
	grants  compact.Map[string, Grant]
	due     agenda.Agenda[string]
	counted setutil.Counted
	setback setback
	draft   audit.Draft
	ended   map[string]bool // those that the file still has: true until a mark cancels them
}

// New makes stage a source of grants. It is part of the stage's setup, which must end
// with [Grants.Update].
func New(stage *watcher.Stage[setutil.Set], clock Clock) *Grants {
	g := &Grants{stage: stage, clock: clock, setback: setback{began: time.Now()}, ended: make(map[string]bool)}
	g.timer = stage.Timer(func() error {
		g.Update()
		return nil
	})
	stage.SetMetrics(func() map[string]float64 {
		g.mu.Lock()
		defer g.mu.Unlock()
		return map[string]float64{"grants": float64(g.grants.Len()), "size": float64(g.counted.Snapshot().Len())}
	})
	return g
}

// Describe notes why each address is there.
func (g *Grants) Describe() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, grant := range g.list() {
		g.note(cause.Gained, grant, "grant was given")
	}
	g.Commit(&g.draft, "", g.counted.Snapshot())
}

// Explain names the grants that admit addr. Only a handler may call it.
func (g *Grants) Explain(_ string, addr netip.Addr) join.Answer {
	var admitting []string
	for _, grant := range slices.Backward(g.List()) {
		if grant.Addresses.Contains(addr) {
			admitting = append(admitting, grant.String())
		}
	}
	if admitting == nil {
		return join.Answer{Reason: join.NoGrant}
	}
	return join.Answer{In: true, Reason: join.Granted, Detail: strings.Join(admitting, "; ")}
}

// Put stores the grant that edit returns.
func (g *Grants) Put(id string, edit Edit) error {
	if g.readOnly {
		return errReadOnly
	} else if g.store != nil {
		return g.store.put(id, edit)
	}
	return g.do(func() error {
		grant, err := edit(g.grants.Get(id))
		if err == nil {
			g.set(grant)
		}
		return err
	})
}

// Revoke ends a grant, and then waits until that is on disk.
func (g *Grants) Revoke(id string) error {
	if g.readOnly {
		return errReadOnly
	}
	err := g.do(func() error {
		if !g.end(id, "grant was revoked") && !g.ended[id] {
			return errors.NotFoundf("grant %q", id)
		}
		return nil
	})
	if err != nil || g.store == nil {
		return err
	}
	return g.store.revoke(id)
}

// List returns the grants in force, those that end first at the front. Only a handler
// may call it.
func (g *Grants) List() (grants []Grant) {
	g.update(func() { grants = g.list() })
	return grants
}

// Update ends the grants that are over, and emits the rest. Only a handler may call it.
func (g *Grants) Update() { g.update(func() {}) }

// do is update from outside a handler.
func (g *Grants) do(change func() error) error {
	err := error(join.ErrStopped)
	g.stage.Do(func() error {
		g.update(func() { err = change() })
		return nil
	})
	return err
}

// update runs change on a table that is up to date, and emits the result.
func (g *Grants) update(change func()) {
	g.mu.Lock()
	g.expire()
	change()
	g.expire()
	out := g.counted.Snapshot()
	if g.Audited() {
		g.Commit(&g.draft, "", out)
	}
	_, next, waiting := g.due.First()
	g.mu.Unlock()

	if g.stage.Emit(out); waiting {
		// A timer knows nothing of the wall clock, and stands still while the machine sleeps.
		g.timer.Reset(min(next.Sub(g.clock.Wall()), time.Second))
	} else {
		g.timer.Stop()
	}
}

// expire ends the grants that are over. The caller holds mu, as for the methods below.
func (g *Grants) expire() {
	if back := g.setback.measure(g.clock); back > 0 {
		for _, grant := range g.list() {
			grant.Until = grant.Until.Add(-back)
			g.set(grant)
		}
		if g.store != nil {
			g.store.file.Changed()
		}
	}
	for _, id := range g.due.TakeDue(g.clock.Wall()) {
		g.end(id, "grant ran out")
	}
}

func (g *Grants) set(grant Grant) {
	if !g.grants.Has(grant.ID) {
		g.counted.AddAll(grant.Addresses.All())
		g.note(cause.Gained, grant, "grant was given")
	}
	g.grants.Set(grant.ID, grant)
	g.due.Set(grant.ID, grant.Until)
}

// end removes a grant, and reports whether it was there.
func (g *Grants) end(id, why string) bool {
	grant, ok := g.grants.Get(id)
	if !ok {
		return false
	}
	for p := range grant.Addresses.All() {
		g.counted.Remove(p)
	}
	g.note(cause.Lost, grant, why)
	g.grants.Delete(id)
	if g.due.Delete(id); g.store != nil {
		g.ended[id] = true
		g.store.file.Changed()
	}
	return true
}

// note drafts a cause, which counts for the addresses that no other grant has.
func (g *Grants) note(d cause.Direction, grant Grant, text string) {
	if g.Audited() {
		g.draft.Add(d, grant.Addresses, cause.Cause{Text: text, Key: "grant", Name: grant.ID, Reason: grant.Reason, Final: true})
	}
}

func (g *Grants) list() []Grant { return slices.SortedFunc(g.grants.Values(), byEnd) }

func byEnd(a, b Grant) int { return cmp.Or(a.Until.Compare(b.Until), cmp.Compare(a.ID, b.ID)) }

// Clock is how grants tell the time, so that tests can set it.
type Clock struct {
	Wall  func() time.Time // has no monotonic reading
	Stamp func() statefile.Stamp
}

// SystemClock is the machine's own.
var SystemClock = Clock{Wall: func() time.Time { return time.Now().Round(0) }, Stamp: statefile.Now}

// setback notices when the wall clock is set back while the process runs.
type setback struct {
	began time.Time // by the monotonic clock
	start time.Time // the wall clock less the time since then, which is steady until it is set
	total time.Duration
}

// measure returns how far the clock has gone back since it last said so. It lets
// setbacks of under a second add up first.
func (s *setback) measure(clock Clock) time.Duration {
	// A pause between two readings must not look like a jump, so each direction is
	// judged by the reading that understates it.
	before, wall, after := time.Since(s.began), clock.Wall(), time.Since(s.began)
	if start := wall.Add(-after); start.After(s.start) {
		s.start = start
	}
	back := s.start.Sub(wall.Add(-before))
	if back < time.Second {
		return 0
	}
	s.start, s.total = s.start.Add(-back), s.total+back
	return back
}
