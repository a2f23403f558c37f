package engine

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/internal/view"
)

// ErrEnded is the cause when a watcher has ended unasked, with no error of its own.
const ErrEnded = errors.ConstError("watcher ended unexpectedly")

const (
	errGoexit      = errors.ConstError("a function of the watcher called runtime.Goexit")
	errTwoCatchUps = errors.ConstError("a stage can have only one CatchUp")
)

// ending is the error of an input that has closed its channel, while its Wait has
// yet to say why. It lets a stage stop at once, and not serve a frozen view for as
// long as the input takes to shut down, and still end with the root cause.
type ending struct {
	name  string
	cause atomic.Pointer[error]
}

func (e *ending) Error() string { return e.Unwrap().Error() }

func (e *ending) Unwrap() error {
	if cause := e.cause.Load(); cause != nil {
		return *cause
	}
	return Prefixed(e.name, ErrEnded)
}

func (e *ending) resolve(cause error) { e.cause.Store(&cause) }

// Wait blocks until the stage and its inputs have stopped, and returns the reason.
func (n *Node) Wait() error { return n.result(n.catacomb.Wait()) }

// Err is [catacomb.Catacomb.Err] for the stage.
func (n *Node) Err() error { return n.result(n.catacomb.Err()) }

// result turns the error of the stage's catacomb into the watcher's.
func (n *Node) result(err error) error {
	if e, ok := err.(*ending); ok { //nolint:errorlint // a wrapped one has more to say than its cause
		err = e.Unwrap()
	}
	// Inputs that share a context of the host's can report its cancellation before
	// the one that caused it reports its failure.
	if other := n.firstFault.Load(); other != nil && errors.Is(err, context.Canceled) {
		return fmt.Errorf("%w, after %w", *other, err)
	}
	return err
}

// EndReason returns the error of something that ended unasked with err.
func EndReason(err error) error {
	switch {
	case err == nil:
		return ErrEnded
	case errors.Is(err, context.Canceled) && !errors.Is(err, ErrEnded):
		// A bare context.Canceled would look like a normal shutdown.
		return fmt.Errorf("%w: %w", ErrEnded, err)
	}
	return err
}

// Prefixed puts a name in front of an error. Either may be absent.
func Prefixed(name string, err error) error {
	if err == nil || name == "" {
		return err
	}
	return fmt.Errorf("%s: %w", name, err)
}

// link is an input as a child of the stage's catacomb.
type link struct{ *Input }

// Kill is called when the stage is dying.
func (l link) Kill() {
	signal(l.wake)
	l.worker.Kill()
}

func (l link) Wait() error {
	n := l.node
	err := catacomb.Try(l.worker.Wait)
	cause := EndReason(cmp.Or(err, Prefixed(l.ending.name, ErrEnded)))
	l.ending.resolve(cause)
	state := l.state() // once, as it may be closing
	unasked := state == closed || state == open && !n.Dying()
	if unasked {
		err = cause
		l.ended.Store(true) // the reader of a channel now handles what is left, and closes the input
		signal(l.wake)
		select {
		case <-l.notOpen:
		case <-n.done:
		}
		n.Do(func() error { return l.runOnEnd(err) })
	}
	if n.Dying() && n.serving.Load() == l.Input {
		<-n.quiet // meanwhile the report shows whose event holds up the shutdown
	}
	justFollowed := l.followedAt != 0 && !l.heard.Load() && l.state() == open // OnEnd may be about to be called
	if l.state() == stopped || l.onEnd.Load() != nil || justFollowed {
		return nil
	}

	if err != nil && !errors.Is(err, context.Canceled) {
		n.firstFault.CompareAndSwap(nil, &err)
	}
	if unasked {
		<-n.done // the stage ends itself, once it has passed on what came before
	}
	if unasked || l.Failed() {
		n.Fail(err)
	}
	return err
}

func (l link) runOnEnd(err error) error {
	onEnd := l.onEnd.Load()
	if onEnd == nil || l.state() == stopped {
		return nil
	}
	l.skipAhead()
	defer l.advance(stopped)
	return (*onEnd)(err)
}

func (l link) View() view.View { return view.View{Of: l.worker} }

func (l link) Amend(report *catacomb.Report) {
	report.Ready = report.Ready && l.heard.Load()
	if l.state() == stopped && report.State == catacomb.Running {
		report.State, report.Ready = catacomb.Stopping, false
	}
}
