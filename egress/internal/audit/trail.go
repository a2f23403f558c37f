package audit

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/egress/internal/diff"
	"github.com/cidrwatch/cidrwatch/internal/cause"
	"github.com/cidrwatch/cidrwatch/internal/resync"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// Options is egress.AuditOptions.
type Options struct {
	Logger  *slog.Logger
	Key     string
	Restate time.Duration
}

// Row is egress.AuditRow.
type Row struct {
	Addresses setutil.Set
	Scope     string
}

// Compare calls visit with each row of two values.
type Compare[T any] func(before, after T, visit func(key string, before, after Row))

// Target returns a target that applies to target, and logs each attempt with the causes
// that the tree of w has noted.
func Target[T any](w catacomb.Worker, target watcher.Target[T], opts Options, compare Compare[T]) watcher.Target[T] {
	if target == nil {
		return nil
	}
	cause.Start(w)
	t := &trail[T]{source: w, opts: opts, compare: compare, log: log{logger: opts.Logger}}
	observed := watcher.Observe(watcher.TargetFunc(func(ctx context.Context, s stamped[T]) error {
		return resync.Apply(ctx, target, s.value)
	}), t.write)
	return watcher.TargetFunc(func(ctx context.Context, value T) error {
		return observed.Apply(ctx, stamped[T]{value: value, at: cause.Now(), call: ctx})
	})
}

// stamped is a value on its way to an audited target.
type stamped[T any] struct {
	value T
	at    cause.Moment    // later notes cannot be its cause
	call  context.Context // reaches the Sync; nil for a removal
}

// trail turns the attempts of one target into records. Its observer is its only user.
type trail[T any] struct {
	log
	source   catacomb.Worker
	opts     Options
	compare  Compare[T]
	restated time.Time // when the last reset was written
}

func (t *trail[T]) write(a watcher.Attempt[stamped[T]]) {
	wasLost := t.lost != nil
	t.time, t.skipped = a.Start.Add(a.Took), a.Skipped
	switch {
	case a.Err != nil:
		t.failed(a)
	case a.Removal:
		t.begin("target removed", t.opts.Key)
	case a.First:
		t.reset(a, "")
	default:
		t.changed(a.Before.value, a.After, "")
		for _, what := range a.Repaired {
			t.begin("drift repaired", t.opts.Key).text("drift", what)
		}
		if wasLost || t.opts.Restate > 0 && a.Start.Sub(t.restated) >= t.opts.Restate {
			t.flush(false)
			t.reset(a, "restated")
		}
	}
	t.flush(false)
	if a.After.call != nil && (wasLost || t.lost != nil) {
		watcher.Warn(a.After.call, "audit", t.lost)
	}
}

func (t *trail[T]) reset(a watcher.Attempt[stamped[T]], why string) {
	t.restated, t.lost = a.Start, nil
	t.begin("addresses reset", t.opts.Key)
	t.changed(*new(T), a.After, why)
}

// changeOf returns what came and went in a row, and what stayed under another scope.
func changeOf(before, after Row) (c diff.Change, rescoped setutil.Set) {
	if c = diff.Between(before.Addresses, after.Addresses); before.Scope != after.Scope {
		rescoped = after.Addresses.Subtract(c.Added)
	}
	return c, rescoped
}

func (t *trail[T]) failed(a watcher.Attempt[stamped[T]]) {
	var gaining, losing setutil.Set
	if !a.Removal {
		t.compare(a.Before.value, a.After.value, func(_ string, before, after Row) {
			c, rescoped := changeOf(before, after)
			gaining, losing = gaining.Union(c.Added).Union(rescoped), losing.Union(c.Removed).Union(rescoped)
		})
	}
	r := t.begin("attempt failed", t.opts.Key)
	r.Level = slog.LevelWarn
	r.text("error", a.Err.Error())
	r.sample("gaining", gaining)
	r.sample("losing", losing)
}

// changed writes how each row has changed. Why, unless empty, stands for the real causes.
func (t *trail[T]) changed(before T, after stamped[T], why string) {
	t.compare(before, after.value, func(key string, was, is Row) {
		c, rescoped := changeOf(was, is)
		side := func(d cause.Direction, addresses setutil.Set, message, scope, unknown string) {
			found := []finding{finding{addresses: addresses, at: after.at}.with(cause.Cause{Text: why})}
			if why == "" && !addresses.IsEmpty() {
				found = find(t.source, d, key, found[0])
			}
			if !rescoped.IsEmpty() {
				found = append(found, finding{addresses: rescoped}.with(cause.Cause{Text: "scope changed"}))
			}
			for _, f := range found {
				if len(f.causes) == 0 {
					f = f.with(cause.Cause{Text: unknown})
				}
				t.finding(message, key, scope, f)
			}
		}
		side(cause.Lost, c.Removed, "addresses lost", was.Scope, "source dropped it")
		side(cause.Gained, c.Added, "addresses gained", is.Scope, "source added it")
	})
}

