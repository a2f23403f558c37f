package file

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/fsnotify/fsnotify"
	"github.com/juju/errors"
)

const maxLinks = 40

// notifier signals when what a path leads to may have changed. A watch on a file
// dies with that file, so it also watches the folder of the file and of each
// symbolic link on the way there and, on Linux, each folder that is passed through.
type notifier struct {
	path    string
	changed chan struct{}
	holds   *holds

	system *fsnotify.Watcher
	names  atomic.Pointer[[]string] // the base names whose events matter
	reader sync.WaitGroup
}

func newNotifier(path string, holds *holds) *notifier {
	n := &notifier{path: path, changed: make(chan struct{}, 1), holds: holds}
	n.names.Store(new([]string))
	return n
}

// updateWatches moves the watches to where the path leads now.
func (n *notifier) updateWatches() error {
	if n.system == nil {
		system, err := fsnotify.NewWatcher()
		if err != nil {
			return err
		}
		n.system = system
		n.reader.Go(n.forward)
	}

	places, passed := pathsToWatch(n.path)
	all := slices.Concat(passed, places)
	names := make([]string, len(all))
	for i, place := range all {
		names[i] = filepath.Base(place)
	}
	n.names.Store(&names)

	for _, place := range n.system.WatchList() {
		if !slices.Contains(all, place) {
			_ = n.system.Remove(place) // it may have gone by itself
		}
	}
	for _, folder := range passed {
		_ = n.system.Add(folder) // if it is gone or may only be searched, its parent's watch speaks for it
	}
	var failure error
	for pair := range slices.Chunk(places, 2) {
		folder, place := pair[0], pair[1]
		if missed, err := watchFolder(folder, n.system.Add); err != nil {
			failure = errors.Annotate(err, folder)
		} else if missed {
			n.signal()
		}
		if info, err := os.Lstat(place); err == nil && info.Mode().IsRegular() {
			_ = n.system.Add(place) // if it is gone, the folder's watch reports that
		}
	}
	if now, _ := pathsToWatch(n.path); !slices.Equal(places, now) {
		n.signal() // a link changed before it was watched
	}
	return failure
}

// watchFolder calls add for a folder that was there a moment ago. The watch has
// missed if the folder went meanwhile: there is then none, or one on the folder
// that left, and no event will say so.
func watchFolder(folder string, add func(string) error) (missed bool, err error) {
	before, _ := os.Stat(folder)
	err = add(folder)
	isRoot := folder == filepath.Dir(folder) // it cannot be replaced, but may be a drive that is absent
	if isRoot || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	after, _ := os.Stat(folder)
	return err != nil || !os.SameFile(before, after), nil
}

func (n *notifier) forward() {
	for {
		select {
		case event, ok := <-n.system.Events:
			if !ok {
				return
			}
			if slices.Contains(*n.names.Load(), filepath.Base(event.Name)) {
				n.signal()
			}
		case _, ok := <-n.system.Errors:
			if !ok {
				return
			}
			n.signal() // events may have been lost
		}
	}
}

func (n *notifier) signal() {
	n.holds.announce()
	select {
	case n.changed <- struct{}{}:
	default:
	}
}

func (n *notifier) close() {
	if n.system != nil {
		_ = n.system.Close() // nothing was written
		n.reader.Wait()
	}
}

// pathsToWatch walks path as the system does. It returns each symbolic link that it
// meets and the place where it ends, which may not exist, each after its folder.
// It also returns the folders that it passes through, where a watch on one costs little.
func pathsToWatch(path string) (places, passed []string) {
	folder, rest := splitPath(".", path)
	for links := 0; len(rest) > 0 && links < maxLinks; {
		place := filepath.Join(folder, rest[0])
		rest = rest[1:]
		if link, err := os.Readlink(place); err == nil {
			places = append(places, folder, place)
			var first []string
			folder, first = splitPath(folder, link)
			rest = append(first, rest...)
			links++
			continue
		}
		if info, err := os.Lstat(place); err != nil || !info.IsDir() || len(rest) == 0 {
			return append(places, folder, place), passed
		}
		if runtime.GOOS == "linux" { // kqueue opens every file of a folder, and Windows pins it
			passed = append(passed, folder)
		}
		folder = place
	}
	return places, passed
}

// splitPath returns where path starts, when read in folder, and its steps.
func splitPath(folder, path string) (start string, steps []string) {
	volume := filepath.VolumeName(path)
	path = filepath.ToSlash(path[len(volume):])
	if strings.HasPrefix(path, "/") {
		folder = volume + string(filepath.Separator)
	}
	return folder, strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
}
