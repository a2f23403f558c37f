package feed

import (
	"bytes"
	"strings"
)

// A sheet is a text that has been made fit for package csv.
type sheet struct {
	text []byte // with LF line ends and with comments blanked, so that lines keep their numbers
	rows int

	// doubtful is the first line that may be a row as well as a comment.
	doubtful     []byte
	doubtfulLine int
}

func newSheet(text []byte) (sheet, error) {
	s := sheet{text: make([]byte, 0, len(text)+1)}
	inQuotes, rowStart, rowLine := false, 0, 0
	for number, line := range lines(text) {
		if err := checkLineLength(number, line); err != nil {
			return sheet{}, err
		}
		if !inQuotes {
			rowStart, rowLine = len(s.text), number
		}
		switch {
		case inQuotes:
		case number == 1 && bytes.HasPrefix(line, []byte("sep=")): // a hint for Excel
			line = nil
		case !isBlankOrComment(line) || s.isNumberedHeader(line):
			s.rows++
		case s.doubtful == nil && mayBeRow(line):
			s.doubtful, s.doubtfulLine, line = line, number, nil
		default:
			line = nil
		}
		s.text = append(s.text, bytes.TrimRight(line, " ")...)
		inQuotes = inQuotes != (bytes.Count(line, []byte(`"`))%2 == 1)
		if len(s.text)-rowStart > maxLine {
			return sheet{}, tooLargef("the row at line %d is longer than %d bytes: is a quote not closed?", rowLine, maxLine)
		}
		s.text = append(s.text, '\n')
	}
	return s, nil
}

// isNumberedHeader reports whether line is a header whose first column is "#".
func (s *sheet) isNumberedHeader(line []byte) bool {
	return len(line) > 2 && line[0] == '#' && strings.IndexByte(separators, line[1]) >= 0 && isLetter(line[2]) &&
		s.rows <= maxTitleRows && len(s.text) < headSize && !mentionsAddress(string(s.text)+string(line))
}

// mayBeRow reports whether a comment could be a row whose first cell is like
// "#12". Spreadsheets put no quotes round that.
func mayBeRow(comment []byte) bool {
	end := bytes.IndexAny(comment, separators)
	return end > 1 && comment[0] == '#' && comment[1] != ' ' && comment[1] != '#' &&
		!mentionsAddress(string(comment[1:end])) && mentionsAddress(string(comment[end:]))
}
