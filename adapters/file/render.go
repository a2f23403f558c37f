package file

import (
	"encoding/json"

	"github.com/cidrwatch/cidrwatch/setutil"
)

// RenderList is a [TargetConfig.Render] that writes one CIDR a line. The empty
// set is a comment, since [WatchList] does not believe a blank file.
func RenderList(set setutil.Set, _ []byte) ([]byte, error) {
	if set.IsEmpty() {
		return []byte("# none\n"), nil
	}
	return set.MarshalText()
}

// RenderJSON is a [TargetConfig.Render] that writes indented JSON. A
// [setutil.Set] is an array of CIDRs, and [] when it is empty.
func RenderJSON[T any](value T, _ []byte) ([]byte, error) {
	content, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return nil, err
	}
	return append(content, '\n'), nil
}
