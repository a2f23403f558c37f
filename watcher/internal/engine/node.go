package engine

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/internal/compact"
	"github.com/cidrwatch/cidrwatch/internal/view"
)

// Node is the part of a stage that is the same for every event type.
type Node struct {
	name     string
	catacomb catacomb.Catacomb
	ctx      context.Context // done once the stage is dying
	done     <-chan struct{} // that of ctx
	failed   atomic.Bool     // see Failed
	tasks    sync.WaitGroup

	out      *port
	progress progress

	origin string // of its own troubles: unique in the process
	ownMu  sync.Mutex
	own    compact.Map[string, ownTrouble] // by subject

	hub        atomic.Pointer[Node] // the stage that this one subscribes to
	started    atomic.Bool          // the first handler, which sets it up, has returned
	setUpAt    atomic.Uint64        // when that handler added its last input
	rewired    atomic.Uint64        // when it, or a stage upstream on this side of any hub, last got an input
	pausedBy   atomic.Pointer[pauseClaim]
	firstFault atomic.Pointer[error] // the first error of an input that is no cancellation

	handlerLock chan struct{}         // unlike a mutex it is fair, and testing/synctest lets time pass in a wait for it
	wake        chan struct{}         // signals the loop
	serving     atomic.Pointer[Input] // whose event is being handled
	quiet       chan struct{}         // closed once no handler will run again
	recheck     Input                 // stands in the queue when something has moved that it waits for

	// These belong to the handlers.
	catchUp    *CatchUp
	failure    *failure
	cleanups   []func()
	recovering []*Input // those with recoveries that no hold keeps
	awaited    []*Node  // those that the last scans asked to wake it

	mu       sync.Mutex                        // guards the rest, and the troubles of the inputs
	inputs   compact.Map[*Input, stamp]        // those that are not stopped, with when each was followed
	queue    []*Input                          // those that the loop has yet to serve
	dequeued *Input                            // the one that it is serving
	passing  compact.Map[troubleKey, *passing] // the troubles of the inputs

	active    compact.Set[Input] // the inputs that may have something on its way
	activeLen atomic.Int64
	hubs      compact.Map[*Node, int] // the nearest hubs upstream, with how many inputs lead to each
	feeds     *Node                   // the reader, whose hubs include these
}

// New starts a stage whose outbox folds events by the policy.
func New[T any](name string, policy Policy[T], newBuffer func() Buffer[T]) (*Node, *Outbox[T]) {
	n := &Node{name: name, origin: uniqueName(), handlerLock: make(chan struct{}, 1), wake: make(chan struct{}, 1), quiet: make(chan struct{})}
	n.recheck.node, n.recheck.serve = n, func() error { return nil } // every handler of a join ends with a scan
	n.ctx = n.catacomb.Context(context.Background())
	n.done = n.ctx.Done()
	out := &Outbox[T]{ch: make(chan T, 1), policy: policy, newBuffer: newBuffer}
	out.node, out.outbox, n.out = n, out, &out.port
	Invoke(&n.catacomb, name, n.loop)
	return n, out
}

// Invoke starts a fresh catacomb, which cannot fail.
func Invoke(site *catacomb.Catacomb, name string, work func() error, children ...catacomb.Worker) {
	if err := catacomb.Invoke(catacomb.Plan{Name: name, Site: site, Work: work, Init: children, LogInBackground: true, InheritLabels: true}); err != nil {
		panic(err)
	}
}

// shutDown waits for the last handler, runs the cleanups, and waits for the tasks.
// By then Kill has closed the outbox, and the catacomb is stopping the inputs.
func (n *Node) shutDown() {
	n.handlerLock <- struct{}{} // for good
	close(n.quiet)
	n.stopWaiting()
	for _, cleanup := range n.cleanups {
		cleanup()
	}
	n.cleanups = nil
	n.tasks.Wait()
}

// Kill ends the stage with err, or cleanly if that is nil. An event that is unread
// stays on offer.
func (n *Node) Kill(err error) { n.end(err, err != nil && !n.Dying()) }

// Fail is Kill for an error that did not come of stopping, though it may be known
// only after the stage was asked to stop.
func (n *Node) Fail(err error) { n.end(err, true) }

func (n *Node) end(err error, failed bool) {
	at := n.unsent()
	n.failed.CompareAndSwap(false, failed)
	n.moveHold(0, at) // for another caller, who may come to close the outbox first
	n.catacomb.Kill(err)
	n.out.close(at)
	signal(n.wake)
}

// Failed reports whether the stage, or one that it depends on, failed by itself.
// An error that only comes of stopping does not count.
func (n *Node) Failed() bool { return n.failed.Load() }

// Dying reports whether the stage has been killed.
func (n *Node) Dying() bool { return n.ctx.Err() != nil }

// Catacomb returns the stage's own, for its log, its metrics and its end. To kill it, use Kill.
func (n *Node) Catacomb() *catacomb.Catacomb { return &n.catacomb }

// Context returns the context that is done once the stage is dying.
func (n *Node) Context() context.Context { return n.ctx }

// Go runs a task on its own goroutine, unless the stage is dying. Its error ends
// the stage.
func (n *Node) Go(task func() error) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.Dying() {
		return false
	}
	n.tasks.Go(func() { n.Try(task) })
	return true
}

// Try runs f, which may be the host's. Its error or panic ends the stage.
func (n *Node) Try(f func() error) {
	var err error = errGoexit // unless f returns or panics
	defer func() {
		if err != nil {
			n.Kill(err)
		}
	}()
	err = catacomb.Try(f)
}

// AtEnd arranges for cleanup to run once no handler will. Only a handler may call
// it.
func (n *Node) AtEnd(cleanup func()) { n.cleanups = append(n.cleanups, cleanup) }

// Adopt makes w a child, or stops it if it comes too late. A child whose Wait
// returns an error must have killed the stage first.
func (n *Node) Adopt(w catacomb.Worker) {
	if err := n.catacomb.Add(w); err != nil {
		n.Kill(err)
	}
}

// View says how the stage appears in reports.
func (n *Node) View() view.View {
	return view.View{Of: catacomb.AsWorker(&n.catacomb), Subject: n.out.subject}
}
