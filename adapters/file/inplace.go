package file

import (
	"bytes"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/internal/atomicfile"
)

func (t *Target[T]) writeInPlace(ctx context.Context, content []byte, mode fs.FileMode) error {
	var draft string
	if t.cfg.Check != nil {
		// The file's own folder may be read-only.
		folder, err := os.MkdirTemp("", "cidrwatch")
		if err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(folder) }()
		draft = filepath.Join(folder, filepath.Base(t.cfg.Path))
		if err := os.WriteFile(draft, content, mode); err != nil {
			return err
		}
	}
	if err := t.check(ctx, draft); err != nil {
		return err
	}

	t.loaded = false
	f, err := os.OpenFile(t.cfg.Path, os.O_WRONLY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		// Created in place, it would be blank for a time, or for as long as the
		// disk is full.
		return atomicfile.Write(t.cfg.Path, content, mode)
	}
	if err != nil {
		return err
	}
	err = overwrite(f, content)
	if closeErr := f.Close(); err == nil {
		err = closeErr
	}
	return err
}

// checkAttached fails if writes in place no longer reach the other end of a mount.
func (t *Target[T]) checkAttached() error {
	if !t.cfg.InPlace {
		return nil
	}
	f, err := os.Open(t.cfg.Path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	if t.mount.isDetached(f) {
		return errors.Annotate(ErrDetached, t.cfg.Path)
	}
	return nil
}

// overwrite takes any new space first, so that a full disk stops it before the old
// content is touched. Between its steps, f holds the old content or the new, and then
// blank lines.
func overwrite(f *os.File, content []byte) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	growth := len(content) - int(info.Size())
	blank := func(n int) []byte { return bytes.Repeat([]byte("\n"), max(n, 0)) }
	if _, err := f.WriteAt(blank(growth), info.Size()); err != nil {
		_ = f.Truncate(info.Size()) // the first error is the one to give
		return err
	}
	if _, err := f.WriteAt(slices.Concat(content, blank(-growth)), 0); err != nil {
		return err
	}
	if err := f.Truncate(int64(len(content))); err != nil {
		return err
	}
	return f.Sync()
}
