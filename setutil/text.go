package setutil

import "strings"

// Strings returns the CIDRs of [Set.Prefixes] as text.
func (s Set) Strings() []string {
	out := make([]string, 0, s.Len())
	for p := range s.All() {
		out = append(out, p.String())
	}
	return out
}

// String returns the CIDRs of [Set.Prefixes], separated by commas.
func (s Set) String() string { return strings.Join(s.Strings(), ",") }
