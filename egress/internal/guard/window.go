package guard

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"math/bits"
	"net/netip"
	"slices"
	"time"

	"github.com/cidrwatch/cidrwatch/egress/internal/diff"
	"github.com/cidrwatch/cidrwatch/setutil"
)

// slots is how many parts a window has. The steps in one part share an earlier set.
const slots = 6

// earlierSet is the underlying type of egress.EarlierSet.
type earlierSet = struct {
	Set                      setutil.Set
	From, To                 time.Time
	HoldsAdded, HoldsRemoved bool
}

// window judges each set of a guard's input against those accepted lately.
type window struct {
	limits limits
	length time.Duration

	proposed setutil.Set // the set to which every distance is measured
	step     distance    // from the accepted set
	marks    []mark      // oldest first
}

// mark is a set that was accepted, and from which later steps add up.
type mark struct {
	distance
	first, last time.Time // the steps of its slot

	// It is what additions or removals are held for. It then counts in that direction
	// however old it gets, or else waiting would approve a leak.
	holdsAdded, holdsRemoved bool
}

// verdict says why the removals of a change are too large, and why its additions are.
type verdict struct{ removed, added string }

// reset accepts set, and forgets all before it.
func (w *window) reset(set setutil.Set) {
	w.proposed, w.step, w.marks = set, distance{from: set}, nil
}

// Restore starts a new guard from what [Baseline] returned. It is part of the stage's setup.
func Restore[E ~earlierSet](g *Guard, set setutil.Set, confirmed time.Time, earlier []E) {
	g.window.reset(set)
	g.restored, g.status.keptSince = true, confirmed
	for i := 0; i < len(earlier) && g.window.length >= 0; i++ {
		e := earlierSet(earlier[i])
		m := mark{distance{from: e.Set}, e.From, e.To, e.HoldsAdded, e.HoldsRemoved}
		m.move(moveBetween(e.Set, set))
		g.window.marks = append(g.window.marks, m)
	}
}

// Baseline returns the fields of an egress.Baseline, which are zero before the first set.
func Baseline[E ~earlierSet](g *Guard) (set setutil.Set, confirmed time.Time, earlier []E) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.status.Ready {
		return set, confirmed, nil
	}
	for _, m := range g.window.marks {
		earlier = append(earlier, E{m.from, m.first, m.last, m.holdsAdded, m.holdsRemoved})
	}
	return g.status.Accepted, cmp.Or(g.status.keptSince, g.status.staleSince, time.Now()), earlier
}

// propose accepts as much of m as it may: all of it, or only its removals if the verdict
// is against the additions alone, or nothing.
func (w *window) propose(m *move) (v verdict) {
	now, keptAny := time.Now(), !w.step.removed.isZero()
	w.marks = slices.DeleteFunc(w.marks, func(m mark) bool { return w.expired(m, now) && !m.holdsAdded && !m.holdsRemoved })
	w.proposed = m.after
	w.step.move(m)
	for i := range w.marks {
		w.marks[i].move(m)
	}

	// Going back to a set of this window undoes the steps since. That is no reason to
	// pass a removal if additions have no limit: a set that has grown from nothing could
	// then fall back to nothing.
	back := slices.IndexFunc(w.marks, func(m mark) bool { return m.isZero() })
	if back >= 0 && !w.step.isZero() && (w.limits.added > 0 || w.step.removed.isZero()) {
		w.marks, w.step = slices.Delete(w.marks, back+1, len(w.marks)), distance{from: m.after}
		w.record(now)
	}
	v.removed = w.judge(now, w.limits.excessRemoved, !w.step.removed.isZero(), func(m *mark) *bool { return &m.holdsRemoved })
	v.added = w.judge(now, w.limits.excessAdded, !w.step.added.isZero(), func(m *mark) *bool { return &m.holdsAdded })

	switch {
	case v == verdict{} && !w.step.isZero():
		w.record(now)
		w.step = distance{from: m.after}
	case v.removed == "" && !w.step.removed.isZero():
		w.record(now)
		accepted := w.step.from.Subtract(m.Removed)
		if keptAny {
			accepted = accepted.Intersect(m.after)
		}
		w.step = distance{from: accepted, added: w.step.added}
	}
	return v
}

// judge says why the step is too large in one direction, alone or with those before it.
func (w *window) judge(now time.Time, excess func(distance) string, moves bool, holds func(*mark) *bool) (reason string) {
	for i := range w.marks {
		m := &w.marks[i]
		counts := moves && reason == "" && (*holds(m) || !w.expired(*m, now))
		if *holds(m) = counts && excess(m.distance) != ""; *holds(m) {
			reason = fmt.Sprintf("with the steps since %s it %s", m.first.UTC().Format(time.RFC3339), excess(m.distance))
		}
	}
	if alone := excess(w.step); alone != "" {
		return "it " + alone
	}
	return reason
}

func (w *window) expired(m mark, now time.Time) bool { return now.Sub(m.last) >= w.length }

// record enters an accepted step.
func (w *window) record(now time.Time) {
	switch n := len(w.marks); {
	case w.length < 0:
	case n > 0 && now.Sub(w.marks[n-1].first) < max(w.length/slots, 1):
		w.marks[n-1].last = now
	default:
		w.marks = append(w.marks, mark{distance: w.step, first: now, last: now})
	}
}

