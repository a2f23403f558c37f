package watcher

import (
	"context"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/internal/view"
	"github.com/cidrwatch/cidrwatch/watcher/internal/engine"
)

// Go runs a function as a worker. Kill cancels its context, and Wait returns its
// error, led by the name.
func Go(name string, run func(ctx context.Context) error) catacomb.Worker {
	site := new(catacomb.Catacomb)
	ctx := site.Context(context.Background())
	engine.Invoke(site, name, func() error { return prefixed(name, run(ctx)) })
	return catacomb.AsWorker(site)
}

// Run waits for w, and stops it when ctx is done. It returns the worker's
// result, which is nil after a clean stop.
func Run(ctx context.Context, w catacomb.Worker) error {
	if w == nil {
		return errors.NotValidf("nil worker")
	}
	result := make(chan error, 1)
	go func() { result <- catacomb.Try(w.Wait) }()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return catacomb.Stop(w)
	}
}

// Group makes one worker of several, to be the root of a tree. It ends when one
// of them fails, when all have ended, or when it is killed.
//
// Like deferred calls, the workers are stopped last to first, each once the one
// after it has ended. List what others rely on first.
func Group(name string, workers ...catacomb.Worker) catacomb.Worker {
	site, ended := new(catacomb.Catacomb), make(chan struct{}, len(workers))
	members := make([]catacomb.Worker, len(workers))
	for i, w := range workers {
		if w == nil {
			w = Failed[struct{}]("nil", errors.NotValidf("nil worker"))
		}
		members[i] = &member{worker: w, ended: ended}
	}
	engine.Invoke(site, name, func() error {
		for range workers {
			select {
			case <-ended:
			case <-site.Dying():
			}
		}
		return nil
	}, members...)
	return catacomb.AsWorker(site)
}

// member is a child of a Group.
type member struct {
	worker catacomb.Worker
	ended  chan<- struct{}
}

func (m *member) Unwrap() catacomb.Worker { return m.worker }

// Kill also waits. A catacomb kills its children one by one, newest first, so that
// stops them in order.
func (m *member) Kill() {
	m.worker.Kill()
	_ = m.worker.Wait() // Wait reports it
}

func (m *member) Wait() error {
	defer func() { m.ended <- struct{}{} }()
	return m.worker.Wait()
}

// Supervise runs the worker that start returns, and starts another, with
// back-off, whenever start or the worker fails. That is trouble until the next
// has started. It ends when a worker ends cleanly or with a [Permanent] error.
//
//	first   ├────✗
//	second        ···├──✗
//	third                ······├──────────
func Supervise[W catacomb.Worker](name string, start func() (W, error), backoff Backoff) catacomb.Worker {
	return supervisor{New(name, func(s *Stage[struct{}]) error {
		s.Go(func(ctx context.Context) error {
			s.Kill(prefixed(name, retry(ctx, s.node, backoff, func() error {
				w, err := start()
				if err != nil {
					return err
				}
				s.SetTrouble("", nil)
				child := &outlived{worker: w, result: make(chan error, 1)}
				s.node.Adopt(child)
				select {
				case err = <-child.result:
				case <-ctx.Done():
					err = catacomb.Stop(w)
				}
				if ctx.Err() != nil {
					return Permanent(err) // it failed to stop cleanly
				}
				return err
			})))
			return nil
		})
		return nil
	})}
}

// supervisor is ready while it has a worker, and that is ready.
type supervisor struct{ catacomb.Worker }

func (s supervisor) View() view.View        { return engine.NodeOf(s.Worker).View() }
func (supervisor) Amend(r *catacomb.Report) { r.Ready = r.Ready && len(r.Children) > 0 }

// outlived is a child whose result goes to a channel, and not to its parent.
type outlived struct {
	worker catacomb.Worker
	result chan error
}

func (o *outlived) Kill()                   { o.worker.Kill() }
func (o *outlived) Unwrap() catacomb.Worker { return o.worker }

func (o *outlived) Wait() error {
	o.result <- catacomb.Try(func() error { return o.worker.Wait() })
	return nil
}
