//go:build !linux

package file

import "os"

// writers sees none, on this system.
type writers struct{}

func (*writers) has(*os.File) bool { return false }
func (*writers) close()            {}

func writersAppend(string, os.FileInfo) bool { return false }
