package blocked

import (
	"bytes"
	"fmt"

	"github.com/cidrwatch/cidrwatch/internal/statefile"
	"github.com/cidrwatch/cidrwatch/setutil"
)

// Format is that of a [Memory]: a line of its numbers, and then one CIDR a line.
var Format = statefile.Format{Name: "block-source", Version: 1}

const (
	firstLine = "size %d lost %t\n"

	// longList is the least number of CIDRs at which losing half is taken for damage.
	longList = 100
)

// Memory is what is kept of one source.
type Memory struct {
	// Set is the last good list, with what has been added while removals were held.
	Set setutil.Set

	// Size is the number of CIDRs in the last good list.
	Size int

	// Lost says that the source has reported losing entries.
	Lost bool
}

// Collapse says why next looks like a damaged copy of the list, or returns "".
func (m Memory) Collapse(next setutil.Set) string {
	switch {
	case m.Size > 0 && next.IsEmpty():
		return "it is empty"
	case m.Size >= longList && 2*next.Len() < m.Size && !next.ContainsSet(m.Set):
		return fmt.Sprintf("it has %d CIDRs where there were %d", next.Len(), m.Size)
	}
	return ""
}

// Equal reports whether the two are the same.
func (m Memory) Equal(other Memory) bool {
	return m.Size == other.Size && m.Lost == other.Lost && m.Set.Equal(other.Set)
}

// Write replaces the content of f.
func (m Memory) Write(f *statefile.File) error {
	body, err := m.Set.AppendText(fmt.Appendf(nil, firstLine, m.Size, m.Lost))
	if err != nil {
		return err
	}
	return f.Write(body)
}

// Read returns what is kept at path. Its errors are those of [statefile.Format.Read].
func Read(path string) (m Memory, err error) {
	record, err := Format.Read(path)
	if err != nil {
		return Memory{}, err
	}
	body := bytes.NewReader(record.Body)
	if _, err = fmt.Fscanf(body, firstLine, &m.Size, &m.Lost); err == nil {
		m.Set, err = setutil.ReadOptions{MaxBytes: statefile.MaxBytes}.Read(body)
	}
	if err != nil {
		return Memory{}, statefile.Damaged(path, err)
	}
	return m, nil
}
