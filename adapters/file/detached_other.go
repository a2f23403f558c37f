//go:build !linux

package file

import "os"

// A mount is never detached where single files cannot be mounted.
type mount struct{}

func (*mount) isDetached(*os.File) bool { return false }