// move is the change from one set to the next, by address and by CIDR.
type move struct {
	diff.Change
	before, after            setutil.Set
	addedCIDRs, removedCIDRs []netip.Prefix
}

func moveBetween(before, after setutil.Set) *move {
	m := &move{before: before, after: after}
	m.addedCIDRs, m.removedCIDRs = after.DiffFrom(before)
	m.Change = diff.Of(m.addedCIDRs, m.removedCIDRs)
	return m
}

// distance measures how far a changing set is from a fixed one. Keeping it up to date
// costs the size of each move, however far apart the two are.
type distance struct {
	from           setutil.Set
	added, removed amount
}

// amount is one direction of a distance.
type amount struct {
	ipv4, ipv6 count // addresses
	cidrs      int   // the CIDRs of one set that have no address in the other
}

func (a *amount) isZero() bool   { return *a == amount{} }
func (d *distance) isZero() bool { return d.added.isZero() && d.removed.isZero() }

func (d *distance) move(m *move) {
	back, left := m.Added.Intersect(d.from), m.Removed.Intersect(d.from)
	d.removed.shift(left, back)
	d.added.shift(m.Added, back)
	d.added.shift(left, m.Removed)

	for _, p := range m.addedCIDRs {
		if !overlaps(d.from, p) {
			d.added.cidrs++
		}
	}
	for _, p := range m.removedCIDRs {
		if !overlaps(d.from, p) {
			d.added.cidrs--
		}
	}
	d.removed.cidrs += d.apart(left, m.after) - d.apart(back, m.before)
}

func (a *amount) shift(up, down setutil.Set) {
	for p := range up.All() {
		a.family(p).add(p, 1)
	}
	for p := range down.All() {
		a.family(p).add(p, -1)
	}
}

func (a *amount) family(p netip.Prefix) *count {
	if p.Addr().Is4() {
		return &a.ipv4
	}
	return &a.ipv6
}

// apart counts the CIDRs of d.from that have an address in part, which is a subset of
// it, and none in other.
func (d *distance) apart(part, other setutil.Set) (n int) {
	var last netip.Prefix
	for p := range part.All() {
		if !last.Contains(p.Addr()) {
			if last = enclosing(d.from, p); !overlaps(other, last) {
				n++
			}
		}
	}
	return n
}

// enclosing returns the CIDR of set that holds p.
func enclosing(set setutil.Set, p netip.Prefix) netip.Prefix {
	for p.Bits() > 0 {
		wider := netip.PrefixFrom(p.Addr(), p.Bits()-1).Masked()
		if !set.Contains(wider.Addr()) || !set.ContainsSet(setutil.Of(wider)) {
			break
		}
		p = wider
	}
	return p
}

func overlaps(set setutil.Set, p netip.Prefix) bool {
	return set.Contains(p.Addr()) || !p.IsSingleIP() && set.Overlaps(setutil.Of(p))
}

// count is a number of addresses, low word first. A float would lose a host beside a
// /64, and a big.Int would allocate at each change.
type count [3]uint64

// add adds the size of p, or with a negative sign takes it away.
func (c *count) add(p netip.Prefix, sign int) {
	var (
		size  count
		carry uint64
	)
	hostBits := p.Addr().BitLen() - p.Bits()
	size[hostBits/64] = 1 << (hostBits % 64)
	for i := range c {
		if sign > 0 {
			c[i], carry = bits.Add64(c[i], size[i], carry)
		} else {
			c[i], carry = bits.Sub64(c[i], size[i], carry)
		}
	}
}

func (c count) float() float64 { return float64(c[0]) + float64(c[1])*0x1p64 + float64(c[2])*0x1p128 }

// limits are those of a Config.
type limits struct{ removed, added, floor float64 }

func (l limits) excessRemoved(d distance) string {
	return l.over("removes", d.removed, d.from, l.removed)
}
func (l limits) excessAdded(d distance) string { return l.over("adds", d.added, d.from, l.added) }

// over says how an amount is over its limit, or returns "".
func (l limits) over(verb string, a amount, from setutil.Set, share float64) string {
	if share == 0 {
		return ""
	}
	check := func(what string, n float64, total func() *big.Int) string {
		if n <= l.floor {
			return ""
		}
		// Dividing keeps 29 of 100 within 0.29, which 0.29 × 100 would not.
		of, _ := total().Float64()
		if n/of <= share {
			return ""
		}
		return fmt.Sprintf("%s %s %s where there were %s, and the limit is %.6g%%", verb, number(n), what, number(of), 100*share)
	}
	return cmp.Or(
		check("IPv4 addresses", a.ipv4.float(), from.IPv4().AddrCount),
		check("IPv6 addresses", a.ipv6.float(), from.IPv6().AddrCount),
		check("CIDRs", float64(a.cidrs), func() *big.Int { return big.NewInt(int64(from.Len())) }))
}

func number(n float64) string {
	if n > math.MaxUint32+1 {
		return fmt.Sprintf("%.3g", n)
	}
	return fmt.Sprintf("%.0f", n)
}
