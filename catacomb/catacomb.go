package catacomb

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"gopkg.in/tomb.v2"
)

var (
	errNotInvoked = errors.New("catacomb has not been invoked")
	errReused     = errors.New("catacomb has already been invoked")
	errGoexit     = errors.New("catacomb's Work called runtime.Goexit")
)

// Catacomb is the lifecycle of one worker and its children. The zero value is
// ready for [Invoke]. It must not be copied after first use.
type Catacomb struct {
	tomb    tomb.Tomb
	pending sync.WaitGroup // counts the children, and the goroutine that kills them

	mu       sync.Mutex
	name     string
	invoked  bool
	dying    bool
	sealed   bool              // the result is final
	children map[uint64]Worker // by order of adoption
	adopted  uint64
	failed   []Report // the last reports of the children that failed
	contexts contexts
	troubles troubles
}

func (c *Catacomb) start(p Plan) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.invoked {
		return errReused
	}
	c.invoked, c.name = true, p.Name
	for _, w := range p.Init {
		c.adopt(w)
	}
	if c.dying {
		c.killChildren()
	}
	go func() {
		err := errGoexit
		defer func() { c.finish(err) }()
		err = Try(p.Work)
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

// Add makes w a child: it is killed when the catacomb starts dying, and its
// error kills the catacomb.
//
// Add owns w whatever happens. If the catacomb is already dying, Add stops w
// and returns its error, or ErrDying if it stopped cleanly.
func (c *Catacomb) Add(w Worker) error {
	if w == nil {
		return Stop(w)
	}
	c.mu.Lock()
	invoked, dying := c.invoked, c.dying
	if invoked && !dying {
		defer c.mu.Unlock()
		c.adopt(w)
		return nil
	}
	c.mu.Unlock()

	switch err := Stop(w); {
	case !invoked:
		return errors.Join(errNotInvoked, err)
	case err != nil:
		return err
	default:
		return c.ErrDying()
	}
}

// adopt starts the goroutine that awaits w. The caller holds c.mu.
func (c *Catacomb) adopt(w Worker) {
	if c.children == nil {
		c.children = make(map[uint64]Worker)
	}
	id := c.adopted
	c.adopted++
	c.children[id] = w
	c.troubles.passListenersTo(w)
	c.pending.Add(1)
	go func() { c.release(id, w, Try(w.Wait)) }()
}

// release drops a child that ended with err, unless it is gone already.
func (c *Catacomb) release(id uint64, w Worker, err error) {
	if err != nil {
		c.Kill(err)
	}
	last := Inspect(w)

	c.mu.Lock()
	defer c.mu.Unlock()
	if _, ok := c.children[id]; !ok {
		return
	}
	delete(c.children, id)
	if err != nil {
		last.State, last.Ready, last.Error = Stopped, false, errorText(err)
		c.failed = append(c.failed, last)
	} else if len(last.AllTroubles()) > 0 {
		c.troubles.notify() // they leave the tree with the child
	}
	c.pending.Done()
}

// killChildren kills every child, on a goroutine of its own so that Kill never
// runs foreign code under its caller's locks. The caller holds c.mu.
func (c *Catacomb) killChildren() {
	if len(c.children) == 0 {
		return
	}
	children := maps.Clone(c.children)
	c.pending.Go(func() {
		// Newest first, as a worker may rely on those started before it.
		for _, id := range slices.Backward(slices.Sorted(maps.Keys(children))) {
			if err := kill(children[id]); err != nil {
				// It may never stop now, so it is not waited for.
				c.release(id, children[id], err)
			}
		}
	})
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
