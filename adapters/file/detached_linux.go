package file

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// A mount knows whether a path is a bind mount of a single file that has left its place.
type mount struct {
	mu        sync.Mutex
	id, inode uint64
	name      string // of the original, when the mount was first seen
}

func (m *mount) isDetached(f *os.File) bool { return isDeleted(f) || m.hasMoved(f) }

// hasMoved reports whether the original lives on under another name, as a backup does.
func (m *mount) hasMoved(f *os.File) bool {
	var stat unix.Statx_t
	err := unix.Statx(int(f.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_INO|unix.STATX_MNT_ID, &stat)
	if err != nil || stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT == 0 || !isLocal(f) {
		return false
	}
	table, _ := os.ReadFile("/proc/thread-self/mountinfo") // without it, nothing is known
	m.mu.Lock()
	defer m.mu.Unlock()
	for line := range strings.Lines(string(table)) {
		if fields := strings.Fields(line); len(fields) > 3 && fields[0] == fmt.Sprint(stat.Mnt_id) {
			name := filepath.Base(fields[3])
			if m.id != stat.Mnt_id || m.inode != stat.Ino {
				m.id, m.inode, m.name = stat.Mnt_id, stat.Ino, name
			}
			return name != m.name || strings.HasSuffix(fields[3], "//deleted")
		}
	}
	return false
}

// isDeleted reports whether f has been deleted although its path still leads to it,
// which only a bind mount does.
func isDeleted(f *os.File) bool {
	info, err := f.Stat()
	if err != nil {
		return false
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); !ok || stat.Nlink > 0 {
		return false
	}
	// Some network and FUSE file systems give every file a link count of zero.
	if name, err := os.Readlink(fmt.Sprint("/proc/self/fd/", f.Fd())); err == nil && !strings.HasSuffix(name, " (deleted)") {
		return false
	}
	now, err := os.Stat(f.Name())
	return err == nil && os.SameFile(info, now)
}
