package feed

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// header returns the nearest row above the first address that has a wanted name,
// or else a usual name over the addresses. Failing those it is the first that
// is too full for a title. The rows after it are data.
func (t table) header(wanted []string, addresses int) row {
	for _, r := range slices.Backward(t.above) {
		if chosen, _ := r.find(wanted); len(chosen) > 0 {
			return r
		}
	}
	for _, r := range slices.Backward(t.above) {
		if isAddressHeading(r.cell(addresses)) {
			return r
		}
	}
	for _, r := range t.above {
		if r.cell(addresses) != "" && r.filled() >= t.first.filled() {
			return r
		}
	}
	return row{}
}

// find returns the columns that have the given names, and a name that none has.
func (r row) find(names []string) (columns []int, unknown string) {
	for _, name := range names {
		before, want := len(columns), strings.Join(headingWords(name), "")
		for i, cell := range r.cells {
			if cell == trim(name) || want != "" && strings.Join(headingWords(cell), "") == want {
				columns = append(columns, i)
			}
		}
		if len(columns) == before {
			unknown = name
		}
	}
	return columns, unknown
}

// names lists the given columns of a header, or all of them for nil.
func (r row) names(columns []int) string {
	if len(r.cells) == 0 {
		return "without names: add a header"
	}
	if columns == nil {
		return listNames(slices.Clone(r.cells), "")
	}
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = cmp.Or(r.cell(column), "column "+strconv.Itoa(column+1)+" (no name)")
	}
	return listNames(names, "")
}

// lengthColumn returns a column that may hold the masks or prefix lengths of
// the chosen ones, or -1.
func (r row) lengthColumn(s survey, chosen []int) int {
	for i, col := range s.columns {
		name := strings.Join(headingWords(r.cell(i)), "")
		named := slices.ContainsFunc([]string{"mask", "len", "bits", "prefix", "cidr", "size", "subnet"},
			func(word string) bool { return strings.Contains(name, word) })
		switch {
		case col.filled == 0:
		case col.addresses == col.filled && strings.Contains(name, "mask"):
			return i
		case col.lengths == col.filled && (named || name == "" && i == chosen[0]+1):
			return i
		}
	}
	return -1
}

func isPrefixLength(cell string) bool {
	cell = strings.TrimPrefix(cell, "/")
	return len(cell) <= 3 && isNumber(cell) && (len(cell) < 3 || cell <= "128")
}

// isMistypedEntry reports whether cell is shaped like a host name or like part
// of an address.
func isMistypedEntry(cell string) bool {
	return strings.ContainsAny(strings.Trim(cell, ".:"), ".:") && !strings.ContainsFunc(cell, isSpace)
}

func headingWords(heading string) []string {
	return strings.FieldsFunc(strings.ToLower(heading), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

var addressHeading = lazyPattern(`^(allowed|trusted|public|source|src|egress|office)?` +
	`((ip|v4|v6|cidr|addr|address|prefix|net|network|subnet|range|block)(e?s)?)+$`)

// isAddressHeading reports whether heading is a usual name for a column of
// addresses, such as "CIDR" or "Source IP ranges".
func isAddressHeading(heading string) bool {
	return len(heading) < 64 && !strings.Contains(heading, ".") &&
		addressHeading().MatchString(strings.Join(headingWords(heading), ""))
}
