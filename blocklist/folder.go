package blocklist

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/blocklist/internal/blocked"
	"github.com/cidrwatch/cidrwatch/internal/statefile"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// rosterName is the file that tells a new source from one whose file is lost. Its lock is
// that of the whole folder.
const rosterName = "sources"

// fileOf returns the name of a source's file. The source's own may be a URL.
func fileOf(source string) string {
	hash := sha256.Sum256([]byte(source))
	return fmt.Sprintf("list-%x", hash[:8])
}

// saver returns a function that writes a file, and tries again until that works.
func (b *blocking) saver(subject string, write func() error) (save func()) {
	var retry *watcher.Timer
	save = func() {
		err := write()
		if retry.Stop(); err != nil {
			retry.Reset(saveRetry)
		}
		b.stage.SetTrouble(subject, errors.WithType(err, watcher.ErrHarmless))
	}
	retry = b.stage.Timer(func() error { save(); return nil })
	return save
}

func (b *blocking) roster() (files blocked.Roster) {
	for _, s := range b.sources {
		files = append(files, fileOf(s.name))
	}
	return files
}

// load reads what is remembered of each source.
func (b *blocking) load(dir string, rosterFile *statefile.File) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := rosterFile.Lock(); errors.Is(err, statefile.ErrInUse) {
		return err
	}
	before := blocked.ReadRoster(filepath.Join(dir, rosterName))
	left, known := b.leftBehind(dir, before)
	for _, s := range b.sources {
		// A target holds nothing of a new list, unless that is an old one under another name.
		if sound := s.load(); sound && known && s.name != neverName && !slices.Contains(before, fileOf(s.name)) {
			s.memory.Set, s.remembered, s.isNew = s.memory.Set.Union(left), true, true
		}
	}
	return nil
}

// leftBehind returns what a target may still hold of the lists that are no longer sources.
func (b *blocking) leftBehind(dir string, before blocked.Roster) (left setutil.Set, known bool) {
	now := b.roster()
	for _, file := range before {
		if file == fileOf(neverName) || slices.Contains(now, file) {
			continue
		}
		memory, err := blocked.Read(filepath.Join(dir, file))
		if err != nil {
			return setutil.Set{}, false
		}
		left = left.Union(memory.Set)
	}
	return left, before != nil
}
