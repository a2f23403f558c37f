// Package scan reads the text of entries and plain lists, and says what is wrong
// with bad ones.
package scan

import (
	"bufio"
	"bytes"
	"cmp"
	stderrors "errors"
	"fmt"
	"io"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/internal/charset"
	"github.com/cidrwatch/cidrwatch/setutil/internal/ipnum"
)

// maxErrors is how many bad entries, or bad lines, end the work.
const maxErrors = 10

const errGaveUp = errors.ConstError("too many errors: the rest was not checked")

// A List gathers the entries of one text.
type List struct {
	MaskHostBits, AllowNames bool
	NewError                 func(line int, entry string, cause error) error

	V4    []ipnum.Span[ipnum.V4]
	V6    []ipnum.Span[ipnum.V6]
	Names []string

	errs           []error
	line, badLines int // line is the number of the next one, or 0 for Parse
}

// Parse adds single entries.
func (l *List) Parse(entries []string) error {
	for _, entry := range entries {
		if len(l.errs) == maxErrors {
			return stderrors.Join(append(l.errs, errGaveUp)...)
		}
		if err := l.add(entry); err != nil {
			l.refuse(entry, err)
		}
	}
	return stderrors.Join(l.errs...)
}

// add takes an entry, or returns what is wrong with it.
func (l *List) add(entry string) error {
	prefix, ends, err := parseEntry(entry, l.MaskHostBits)
	switch {
	case err != nil:
		return err
	case prefix.Addr().Is4():
		l.V4 = ipnum.AppendDoubling(l.V4, ipnum.Block(ipnum.From4(prefix.Addr()), 32-prefix.Bits()))
	case prefix.IsValid():
		l.V6 = ipnum.AppendDoubling(l.V6, ipnum.Block(ipnum.From6(prefix.Addr()), 128-prefix.Bits()))
	case ends[0].Is4():
		l.V4 = ipnum.AppendDoubling(l.V4, ipnum.Span[ipnum.V4]{First: ipnum.From4(ends[0]), Last: ipnum.From4(ends[1])})
	default:
		l.V6 = ipnum.AppendDoubling(l.V6, ipnum.Span[ipnum.V6]{First: ipnum.From6(ends[0]), Last: ipnum.From6(ends[1])})
	}
	return nil
}

func (l *List) refuse(entry string, cause error) {
	l.errs = append(l.errs, l.NewError(l.line, entry, cause))
}

// ErrTooLarge is the cause when input is past a limit.
const ErrTooLarge = errors.ConstError("input too large")

const maxLine = 1 << 20 // bytes

// Read adds the entries of a plain list, within the limits.
func (l *List) Read(r io.Reader, maxBytes int64, maxEntries int) error {
	text, err := charset.NewReader(&limitedReader{r: r, limit: maxBytes})
	if err != nil {
		return err
	}
	l.line = 1
	blocks := bufio.NewScanner(text)
	blocks.Buffer(nil, maxLine+len("\r\n"))
	blocks.Split(wholeLines())
	for blocks.Scan() && blocks.Err() == nil { // after an error, the block may end in half an entry
		if err := l.readLines(blocks.Bytes(), maxEntries); err != nil {
			return err
		}
	}
	if errors.Is(blocks.Err(), bufio.ErrTooLong) {
		return l.lineTooLong()
	}
	return cmp.Or(blocks.Err(), stderrors.Join(l.errs...))
}

// readLines reads whole lines.
func (l *List) readLines(text []byte, maxEntries int) error {
	for len(text) > 0 {
		if l.badLines == maxErrors {
			return stderrors.Join(append(l.errs, errGaveUp)...)
		}
		if text[0] == '\n' {
			text = text[1:]
			l.line++
			continue
		}
		if rest := l.readIPv4Lines(text); len(rest) < len(text) {
			text = rest
		} else {
			end := lineLength(text)
			if end > maxLine {
				return l.lineTooLong()
			}
			before := len(l.errs)
			l.readLine(lineText(text[:end]))
			if len(l.errs) > before {
				l.badLines++
			}
			text = text[end+lineBreakLength(text[end:]):]
			l.line++
		}
		if len(l.V4)+4*(len(l.V6)+len(l.Names)) > maxEntries { // by their memory
			return TooMany(maxEntries)
		}
	}
	return nil
}

// TooMany returns the error for a list with more entries or CIDRs than limit.
func TooMany(limit int) error {
	return fmt.Errorf("%w: more than %d entries or CIDRs, or %d IPv6 entries", ErrTooLarge, limit, limit/4)
}

func (l *List) lineTooLong() error {
	return fmt.Errorf("%w: line %d is longer than %d bytes", ErrTooLarge, l.line, maxLine)
}

// wholeLines returns a split function that takes every whole line at once.
func wholeLines() bufio.SplitFunc {
	searched := 0 // so that a long line that comes in small reads is searched only once
	return func(data []byte, atEOF bool) (int, []byte, error) {
		end := len(data)
		if !atEOF {
			complete := bytes.TrimSuffix(data, []byte("\r")) // which may be half a CRLF
			end = bytes.LastIndexAny(complete[searched:], "\r\n") + 1
			if end > 0 {
				end += searched
			}
			searched = len(complete) - end
		}
		if end == 0 {
			return 0, nil, nil
		}
		return end, data[:end], nil
	}
}

// A limitedReader fails, where an [io.LimitedReader] would just end.
type limitedReader struct {
	r           io.Reader
	read, limit int64
}

func (l *limitedReader) Read(p []byte) (int, error) {
	n, err := l.r.Read(p)
	if l.read += int64(n); l.read > l.limit {
		return 0, fmt.Errorf("%w: the limit is %d bytes", ErrTooLarge, l.limit)
	}
	return n, err
}
