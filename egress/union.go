package egress

import (
	"net/netip"
	"time"

	"github.com/cidrwatch/cidrwatch/setutil"
)

// union unites sets and lingers on what leaves them. Each CIDR of each input
// holds a reference in a counted set. So does each in a queue of departures, until
// its grace has run out.
type union struct {
	inputs  []setutil.Set
	counted setutil.Counted

	// The queue is in order of deadline. A CIDR is in it once, however often it
	// comes and goes.
	oldest, newest *departure
	queued         map[netip.Prefix]*departure
}

type departure struct {
	prefix       netip.Prefix
	deadline     time.Time
	older, newer *departure
}

// replace changes input i to set. What leaves it stays for the grace, if it is in
// admitted: lingering keeps access, and must never give it.
func (u *union) replace(i int, set setutil.Set, grace time.Duration, admitted setutil.Set) {
	added, removed := set.DiffFrom(u.inputs[i])
	u.inputs[i] = set
	for _, p := range added {
		u.counted.Add(p)
	}
	if grace > 0 && len(removed) > 0 {
		deadline := time.Now().Add(grace)
		for p := range setutil.Of(removed...).Subtract(set).Intersect(admitted).All() {
			u.counted.Add(p)
			if earlier, ok := u.queued[p]; ok {
				u.drop(earlier)
			}
			u.enqueue(&departure{prefix: p, deadline: deadline})
		}
	}
	for _, p := range removed {
		u.counted.Remove(p)
	}
}

// expire drops the departures that are due, and returns the next deadline, or
// zero if there is none.
func (u *union) expire() time.Time {
	for u.oldest != nil {
		if time.Until(u.oldest.deadline) > 0 {
			return u.oldest.deadline
		}
		u.drop(u.oldest)
	}
	return time.Time{}
}

// lingersUntil returns the last deadline of a departure that holds addr.
func (u *union) lingersUntil(addr netip.Addr) time.Time {
	for d := u.newest; d != nil; d = d.older {
		if d.prefix.Contains(addr) {
			return d.deadline
		}
	}
	return time.Time{}
}

func (u *union) enqueue(d *departure) {
	if u.queued == nil {
		u.queued = make(map[netip.Prefix]*departure)
	}
	u.queued[d.prefix] = d
	if d.older = u.newest; d.older != nil {
		d.older.newer = d
	} else {
		u.oldest = d
	}
	u.newest = d
}

// drop takes d out of the queue, with its reference.
func (u *union) drop(d *departure) {
	if d.older != nil {
		d.older.newer = d.newer
	} else {
		u.oldest = d.newer
	}
	if d.newer != nil {
		d.newer.older = d.older
	} else {
		u.newest = d.older
	}
	delete(u.queued, d.prefix)
	u.counted.Remove(d.prefix)
}
