package file

import (
	"bytes"
	"cmp"
	"context"
	"io/fs"
	"os"
	"sync"
	"syscall"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/internal/atomicfile"
	"github.com/cidrwatch/cidrwatch/internal/owner"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// TargetConfig says which file to keep, and how to put it in force. Only Path
// and Render are required.
type TargetConfig[T any] struct {
	// Path names the file, in a folder that exists. A symbolic link is followed,
	// and stays a link.
	Path string

	// Render returns the whole content for a value, and the same bytes for the
	// same value. It is given the present content, which is nil if there is no
	// file, so that it can keep the parts that are not its own. It must not
	// modify that.
	Render func(value T, old []byte) ([]byte, error)

	// Admitted returns the addresses that some content admits, for
	// [Target.Installed]. The content is nil if there is no file. For a target of
	// sets, the default reads what [RenderList] and [RenderJSON] write.
	Admitted func(content []byte) (setutil.Set, error)

	// Mode holds the permissions of a new file. The default is 0644. A file that
	// exists keeps its own.
	Mode fs.FileMode

	// Check vets new content, which it finds in a temporary file at the path
	// draft. If it fails, the file stays as it was.
	Check func(ctx context.Context, draft string) error

	// Reload puts the file in force: see [Command]. It is called after each
	// change until it succeeds, and also the first time, since an earlier process
	// may have died between the two.
	Reload func(ctx context.Context) error

	// InPlace overwrites the file where it would be replaced. It is for a file
	// that is bind-mounted, at either end, such as /etc/hosts in a container. It
	// is not atomic: a reader or a crash can find old and new content mixed. If
	// the mount's original is replaced, Apply writes and then returns [ErrDetached].
	InPlace bool
}

// Target is a [watcher.Target] that keeps a file equal to a value. It is safe
// for concurrent use.
//
// While a Sync keeps the file, the Sync of a second target for it ends with an error,
// unless that target's Render keeps what others have written. The lock is on an empty
// file beside it, ".NAME.lock", which is there meanwhile.
type Target[T any] struct {
	cfg   TargetConfig[T]
	mount mount
	claim owner.Claim

	mu      sync.Mutex
	written []byte // what the last Apply left in the file, or nil
	loaded  bool   // Reload has succeeded since the last write
	live    []byte // the content that the last successful Reload put in force
}

// NewTarget returns a target for [watcher.Sync]. It does not touch the file.
func NewTarget[T any](cfg TargetConfig[T]) (*Target[T], error) {
	switch {
	case cfg.Path == "":
		return nil, errors.NotValidf("empty Path")
	case cfg.Render == nil:
		return nil, errors.NotValidf("nil Render")
	case cfg.Mode != cfg.Mode.Perm():
		return nil, errors.NotValidf("Mode %#o, which has more than permissions,", uint32(cfg.Mode))
	}
	cfg.Mode = cmp.Or(cfg.Mode, 0o644)
	return &Target[T]{cfg: cfg}, nil
}

// Apply makes the file hold the rendering of value, and has it reloaded. It
// compares with what is on disk, and writes nothing if that is equal.
func (t *Target[T]) Apply(ctx context.Context, value T) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	done, err := t.claim.Hold(ctx, func() (func(), bool) { return t.lock(value) })
	if err != nil {
		return errors.Annotate(err, t.cfg.Path)
	}
	defer done()
	if old, err := t.store(ctx, value); err != nil {
		t.revokeOnly(ctx, value, old)
		return err
	}
	return t.putInForce(ctx)
}

// lock is an [owner.Lock]. Targets that keep what others have written can share a file.
func (t *Target[T]) lock(value T) (unlock func(), taken bool) {
	if unlock, taken = owner.OfFile(t.cfg.Path); !taken {
		return unlock, false
	}
	alone, err := t.render(value, nil)
	beside, errBeside := t.render(value, []byte("# the part of another\n"))
	return nil, err == nil && errBeside == nil && bytes.Equal(alone, beside)
}

func (t *Target[T]) render(value T, old []byte) ([]byte, error) {
	content, err := t.cfg.Render(value, old)
	return append([]byte{}, content...), errors.Annotatef(err, "render %s", t.cfg.Path) // Render may reuse its buffer
}

// store brings the file up to date. If that fails once it has been read, it still returns
// the old content.
func (t *Target[T]) store(ctx context.Context, value T) (old []byte, err error) {
	old, mode, err := t.read()
	if err != nil {
		return nil, err
	}
	content, err := t.render(value, old)
	if err != nil {
		return old, err
	}
	if old == nil || !bytes.Equal(content, old) {
		if err := t.write(ctx, old, content, mode); err != nil {
			return old, err
		}
		if t.written != nil && (old == nil || bytes.Equal(content, t.written)) {
			watcher.Repaired(ctx, t.cfg.Path+" was edited or deleted")
		}
	}
	t.written = content
	return old, nil
}

// putInForce reloads what has been written, unless that is done.
func (t *Target[T]) putInForce(ctx context.Context) error {
	if t.cfg.Reload != nil && (!t.loaded || !bytes.Equal(t.written, t.live)) {
		t.loaded = false
		if err := t.reload(ctx); err != nil {
			return err
		}
		t.loaded, t.live = true, t.written
	}
	return t.checkAttached()
}

// Remove deletes the whole file, if it exists, and calls Reload. Stop the Sync
// first, or it will write the file again.
func (t *Target[T]) Remove(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, _, err := t.read(); err != nil {
		return err
	}
	t.written, t.loaded, t.live = nil, false, nil
	if err := atomicfile.Remove(t.cfg.Path); err != nil || t.cfg.Reload == nil {
		return err
	}
	return t.reload(ctx)
}

// read returns the content of the file, which is nil only if there is none, and
// the mode to write it with.
func (t *Target[T]) read() ([]byte, fs.FileMode, error) {
	info, err := os.Stat(t.cfg.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, t.cfg.Mode, nil
	case err != nil:
		return nil, 0, err
	case !info.Mode().IsRegular():
		return nil, 0, errors.Annotate(errIrregular, t.cfg.Path)
	}
	content, err := os.ReadFile(t.cfg.Path)
	return content, info.Mode(), err
}

// write replaces the file. A revocation does not wait for that to be possible.
func (t *Target[T]) write(ctx context.Context, old, content []byte, mode fs.FileMode) error {
	if t.cfg.InPlace {
		return t.writeInPlace(ctx, content, mode)
	}
	draft, err := atomicfile.Prepare(t.cfg.Path, content, mode)
	if err == nil {
		defer draft.Discard()
		if err := t.check(ctx, draft.Name()); err != nil {
			return err
		}
		t.loaded = false
		err = draft.Commit()
	}
	if errors.Is(err, syscall.EBUSY) {
		err = errors.Annotate(err, "a mounted file cannot be replaced: mount its folder, or write it in place")
	}
	if err != nil && (old == nil || !t.revokes(old, content) || t.writeInPlace(ctx, content, mode) != nil) {
		return err
	}
	watcher.Warn(ctx, t.cfg.Path, errors.Annotate(err, "it was overwritten in place, so as to revoke"))
	return nil
}

func (t *Target[T]) check(ctx context.Context, draft string) error {
	if t.cfg.Check != nil {
		if err := t.cfg.Check(ctx, draft); err != nil {
			return errors.Annotatef(err, "check the new %s", t.cfg.Path)
		}
	}
	return ctx.Err()
}

func (t *Target[T]) reload(ctx context.Context) error {
	return errors.Annotatef(t.cfg.Reload(ctx), "reload %s", t.cfg.Path)
}
