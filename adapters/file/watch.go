package file

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"io"
	"time"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// ErrBlank is the cause when a file holds nothing but white space, and
// [Config.AllowBlank] is not set.
const ErrBlank = errors.ConstError(
	`the file is blank, as it is halfway through a save: to mean "empty", write something, such as the comment "# none"`)

// ErrDetached is the cause when the path is a bind mount of a single file, and the
// original was replaced or deleted. The mount then shows the old file for ever.
const ErrDetached = errors.ConstError(
	"the file is a mount whose original was replaced or deleted: mount its folder, or save it in place")

// Config says which file to watch, and how to read it. Only Path and Decode are
// required.
type Config[T any] struct {
	// Path names a regular file, or a symbolic link to one.
	Path string

	// Decode turns the whole content into a value. Its error marks a bad edit.
	Decode func(io.Reader) (T, error)

	// Equal keeps an edit that leaves the value as it was, such as a new comment,
	// from being an event. Without it, each change of content is one.
	Equal func(a, b T) bool

	// AllowBlank hands a blank file to Decode, where it would be a bad edit. Set
	// it only for a file that is always replaced by a rename.
	AllowBlank bool

	// WaitAtStart makes a file that is missing or bad at the start trouble, as it
	// is later, where it would fail the watcher. The first event waits for it.
	WaitAtStart bool

	// Settle is how long the file must stay unchanged before it is used. The
	// default is 100 ms.
	Settle time.Duration

	// Interval is how often the file is read though no change was announced, as
	// none is on some network file systems. The default is 10 s.
	Interval time.Duration

	// MaxBytes is the size past which the file is a bad edit, with the cause
	// [setutil.ErrTooLarge]. The default is [setutil.DefaultMaxBytes].
	MaxBytes int64
}

// WatchList is [Watch] for a plain list of addresses, as [setutil.Read] takes it.
// A file with only comments is the empty set, and a blank one is a bad edit.
func WatchList(path string) watcher.Watcher[setutil.Set] {
	return Watch(Config[setutil.Set]{Path: path, Decode: setutil.Read, Equal: setutil.Set.Equal})
}

// Watch returns a watcher of the value in a file. It reads the file before it
// returns, which takes the time to settle. If that is missing or bad, or cfg is
// not valid, the watcher has already failed with the cause, but see WaitAtStart.
// From then on a bad edit or a missing file is trouble, and the last good value stays.
//
//	file  ─a────blank─b────bad────────c─
//	out   ───a──────────b───(trouble)───c─
func Watch[T any](cfg Config[T]) watcher.Watcher[T] {
	name := "file " + cfg.Path
	src := &source[T]{requests: make(chan chan struct{})}
	src.Watcher = watcher.New(name, func(s *watcher.Stage[T]) error {
		src.stage = s
		switch {
		case cfg.Path == "":
			return errors.NotValidf("file with an empty Path")
		case cfg.Decode == nil:
			return errors.NotValidf("%s: nil Decode", name)
		case cfg.Settle < 0 || cfg.Interval < 0 || cfg.MaxBytes < 0:
			return errors.NotValidf("%s: negative Settle, Interval or MaxBytes", name)
		}
		cfg.Settle = cmp.Or(cfg.Settle, 100*time.Millisecond)
		cfg.Interval = cmp.Or(cfg.Interval, 10*time.Second)
		cfg.MaxBytes = cmp.Or(cfg.MaxBytes, setutil.DefaultMaxBytes)

		if cfg.Equal != nil {
			s.Distinct(cfg.Equal)
		}
		saves := &holds{take: s.Hold, report: func(err error) { s.SetTrouble("unread saves", err) }}
		src.cfg, src.reader = cfg, reader{cfg.Path, cfg.Settle, cfg.MaxBytes, new(writers), new(mount), saves}
		context.AfterFunc(s.Context(), src.reader.writers.close)
		if err := src.check(s.Context()); err != nil && !cfg.WaitAtStart {
			return errors.Annotate(err, name)
		}
		s.Go(src.run)
		return nil
	})
	return src
}

type source[T any] struct {
	watcher.Watcher[T]
	stage    *watcher.Stage[T]
	requests chan chan struct{} // for a check, at the end of which each is closed

	cfg    Config[T]
	reader reader

	decodedSum [sha256.Size]byte // of the content that was decoded last
	decodeErr  error             // from decoding it
	goodSum    [sha256.Size]byte // of the content that was emitted last
	goodSize   int
}

