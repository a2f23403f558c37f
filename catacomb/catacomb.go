package catacomb

import (
	"container/list"
	"context"
	"runtime/pprof"
	"slices"
	"sync"

	"github.com/juju/errors"
	"gopkg.in/tomb.v2"

	"github.com/cidrwatch/cidrwatch/internal/compact"
)

// Catacomb is the lifecycle of one worker and its children. The zero value is
// ready for [Invoke]. It must not be copied after first use.
type Catacomb struct {
	tomb    tomb.Tomb
	pending sync.WaitGroup // counts the children, and the goroutine that kills them

	// mu may be held while a child's is taken, and never the other way round.
	mu        sync.Mutex
	name      string
	invoked   bool
	dying     bool
	sealed    bool      // the result is final
	children  list.List // of *child, oldest first
	failed    []*child
	contexts  contexts
	troubles  compact.Map[string, troubleEntry] // by subject
	metrics   func() map[string]float64
	listeners listeners
	route     route
	log       logQueue
}

// Plan says how to start a catacomb.
type Plan struct {
	// Name stands for the worker in reports and logs. It is optional.
	Name string

	// Site is the catacomb to start. It can be invoked only once.
	Site *Catacomb

	// Work is the worker's loop. It runs on a new goroutine, and must return
	// soon after the Site starts dying.
	Work func() error

	// Init holds workers that become children before Work starts.
	Init []Worker

	// LogInBackground keeps a slow or blocked log handler from holding up the
	// worker. Its lines are written in order by a goroutine that runs only while
	// there are any, and that Kill and Wait do not wait for. Once 4,096 lines are
	// waiting, besides one for each trouble, further ones are dropped, and a line
	// says how many.
	LogInBackground bool

	// InheritLabels leaves Work the profiler labels of the goroutine that calls Invoke. By
	// default they are replaced by name=Name and type=catacomb.
	InheritLabels bool
}

// Validate returns an error of kind [errors.NotValid] if the plan is
// incomplete.
func (p Plan) Validate() error {
	switch i := slices.Index(p.Init, nil); {
	case p.Site == nil:
		return errors.NotValidf("nil Site")
	case p.Work == nil:
		return errors.NotValidf("nil Work")
	case i >= 0:
		return errors.NotValidf("nil Init item %d", i)
	}
	return nil
}

// Invoke starts the plan. It owns the Init workers whatever happens: if it
// returns an error, it has stopped them.
func Invoke(p Plan) error {
	err := p.Validate()
	if err == nil {
		err = p.Site.start(p)
	}
	if err != nil {
		// The plan's error is the cause, so the workers' results are dropped.
		for _, w := range p.Init {
			_ = kill(w)
		}
		for _, w := range p.Init {
			_ = Stop(w)
		}
	}
	return err
}

func (c *Catacomb) start(p Plan) error {
	c.mu.Lock()
	if c.invoked {
		c.mu.Unlock()
		return errReused
	}
	c.invoked, c.name, c.log.background = true, p.Name, p.LogInBackground
	for _, w := range p.Init {
		c.adopt(w)
	}
	children := c.listChildren()
	if c.dying {
		c.killChildren()
	}
	c.mu.Unlock()

	for _, child := range children {
		child.watch()
	}
	go func() {
		err := errGoexit
		defer func() { c.finish(err) }()
		if p.InheritLabels {
			err = Try(p.Work)
			return
		}
		pprof.Do(context.Background(), pprof.Labels("name", p.Name, "type", "catacomb"), func(context.Context) { err = Try(p.Work) })
	}()
	return nil
}

// finish ends the catacomb once Work has returned err.
func (c *Catacomb) finish(err error) {
	c.Kill(err)
	c.pending.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sealed = true
	// A tomb dies when its last goroutine returns. Work cannot be that
	// goroutine, because the tomb would miss its leaving through Goexit.
	c.tomb.Go(func() error { return nil })
}

// Kill starts the shutdown, and does not wait for it. The first real error
// that it is given becomes the result; nil, the catacomb's own ErrDying and the
// cancellation of its own Context are not real errors. Once the catacomb is
// dead, Kill does nothing.
func (c *Catacomb) Kill(err error) {
	// Looking into err runs its methods, which panic if it is a nil pointer.
	if broken := Try(func() error { err = c.reason(err); return nil }); broken != nil {
		err = broken
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sealed {
		return
	}
	c.tomb.Kill(err)
	if !c.dying {
		c.dying = true
		c.contexts.cancel(err)
		c.killChildren()
	}
}

// Wait blocks until the catacomb is dead, and returns its result. On a
// catacomb that was never invoked it returns an error at once.
func (c *Catacomb) Wait() error {
	c.mu.Lock()
	invoked := c.invoked
	c.mu.Unlock()
	if !invoked {
		return errNotInvoked
	}
	return c.tomb.Wait()
}

// Err returns [tomb.ErrStillAlive] until the catacomb is killed, and from then
// on the result so far.
func (c *Catacomb) Err() error { return c.tomb.Err() }

// Dying returns a channel that is closed when the shutdown starts.
func (c *Catacomb) Dying() <-chan struct{} { return c.tomb.Dying() }

// Dead returns a channel that is closed when Work and every child have ended.
func (c *Catacomb) Dead() <-chan struct{} { return c.tomb.Dead() }

// Worker is something that runs until it is killed or fails. Both methods are
// safe to call at any time, from any goroutine, and more than once.
//
// A type that wraps a worker should also have the method Unwrap() Worker, so
// that reports reach the worker inside.
type Worker interface {
	// Kill asks the worker to stop. It does not wait.
	Kill()

	// Wait blocks until the worker has stopped. It returns the reason, which
	// is nil after a clean stop.
	Wait() error
}

// AsWorker returns c as a Worker and a [Reporter]. A worker whose own Report
// method has another signature returns it from Unwrap, and is then seen in
// reports and logs like any other.
func AsWorker(c *Catacomb) Worker { return catacombWorker{c} }

type catacombWorker struct{ *Catacomb }

func (w catacombWorker) Kill() { w.Catacomb.Kill(nil) }

// Stop kills the worker, waits for it, and returns its result.
func Stop(w Worker) error {
	if w == nil {
		return errors.NotValidf("nil worker")
	}
	if err := kill(w); err != nil {
		return err
	}
	return Try(w.Wait)
}

// kill returns the panic of the worker's Kill, if any.
func kill(w Worker) error {
	return Try(func() error {
		w.Kill()
		return nil
	})
}
