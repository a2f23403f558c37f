// Package atomicfile replaces files so that a reader, or a crash, finds either
// the old content or the new, and never a part of one.
package atomicfile

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/juju/errors"
)

const (
	maxLinks    = 40
	draftSuffix = ".tmp"
)

// Write replaces the file at path with data, or creates it, and returns once
// that is on disk. The file gets exactly the given mode, whatever the umask, and
// keeps its owner and, on Linux, its attributes, where the process may say so. A symbolic link is
// followed, and stays a link. The folder must exist.
func Write(path string, data []byte, mode fs.FileMode) error {
	draft, err := Prepare(path, data, mode)
	if err != nil {
		return err
	}
	defer draft.Discard()
	return draft.Commit()
}

// Draft is new content that is on disk beside the file that it is to replace.
type Draft struct {
	name, destination string
}

// Prepare is the first half of [Write]. The caller must Discard the draft.
func Prepare(path string, data []byte, mode fs.FileMode) (*Draft, error) {
	destination, err := Resolve(path)
	if err != nil {
		return nil, failed("find the folder of", path, err)
	}
	old, err := os.Stat(destination)
	if err == nil && !old.Mode().IsRegular() {
		return nil, &fs.PathError{Op: "replace", Path: path, Err: errors.New("not a regular file")}
	}

	f, err := os.CreateTemp(filepath.Dir(destination), draftPrefix(destination)+"*"+draftSuffix)
	if err != nil {
		return nil, failed("create a file beside", path, err)
	}
	if old != nil {
		copyAttributes(f.Name(), destination)
		copyOwner(f, old)
	}
	draft := &Draft{name: f.Name(), destination: destination}
	if err := fill(f, data, mode); err != nil {
		draft.Discard()
		return nil, failed("write", path, err)
	}
	return draft, nil
}

// Name returns the path at which the new content can be read until Commit.
func (d *Draft) Name() string { return d.name }

// Commit puts the draft in the file's place.
func (d *Draft) Commit() error {
	if err := os.Rename(d.name, d.destination); err != nil {
		return failed("replace", d.destination, err)
	}
	d.name = ""
	return syncFolder(filepath.Dir(d.destination))
}

// Discard removes the draft, unless it has been committed.
func (d *Draft) Discard() {
	if d.name != "" {
		_ = os.Remove(d.name) // the caller has a better error to give
	}
}

// RemoveDrafts deletes the drafts for path that killed processes have left, as far
// as it can. It is for a file with one writer: another's Commit would fail.
func RemoveDrafts(path string) {
	destination, err := Resolve(path)
	if err != nil {
		return
	}
	folder := filepath.Dir(destination)
	entries, _ := os.ReadDir(folder) // the next write reports a bad folder
	for _, entry := range entries {
		rest, ours := strings.CutPrefix(entry.Name(), draftPrefix(destination))
		if ours && strings.TrimLeft(rest, "0123456789") == draftSuffix {
			_ = os.Remove(filepath.Join(folder, entry.Name()))
		}
	}
}

// draftPrefix starts with a dot. That and the suffix hide a draft from programs that
// load a whole folder.
func draftPrefix(destination string) string {
	base := filepath.Base(destination)
	return "." + strings.ToValidUTF8(base[:min(len(base), 128)], "") + "."
}

// Remove deletes the file that [Write] would replace, durably. A file that is
// already gone is no error.
func Remove(path string) error {
	destination, err := Resolve(path)
	if err == nil {
		err = os.Remove(destination)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	}
	return syncFolder(filepath.Dir(destination))
}

// Resolve follows the symbolic links in path. Unlike [filepath.EvalSymlinks], it
// does not need the file at the end to exist.
func Resolve(path string) (string, error) {
	for range maxLinks {
		folder, base := filepath.Split(path)
		folder, err := filepath.EvalSymlinks(folder + ".")
		if err != nil {
			return "", err
		}
		path = filepath.Join(folder, base)
		link, err := os.Readlink(path)
		if err != nil {
			return path, nil // it is no link
		}
		if path = link; !filepath.IsAbs(link) {
			path = folder + string(filepath.Separator) + link // Join would drop "link/.."
		}
	}
	return "", &fs.PathError{Op: "resolve", Path: path, Err: syscall.ELOOP}
}

func fill(f *os.File, data []byte, mode fs.FileMode) error {
	_, err := f.Write(data)
	if err == nil {
		err = f.Chmod(mode)
	}
	if err == nil {
		err = f.Sync()
	}
	if closeErr := f.Close(); err == nil {
		err = closeErr
	}
	return err
}

// failed names the file in place of its draft. A draft's name is random, and
// would make one lasting fault read as many in a log.
func failed(op, path string, err error) error {
	if cause := errors.Unwrap(err); cause != nil {
		err = cause
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}
