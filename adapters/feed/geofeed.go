package feed

import (
	"net/netip"
	"strings"

	"github.com/cidrwatch/cidrwatch/setutil"
)

// decodeGeofeed decodes the rows of RFC 8805: prefix,country,region,city,postal.
// Where prefixes nest, the longest one gives an address its place.
func (d Decoder) decodeGeofeed(t table) (list, error) {
	c, selected := d.newCollector(), d.newSelection()
	var wanted []bool // for each of c.prefixes
	err := t.scanData(func(r row) bool {
		want := selected.wants(label{"countries", geofeedCell(r, 1)}, label{"regions", geofeedCell(r, 2)})
		c.addCell(r.line, r.cell(0))
		for len(wanted) < len(c.prefixes) {
			wanted = append(wanted, want)
		}
		return !c.done
	})
	if err != nil {
		return list{}, err
	}
	if len(d.Select) == 0 || c.err() != nil {
		return c.finish(version{})
	}
	if err := selected.check("geofeed"); err != nil {
		return list{}, err
	}

	var byLength [129]struct{ in, out []netip.Prefix }
	for i, p := range c.prefixes {
		if layer := &byLength[p.Bits()]; wanted[i] {
			layer.in = append(layer.in, p)
		} else {
			layer.out = append(layer.out, p)
		}
	}
	var set setutil.Set
	for _, layer := range byLength {
		if layer.in != nil || layer.out != nil {
			set = set.Subtract(setutil.Of(layer.out...)).Union(setutil.Of(layer.in...))
		}
	}
	return list{set: set}, nil
}

// geofeedCell returns a cell without the comment that may end its line.
func geofeedCell(r row, column int) string {
	for i := range column {
		if strings.Contains(r.cell(i), "#") {
			return ""
		}
	}
	cell, _, _ := strings.Cut(r.cell(column), "#")
	return trim(cell)
}

// isCountry reports whether s is two letters or, as a geofeed may have, empty.
func isCountry(s string) bool {
	return s == "" || len(s) == 2 && isLetter(s[0]) && isLetter(s[1])
}
