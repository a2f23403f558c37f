package file

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"time"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/setutil"
)

const (
	errBusy      = errors.ConstError("the file keeps changing: write it under another name, and rename that")
	errWriting   = errors.ConstError("a program has the file open for writing, so it may be unfinished: close it, or write it under another name and rename that")
	errIrregular = errors.ConstError("not a regular file")

	// maxUnsettled is how many times in a row a file may change while it should
	// settle, before it counts as busy.
	maxUnsettled = 10
)

// version is what one read of a file found.
type version struct {
	data []byte
	sum  [sha256.Size]byte
	info fs.FileInfo
	err  error

	hadWriter bool // just before the read
}

func (v version) same(other version) bool {
	if v.err != nil || other.err != nil {
		return v.err != nil && other.err != nil
	}
	// The time tells two saves apart that were caught at the same point.
	return v.sum == other.sum && v.info.ModTime().Equal(other.info.ModTime())
}

// reader reads a file that someone else may be writing.
type reader struct {
	path     string
	settle   time.Duration
	maxBytes int64
	writers  *writers
	mount    *mount
	holds    *holds
}

// settled returns the first version, starting with v, that lasts for the time
// to settle. That goes for failures too, so a file that is deleted and created
// again at once is never missed.
func (r reader) settled(ctx context.Context, v version) version {
	for range maxUnsettled {
		if err := sleep(ctx, r.settle); err != nil {
			return version{err: err}
		}
		next := r.read()
		if next.same(v) {
			return next
		}
		v = next
	}

	// A stream of renames must not starve the reader. Each of those files is
	// whole, which shows in that it stays as it is while it is held open.
	f, err := r.open()
	if err != nil {
		return version{err: err}
	}
	defer func() { _ = f.Close() }()
	v = r.readFrom(f)
	if err := sleep(ctx, r.settle); err != nil {
		return version{err: err}
	}
	if next := r.readFrom(f); next.same(v) {
		return next
	}
	return version{err: errBusy}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r reader) read() version {
	f, err := r.open()
	if err != nil {
		return version{err: err}
	}
	defer func() { _ = f.Close() }()
	return r.readFrom(f)
}

// open refuses what is not a regular file, as opening a pipe can block for ever.
// Its errors leave out the path, which the caller gives.
func (r reader) open() (*os.File, error) {
	r.holds.beginRead()
	if info, err := os.Stat(r.path); err == nil && !info.Mode().IsRegular() {
		return nil, errIrregular
	}
	f, err := os.Open(r.path)
	if err == nil && r.mount.isDetached(f) {
		_ = f.Close() // nothing was written
		return nil, ErrDetached
	}
	return f, errors.Unwrap(err)
}

func (r reader) readFrom(f *os.File) version {
	hadWriter := r.writers.has(f)
	info, err := f.Stat()
	if err != nil {
		return version{err: err}
	}
	var content bytes.Buffer
	if info.Size() <= r.maxBytes {
		content.Grow(int(min(info.Size(), setutil.DefaultMaxBytes)) + bytes.MinRead)
		if _, err := content.ReadFrom(io.NewSectionReader(f, 0, min(r.maxBytes, math.MaxInt64-1)+1)); err != nil {
			return version{err: err}
		}
	}
	if max(info.Size(), int64(content.Len())) > r.maxBytes {
		return version{err: fmt.Errorf("%w: the limit is %d bytes", setutil.ErrTooLarge, r.maxBytes)}
	}
	return version{data: content.Bytes(), sum: sha256.Sum256(content.Bytes()), info: info, hadWriter: hadWriter}
}

// cancelReader fails once ctx is done, so that decoding a large file does not delay
// a stop. It keeps the Len of its reader, by which decoders size their buffers.
type cancelReader struct {
	*bytes.Reader
	ctx context.Context
}

func (r cancelReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}
