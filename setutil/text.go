package setutil

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/juju/collections/set"
	"github.com/juju/errors"
)

// Strings returns the CIDRs of [Set.Prefixes] as text.
func (s Set) Strings() []string {
	out := make([]string, 0, s.Len())
	var buf [maxLine]byte
	for cidr := range s.v4.cidrs {
		out = append(out, string(appendCIDR(buf[:0], cidr)))
	}
	for cidr := range s.v6.cidrs {
		out = append(out, string(appendCIDR(buf[:0], cidr)))
	}
	return out
}

// String returns the CIDRs of [Set.Prefixes], separated by commas.
func (s Set) String() string { return strings.Join(s.Strings(), ",") }

// Set adds the entries of a list, as [Read] takes them, to the variable s. It
// makes *Set a [flag.Value] for a flag that may be repeated. For a flag that
// replaces its default, use [flag.TextVar].
func (s *Set) Set(list string) error {
	more, err := Read(strings.NewReader(list))
	if err != nil {
		return err
	}
	*s = s.Union(more)
	return nil
}

// StringSet returns the CIDRs of [Set.Prefixes] as a set of strings.
func (s Set) StringSet() set.Strings { return set.NewStrings(s.Strings()...) }

// ParseStringSet is like [Parse], for a set of strings.
func ParseStringSet(entries set.Strings) (Set, error) { return Parse(entries.SortedValues()...) }

// WriteTo writes the CIDRs of [Set.Prefixes] to w, each on a line. It buffers
// for itself.
func (s Set) WriteTo(w io.Writer) (int64, error) {
	out := lineWriter{w: w, buf: make([]byte, 0, min(s.Len(), 1024)*maxLine)}
	writeLines(&out, s.v4)
	writeLines(&out, s.v6)
	out.flush()
	return out.written, out.err
}

// AppendText appends what [Set.WriteTo] writes. It never fails.
func (s Set) AppendText(b []byte) ([]byte, error) {
	b = slices.Grow(b, s.Len()*len("255.255.255.255/32\n"))
	for cidr := range s.v4.cidrs {
		b = append(appendCIDR(b, cidr), '\n')
	}
	for cidr := range s.v6.cidrs {
		b = append(appendCIDR(b, cidr), '\n')
	}
	return b, nil
}

// MarshalText returns what [Set.WriteTo] writes. It never fails.
func (s Set) MarshalText() ([]byte, error) { return s.AppendText([]byte{}) }

// UnmarshalText replaces s with a list as [Read] takes it. On an error s stays
// as it was.
func (s *Set) UnmarshalText(text []byte) error { return s.replace(Read(bytes.NewReader(text))) }

// MarshalJSON returns [Set.Strings] as an array, which is [] for the empty set.
func (s Set) MarshalJSON() ([]byte, error) { return json.Marshal(s.Strings()) }

// UnmarshalJSON replaces s with an array of the entries that [Parse] takes. On
// an error, or null, s stays as it was.
func (s *Set) UnmarshalJSON(data []byte) error {
	var entries []string
	if err := json.Unmarshal(data, &entries); err != nil {
		return errors.WithType(fmt.Errorf("a set of addresses must be an array of strings: %w", err), errors.NotValid)
	}
	if entries == nil {
		return nil
	}
	return s.replace(Parse(entries...))
}

func (s *Set) replace(with Set, err error) error {
	if err == nil {
		*s = with
	}
	return err
}

const maxLine = len("ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff/128\n")

// lineWriter is a buffer that keeps the first error.
type lineWriter struct {
	w       io.Writer
	buf     []byte
	written int64
	err     error
}

func writeLines[H half](out *lineWriter, t *tree[H]) {
	for cidr := range t.cidrs {
		if cap(out.buf)-len(out.buf) < maxLine {
			if out.flush(); out.err != nil {
				return
			}
		}
		out.buf = append(appendCIDR(out.buf, cidr), '\n')
	}
}

func (out *lineWriter) flush() {
	if out.err == nil && len(out.buf) > 0 {
		var n int
		n, out.err = out.w.Write(out.buf)
		out.written += int64(n)
		out.buf = out.buf[:0]
	}
}

// appendCIDR is [netip.Prefix.AppendTo], but quicker for IPv4: it copies each
// number from a table, where counting digits would mispredict branches.
func appendCIDR[H half](b []byte, cidr span[H]) []byte {
	if addrBits[H]() == 128 {
		return cidr.prefix().AppendTo(b)
	}
	a, length := cidr.first, 32-cidr.first.xor(cidr.last).bitLen()
	b = appendDecimal(b, byte(a.hi>>8))
	b = appendDecimal(b, byte(a.hi))
	b = appendDecimal(b, byte(a.lo>>8))
	b = appendDecimal(b, byte(a.lo))
	b[len(b)-1] = '/'
	b = appendDecimal(b, byte(length))
	return b[:len(b)-1]
}

// appendDecimal appends n and a dot.
func appendDecimal(b []byte, n byte) []byte {
	return binary.LittleEndian.AppendUint32(b, decimals[n].text)[:len(b)+int(decimals[n].len)]
}

var decimals = func() (table [256]struct{ text, len uint32 }) {
	for n := range table {
		var text [4]byte
		table[n].len = uint32(copy(text[:], strconv.Itoa(n)+"."))
		table[n].text = binary.LittleEndian.Uint32(text[:])
	}
	return table
}()
