package feed

import (
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/setutil"
)

// A Decoder reads a list in any of the package's formats. The zero value takes
// every entry.
type Decoder struct {
	// Select names the parts to take, in any letter case; the result is their
	// union. In a vendor's feed, names joined by a plus sign must all apply,
	// as in "EC2+eu-west-1". A name that matches nothing is an error that lists
	// what exists.
	Select []string

	// MaskHostBits takes 192.0.2.77/24 to mean 192.0.2.0/24, where it would be
	// an error.
	MaskHostBits bool

	// AllowEmpty makes a list without entries the empty set. Leave it off for
	// downloads, where that is nearly always a failure.
	AllowEmpty bool

	// MaxBytes limits the input, before and after decompression. Zero means
	// [setutil.DefaultMaxBytes]. The limits on values and CIDRs grow with it.
	MaxBytes int64
}

// Decode reads r, which may be gzipped, to its end. One bad entry fails the
// list, and the error names the first several with their places. Input past a
// limit gives [setutil.ErrTooLarge]; other bad content is of the kind
// [errors.NotValid].
func (d Decoder) Decode(r io.Reader) (setutil.Set, error) {
	if err := d.validate(); err != nil {
		return setutil.Set{}, err
	}
	if set, err := d.streamPlain(r); err != nil || !set.IsEmpty() {
		return set, err
	}
	body, err := readAll(r, d.maxBytes())
	if err != nil {
		return setutil.Set{}, err
	}
	l, err := d.decode(body)
	return l.set, err
}

// streamPlain reads a file that is a good plain list without holding its text in
// memory. For any other input it returns the empty set, and leaves r where it was.
func (d Decoder) streamPlain(r io.Reader) (setutil.Set, error) {
	file, ok := r.(io.Seeker)
	if size := fileSize(r); !ok || size == 0 || size > d.maxBytes() || len(d.Select) > 0 {
		return setutil.Set{}, nil
	}
	start, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return setutil.Set{}, nil
	}
	if set, err := d.readOptions().Read(r); err == nil && !set.IsEmpty() {
		return set, nil
	}
	_, err = file.Seek(start, io.SeekStart)
	return setutil.Set{}, err
}

func (d Decoder) validate() error {
	if d.MaxBytes < 0 {
		return errors.NotValidf("negative MaxBytes")
	}
	for _, name := range d.Select {
		if strings.TrimSpace(name) == "" {
			return errors.NotValidf("empty name in Select")
		}
	}
	return nil
}

// A list is a decoded body.
type list struct {
	set     setutil.Set
	version version
}

// A version orders the editions of a feed. The zero value is no version.
type version struct {
	scheme string // only versions of one scheme compare
	number int64
	text   string
}

func (v version) before(w version) bool {
	return v.scheme == w.scheme && v.number < w.number
}

func (d Decoder) decode(body []byte) (list, error) {
	text, err := toText(body, d.maxBytes())
	if err != nil {
		return list{}, err
	}
	l, err := d.decodeText(text)
	switch {
	case err != nil:
		return list{}, err
	case !l.set.IsEmpty() || d.AllowEmpty:
		return l, nil
	case len(text) == 0:
		return list{}, invalidf("no entries: the input is empty")
	}
	return list{}, invalidf("no entries in %d bytes", len(body))
}

// Limits that do not depend on MaxBytes.
const (
	maxDepth   = 32      // of JSON and YAML
	maxLine    = 1 << 20 // bytes, in the formats that have lines
	maxColumns = 1 << 14 // as in a spreadsheet
)

func (d Decoder) maxBytes() int64 {
	if d.MaxBytes == 0 {
		return setutil.DefaultMaxBytes
	}
	return d.MaxBytes
}

// Two bytes of input can take a hundred in memory, so each thing that is kept
// has a limit of its own.
func (d Decoder) maxCIDRs() int      { return d.share(32) }
func (d Decoder) maxJSONValues() int { return d.share(32) }
func (d Decoder) maxYAMLBytes() int  { return d.share(64) }

func (d Decoder) share(divisor int64) int {
	return int(min(max(d.maxBytes()/divisor, 1<<16), math.MaxInt32))
}

func (d Decoder) readOptions() setutil.ReadOptions {
	return setutil.ReadOptions{MaskHostBits: d.MaskHostBits, MaxBytes: d.MaxBytes}
}

// invalidf returns an error of the kind NotValid, with just the given text.
func invalidf(format string, args ...any) error {
	return errors.WithType(fmt.Errorf(format, args...), errors.NotValid)
}

func tooLargef(format string, args ...any) error {
	return fmt.Errorf("%w: %s", setutil.ErrTooLarge, fmt.Sprintf(format, args...))
}
