//go:build unix

package atomicfile

import (
	"io/fs"
	"os"
	"syscall"

	"github.com/juju/errors"
)

// copyOwner gives f the owner and group of old, or as much of that as it may.
func copyOwner(f *os.File, old fs.FileInfo) {
	stat, ok := old.Sys().(*syscall.Stat_t)
	if ok && f.Chown(int(stat.Uid), int(stat.Gid)) != nil {
		_ = f.Chown(-1, int(stat.Gid)) // only root can give a file away
	}
}

// syncFolder makes a change of names durable, where the file system can.
func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = folder.Close() }()
	err = folder.Sync()
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.ENOTSUP) {
		return nil
	}
	return err
}
