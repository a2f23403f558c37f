package feed

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A survey is what one pass over a table's data has found.
type survey struct {
	columns  []column
	rows     int
	ragged   bool // the rows differ in width
	geofeed  bool // each row has a country code, or nothing, in its second cell
	withText int  // columns that are not empty throughout
}

type column struct {
	filled    int  // cells that are not empty
	addresses int  // cells that hold addresses and nothing else
	lengths   int  // cells that could be a prefix length
	mentions  bool // some cell has an address among other words, or part of one
}

func (t table) survey(maxRows int) (survey, error) {
	if t.rows > maxRows {
		return survey{}, tooLargef("more than %d rows", maxRows)
	}
	s := survey{geofeed: true}
	err := t.scanData(func(r row) bool {
		s.rows++
		s.ragged = s.ragged || len(r.cells) != len(t.first.cells)
		s.geofeed = s.geofeed && isCountry(geofeedCell(r, 1))
		if extra := len(r.cells) - len(s.columns); extra > 0 {
			s.columns = append(s.columns, make([]column, extra)...)
		}
		for i, cell := range r.cells {
			col := &s.columns[i]
			if cell == "" {
				continue
			}
			if col.filled++; col.filled == 1 {
				s.withText++
			}
			switch {
			case holdsAddresses(cell):
				col.addresses++
			case isPrefixLength(cell):
				col.lengths++
			default:
				col.mentions = col.mentions || mentionsAddress(cell) || strings.Count(cell, ".") > 1 && strings.Trim(cell, "0123456789.") == ""
			}
		}
		return true
	})
	s.geofeed = s.geofeed && len(s.columns) > 1 && s.columns[0].addresses > 0 && s.columns[1].filled > 0
	return s, err
}

// decodeTable decodes CSV and the like, or returns errNoTable.
func (d Decoder) decodeTable(text []byte) (list, error) {
	t, err := d.findTable(text)
	if err != nil {
		return list{}, err
	}
	s, err := t.survey(d.maxCIDRs())
	if err != nil {
		if len(t.first.cells) == 1 && len(t.above) == 0 {
			return list{}, errNoTable
		}
		return list{}, err
	}
	var holding []int // the columns with addresses
	for i, col := range s.columns {
		if col.addresses > 0 {
			holding = append(holding, i)
		}
	}
	header := t.header(d.Select, holding[0])
	if header.line > 0 {
		t.dataLine = header.line + 1
	}
	chosen, unknown := header.find(d.Select)
	switch {
	case s.geofeed && len(chosen) == 0 && len(holding) == 1 && !t.hidesEntry(0):
		return d.decodeGeofeed(t)
	case len(chosen) == 0 && !t.convinces(s, header, holding):
		return list{}, errNoTable
	case unknown != "":
		return list{}, invalidf("%q matches nothing in this table, which has the columns %s", unknown, header.names(nil))
	case len(chosen) == 0 && len(holding) > 1:
		return list{}, invalidf("several columns hold addresses, so select among them: %s", header.names(holding))
	case len(chosen) == 0:
		chosen = holding
	}

	c := d.newCollector()
	if t.doubtful != nil && len(t.first.cells) > 1 {
		c.refuse(t.doubtfulLine, string(t.doubtful), errors.New(
			"ambiguous: put a space after the # for a comment, or quotes round the first cell for a row"))
	}
	lengths := header.lengthColumn(s, chosen)
	err = t.scanData(func(r row) bool {
		c.addRow(r, t.separator, chosen, holding, lengths)
		if len(header.cells) > 0 && len(r.cells) > len(header.cells) && slices.ContainsFunc(r.cells[len(header.cells):], holdsAddresses) {
			c.refuse(r.line, strings.Join(r.cells, string(t.separator)), errors.New("the row has an address beyond the last column"))
		}
		return !c.done
	})
	if err != nil {
		return list{}, err
	}
	return c.finish(version{})
}

// addRow takes the chosen cells of r. A row may leave them empty only if it has
// its address in another column.
func (c *collector) addRow(r row, separator rune, chosen, holding []int, lengths int) {
	found := false
	for _, i := range chosen {
		switch cell := r.cell(i); {
		case cell == "":
			continue
		case lengths >= 0 && r.cell(lengths) != "" && !strings.Contains(cell, "/") && holdsAddresses(cell):
			c.refuse(r.line, cell, fmt.Errorf(
				"ambiguous: column %d may be its mask or prefix length; write the network in one cell, with a slash", lengths+1))
		default:
			c.addCell(r.line, cell)
		}
		found = true
	}
	for i := 0; i < len(r.cells) && !found; i++ {
		_, isHolding := slices.BinarySearch(holding, i)
		found = isHolding && holdsAddresses(r.cells[i])
	}
	if !found {
		c.refuse(r.line, strings.Join(r.cells, string(separator)), fmt.Errorf("the row has no address in column %d", chosen[0]+1))
	}
}

// convinces reports whether a text that nobody asked a column of is a table,
// and not a plain list with mistakes that would then go unseen.
func (t table) convinces(s survey, header row, holding []int) bool {
	name := header.cell(holding[0])
	switch {
	case isAddressHeading(name):
		return true
	case s.withText == 1:
		return false
	case t.hidesEntry(holding[0]):
		return false
	case name != "" && len(header.cells) > 1:
		return true
	case len(holding) > 1 || s.ragged || slices.ContainsFunc(s.columns, func(c column) bool { return c.mentions }):
		return false
	case !slices.ContainsFunc(s.columns, func(c column) bool { return c.addresses == 0 && c.filled == s.rows }):
		return false // the other words are strays
	}
	// A single row may be a sentence about an address, or an address and a host name.
	return s.rows > 1 || holding[0] == 0 && !slices.ContainsFunc(t.first.cells[1:], isMistypedEntry)
}

// hidesEntry reports whether a row above the data may be data with a bad entry.
func (t table) hidesEntry(column int) bool {
	return slices.ContainsFunc(t.above, func(r row) bool { return isMistypedEntry(r.cell(column)) })
}
