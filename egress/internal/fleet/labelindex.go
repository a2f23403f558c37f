package fleet

import (
	"cmp"
	"encoding/binary"
	"iter"
	"net/netip"
	"slices"
	"strings"

	"github.com/cidrwatch/cidrwatch/internal/compact"
)

// selection finds the groups of a unit and the units of a group, at the cost of the
// candidates and not of the fleet. Units with the same labels, as the copies of one
// application have, are one cohort. A cohort is indexed by each of its labels, and a
// selector by one label that it requires.
type selection struct {
	units      compact.Map[string, place]
	cohorts    compact.Map[string, *cohort] // by key
	labels     compact.Map[labelKey, *label]
	unlabelled []*group // those that have only Where
}

type labelKey struct{ key, value string }

// label is kept while a unit has it or a selector requires it.
type label struct {
	labelKey
	cohorts   []*cohort
	selectors []*group // those that are indexed by it
	required  int      // by how many selectors
}

// cohort is the units that have one set of labels.
type cohort struct {
	key       string
	labels    map[string]string
	postings  []posting
	units     []cohortUnit
	selectors []*group // those whose labels it has
	listed    int      // counts its units while a listing is taken in
}

// posting is a cohort's place in the list of one label.
type posting struct {
	label *label
	at    int
}

// cohortUnit is a unit less its labels, which the cohort keeps once for all.
type cohortUnit struct {
	name, machine string
	addresses     []netip.Addr
}

// place is where a unit is kept.
type place struct {
	cohort *cohort
	at     int
}

func (c *cohort) unit(u cohortUnit) Unit {
	return Unit{Machine: u.machine, Addresses: u.addresses, Labels: c.labels}
}

func (p place) unit() Unit { return p.cohort.unit(p.cohort.units[p.at]) }

// unitsOf ranges over those units of the cohorts that pass.
func unitsOf(cohorts []*cohort, pass func(string, Unit) bool) iter.Seq2[string, Unit] {
	return func(yield func(string, Unit) bool) {
		for _, c := range cohorts {
			for _, u := range c.units {
				if unit := c.unit(u); pass(u.name, unit) && !yield(u.name, unit) {
					return
				}
			}
		}
	}
}

func (c *cohort) postingOf(l *label) *posting {
	for i := range c.postings {
		if c.postings[i].label == l {
			return &c.postings[i]
		}
	}
	return nil
}

func (x *selection) label(key, value string) *label {
	l, ok := x.labels.Get(labelKey{key, value})
	if !ok {
		l = &label{labelKey: labelKey{key, value}}
		x.labels.Set(l.labelKey, l)
	}
	return l
}

func (x *selection) release(l *label) {
	if len(l.cohorts) == 0 && l.required == 0 {
		x.labels.Delete(l.labelKey)
	}
}

// appendKey appends bytes that are the same only for equal labels.
func appendKey(b []byte, labels map[string]string) []byte {
	sorted := make([]labelKey, 0, 8)
	for key, value := range labels {
		sorted = append(sorted, labelKey{key, value})
	}
	slices.SortFunc(sorted, func(a, b labelKey) int { return strings.Compare(a.key, b.key) })
	for _, l := range sorted {
		b = append(binary.AppendUvarint(b, uint64(len(l.key))), l.key...)
		b = append(binary.AppendUvarint(b, uint64(len(l.value))), l.value...)
	}
	return b
}

// cohortOf returns the cohort of the labels, whose key is given. One that is new must be
// given a unit.
func (x *selection) cohortOf(labels map[string]string, key []byte) *cohort {
	if c := compact.AtBytes(&x.cohorts, key); c != nil {
		return c
	}
	c := &cohort{key: string(key), labels: labels, postings: make([]posting, 0, len(labels))}
	x.cohorts.Set(c.key, c)
	for key, value := range labels {
		l := x.label(key, value)
		c.postings, l.cohorts = append(c.postings, posting{l, len(l.cohorts)}), append(l.cohorts, c)
	}
	for _, p := range c.postings {
		for _, s := range p.label.selectors {
			if s.matches(c) {
				c.selectors = append(c.selectors, s)
			}
		}
	}
	return c
}

// set adds or replaces a unit, and returns its cohort.
func (x *selection) set(name string, unit Unit) *cohort {
	c := x.cohortOf(unit.Labels, appendKey(make([]byte, 0, 256), unit.Labels))
	u := cohortUnit{name, unit.Machine, unit.Addresses}
	if p := x.units.At(name); p.cohort == c {
		c.units[p.at] = u
		return c
	}
	x.remove(name)
	x.units.Set(name, place{c, len(c.units)})
	c.units = append(c.units, u)
	return c
}