// Unwrap lets reports and joins reach the stage.
func (src *source[T]) Unwrap() catacomb.Worker { return src.Watcher }

// Reread returns after a check that began after the call. A publisher asks for it before a proof.
func (src *source[T]) Reread(ctx context.Context) {
	done := make(chan struct{})
	for requests := src.requests; ; requests = nil {
		select {
		case requests <- done:
			continue
		case <-done:
		case <-ctx.Done():
		case <-src.stage.Context().Done():
		}
		return
	}
}

// run checks the file whenever it may have changed. Each check comes after the
// watches are updated, so that no change falls between the two.
func (src *source[T]) run(ctx context.Context) error {
	notifier := newNotifier(src.cfg.Path, src.reader.holds)
	defer func() {
		if notifier.close(); ctx.Err() != nil { // after a panic, the joins wait for the failure
			src.reader.holds.beginRead()
			src.reader.holds.release()
		}
	}()
	poll := time.NewTicker(src.cfg.Interval)
	defer poll.Stop()
	var request chan struct{}
	for {
		refused := errors.Annotatef(notifier.updateWatches(), "reading only every %v", src.cfg.Interval)
		src.stage.SetTrouble("notifications", errors.WithType(refused, watcher.ErrHarmless))
		err := src.check(ctx)
		if ctx.Err() != nil {
			return nil
		}
		src.stage.SetTrouble("", err)
		src.reader.holds.release()
		var again <-chan time.Time
		if errors.Is(err, errWriting) { // closing a file is not announced
			again = time.After(5 * src.cfg.Settle)
		}
		if request != nil {
			close(request)
			request = nil
		}
		select {
		case <-notifier.changed:
		case request = <-src.requests:
		case <-again:
		case <-poll.C:
		case <-ctx.Done():
			return nil
		}
	}
}

// check emits the value in the file if its content is new and good, and returns
// what is wrong with the file now.
func (src *source[T]) check(ctx context.Context) error {
	v := src.reader.read()
	if v.err != nil || v.sum != src.decodedSum {
		v = src.reader.settled(ctx, v)
	}
	if v.err != nil {
		return v.err
	}
	if v.sum != src.decodedSum {
		if v.hadWriter && !src.isAppended(ctx, v) {
			return errWriting
		}
		value, err := src.decode(ctx, v.data)
		if src.decodedSum, src.decodeErr = v.sum, err; err == nil {
			src.goodSum, src.goodSize = v.sum, len(v.data)
			src.stage.Replace(value)
		}
	}
	return src.decodeErr
}

// isAppended reports whether v is safe to take from under its writer: it only adds whole
// lines to a plain list, in which no later line can change their meaning.
func (src *source[T]) isAppended(ctx context.Context, v version) bool {
	if len(v.data) <= src.goodSize || v.data[len(v.data)-1] != '\n' {
		return false
	}
	isFirst := src.goodSum == [sha256.Size]byte{}
	if sha256.Sum256(v.data[:src.goodSize]) != src.goodSum && (!isFirst || !writersAppend(src.cfg.Path, v.info)) {
		return false
	}
	_, _, err := setutil.ReadOptions{MaxBytes: src.cfg.MaxBytes}.ReadWithNames(cancelReader{bytes.NewReader(v.data), ctx})
	return err == nil
}

func (src *source[T]) decode(ctx context.Context, data []byte) (T, error) {
	if !src.cfg.AllowBlank && isBlank(data) {
		var zero T
		return zero, errors.WithType(ErrBlank, errors.NotValid)
	}
	return src.cfg.Decode(cancelReader{bytes.NewReader(data), ctx})
}

// isBlank reports whether data is white space in UTF-8 or UTF-16, or the zeros
// that a crash can leave.
func isBlank(data []byte) bool {
	for _, mark := range []string{"\xef\xbb\xbf", "\xff\xfe", "\xfe\xff"} {
		data = bytes.TrimPrefix(data, []byte(mark))
	}
	return len(bytes.TrimSpace(bytes.Trim(data, "\x00 \t\r\n"))) == 0
}
