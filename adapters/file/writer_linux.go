package file

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// localFileSystems refuse a lease only because of a writer. Network ones may always.
var localFileSystems = []uint32{
	unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC,
	unix.F2FS_SUPER_MAGIC, unix.BCACHEFS_SUPER_MAGIC, unix.RAMFS_MAGIC,
}

func isLocal(f *os.File) bool {
	var disk unix.Statfs_t
	return unix.Fstatfs(int(f.Fd()), &disk) == nil && slices.Contains(localFileSystems, uint32(disk.Type))
}

// writers finds out whether a program is writing the file that one watcher reads.
type writers struct {
	mu     sync.Mutex
	closed bool

	// Once a lease could not tell. Each has a queue of its own, as a busy folder can fill one.
	file, folder inotify

	opens    int   // roughly, since inotify merges equal events
	modified bool  // since a writer last closed it
	minSize  int64 // since then

	name             string
	created, written bool // under that name, and no writer has closed it since
}

// has reports whether some program is known to have f open for writing.
func (w *writers) has(f *os.File) bool {
	if writing, known := askLease(f); known {
		return writing
	}
	return w.askEvents(f)
}

// askEvents sees a writer on this machine that has changed f since the first call. A change
// alone does not show one, as a file can be cut short by its path, with nothing to close.
func (w *writers) askEvents(f *os.File) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return false
	}
	link := fmt.Sprint("/proc/self/fd/", f.Fd())
	w.readFileEvents(link)
	if path, err := os.Readlink(link); err == nil && !strings.HasSuffix(path, " (deleted)") {
		w.readFolderEvents(path)
	}
	info, err := f.Stat()
	if err != nil {
		return false
	}
	w.minSize = min(w.minSize, info.Size())
	return w.written || w.modified && (w.opens > 1 || info.Size() > w.minSize)
}

func (w *writers) readFileEvents(path string) {
	if w.file.moveTo(path, unix.IN_OPEN|unix.IN_MODIFY|unix.IN_CLOSE) { // the file was replaced
		w.opens, w.modified, w.minSize = 1, false, math.MaxInt64
	}
	for mask := range w.file.events {
		switch {
		case mask&unix.IN_Q_OVERFLOW != 0:
			w.opens, w.modified, w.minSize = 0, false, math.MaxInt64
		case mask&unix.IN_OPEN != 0:
			w.opens++
		case mask&unix.IN_MODIFY != 0:
			w.modified = true
		case mask&unix.IN_CLOSE_WRITE != 0:
			w.opens, w.modified, w.minSize = max(0, w.opens-1), false, math.MaxInt64
		case mask&unix.IN_CLOSE_NOWRITE != 0:
			w.opens = max(0, w.opens-1)
		}
	}
	w.opens = max(w.opens, 1) // the caller's own
}

// readFolderEvents sees the writer of a new file, which can begin before that file is watched.
func (w *writers) readFolderEvents(path string) {
	const kinds = unix.IN_CREATE | unix.IN_MODIFY | unix.IN_CLOSE_WRITE | unix.IN_MOVED_TO | unix.IN_EXCL_UNLINK
	if name := filepath.Base(path); w.folder.moveTo(filepath.Dir(path), kinds) || name != w.name {
		w.name, w.created, w.written = name, false, false
	}
	for mask, name := range w.folder.events {
		if name == w.name && mask&unix.IN_MODIFY != 0 {
			w.written = w.created
		} else if name == w.name || mask&unix.IN_Q_OVERFLOW != 0 {
			w.created, w.written = mask&unix.IN_CREATE != 0, false
		}
	}
}

func (w *writers) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	_, _ = w.file.queue.Close(), w.folder.queue.Close() // nothing was written, and nil does no harm
}

// inotify has one watch, and is read only when asked.
type inotify struct {
	queue *os.File
	watch int // or -1, if the system refused it
}

// moveTo puts the watch on path, and reports whether it was not there yet.
func (n *inotify) moveTo(path string, kinds uint32) (moved bool) {
	if n.queue == nil {
		fd, err := unix.InotifyInit1(unix.IN_CLOEXEC)
		if err != nil {
			return true
		}
		n.queue = os.NewFile(uintptr(fd), "inotify")
	}
	fd, old := int(n.queue.Fd()), n.watch
	if n.watch, _ = unix.InotifyAddWatch(fd, path, kinds); n.watch != old {
		_, _ = unix.InotifyRmWatch(fd, uint32(old)) // it may have gone with its file
	}
	return n.watch != old
}

// events yields those that are waiting. Only the events of a folder have names.
func (n *inotify) events(yield func(mask uint32, name string) bool) {
	if n.queue == nil {
		return
	}
	waiting, _ := unix.IoctlGetUint32(int(n.queue.Fd()), unix.TIOCINQ)
	queued := make([]byte, waiting)
	size, _ := io.ReadFull(n.queue, queued)
	for queued = queued[:size]; len(queued) > 0; {
		watch, mask := int(binary.NativeEndian.Uint32(queued)), binary.NativeEndian.Uint32(queued[4:])
		end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(queued[12:])
		if (watch == n.watch || mask&unix.IN_Q_OVERFLOW != 0) && !yield(mask, unix.ByteSliceToString(queued[unix.SizeofInotifyEvent:end])) {
			return
		}
		queued = queued[end:]
	}
}

// writersAppend reports whether some program can be seen to append to the file, and none to write it otherwise.
func writersAppend(path string, file os.FileInfo) (seen bool) {
	path, _ = filepath.EvalSymlinks(path)
	links, _ := filepath.Glob("/proc/[0-9]*/fd/*") // the pattern is valid
	for _, link := range links {
		// The name comes first, as Stat can hang on a file of a dead server.
		if target, _ := os.Readlink(link); filepath.Base(target) != filepath.Base(path) {
			continue
		}
		var position, flags int64
		details, _ := os.ReadFile(strings.Replace(link, "/fd/", "/fdinfo/", 1))
		_, _ = fmt.Sscanf(string(details), "pos: %d\nflags: %o", &position, &flags) // none, if it has been closed
		if other, _ := os.Stat(link); os.SameFile(file, other) && flags&unix.O_ACCMODE != unix.O_RDONLY {
			if seen = flags&unix.O_APPEND != 0; !seen {
				break
			}
		}
	}
	return seen
}

// askLease asks for a read lease, which the kernel refuses while f is open for writing.
// Only f's owner and root may ask.
func askLease(f *os.File) (writing, known bool) {
	fd := f.Fd()
	if !isLocal(f) {
		return false, false
	}
	// A writer that comes during the lease causes a signal, and this one is ignored.
	if _, err := unix.FcntlInt(fd, unix.F_SETSIG, int(unix.SIGURG)); err != nil {
		return false, false
	}
	_, err := unix.FcntlInt(fd, unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(fd, unix.F_SETLEASE, unix.F_UNLCK) // closing f ends it too
	}
	writing = errors.Is(err, unix.EAGAIN)
	return writing, writing || err == nil
}
