package fleet

import (
	"net/netip"

	"github.com/cidrwatch/cidrwatch/egress/internal/audit"
	"github.com/cidrwatch/cidrwatch/egress/internal/diff"
	"github.com/cidrwatch/cidrwatch/egress/internal/join"
	"github.com/cidrwatch/cidrwatch/internal/cause"
	"github.com/cidrwatch/cidrwatch/setutil"
)

// This file has the notes that a join takes for the audit trail. Each method does nothing
// while the journal is off.

// setNotes is what a set of a fleet keeps for the journal.
type setNotes struct {
	draft    audit.Draft
	override string      // the name of the one in force, as of the last commit
	rank     int         // its place among the set's own and then the fleet's
	lastLoss cause.Cause // of the latest address that may have left
}

func notesOf(t *group) *setNotes {
	if t.notes == nil {
		t.notes = new(setNotes)
	}
	return t.notes
}

func (a *setNotes) note(d cause.Direction, addresses []netip.Addr, c cause.Cause) {
	for p := range hosts(addresses) {
		if a.draft.AddAddr(d, p.Addr(), c); d == cause.Lost {
			a.lastLoss = c
		}
	}
}

// What can happen to a unit.
const (
	unitCame    = "unit came"
	unitChanged = "unit changed"
	unitLeft    = "unit left"
)

// noteUnit notes that the addresses of a unit may have come, or gone.
func (f *Fleet) noteUnit(t *group, d cause.Direction, why, name string, u Unit) {
	if why != "" && f.Audited() {
		notesOf(t).note(d, f.addressesOf(u), cause.Cause{Text: why, Key: "unit", Name: name, Machine: u.Machine, Input: "units"})
	}
}

func (f *Fleet) noteMachine(t *group, key string, old, addresses []netip.Addr) {
	if f.Audited() {
		c := cause.Cause{Text: "machine changed", Machine: key, Input: "machines"}
		notesOf(t).note(cause.Lost, old, c)
		notesOf(t).note(cause.Gained, addresses, c)
	}
}

// noteRedefined notes that a group is changed or removed.
func (f *Fleet) noteRedefined(t *group) {
	if f.Audited() && t.Open {
		a := notesOf(t)
		a.lastLoss = cause.Cause{Text: "group changed", Input: "groups"}
		a.draft.AddRest(a.lastLoss)
	}
}

// commitNotes writes to the journal why what is wanted of a set has changed.
func (f *Fleet) commitNotes(t *group, wanted setutil.Set) {
	if !f.Audited() {
		return
	}
	a := notesOf(t)
	_, rank := f.override(t)
	if t.addresses.IsEmpty() {
		rank = -1
	}
	name, input := t.nameOverride(rank)
	rank -= len(t.overrides) // so that the fleet's keep their places when the group changes
	if name != "" || a.override != "" {
		came := cause.Cause{Text: "override came into force", Key: "override", Name: name, Input: input}
		went := came
		switch {
		case t.addresses.IsEmpty():
			went = a.lastLoss
			went.Text = "no unit has an address, so no override applies: " + went.Text
		case name == a.override:
			came.Text, went.Text = "override changed", "override changed"
		case name == "" || a.override != "" && rank > a.rank:
			came = cause.Cause{Text: "override was lifted", Key: "override", Name: a.override, Final: true}
			went = came
		default:
			went.Final = true // the override never had what it displaces
		}
		c := diff.Between(a.draft.Set(), wanted)
		a.draft.Add(cause.Gained, c.Added, came)
		a.draft.Add(cause.Lost, c.Removed, went)
	}
	if t.Gone {
		a.draft.Add(cause.Lost, a.draft.Set(), join.GroupRemoved)
	}
	a.override, a.rank = name, rank
	if f.frozen && name == "" && wanted.Equal(a.draft.Set()) {
		return // the draft's changes have yet to count
	}
	f.Commit(&a.draft, t.Name, wanted)
}

// Describe notes why each address is there.
func (f *Fleet) Describe() {
	for _, t := range f.Sets.All() {
		for name, unit := range f.unitsOf(t) {
			f.noteUnit(t, cause.Gained, unitCame, name, unit)
		}
		if f.counted {
			f.commitNotes(t, f.wanted(t))
		}
	}
}
