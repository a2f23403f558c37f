package dnsview

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/juju/errors"
)

// DefaultZone is the zone that is meant where none is given.
const DefaultZone = "local"

const (
	keyPrefix     = "dns/"
	maxNameBytes  = 253
	maxLabelBytes = 63
	maxTextBytes  = 16 << 10
)

// Type is the type of a record.
type Type string

// The types of record.
const (
	A    Type = "A"
	AAAA Type = "AAAA"
	TXT  Type = "TXT"
)

// Record is all the values of one type that a name has.
type Record struct {
	// Name is the whole name, such as "web.local". Its labels have ASCII letters,
	// digits, hyphens and underscores. Case and a final dot do not count, and a
	// [Snapshot] gives it in lower case, with no final dot.
	Name string

	Type Type

	// Values are addresses, or for TXT, texts of up to 16 KiB with no newline. A
	// Snapshot gives them in order, with no duplicates.
	Values []string
}

// fold returns the one spelling of a name. It lowers only ASCII, as DNS does.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			r += 'a' - 'A'
		}
		return r
	}, strings.TrimSuffix(name, "."))
}

// checkName checks a name that has been folded.
func checkName(name string) error {
	if len(name) > maxNameBytes {
		return invalid("%.40q has %d bytes, and a name may have %d", name, len(name), maxNameBytes)
	}
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > maxLabelBytes || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			return invalid("%q is not a name: a label has 1 to %d letters, digits, hyphens and underscores", name, maxLabelBytes)
		}
	}
	return nil
}

func inZone(name, zone string) bool {
	before, ok := strings.CutSuffix(name, zone)
	return ok && (before == "" || strings.HasSuffix(before, "."))
}

// A place is what a key says: where a record is.
type place struct {
	zone, name string
	typ        Type
}

func newPlace(zone string, typ Type, name string) (place, error) {
	p := place{zone: fold(zone), name: fold(name), typ: Type(strings.ToUpper(string(typ)))}
	if err := checkName(p.zone); err != nil {
		return place{}, fmt.Errorf("zone: %w", err)
	}
	if err := checkName(p.name); err != nil {
		return place{}, err
	}
	if !inZone(p.name, p.zone) {
		return place{}, invalid("%q is outside the zone %q", p.name, p.zone)
	}
	if p.typ != A && p.typ != AAAA && p.typ != TXT {
		return place{}, invalid("%s: the type %.20q is not A, AAAA or TXT", p.name, typ)
	}
	return p, nil
}

func (p place) key() string { return keyPrefix + p.zone + "/" + string(p.typ) + "/" + p.name }

// parseKey accepts one spelling for each record, or a changeset could not remove
// it.
func parseKey(key string) (place, error) {
	parts := strings.SplitN(key, "/", 5)
	if len(parts) != 4 {
		return place{}, invalid("the key is not dns/ZONE/TYPE/NAME")
	}
	p, err := newPlace(parts[1], Type(parts[2]), parts[3])
	if err == nil && p.key() != key {
		return place{}, invalid("the key must be spelled %s", p.key())
	}
	return p, err
}

// parseValues returns the good values, canonical and in order, and an error for
// the first of the others. For A and AAAA it also returns them as addresses.
func parseValues(typ Type, values []string) (good []string, addrs []netip.Addr, first error) {
	for i, value := range values {
		var problem string
		addr, err := netip.ParseAddr(value)
		switch addr = addr.Unmap(); {
		case typ == TXT && strings.Contains(value, "\n"):
			problem = "has a newline"
		case typ == TXT && len(value) > maxTextBytes:
			problem = fmt.Sprintf("has %d bytes, and may have %d", len(value), maxTextBytes)
		case typ == TXT:
			good = append(good, value)
		case typ == A && !addr.Is4():
			problem = "is not an IPv4 address"
		case typ == AAAA && !addr.Is6():
			problem = "is not an IPv6 address"
		case err == nil && strings.Contains(value, "%"):
			problem = "has a zone"
		default:
			addrs = append(addrs, addr)
		}
		if problem != "" && first == nil {
			first = invalid("value %d (%.60q) %s", i, value, problem)
		}
	}
	slices.Sort(good)
	slices.SortFunc(addrs, netip.Addr.Compare)
	good, addrs = slices.Compact(good), slices.Compact(addrs)
	for _, addr := range addrs {
		good = append(good, addr.String())
	}
	return good, addrs, first
}

// invalid returns an error of kind NotValid that has just the given text.
func invalid(format string, args ...any) error {
	return errors.WithType(fmt.Errorf(format, args...), errors.NotValid)
}
