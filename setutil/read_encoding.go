package setutil

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/juju/errors"
)

// readUTF8 returns r's text as UTF-8. It knows UTF-16 by a byte order mark, or
// by the zero byte in a first character that is ASCII.
func readUTF8(r io.Reader) (io.Reader, error) {
	source := bufio.NewReaderSize(r, 16) // larger reads pass it by
	head, err := source.Peek(4)
	switch {
	case err != nil && err != io.EOF:
		return nil, err
	case len(head) < 2:
		return source, nil
	case bytes.HasPrefix(head, []byte("\x00\x00")), string(head) == "\xFF\xFE\x00\x00":
		return nil, errors.NewNotValid(nil, "the list is binary data or UTF-32: save it as UTF-8")
	case head[1] == 0, bytes.HasPrefix(head, []byte("\xFF\xFE")):
		return &readUTF16{source: bufio.NewReader(source), order: binary.LittleEndian}, nil
	case head[0] == 0, bytes.HasPrefix(head, []byte("\xFE\xFF")):
		return &readUTF16{source: bufio.NewReader(source), order: binary.BigEndian}, nil
	}
	return source, nil
}

// readUTF16 turns UTF-16 into UTF-8 as it is read.
type readUTF16 struct {
	source  *bufio.Reader
	order   binary.ByteOrder
	decoded bytes.Buffer
	err     error
}

func (u *readUTF16) Read(p []byte) (int, error) {
	for u.err == nil && u.decoded.Len() < len(p) {
		var r rune
		if r, u.err = u.unit(); u.err != nil {
			break
		}
		if utf16.IsSurrogate(r) {
			// Such a character can only stand in a comment or a bad entry.
			r = utf8.RuneError
		}
		u.decoded.WriteRune(r)
	}
	if u.decoded.Len() == 0 {
		return 0, u.err
	}
	return u.decoded.Read(p)
}

func (u *readUTF16) unit() (rune, error) {
	pair, err := u.source.Peek(2)
	if len(pair) == 1 && err == io.EOF {
		return 0, errors.NewNotValid(nil, "the UTF-16 text is cut off in the middle of a character")
	} else if err != nil {
		return 0, err
	}
	r := rune(u.order.Uint16(pair))
	_, err = u.source.Discard(2)
	return r, err
}
