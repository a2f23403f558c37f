package dnsview

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cidrwatch/cidrwatch/watcher"
)

// Changeset removes and creates records of one zone, all at once.
type Changeset struct {
	// Zone is [DefaultZone] if it is empty.
	Zone string

	// Remove holds the records to remove, of which only Name and Type count. One
	// that does not exist is no error.
	Remove []Record

	// Create holds the records to create. Each replaces the one with its name and
	// type, whether or not that is in Remove.
	Create []Record
}

// Delta returns the changeset as a batch of keys, for a member's Apply. Its
// Changed field also serves as the Keys of an announcement, for records that go
// with their member.
//
// It refuses the whole changeset, with an error of kind errors.NotValid, for a
// name outside the zone, a record that is twice in one list, or a bad name, type
// or value.
func (c Changeset) Delta() (watcher.Delta[string, string], error) {
	var none watcher.Delta[string, string]
	created, err := c.places("Create", c.Create)
	if err != nil {
		return none, err
	}
	removed, err := c.places("Remove", c.Remove)
	if err != nil {
		return none, err
	}

	d := watcher.Delta[string, string]{Changed: make(map[string]string, len(created))}
	for i, p := range created {
		values, _, err := parseValues(p.typ, c.Create[i].Values)
		if err == nil && len(values) == 0 {
			err = invalid("it has no value")
		}
		if err != nil {
			return none, fmt.Errorf("changeset: Create[%d]: %s %s: %w", i, p.name, p.typ, err)
		}
		d.Changed[p.key()] = strings.Join(values, "\n")
	}
	for _, p := range removed {
		if _, replaced := d.Changed[p.key()]; !replaced {
			d.Removed = append(d.Removed, p.key())
		}
	}
	slices.Sort(d.Removed)
	return d, nil
}

// places returns the place of each record in one of the lists.
func (c Changeset) places(list string, records []Record) ([]place, error) {
	places := make([]place, len(records))
	indexes := make(map[place]int, len(records))
	for i, r := range records {
		p, err := newPlace(cmp.Or(c.Zone, DefaultZone), r.Type, r.Name)
		if earlier, ok := indexes[p]; ok {
			err = invalid("%s %s is a duplicate of %s[%d]", p.name, p.typ, list, earlier)
		}
		if err != nil {
			return nil, fmt.Errorf("changeset: %s[%d]: %w", list, i, err)
		}
		places[i], indexes[p] = p, i
	}
	return places, nil
}
