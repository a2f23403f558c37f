package feed

import (
	"bytes"
	"encoding/csv"
	"io"
	"slices"
	"strings"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/setutil"
)

// errNoTable says that a text is better explained as another format.
const errNoTable = errors.ConstError("not a table")

const separators = "\t;,|"

// maxTitleRows is how many rows may stand above a table's data.
const maxTitleRows = 100

// A table is CSV or the like, in which the start of the data has been found.
type table struct {
	sheet
	separator rune
	above     []row // the titles and the header, none of which mentions an address
	first     row   // the first that holds one
	dataLine  int   // where the data starts
}

// A row has its cells trimmed, and at least one that is not empty.
type row struct {
	line  int
	cells []string
}

func (r row) cell(column int) string {
	if column < len(r.cells) {
		return r.cells[column]
	}
	return ""
}

func (r row) filled() int {
	n := 0
	for _, cell := range r.cells {
		if cell != "" {
			n++
		}
	}
	return n
}

// findTable picks the separator by the first row with an address, which should
// be as wide as the row above it and have its addresses in cells of their own.
func (d Decoder) findTable(text []byte) (table, error) {
	clean, err := newSheet(text)
	if err != nil {
		return table{}, err
	}
	var best table
	var bestScore []int
	whyNot := error(errNoTable)
	for _, separator := range separators {
		t := table{sheet: clean, separator: separator}
		err := t.scan(func(r row) bool {
			if slices.ContainsFunc(r.cells, mentionsAddress) {
				t.first, t.dataLine = r, r.line
				return false
			}
			t.above = append(t.above, r)
			return len(t.above) <= maxTitleRows
		})
		// An error comes of the wrong separator, unless it follows a header.
		if n := len(t.above); n > 0 && errors.Is(err, setutil.ErrTooLarge) {
			return table{}, err
		} else if n > 0 && err != nil && slices.ContainsFunc(t.above[n-1].cells, isAddressHeading) {
			whyNot = err
		}
		addresses, fitsHeader := 0, 0
		for _, cell := range t.first.cells {
			if holdsAddresses(cell) {
				addresses += countAddresses(cell)
			}
		}
		if n := len(t.above); n > 0 && len(t.above[n-1].cells) == len(t.first.cells) && len(t.first.cells) > 1 {
			fitsHeader = 1
		}
		score := []int{min(addresses, 1), fitsHeader, addresses, len(t.first.cells)}
		if addresses > 0 && slices.Compare(score, bestScore) > 0 {
			best, bestScore = t, score
		}
	}
	if bestScore == nil {
		return table{}, whyNot
	}
	return best, nil
}

// isEmptyTable reports whether text has no address outside comments, and ends
// with a header.
func (d Decoder) isEmptyTable(text []byte) bool {
	if len(text) > maxLine {
		return false
	}
	clean, err := newSheet(text)
	if err != nil || clean.doubtful != nil || mentionsAddress(string(clean.text)) {
		return false
	}
	var header row
	for _, line := range lines(clean.text) {
		cells := strings.FieldsFunc(string(line), func(r rune) bool { return strings.ContainsRune(separators+`"`, r) })
		if len(cells) > 0 {
			header.cells = cells
		}
	}
	if len(d.Select) > 0 {
		_, unknown := header.find(d.Select)
		return unknown == ""
	}
	return slices.ContainsFunc(header.cells, isAddressHeading)
}

// scan visits the rows until visit returns false.
func (t table) scan(visit func(row) bool) error {
	reader := csv.NewReader(bytes.NewReader(t.text))
	reader.Comma = t.separator
	reader.FieldsPerRecord = -1
	reader.TrimLeadingSpace = t.separator != '\t'
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return invalidf("bad CSV: %w", err)
		}
		line, _ := reader.FieldPos(0)
		if len(cells) > maxColumns {
			return tooLargef("line %d has more than %d columns", line, maxColumns)
		}
		empty := true
		for i := range cells {
			cells[i] = trim(cells[i])
			empty = empty && cells[i] == ""
		}
		if !empty && !visit(row{line, cells}) {
			return nil
		}
	}
}

// scanData is scan without the rows above the data.
func (t table) scanData(visit func(row) bool) error {
	return t.scan(func(r row) bool { return r.line < t.dataLine || visit(r) })
}
