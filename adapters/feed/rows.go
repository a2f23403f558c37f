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
	text      []byte // with LF line ends, and with comments blanked
	separator rune
	maxRows   int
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
	clean, err := cleanLines(text)
	if err != nil {
		return table{}, err
	}
	var best table
	var bestScore []int
	for _, separator := range separators {
		t := table{text: clean, separator: separator, maxRows: d.maxCIDRs()}
		err := t.scan(func(r row) bool {
			if slices.ContainsFunc(r.cells, mentionsAddress) {
				t.first, t.dataLine = r, r.line
				return false
			}
			t.above = append(t.above, r)
			return len(t.above) <= maxTitleRows
		})
		// Any other error comes of the wrong separator, which then finds no row.
		if errors.Is(err, setutil.ErrTooLarge) && len(t.above) > 0 {
			return table{}, err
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
		return table{}, errNoTable
	}
	return best, nil
}

// isEmptyTable reports whether text has no address, and ends with a header.
func (d Decoder) isEmptyTable(text []byte) bool {
	if len(text) > headSize || mentionsAddress(string(text)) {
		return false
	}
	var header row
	for _, line := range lines(text) {
		cells := strings.FieldsFunc(string(line), func(r rune) bool { return strings.ContainsRune(separators+`"`, r) })
		if len(cells) > 0 && !isBlankOrComment(line) {
			header.cells = cells
		}
	}
	if len(d.Select) > 0 {
		_, unknown := header.find(d.Select)
		return unknown == ""
	}
	return slices.ContainsFunc(header.cells, isAddressHeading)
}

// cleanLines makes of text what package csv can read. The lines keep their
// numbers.
func cleanLines(text []byte) ([]byte, error) {
	clean := make([]byte, 0, len(text)+1)
	inQuotes, rowStart, rowLine := false, 0, 0
	for number, line := range lines(text) {
		if err := checkLineLength(number, line); err != nil {
			return nil, err
		}
		if !inQuotes {
			rowStart, rowLine = len(clean), number
		}
		excelHint := number == 1 && bytes.HasPrefix(line, []byte("sep="))
		if inQuotes || !excelHint && !isBlankOrComment(line) {
			clean = append(clean, bytes.TrimRight(line, " ")...)
			inQuotes = inQuotes != (bytes.Count(line, []byte(`"`))%2 == 1)
		}
		if len(clean)-rowStart > maxLine {
			return nil, tooLargef("the row at line %d is longer than %d bytes: is a quote not closed?", rowLine, maxLine)
		}
		clean = append(clean, '\n')
	}
	return clean, nil
}

// scan visits the rows until visit returns false.
func (t table) scan(visit func(row) bool) error {
	reader := csv.NewReader(bytes.NewReader(t.text))
	reader.Comma = t.separator
	reader.FieldsPerRecord = -1
	reader.TrimLeadingSpace = t.separator != '\t'
	for range t.maxRows + 1 {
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
	return tooLargef("more than %d rows", t.maxRows)
}

// scanData is scan without the rows above the data.
func (t table) scanData(visit func(row) bool) error {
	return t.scan(func(r row) bool { return r.line < t.dataLine || visit(r) })
}
