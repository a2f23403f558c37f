package feed

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A label is a name by which entries can be selected.
type label struct {
	kind string // in the plural, as in "regions"
	name string
}

// A selection decides which entries of a feed are wanted, and remembers their
// labels so that it can say what exists.
type selection struct {
	selectors []selector
	seen      map[label]struct{}
}

// A selector matches the entries that have all of its names.
type selector struct {
	text    string
	names   []string
	matched bool
}

func (d Decoder) newSelection() *selection {
	s := &selection{seen: make(map[label]struct{})}
	for _, text := range d.Select {
		names := strings.Split(text, "+")
		for i := range names {
			names[i] = trim(names[i])
		}
		s.selectors = append(s.selectors, selector{text: text, names: names})
	}
	return s
}

// wants reports whether the entries with these labels are selected.
func (s *selection) wants(labels ...label) bool {
	const maxSeen = 1 << 16
	if len(s.selectors) == 0 {
		return true
	}
	for _, l := range labels {
		if l.name != "" && len(s.seen) < maxSeen {
			s.seen[l] = struct{}{}
		}
	}
	lacks := func(name string) bool {
		return name == "" || !slices.ContainsFunc(labels, func(l label) bool { return strings.EqualFold(l.name, name) })
	}
	wanted := false
	for i := range s.selectors {
		if !slices.ContainsFunc(s.selectors[i].names, lacks) {
			s.selectors[i].matched, wanted = true, true
		}
	}
	return wanted
}

// check returns an error if a selector has matched nothing.
func (s *selection) check(format string) error {
	for _, sel := range s.selectors {
		if sel.matched {
			continue
		}
		byKind := make(map[string][]string)
		for l := range s.seen {
			byKind[l.kind] = append(byKind[l.kind], l.name)
		}
		var exists []string
		for _, kind := range slices.Sorted(maps.Keys(byKind)) {
			exists = append(exists, kind+": "+listNames(byKind[kind], sel.text))
		}
		if exists == nil {
			exists = []string{"no parts to select"}
		}
		return invalidf("%q matches nothing in this %s, which has %s", sel.text, format, strings.Join(exists, "; "))
	}
	return nil
}

// listNames lists names for a message. Where there are too many, it prefers
// those that contain what was wanted, and then those with the fewest dots.
func listNames(names []string, wanted string) string {
	const most = 120
	more := ""
	if len(names) > most {
		rank := func(name string) int {
			if wanted != "" && strings.Contains(strings.ToLower(name), strings.ToLower(wanted)) {
				return -1
			}
			return strings.Count(name, ".")
		}
		ranks := make(map[string]int, len(names))
		for _, name := range names {
			ranks[name] = rank(name)
		}
		slices.SortFunc(names, func(a, b string) int { return cmp.Or(ranks[a]-ranks[b], strings.Compare(a, b)) })
		names, more = names[:most], fmt.Sprintf(" and %d more", len(names)-most)
	}
	shown := make([]string, len(names))
	for i, name := range slices.Sorted(slices.Values(names)) {
		// A feed's names are quoted unless they are harmless in a log.
		if shown[i] = fmt.Sprintf("%.80q", name); shown[i] == `"`+name+`"` && name != "" {
			shown[i] = name
		}
	}
	return strings.Join(shown, ", ") + more
}
