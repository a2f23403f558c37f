package feed

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"math"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/cidrwatch/cidrwatch/setutil"
)

// readAll reads r to its end, which must come within limit bytes.
func readAll(r io.Reader, limit int64) ([]byte, error) {
	size := fileSize(r)
	if size > limit {
		return nil, tooLargef("the limit is %d bytes", limit)
	}
	r = io.LimitReader(r, min(limit, math.MaxInt64-1)+1)
	var body []byte
	var err error
	if size > 0 {
		buffer := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
		_, err = buffer.ReadFrom(r)
		body = buffer.Bytes()
	} else {
		body, err = io.ReadAll(r)
	}
	if int64(len(body)) > limit {
		return nil, tooLargef("the limit is %d bytes", limit)
	}
	return body, err
}

// fileSize returns r's size if it is a regular file, and otherwise 0.
func fileSize(r io.Reader) int64 {
	if file, ok := r.(fs.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return info.Size()
		}
	}
	return 0
}

func isGzip(body []byte) bool {
	return bytes.HasPrefix(body, []byte("\x1F\x8B"))
}

// toText returns body unpacked, as UTF-8 without a byte order mark.
func toText(body []byte, limit int64) ([]byte, error) {
	if isGzip(body) {
		unpacked, err := gzip.NewReader(bytes.NewReader(body))
		if err == nil {
			body, err = readAll(unpacked, limit)
		}
		if errors.Is(err, setutil.ErrTooLarge) {
			return nil, fmt.Errorf("unpacking gzip: %w", err)
		} else if err != nil {
			return nil, invalidf("the gzip data is damaged or cut off: %w", err)
		}
	}
	starts := func(s string) bool { return bytes.HasPrefix(body, []byte(s)) }
	var order binary.ByteOrder
	switch {
	case starts("PK\x03\x04"), starts("\xD0\xCF\x11\xE0"):
		return nil, invalidf("a workbook or zip archive, not a list: save it as CSV")
	case len(body) < 2:
	case starts("\x00\x00"), starts("\xFF\xFE\x00\x00"):
		return nil, invalidf("binary data or UTF-32, not a list: save it as UTF-8")
	case starts("\xFF\xFE"), body[1] == 0:
		order = binary.LittleEndian
	case starts("\xFE\xFF"), body[0] == 0:
		order = binary.BigEndian
	}
	if order != nil {
		if len(body)%2 != 0 {
			return nil, invalidf("the UTF-16 text is cut off in the middle of a character")
		}
		body = fromUTF16(body, order)
	}
	return bytes.TrimPrefix(body, []byte("\uFEFF")), nil
}

func fromUTF16(body []byte, order binary.ByteOrder) []byte {
	text := make([]byte, 0, len(body)/2)
	for i := 0; i < len(body); i += 2 {
		r := rune(order.Uint16(body[i:]))
		if utf16.IsSurrogate(r) && i+2 < len(body) {
			if r = utf16.DecodeRune(r, rune(order.Uint16(body[i+2:]))); r != utf8.RuneError {
				i += 2
			}
		}
		text = utf8.AppendRune(text, r)
	}
	return text
}

// cutLine cuts text at its first LF, CR or CRLF.
func cutLine(text []byte) (line, rest []byte) {
	for i, c := range text {
		if c == '\r' && i+1 < len(text) && text[i+1] == '\n' {
			return text[:i], text[i+2:]
		}
		if c == '\r' || c == '\n' {
			return text[:i], text[i+1:]
		}
	}
	return text, nil
}

// lines yields each line of text with its number.
func lines(text []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		for number, rest := 1, text; len(rest) > 0; number++ {
			var line []byte
			if line, rest = cutLine(rest); !yield(number, line) {
				return
			}
		}
	}
}

func checkLineLength(number int, line []byte) error {
	if len(line) > maxLine {
		return tooLargef("line %d is longer than %d bytes", number, maxLine)
	}
	return nil
}

func isBlankOrComment(line []byte) bool {
	line = bytes.TrimLeftFunc(line, isSpace)
	return len(line) == 0 || line[0] == '#' || bytes.HasPrefix(line, []byte("//"))
}

// skipComments returns text from its first line with content, and the number of
// lines before that.
func skipComments(text []byte) (rest []byte, skipped int) {
	for len(text) > 0 {
		line, rest := cutLine(text)
		if !isBlankOrComment(line) {
			break
		}
		text = rest
		skipped++
	}
	return text, skipped
}

func isSpace(r rune) bool {
	return unicode.IsSpace(r) || r == '\uFEFF' || r == '\u200B'
}

func trim(s string) string {
	return strings.TrimFunc(s, isSpace)
}

// excerpt quotes the start of text for a message.
func excerpt(text []byte) string {
	const longest = 80
	words := bytes.Fields(text[:min(len(text), 4*longest)])
	return fmt.Sprintf("%.*q", longest, bytes.Join(words, []byte(" ")))
}
