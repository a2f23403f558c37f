package setutil

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// A listReader reads the lines of a plain list.
type listReader struct {
	entryList
	line     int // the number of the next line
	badLines int
	maxCIDRs int
}

// readLines reads whole lines.
func (l *listReader) readLines(text []byte) error {
	for len(text) > 0 {
		if l.badLines == listMaxErrors {
			return l.giveUp()
		}
		if rest := l.readIPv4Lines(text); len(rest) < len(text) {
			text = rest
		} else {
			end := readLineEnd(text)
			if end > readMaxLine {
				return l.lineTooLong()
			}
			before := len(l.errs)
			l.readLine(readAsText(text[:end]))
			if len(l.errs) > before {
				l.badLines++
			}
			text = text[end+readLineBreak(text[end:]):]
			l.line++
		}
		if l.weight() > l.maxCIDRs {
			return l.tooMany()
		}
	}
	return nil
}

// reserve makes room for that many times the IPv4 entries so far, and a few more.
func (l *listReader) reserve(times int) {
	if times > 1 {
		l.v4 = slices.Grow(l.v4, int(min(int64(len(l.v4))*int64(times+times/16), int64(l.maxCIDRs))))
	}
}

func (l *listReader) tooMany() error {
	return fmt.Errorf("%w: more than %d entries or CIDRs, or %d IPv6 entries", ErrTooLarge, l.maxCIDRs, l.maxCIDRs/4)
}

func (l *listReader) lineTooLong() error {
	return fmt.Errorf("%w: line %d is longer than %d bytes", ErrTooLarge, l.line, readMaxLine)
}

// readLineEnd returns the length of the first line of b.
func readLineEnd(b []byte) int {
	for i, c := range b {
		if (c < ' ' || c >= utf8.RuneSelf) && readLineBreak(b[i:]) > 0 {
			return i
		}
	}
	return len(b)
}

// readLineBreak returns the length of the line break that b starts with, or 0.
func readLineBreak(b []byte) int {
	if len(b) > 0 && b[0] == '\n' {
		return 1
	}
	if bytes.HasPrefix(b, []byte("\r\n")) {
		return 2
	}
	switch r, size := utf8.DecodeRune(b); r {
	case '\r', '\v', '\f', '\u0085', '\u2028', '\u2029':
		return size
	}
	return 0
}

// readAsText takes a line that is not UTF-8 to be in a Windows or ISO code
// page, where only the non-breaking space matters.
func readAsText(line []byte) string {
	if !utf8.Valid(line) {
		line = bytes.ReplaceAll(line, []byte{0xA0}, []byte{' '})
	}
	return string(line)
}

// readLine reads any line. It reports only the first few bad entries, so that
// a line of prose does not bury the other lines' errors.
func (l *listReader) readLine(line string) {
	line, comment := readCutComment(line)
	maxErrs := len(l.errs) + 3
	var previous string
	quoted, quotedEntry := false, false
	for rest := line; rest != "" && len(l.errs) < maxErrs && l.weight() <= l.maxCIDRs; {
		r, size := utf8.DecodeRuneInString(rest)
		switch {
		case isListQuote(r):
			quoted, quotedEntry = !quoted, false
		case !isEntrySeparator(r):
			size = readEntryEnd(rest)
			entry := rest[:size]
			if readsAsMask(previous, entry) {
				l.refuse(l.line, previous+" "+entry, fmt.Errorf(
					"ambiguous: write a network and its netmask with a slash between them, or %s/32 for an address", entry))
			} else {
				l.add(l.line, entry)
			}
			previous, quotedEntry = entry, quoted
		}
		rest = rest[size:]
	}
	// Spreadsheets put quotes round comments too.
	if quoted && (quotedEntry || !comment) && len(l.errs) < maxErrs {
		l.refuse(l.line, strings.TrimSpace(line), errors.New("a quote is not closed"))
	}
}

// readCutComment removes the line's comment. The slashes of 192.0.2.0//24 are
// a slip and start none.
func readCutComment(line string) (string, bool) {
	isDigit := func(i int) bool { return 0 <= i && i < len(line) && line[i]-'0' <= 9 }
	for i := range len(line) {
		if line[i] == '#' {
			return line[:i], true
		}
		if line[i] == '/' && strings.HasPrefix(line[i:], "//") {
			if last, _ := utf8.DecodeLastRuneInString(line[:i]); i == 0 || endsListWord(last) || !isDigit(i+2) {
				return line[:i], true
			}
		}
	}
	return line, false
}

// readEntryEnd returns the length of the entry that s starts with: a word, or
// a range, whose dash may have spaces round it.
func readEntryEnd(s string) int {
	end := 0
	for {
		word := strings.IndexFunc(s[end:], endsListWord)
		if word < 0 {
			return len(s)
		}
		end += word
		next := strings.TrimLeftFunc(s[end:], isEntrySpace)
		before, _ := utf8.DecodeLastRuneInString(s[:end])
		after, _ := utf8.DecodeRuneInString(next)
		if next == "" || endsListWord(after) || !isEntryDash(before) && !isEntryDash(after) {
			return end
		}
		end = len(s) - len(next)
	}
}

// readsAsMask reports whether two neighbours on a line could be an address and
// its netmask or wildcard mask.
func readsAsMask(first, second string) bool {
	if first == "" || strings.ContainsAny(second, "/:") {
		return false
	}
	mask, ok := parseEntryMask(second)
	if !ok || !isEntryNetmask(mask) && !isEntryNetmask(^mask) {
		return false
	}
	_, ok = parseEntryMask(first)
	return ok
}

func endsListWord(r rune) bool {
	return (r < '-' || r > ':') && (isEntrySeparator(r) || isListQuote(r))
}

func isListQuote(r rune) bool {
	return r == '"' || r == '\'' || '\u2018' <= r && r <= '\u201E'
}
