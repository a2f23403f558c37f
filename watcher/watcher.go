package watcher

import (
	"cmp"
	"sync/atomic"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/internal/cause"
	"github.com/cidrwatch/cidrwatch/internal/view"
	"github.com/cidrwatch/cidrwatch/watcher/internal/engine"
)

// Watcher delivers the changes of something, to one reader. The package's
// documentation has the contract.
//
// A type that wraps a watcher should also have the method
// Unwrap() catacomb.Worker, or it hides the troubles of the one inside, and the
// order of its events.
type Watcher[T any] interface {
	// Changes returns the channel of events, which is closed when the watcher
	// stops.
	Changes() <-chan T

	// Kill asks the watcher to stop. It does not wait.
	Kill()

	// Wait blocks until the watcher has stopped, and returns the reason: nil
	// after a clean stop.
	Wait() error
}

// ErrEnded is the cause when a watcher has ended unasked, with no error of its
// own.
const ErrEnded = engine.ErrEnded

// Named gives w a name, which leads its errors, its troubles and its line in a
// report. It costs no goroutine and no time.
func Named[T any](name string, w Watcher[T]) Watcher[T] {
	if w == nil {
		return Failed[T](name, prefixed(name, errors.NotValidf("nil input")))
	}
	if name == "" {
		return w
	}
	n := named[T]{Watcher: w, name: name}
	catacomb.NotifyTrouble(view.Naming, n, nil)
	return n
}

type named[T any] struct {
	Watcher[T]
	name string
}

func (n named[T]) Wait() error             { return prefixed(n.name, n.Watcher.Wait()) }
func (n named[T]) Unwrap() catacomb.Worker { return n.Watcher }
func (n named[T]) Label() string           { return n.name }
func (n named[T]) View() view.View         { return view.View{Of: n.Watcher, Name: n.name} }

// Failed returns a watcher that has already ended with err. It is what a source
// returns for a bad config. The name stands for it in reports.
func Failed[T any](name string, err error) Watcher[T] {
	return New(name, func(*Stage[T]) error { return cmp.Or[error](err, ErrEnded) })
}

// prefixed puts a name in front of an error. Either may be absent.
func prefixed(name string, err error) error { return engine.Prefixed(name, err) }

// SetMetrics puts named numbers in the watcher's report, as [catacomb.SetMetrics]
// describes. Read is not a handler: it runs beside them.
func (s *Stage[T]) SetMetrics(read func() map[string]float64) {
	catacomb.SetMetrics(s.node.Catacomb(), read)
}

// An audit trail finds the journals of a tree through these methods.
var _ cause.Stage = output[struct{}]{}

func (o output[T]) StageName() string                       { return o.stage.name }
func (o output[T]) Journal() *atomic.Pointer[cause.Journal] { return &o.stage.journal }
func (o output[T]) Upstream() []catacomb.Worker             { return o.stage.node.Upstream() }
func (o output[T]) Do(handler func() error) bool            { return o.stage.Do(handler) }

// extendAudit starts the journals of a new input, if the stage is audited.
func (s *Stage[T]) extendAudit(input catacomb.Worker) {
	if j := s.journal.Load(); j != nil && j.Audited() {
		cause.Start(input)
	}
}
