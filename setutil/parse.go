package setutil

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/setutil/internal/scan"
)

// Parse returns the set that the entries describe. Each string is one entry,
// with or without spaces around it:
//
//	192.0.2.7                  one address
//	2001:db8::/32              a network
//	192.0.2.0/255.255.255.0    a network, by its netmask
//	192.0.2.10 - 192.0.2.20    a range, both ends included
//	::ffff:192.0.2.0/120       192.0.2.0/24: mapped addresses are IPv4
//
// What could mean two things is refused: host bits (192.0.2.77/24), leading
// zeros (192.0.2.010), zones (fe80::1%eth0), short forms (192.0.2) and host
// names. The error holds an [EntryError] for each of the first ten bad entries.
func Parse(entries ...string) (Set, error) {
	return ReadOptions{}.Parse(entries...)
}

// MustParse is like [Parse] but panics on an error. It is for constants and
// tests.
func MustParse(entries ...string) Set {
	s, err := Parse(entries...)
	if err != nil {
		panic(err)
	}
	return s
}

// Parse is like the function [Parse], with o.MaskHostBits applied.
func (o ReadOptions) Parse(entries ...string) (Set, error) {
	list := o.newList()
	return setOfList(&list, list.Parse(entries))
}

func (o ReadOptions) newList() scan.List {
	return scan.List{MaskHostBits: o.MaskHostBits, NewError: func(line int, entry string, cause error) error {
		return &EntryError{Line: line, Entry: entry, Err: cause}
	}}
}

func setOfList(list *scan.List, err error) (Set, error) {
	if err != nil {
		return Set{}, err
	}
	return Set{v4: treeOf(list.V4), v6: dropMapped(treeOf(list.V6))}, nil
}

// An EntryError tells what is wrong with one entry. It is of the kind
// [errors.NotValid].
type EntryError struct {
	Line  int    // counted from 1; 0 for an argument of Parse
	Entry string // as it was written
	Err   error  // the cause
}

// Error gives the line, the entry and the cause. A long entry is shortened.
func (e *EntryError) Error() string {
	const longest = 100
	entry := strconv.Quote(e.Entry[:min(len(e.Entry), longest)])
	if len(e.Entry) > longest {
		entry += "..."
	}
	if e.Line == 0 {
		return fmt.Sprintf("%s: %v", entry, e.Err)
	}
	return fmt.Sprintf("line %d: %s: %v", e.Line, entry, e.Err)
}

// Unwrap returns the cause and the error's kind.
func (e *EntryError) Unwrap() []error {
	return []error{e.Err, errors.NotValid}
}

// DefaultMaxBytes is the size limit of a list, unless another is given.
const DefaultMaxBytes = 64 << 20

// ErrTooLarge is in the chain of the error for input that is past a limit.
const ErrTooLarge errors.ConstError = scan.ErrTooLarge

// ReadOptions adjust how entries and lists are read. The zero value reads as
// [Parse] and [Read] do.
type ReadOptions struct {
	// MaskHostBits takes 192.0.2.77/24 to mean 192.0.2.0/24, where it would be
	// an error. Mind that a /24 that was cut off then reads as a /2.
	MaskHostBits bool

	// MaxBytes is the most that Read accepts. Zero means [DefaultMaxBytes].
	MaxBytes int64
}

// Read returns the set in a plain list, as people save it:
//
//	# Offices
//	192.0.2.0/24, "198.51.100.7"; 2001:DB8::/48
//	203.0.113.10 - 203.0.113.20    // the lab
//
// The entries are those of [Parse], separated by line ends of any kind, commas,
// semicolons or white space, with or without quotes. Comments run from # or //
// to the end of the line, and a line that starts with a semicolon is one too. The
// text is UTF-8, or UTF-16 with a byte order mark. A list with no entries is the
// empty set.
//
// Nothing is skipped or guessed: one bad entry fails the list, and the error
// holds an [EntryError] for the bad entries of the first ten bad lines. Input
// over [DefaultMaxBytes], with a line over 1 MiB, or with more entries or CIDRs
// than an eighth of the size limit (an IPv6 entry counts as four) gives
// [ErrTooLarge].
func Read(r io.Reader) (Set, error) {
	return ReadOptions{}.Read(r)
}

// Read is like the function [Read], with the options applied.
func (o ReadOptions) Read(r io.Reader) (Set, error) {
	list := o.newList()
	return o.read(&list, r)
}

// ReadWithNames is like [ReadOptions.Read], for a list in which host names may
// stand beside the addresses. It resolves nothing. The names come back sorted,
// each once, in lower case and without a final dot.
//
// A name has two or more labels of ASCII letters, digits, hyphens and underscores.
// What could be a mistyped address, such as 192.0.2.010, 192.0.2.xx or 0x7f000001,
// or a stray word, such as "office", is still an error. Towards the limit on
// entries, a name counts as four.
func (o ReadOptions) ReadWithNames(r io.Reader) (Set, []string, error) {
	list := o.newList()
	list.AllowNames = true
	set, err := o.read(&list, r)
	if err != nil {
		return Set{}, nil, err
	}
	slices.Sort(list.Names)
	return set, slices.Compact(list.Names), nil
}

func (o ReadOptions) read(list *scan.List, r io.Reader) (Set, error) {
	limit := cmp.Or(o.MaxBytes, DefaultMaxBytes)
	if limit < 0 {
		return Set{}, errors.NotValidf("negative MaxBytes")
	}
	maxCIDRs := int(min(max(limit/8, 1<<16), math.MaxInt32))
	set, err := setOfList(list, list.Read(r, limit, maxCIDRs))
	if set.Len() > maxCIDRs { // a short range can be 254 CIDRs
		return Set{}, scan.TooMany(maxCIDRs)
	}
	return set, err
}
