package catacomb

import (
	"cmp"
	"container/list"
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"
)

// maxQueuedLines is how many lines may wait, besides one for each trouble.
const maxQueuedLines = 4096

// Logger returns a logger for the worker's own lines. They go where its troubles
// go: to the logger that [SetLogger] gave its tree, or else to [slog.Default],
// with the path from the root as the attribute "source". The logger and the path
// are those in force when each line is logged. A worker with several parents
// logs each line once.
//
// A line has been handled when the call returns, unless the plan has
// LogInBackground. In that case the values in it must not be changed afterwards.
func Logger(c *Catacomb) *slog.Logger { return slog.New(handler{catacomb: c}) }

// handler is the slog.Handler behind Logger.
type handler struct {
	catacomb *Catacomb
	steps    []handlerStep
}

// handlerStep repeats a call of WithAttrs or WithGroup on the real handler.
type handlerStep func(slog.Handler) slog.Handler

func (h handler) Enabled(ctx context.Context, level slog.Level) bool {
	c := h.catacomb
	c.mu.Lock()
	background, logger := c.log.background, c.route.logger
	c.mu.Unlock()
	// Even the real handler's Enabled may block, so the queue asks it later.
	return background || cmp.Or(logger, slog.Default()).Enabled(ctx, level)
}

func (h handler) Handle(ctx context.Context, record slog.Record) error {
	c := h.catacomb
	c.mu.Lock()
	l := c.newLine(c.route.logger, record.Clone())
	l.ctx, l.steps = ctx, h.steps
	return c.logAndUnlock(l)
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	// A handler owns the slice that it is given, and this step runs for each line.
	return h.with(func(next slog.Handler) slog.Handler { return next.WithAttrs(slices.Clone(attrs)) })
}

func (h handler) WithGroup(name string) slog.Handler {
	return h.with(func(next slog.Handler) slog.Handler { return next.WithGroup(name) })
}

func (h handler) with(step handlerStep) handler {
	h.steps = append(slices.Clip(h.steps), step)
	return h
}

// line is a record, with all that is needed to write it later.
type line struct {
	ctx    context.Context
	logger *slog.Logger
	source string
	steps  []handlerStep
	record slog.Record

	droppedAfter int // how many lines after this one found the queue full
}

// newLine addresses a record to logger, or to the default. The caller holds c.mu.
func (c *Catacomb) newLine(logger *slog.Logger, record slog.Record) *line {
	return &line{ctx: context.Background(), logger: cmp.Or(logger, slog.Default()), source: c.path(), record: record}
}

func (l *line) write() error {
	h := l.logger.Handler()
	if !h.Enabled(l.ctx, l.record.Level) {
		return nil
	}
	h = h.WithAttrs([]slog.Attr{slog.String("source", l.source)})
	for _, step := range l.steps {
		h = step(h)
	}
	return h.Handle(l.ctx, l.record)
}

// logQueue holds the lines that wait for the background goroutine.
type logQueue struct {
	background bool
	lines      []*line
	drained    chan struct{} // closed when the goroutine ends; nil if none runs
}

// logAndUnlock queues or writes l. The caller holds c.mu, so that lines are
// queued in the order of the changes that they tell of.
func (c *Catacomb) logAndUnlock(l *line) error {
	if c.log.background {
		c.enqueue(l)
		c.mu.Unlock()
		return nil
	}
	drained := c.log.drained
	c.mu.Unlock()
	if drained != nil {
		<-drained // troubles that are being logged again come first
	}
	return l.write()
}

// enqueue hands l to the background goroutine. The caller holds c.mu.
func (c *Catacomb) enqueue(l *line) {
	q := &c.log
	if n := len(q.lines); n >= maxQueuedLines+c.troubles.Len() {
		q.lines[n-1].droppedAfter++
		return
	}
	q.lines = append(q.lines, l)
	if q.drained == nil {
		q.drained = make(chan struct{})
		go c.drain()
	}
}

// drain writes lines until none is left. A handler's panic loses only its line.
func (c *Catacomb) drain() {
	for l := c.dequeue(); l != nil; l = c.dequeue() {
		_ = Try(l.write)
		if l.droppedAfter > 0 {
			l.ctx, l.steps = context.Background(), nil
			l.record = slog.NewRecord(time.Now(), slog.LevelWarn, "dropped log lines", 0)
			l.record.AddAttrs(slog.Int("count", l.droppedAfter))
			_ = Try(l.write)
		}
	}
}

// dequeue returns the oldest line. If there is none it returns nil, and the
// goroutine must end.
func (c *Catacomb) dequeue() *line {
	c.mu.Lock()
	defer c.mu.Unlock()
	q := &c.log
	if len(q.lines) == 0 {
		close(q.drained)
		q.lines, q.drained = nil, nil
		return nil
	}
	l := q.lines[0]
	q.lines[0], q.lines = nil, q.lines[1:]
	return l
}

