// Package audit writes the audit trail, and finds the causes that it gives.
//
// What made an address leave is gone by the time that is logged. So each stage that
// knows a cause notes it in a [Journal] before it emits the change, and the trail later
// follows the notes upstream: the grace ran out, of an address that left inputs[0], where
// a unit had left.
//
// The newest note of an address is taken for its cause. So a stage that keeps a journal
// must note every change that it emits, if only with the zero Cause.
package audit

import (
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/internal/cause"
	"github.com/cidrwatch/cidrwatch/setutil"
)

// A journal holds maxNotes notes, and a set counts as one more for each cidrsPerNote of its
// CIDRs. A larger one than largeSet counts as no more than that, but is kept for largeLife.
const (
	maxNotes     = 1 << 14
	cidrsPerNote = 16
	largeSet     = maxNotes
	largeLife    = 10 * time.Minute
)

// Journal holds a stage's latest notes. The zero value is ready, and takes none until an
// audit starts. Only the stage's handlers may call its methods.
type Journal struct {
	cause.Journal
	describe   func()
	describing bool

	// Notes are only appended, so a reader needs mu only to copy a slice.
	mu     sync.Mutex
	all    []*note // oldest first
	groups map[string]groupNotes
	weight int
}

type groupNotes struct {
	notes []*note
	live  bool // it has addresses, so its name is kept even when its notes are not
}

// note says why an address, or else a set, came or went.
type note struct {
	addr      netip.Addr
	set       atomic.Pointer[setutil.Set]
	direction cause.Direction
	weight    int32
	at        cause.Moment
	group     string
	cause     cause.Cause
}

func newNote(d cause.Direction, set setutil.Set, c cause.Cause) *note {
	n := &note{direction: d, cause: c}
	n.set.Store(&set)
	return n
}

// among returns those of the addresses that the note is about.
func (n *note) among(addresses setutil.Set) setutil.Set {
	if set := n.set.Load(); set != nil {
		return addresses.Intersect(*set)
	} else if addresses.Contains(n.addr) {
		return setutil.Of(netip.PrefixFrom(n.addr, n.addr.BitLen()))
	}
	return setutil.Set{}
}

// Keep makes j the journal of the stage behind w. Describe runs as a handler when an audit
// starts, and notes why each address of the present set is there.
func (j *Journal) Keep(w catacomb.Worker, describe func()) {
	j.Notes, j.describe = j, describe
	cause.Keep(w, &j.Journal)
}

// Start is called by [cause.Start].
func (j *Journal) Start() {
	j.describing = true
	j.describe()
	j.describing = false
}

// Note notes that addresses came or went. The group is empty for a stage with one set.
func (j *Journal) Note(group string, d cause.Direction, set setutil.Set, c cause.Cause) {
	if j.Audited() && !set.IsEmpty() {
		j.add(group, d == cause.Gained || j.groups[group].live, newNote(d, set, c))
	}
}

// add stores what happened at one moment, and forgets the oldest notes that no longer fit.
func (j *Journal) add(group string, live bool, notes ...*note) {
	var at cause.Moment // what was there at the start is older than any question
	if !j.describing {
		at = cause.Now()
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, n := range notes {
		n.group, n.at, n.weight = group, at, 1
		if set := n.set.Load(); set != nil {
			if n.weight += int32(min(set.Len(), largeSet) / cidrsPerNote); set.Len() > largeSet {
				time.AfterFunc(largeLife, func() { n.set.Store(nil) })
			}
		}
		j.all, j.weight = append(j.all, n), j.weight+int(n.weight)
	}
	if group != "" {
		j.setGroup(group, groupNotes{append(j.groups[group].notes, notes...), live})
	}
	for ; j.weight > maxNotes; j.all = j.all[1:] {
		n := j.all[0]
		n.set.Store(nil) // the slices may keep the note for a while
		if j.weight -= int(n.weight); n.group != "" {
			g := j.groups[n.group]
			j.setGroup(n.group, groupNotes{g.notes[1:], g.live})
		}
	}
}

func (j *Journal) setGroup(name string, g groupNotes) {
	if j.groups == nil {
		j.groups = make(map[string]groupNotes)
	}
	if len(g.notes) == 0 {
		g.notes = nil
	}
	if j.groups[name] = g; g.notes == nil && !g.live {
		delete(j.groups, name)
	}
}

// notesOf returns the notes of a group or, if there is no such group, of all.
func (j *Journal) notesOf(group string) []*note {
	j.mu.Lock()
	defer j.mu.Unlock()
	if g, ok := j.groups[group]; ok {
		return g.notes
	}
	return j.all
}

// Draft collects what may have changed one set, for a stage that learns only later what
// did: a unit that leaves takes no address along that another still has. The zero value
// is ready.
type Draft struct {
	set      setutil.Set // as of the last Commit
	notes    []*note
	rest     *cause.Cause // of the changes that have no note
	overflow bool
}

// Set returns the set of the last Commit.
func (d *Draft) Set() setutil.Set { return d.set }

// Add notes that some addresses may have come or gone. The last cause given counts.
func (d *Draft) Add(direction cause.Direction, set setutil.Set, c cause.Cause) {
	if !set.IsEmpty() {
		d.add(newNote(direction, set, c))
	}
}

// AddAddr is Add for one address.
func (d *Draft) AddAddr(direction cause.Direction, addr netip.Addr, c cause.Cause) {
	d.add(&note{addr: addr.Unmap(), direction: direction, cause: c})
}

// AddRest gives the cause of any change that has no other.
func (d *Draft) AddRest(c cause.Cause) { d.rest = &c }

func (d *Draft) add(n *note) {
	if d.overflow = d.overflow || len(d.notes) == maxNotes/2; d.overflow {
		d.notes = nil
	} else {
		d.notes = append(d.notes, n)
	}
}

// Commit notes those parts of the draft that made its set into this one, and empties it.
func (j *Journal) Commit(d *Draft, group string, set setutil.Set) {
	if d.overflow {
		d.AddRest(cause.Cause{Text: "too many changes at once to name", Final: true})
	}
	if d.rest != nil {
		j.Note(group, cause.Gained, set.Subtract(d.set), *d.rest)
		j.Note(group, cause.Lost, d.set.Subtract(set), *d.rest)
	}
	confirmed := d.notes[:0]
	for _, n := range d.notes {
		in, out := set, d.set
		if n.direction == cause.Lost {
			in, out = out, in
		}
		if noted := n.set.Load(); noted != nil {
			if *noted = noted.Intersect(in).Subtract(out); !noted.IsEmpty() {
				confirmed = append(confirmed, n)
			}
		} else if in.Contains(n.addr) && !out.Contains(n.addr) {
			confirmed = append(confirmed, n)
		}
	}
	j.add(group, !set.IsEmpty(), confirmed...)
	*d = Draft{set: set}
}