// remove takes away a unit, if it is there. A cohort goes with its last unit.
func (x *selection) remove(name string) {
	p, ok := x.units.Get(name)
	if !ok {
		return
	}
	c := p.cohort
	x.units.Set(c.units[len(c.units)-1].name, p)
	x.units.Delete(name)
	if c.units = compact.RemoveAt(c.units, p.at); len(c.units) > 0 {
		return
	}
	for _, p := range c.postings {
		l := p.label
		l.cohorts[len(l.cohorts)-1].postingOf(l).at = p.at
		l.cohorts = compact.RemoveAt(l.cohorts, p.at)
		x.release(l)
	}
	x.cohorts.Delete(c.key)
}

// selector is the part of a group that chooses its units.
type selector struct {
	requires []*label
	index    *[]*group // the list that it is in, if it can have units
	at       int

	// Where is asked once for each version of a unit.
	where  func(string, Unit) bool
	passed compact.Map[string, struct{}] // by name
}

// admit reports whether the group takes a unit that has its labels.
func (s *selector) admit(name string, unit Unit) bool {
	return s.where == nil || s.where(name, unit) && s.passed.Set(name, struct{}{})
}

// dismiss undoes admit, and reports what that did.
func (s *selector) dismiss(name string) bool { return s.where == nil || s.passed.Delete(name) }

func (s *selector) has(name string, _ Unit) bool { return s.where == nil || s.passed.Has(name) }

func (s *selector) matches(c *cohort) bool {
	return !slices.ContainsFunc(s.requires, func(l *label) bool { return c.postingOf(l) == nil })
}

// groupsOf ranges over the groups whose labels the cohort has.
func (x *selection) groupsOf(c *cohort) iter.Seq[*group] {
	return func(yield func(*group) bool) {
		for _, list := range [...][]*group{c.selectors, x.unlabelled} {
			for _, s := range list {
				if !yield(s) {
					return
				}
			}
		}
	}
}

// cohortsOf returns the cohorts that have the selector's labels.
func (x *selection) cohortsOf(s *group) (found []*cohort) {
	if len(s.requires) > 0 {
		for _, c := range slices.MinFunc(s.requires, func(a, b *label) int { return cmp.Compare(len(a.cohorts), len(b.cohorts)) }).cohorts {
			if s.matches(c) {
				found = append(found, c)
			}
		}
	} else if s.where != nil {
		found = slices.Collect(x.cohorts.Values())
	}
	return found
}

// define gives an empty selector the group's labels. Define all the selectors of one
// event before indexing any, so that the labels which they share are known.
func (x *selection) define(s *group, labels map[string]string) {
	s.requires = make([]*label, 0, len(labels))
	for key, value := range labels {
		l := x.label(key, value)
		l.required++
		s.requires = append(s.requires, l)
	}
}

// index lists the selector under its rarest label: the one that the fewest selectors
// require, and of those the one that the fewest cohorts have. A new cohort is tested
// against every selector under each of its labels, so that keeps those lists short however
// the fleet changes. It returns the selector's cohorts.
func (x *selection) index(s *group) []*cohort {
	cohorts := x.cohortsOf(s)
	switch {
	case len(s.requires) > 0:
		s.index = &slices.MinFunc(s.requires, func(a, b *label) int {
			return cmp.Or(cmp.Compare(a.required, b.required), cmp.Compare(len(a.cohorts), len(b.cohorts)))
		}).selectors
		for _, c := range cohorts {
			c.selectors = append(c.selectors, s)
		}
	case s.where != nil:
		s.index = &x.unlabelled
	default:
		return nil
	}
	s.at, *s.index = len(*s.index), append(*s.index, s)
	return cohorts
}

// undefine undoes define and index, given the selector's cohorts.
func (x *selection) undefine(s *group, cohorts []*cohort) {
	if list := s.index; list != nil {
		(*list)[len(*list)-1].at = s.at
		*list = compact.RemoveAt(*list, s.at)
	}
	for _, c := range cohorts {
		if i := slices.Index(c.selectors, s); i >= 0 {
			c.selectors = compact.RemoveAt(c.selectors, i)
		}
	}
	for _, l := range s.requires {
		l.required--
		x.release(l)
	}
	s.selector = selector{}
}
