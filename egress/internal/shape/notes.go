package shape

import (
	"net/netip"

	"github.com/cidrwatch/cidrwatch/egress/internal/diff"
	"github.com/cidrwatch/cidrwatch/egress/internal/join"
	"github.com/cidrwatch/cidrwatch/internal/cause"
	"github.com/cidrwatch/cidrwatch/setutil"
)

func (t *shapedSet) noteInput(input int, c diff.Change) {
	why := cause.Cause{Input: t.shaper.names[input]}
	if t.Gone {
		why = join.GroupRemoved
	}
	t.draft.Add(cause.Gained, c.Added, why)
	t.draft.Add(cause.Lost, c.Removed, why)
}

func (t *shapedSet) noteExclusions(c diff.Change) {
	if t.shaper.Audited() {
		t.draft.Add(cause.Lost, c.Added, cause.Cause{Text: "excluded", Final: true})
		t.draft.Add(cause.Gained, c.Removed, cause.Cause{Text: "exclusion was lifted", Final: true})
	}
}

func (t *shapedSet) noteExpiry(p netip.Prefix, d departure) {
	if !t.shaper.Audited() {
		return
	}
	// A departure from before the journal started has no notes upstream.
	why := cause.Cause{Text: "grace ran out", Input: t.shaper.names[d.input], AsOf: d.left, Final: d.left == 0}
	if d.withGroup {
		why.Text, why.Final = why.Text+": "+join.GroupRemoved.Text, true
	}
	if p.IsSingleIP() {
		t.draft.AddAddr(cause.Lost, p.Addr(), why)
	} else {
		t.draft.Add(cause.Lost, setutil.Of(p), why)
	}
}

func (t *shapedSet) commitNotes() {
	if j := &t.shaper.Journal; j.Audited() {
		j.Commit(&t.draft, t.Name, t.allowed)
	}
}

// noteWidening notes what the quota has added to the output, or no longer adds. Before
// the step the output was out, which covered passed.
func (t *shapedSet) noteWidening(out, passed setutil.Set) {
	if j := &t.shaper.Journal; j.Audited() && t.shaper.Quota.MaxPrefixes > 0 {
		c := diff.Between(out, t.Out)
		j.Note(t.Name, cause.Gained, c.Added.Subtract(t.allowed), cause.Cause{Text: "widened to fit the quota", Final: true})
		j.Note(t.Name, cause.Lost, c.Removed.Subtract(passed), cause.Cause{Text: "no longer widened", Final: true})
		j.Note(t.Name, cause.Lost, c.Removed.Intersect(t.shaper.excluded), cause.Cause{Text: "excluded", Final: true})
	}
}

// Describe notes why each address is there.
func (s *Shaper) Describe() {
	for _, t := range s.Sets.All() {
		for i, set := range t.united.inputs {
			t.noteInput(i, diff.Change{Added: set})
		}
		if s.Ready() {
			t.commitNotes()
			t.noteWidening(setutil.Set{}, setutil.Set{})
		}
	}
}