// SetLogger sends the log of root's whole tree to logger: that of the workers
// in it now, and of those adopted later. It reaches the same workers as
// [Inspect]. Troubles that arose earlier and still stand are logged again to the
// new logger, in the background and with the time they began.
//
// A part of the tree that was given a logger of its own keeps it. A nil logger
// undoes an earlier call. Each call costs a goroutine that waits for root.
func SetLogger(root Worker, logger *slog.Logger) {
	if root == nil {
		return
	}
	stop := visit(root, func(c *Catacomb, prefix string) {
		if prefix != "" {
			c.setRootPrefix(prefix)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.route.own = logger
		c.updateLogger()
	})
	go func() {
		defer stop()
		_ = Try(root.Wait) // the result is for root's owner
	}()
}

// route says where a catacomb's lines go, and under which path. A catacomb with
// several parents follows one: the first to have a logger, or else the first.
//
// Loggers are pushed down the tree, under each catacomb's mutex. Paths are read
// upwards, against the order of the locks, and so through atomics.
type route struct {
	own     *slog.Logger // from SetLogger
	logger  *slog.Logger // own, or else the followed parent's; nil for the default
	parents list.List    // of *link, those with a logger first

	followed   atomic.Pointer[link]   // the front of parents
	rootPrefix atomic.Pointer[string] // what wrappers add while there is no parent
}

// link joins a catacomb to one parent.
type link struct {
	parent, child *Catacomb
	prefix        string // what wrappers add between them

	// These two are guarded by child.mu.
	logger  *slog.Logger // the parent's
	element *list.Element
}

// link makes the child's parent a parent of inner, a catacomb in its worker.
func (ch *child) link(inner *Catacomb, prefix string) {
	c := ch.parent
	c.mu.Lock()
	defer c.mu.Unlock()
	if ch.element == nil || inner == c {
		return
	}
	// A Reporter that replaces the worker inside it must not pile up links.
	ch.links = slices.DeleteFunc(ch.links, (*link).removeIfDead)
	l := &link{parent: c, child: inner, prefix: prefix}
	ch.links = append(ch.links, l)
	l.setLogger(c.route.logger)
}

// setLogger tells the child of its parent's logger. The caller holds parent.mu.
func (l *link) setLogger(logger *slog.Logger) {
	l.child.mu.Lock()
	defer l.child.mu.Unlock()
	parents := &l.child.route.parents
	if l.element == nil {
		l.element = parents.PushBack(l)
	}
	switch front := l.child.route.front(); {
	case (logger == nil) == (l.logger == nil):
	case logger == nil:
		parents.MoveToBack(l.element)
	case front.logger == nil:
		parents.MoveToFront(l.element)
	default:
		parents.MoveAfter(l.element, front.element)
	}
	l.logger = logger
	l.child.updateLogger()
}

// remove unlinks the child. The caller holds parent.mu.
func (l *link) remove() {
	l.child.mu.Lock()
	defer l.child.mu.Unlock()
	l.child.route.parents.Remove(l.element)
	l.child.listeners.prune() // those that came through this parent may have ended
	l.child.updateLogger()
}

func (l *link) removeIfDead() bool {
	select {
	case <-l.child.Dead():
		l.remove()
		return true
	default:
		return false
	}
}

// front returns the link to follow, or nil if there is no parent.
func (r *route) front() *link {
	if r.parents.Len() == 0 {
		return nil
	}
	return r.parents.Front().Value.(*link)
}

// updateLogger chooses the parent to follow and the logger, and passes a change
// of logger down the tree. The caller holds c.mu.
func (c *Catacomb) updateLogger() {
	followed, logger := c.route.front(), c.route.own
	c.route.followed.Store(followed)
	if logger == nil && followed != nil {
		logger = followed.logger
	}
	if logger == c.route.logger {
		return
	}
	c.route.logger = logger
	if logger != nil && !c.sealed {
		c.logTroublesTo(logger)
	}
	for _, child := range c.listChildren() {
		for _, l := range child.links {
			l.setLogger(logger)
		}
	}
}

func (c *Catacomb) setRootPrefix(prefix string) { c.route.rootPrefix.Store(&prefix) }

// path returns the names from the root down to c. The caller holds c.mu. The
// names above need no lock, since a catacomb has its name before any child.
func (c *Catacomb) path() string {
	names := append(make([]string, 0, 16), c.name)
	for l := c.route.followed.Load(); l != nil; l = c.route.followed.Load() {
		c = l.parent
		names = append(names, l.prefix, c.name)
	}
	if prefix := c.route.rootPrefix.Load(); prefix != nil {
		names = append(names, *prefix)
	}
	slices.Reverse(names)
	return joinNames(names...)
}