// finding writes addresses that have one cause, in as many records as they take.
func (l *log) finding(message, key, scope string, f finding) {
	why := f.causes[0].Text
	for _, c := range f.causes[1:] {
		why += ": " + c.Text
	}
	for cidrs := range slices.Chunk(f.addresses.Strings(), maxRecordCIDRs) {
		r := l.begin(message, key)
		r.truncated = f.truncated
		r.text("scope", scope)
		r.add(slog.Any("cidrs", cidrs))
		r.text("cause", why)
		for _, c := range f.causes {
			r.text(c.Key, c.Name)
			r.text("machine", c.Machine)
			r.text("reason", c.Reason)
		}
		r.text("group", f.group)
		r.text("from", strings.Join(f.path, ": "))
		if f.inferred {
			r.add(slog.Bool("inferred", true))
		}
	}
}

// failedWrites counts those of all logs, since nothing shows which of them share a file.
var failedWrites atomic.Uint64

// log numbers and writes the records of one target.
type log struct {
	logger  *slog.Logger
	time    time.Time // of the attempt that is being written
	skipped int

	seq     uint64
	record  record
	pending bool   // the record waits to hear whether it is the last of its change
	lost    error  // why a record since the last reset was not written
	mended  uint64 // one more than failedWrites, when the log last began a line
}

// begin starts the next record.
func (l *log) begin(message, key string) *record {
	l.flush(true)
	l.seq, l.pending = l.seq+1, true
	r := &l.record
	*r = record{Record: slog.NewRecord(l.time, slog.LevelInfo, message, 0), attrs: r.attrs[:0]}
	r.add(slog.Uint64("seq", l.seq))
	if key != "" {
		r.add(slog.String("key", key)) // whole, as a reader goes by it
	}
	return r
}

// flush writes the pending record.
func (l *log) flush(more bool) {
	if !l.pending {
		return
	}
	r := &l.record
	if l.pending = false; l.skipped > 0 {
		r.add(slog.Int("skipped", l.skipped))
	}
	if r.truncated {
		r.add(slog.Bool("truncated", true))
	}
	if more {
		r.add(slog.Bool("more", true))
	}
	r.AddAttrs(r.attrs...)

	// A failed write, or an earlier process, may have left half a line. Whatever comes next
	// joins that and cannot be read, so it must be a record that nobody needs.
	if failed := failedWrites.Load(); l.mended != failed+1 {
		l.mended = failed + 1
		l.handle(slog.NewRecord(l.time, r.Level, "audit trail follows", 0))
	}
	l.handle(r.Record)
}

// handle goes round the Logger, which would hide the handler's error.
func (l *log) handle(r slog.Record) {
	ctx, handler := context.Background(), cmp.Or(l.logger, slog.Default()).Handler()
	if !handler.Enabled(ctx, r.Level) {
		return
	}
	if err := handler.Handle(ctx, r); err != nil {
		failedWrites.Add(1)
		l.lost = fmt.Errorf("a record was lost: %w", err)
	}
}

// The limits of one record.
const (
	maxRecordCIDRs = 256
	maxRecordText  = 256
)

// record is a record that is being put together.
type record struct {
	slog.Record
	attrs     []slog.Attr
	truncated bool
}

func (r *record) add(a slog.Attr) { r.attrs = append(r.attrs, a) }

// text adds an attribute, unless it is empty or the record has its key.
func (r *record) text(key, text string) {
	if text == "" || slices.ContainsFunc(r.attrs, func(a slog.Attr) bool { return a.Key == key }) {
		return
	}
	if len(text) > maxRecordText {
		text, r.truncated = strings.ToValidUTF8(text[:maxRecordText], ""), true
	}
	r.add(slog.String(key, text))
}

// sample adds the first CIDRs of a set, if it has any.
func (r *record) sample(key string, set setutil.Set) {
	var cidrs []string
	for p := range set.All() {
		if len(cidrs) == maxRecordCIDRs/2 {
			r.truncated = true
			break
		}
		cidrs = append(cidrs, p.String())
	}
	if cidrs != nil {
		r.add(slog.Any(key, cidrs))
	}
}
