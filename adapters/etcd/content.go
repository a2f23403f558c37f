package etcd

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"github.com/cidrwatch/cidrwatch/setutil"
)

// rawRow is a row of a policy whose value is still JSON.
type rawRow struct {
	value     string // empty only in the zero rawRow, which stands for no row
	addresses setutil.Set
}

func (r rawRow) equal(other rawRow) bool {
	return r.value == other.value && r.addresses.Equal(other.addresses)
}

// content is the rows of one revision of a policy. It is immutable, and the zero value
// has no rows.
type content struct {
	rows  rowMap[rawRow]
	sum   checksum
	cidrs int
	size  int // roughly, in bytes as stored
}

// checksum is the sum of a hash of each row's value and of each of its CIDRs, so that a
// change to it costs only what changed. Whatever way a reader came by some content, an
// equal checksum says that it is what was published.
type checksum uint64

func (c checksum) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%016x", uint64(c)), nil }

func (c *checksum) UnmarshalText(text []byte) error {
	n, err := strconv.ParseUint(string(text), 16, 64)
	*c = checksum(n)
	return err
}

// count adds a row's value and CIDRs to the totals or, with a sign of -1, takes them out.
func (c *content) count(sign int, name, value string, cidrs []netip.Prefix) {
	lead := append(append(make([]byte, 0, len(name)+64), name...), 0)
	add := func(text []byte) {
		hash := sha256.Sum256(text)
		c.sum += checksum(sign) * checksum(binary.BigEndian.Uint64(hash[:]))
	}
	if value != "" {
		add(append(lead, value...))
		c.size += sign * (len(name) + len(value) + 24)
	}
	for _, cidr := range cidrs {
		text := cidr.AppendTo(lead)
		add(text)
		c.size += sign * (len(text) - len(lead) + 3)
	}
	c.cidrs += sign * len(cidrs)
}

// with returns c with some rows set, and then some removed.
func (c *content) with(changed map[string]rawRow, removed []string) *content {
	next := *c
	next.rows = c.rows.with(changed, removed)
	recount := func(name string) {
		before, _ := c.rows.get(name)
		after, _ := next.rows.get(name)
		added, dropped := after.addresses.DiffFrom(before.addresses)
		if before.value == after.value {
			before.value, after.value = "", "" // they would cancel out
		}
		next.count(-1, name, before.value, dropped)
		next.count(+1, name, after.value, added)
	}
	for name := range changed {
		recount(name)
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(removed))) {
		if _, counted := changed[name]; !counted {
			recount(name)
		}
	}
	return &next
}

// change is the stored difference between two revisions. A snapshot is a change from no rows.
type change struct {
	Rows   map[string]rowChange `json:"rows,omitempty"`
	Delete []string             `json:"delete,omitempty"`
}

type rowChange struct {
	Value  json.RawMessage `json:"value,omitempty"` // if the row is new, or has a new one
	Remove []netip.Prefix  `json:"remove,omitempty"`
	Add    []netip.Prefix  `json:"add,omitempty"`
}

func (c *content) changeFrom(old *content) change {
	changed, removed := c.rows.diffFrom(&old.rows, rawRow.equal)
	slices.Sort(removed)
	result := change{Rows: make(map[string]rowChange, len(changed)), Delete: removed}
	for name, after := range changed {
		before, _ := old.rows.get(name)
		var row rowChange
		if after.value != before.value {
			row.Value = json.RawMessage(after.value)
		}
		row.Add, row.Remove = after.addresses.DiffFrom(before.addresses)
		result.Rows[name] = row
	}
	return result
}

// apply returns c after a change. Only the checksum says whether the change was meant for c.
func (c *content) apply(ch change) *content {
	changed := make(map[string]rawRow, len(ch.Rows))
	for name, edit := range ch.Rows {
		row, _ := c.rows.get(name)
		if edit.Value != nil {
			row.value = string(edit.Value)
		}
		row.addresses = row.addresses.Subtract(setutil.Of(edit.Remove...)).Union(setutil.Of(edit.Add...))
		changed[name] = row
	}
	return c.with(changed, ch.Delete)
}
