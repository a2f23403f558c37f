package blocked

import (
	"strings"

	"github.com/cidrwatch/cidrwatch/internal/statefile"
)

// RosterFormat is that of a [Roster]: one name a line.
var RosterFormat = statefile.Format{Name: "block-sources", Version: 1}

// Roster is the names of the files of the sources whose lists a target was last given.
type Roster []string

// Write replaces the content of f.
func (r Roster) Write(f *statefile.File) error {
	return f.Write([]byte(strings.Join(r, "\n") + "\n"))
}

// ReadRoster returns what is kept at path, or nil if that cannot be read.
func ReadRoster(path string) Roster {
	record, err := RosterFormat.Read(path)
	if err != nil {
		return nil
	}
	return strings.Fields(string(record.Body))
}
