package shape

import (
	"cmp"
	"fmt"
	"math/big"
	"net/netip"
	"strings"
	"time"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/egress/internal/audit"
	"github.com/cidrwatch/cidrwatch/egress/internal/diff"
	"github.com/cidrwatch/cidrwatch/egress/internal/join"
	"github.com/cidrwatch/cidrwatch/internal/cause"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

var errCatchingUp error = errors.ConstError(join.CatchingUp)

// shapedSet is one set on its way through the steps. It looks only at the addresses that come and go.
type shapedSet struct {
	join.Set
	shaper *Shaper
	united union

	kept    setutil.Set // the union, as of the last step
	allowed setutil.Set // kept, less the exclusions and what is beyond the bounds
	outside setutil.Set // kept, less the exclusions, beyond the bounds
	barred  setutil.Set // newly excluded, and perhaps still lingering

	passed   setutil.Set // allowed, as the output last followed it
	reported setutil.Set // outside, as last reported
	over     error       // says that it is over a limit or the quota
	refusal  error       // why additions are held back, if they are
	draft    audit.Draft
}

func (t *shapedSet) replace(input int, set setutil.Set) {
	from := departure{input: input, withGroup: t.Gone}
	if t.shaper.Audited() {
		from.left = cause.Now()
		t.noteInput(input, diff.Between(t.united.inputs[input], set))
	}
	t.united.replace(from, set, t.Out)
	t.shaper.Touch(t)
}

// exclude takes in a change of the exclusions.
func (t *shapedSet) exclude(c diff.Change) {
	t.move(c.Removed.Intersect(t.kept), c.Added)
	t.noteExclusions(c)
	if t.shaper.Linger > 0 {
		t.barred = t.barred.Union(c.Added)
	}
	t.shaper.Touch(t)
}

// filter takes in the change of the union.
func (t *shapedSet) filter() {
	s, old := t.shaper, t.kept
	if t.kept = t.united.snapshot(); s.excluded.IsEmpty() && s.beyond.IsEmpty() {
		t.allowed = t.kept
		return
	}
	c := diff.Between(old, t.kept)
	t.move(c.Added.Subtract(s.excluded), c.Removed)
}

// move takes in addresses that are kept and not excluded, and takes others out.
func (t *shapedSet) move(in, out setutil.Set) {
	t.outside = t.outside.Subtract(out).Union(in.Intersect(t.shaper.beyond))
	t.allowed = t.allowed.Subtract(out).Union(in.Subtract(t.shaper.beyond))
}

// step brings the output as far up to date as the step allows, and reports whether it still
// lacks something. It takes the allowed set, fitted to the quota, or else adds nothing and
// revokes what it can.
func (t *shapedSet) step(step watcher.Step) (adding bool) {
	t.filter()
	t.commitNotes()
	if step == watcher.StepWait {
		return t.Want(t.allowed)
	}
	s, before := t.shaper, t.Out
	fitted, over := s.fit(t.allowed)
	if t.refusal = cmp.Or(over, errCatchingUp); step == watcher.StepCommit { // or else the inputs may not go together
		t.over, t.refusal = over, cmp.Or(over, s.stale)
	}
	if t.refusal == nil {
		t.Commit(t.allowed, fitted)
	} else if adding = t.Want(t.allowed); s.Quota.MaxPrefixes == 0 {
		t.Revoke()
	} else {
		room := t.Out.Subtract(s.excluded)
		t.Out = s.shrink(t.allowed, room.IPv4()).Union(s.shrink(t.allowed, room.IPv6()))
	}
	t.noteWidening(before, t.passed)
	t.passed = t.allowed

	// Lingering keeps access, and must never give it back.
	if !t.barred.IsEmpty() {
		t.united.cutShort(t.barred.Intersect(s.excluded).Intersect(t.kept))
		t.barred = setutil.Set{}
		t.filter()
	}
	return adding
}

// publish puts the set and its troubles into the next event.
func (t *shapedSet) publish() {
	s := t.shaper
	if t.Gone && t.kept.IsEmpty() {
		t.over = nil
		s.Remove(&t.Set)
	} else {
		s.Publish(&t.Set)
	}
	if t.over == nil && t.outside.IsEmpty() && !s.Faults.Any() {
		return
	}
	subject, bounds := "", "bounds"
	if s.isGrouped() {
		subject = join.GroupSubject(t.Name)
		bounds += " of " + subject
	}
	if s.Faults.Set(subject, t.over); !t.outside.Equal(t.reported) {
		t.reported = t.outside
		s.Faults.Set(bounds, outOfBounds(t.outside))
	}
}

func (s *Shaper) isGrouped() bool { return len(s.inputs) > len(s.Inputs) }

func outOfBounds(outside setutil.Set) error {
	for first := range outside.All() {
		if more := outside.Len() - 1; more > 0 {
			return fmt.Errorf("left out %v and %d more CIDRs, which are outside the bounds", first, more)
		}
		return fmt.Errorf("left out %v, which is outside the bounds", first)
	}
	return nil
}

func (t *shapedSet) explain(addr netip.Addr) join.Answer {
	var holders []string
	s := t.shaper
	for i, set := range t.united.inputs {
		if set.Contains(addr) {
			holders = append(holders, s.names[i])
		}
	}
	if s.isGrouped() && t.united.inputs[0].Contains(addr) {
		holders[0] = join.GroupSubject(t.Name)
	}
	e, held := join.Answer{In: t.Out.Contains(addr)}, cmp.Or(t.refusal, errCatchingUp).Error()
	switch {
	case !t.Open:
		e.Reason, e.Detail = join.NotReady, held
	case e.In && holders != nil:
		e.Reason, e.Detail = join.InInput, strings.Join(holders, ", ")
	case e.In && t.kept.Contains(addr):
		e.Reason, e.Detail = join.Lingering, "until "+t.united.lingersUntil(addr).UTC().Format(time.RFC3339)
	case e.In && s.Quota.MaxPrefixes == 0:
		e.Reason, e.Detail = join.Held, held
	case e.In:
		e.Reason = join.Widened
	case !t.kept.Contains(addr):
		e.Reason = join.NoInput
	case s.excluded.Contains(addr):
		e.Reason = join.Excluded
	case t.outside.Contains(addr):
		e.Reason = join.OutOfBounds
	default:
		e.Reason, e.Detail = join.Held, held
	}
	return e
}

var everything = setutil.MustParse("0.0.0.0/0", "::/0")

// fit returns the set within the quota, widened neither into the exclusions nor beyond the
// bounds. The error says that it is over a limit or the quota.
func (s *Shaper) fit(allowed setutil.Set) (setutil.Set, error) {
	v4, v6 := allowed.IPv4(), allowed.IPv6()
	if err := cmp.Or(overLimit("IPv4", v4, s.MaxIPv4Addrs), overLimit("IPv6", v6, s.MaxIPv6Addrs)); err != nil {
		return setutil.Set{}, err
	}
	quota := s.Quota
	if k := quota.MaxPrefixes; k == 0 || v4.Len() <= k && v6.Len() <= k {
		return allowed, nil
	}
	quota.Forbidden = s.excluded.Union(s.beyond)
	cover, _, err := allowed.Cover(quota)
	return cover, err
}

func overLimit(family string, set setutil.Set, limit *big.Int) error {
	if limit == nil || set.AddrCount().Cmp(limit) <= 0 {
		return nil
	}
	return errors.WithType(
		fmt.Errorf("%v %s addresses are over the limit of %v", set.AddrCount(), family, limit),
		errors.QuotaLimitExceeded)
}

// shrink returns the smallest part of room that keeps its allowed addresses and
// meets the quota. If no part does, it takes as many CIDRs as room itself.
func (s *Shaper) shrink(allowed, room setutil.Set) setutil.Set {
	quota := setutil.Quota{MaxExtra: room.AddrCount(), Forbidden: everything.Subtract(room)}
	for _, quota.MaxPrefixes = range []int{s.Quota.MaxPrefixes, room.Len()} {
		if cover, _, err := allowed.Intersect(room).Cover(quota); err == nil {
			return cover
		}
	}
	return room
}
