package watcher

import (
	"context"

	"github.com/cidrwatch/cidrwatch/catacomb"
)

// Restart follows the watcher that start returns, and starts another, with
// back-off, whenever start fails or the watcher ends. That is trouble until the
// new watcher's first event. A [Permanent] error ends it.
//
// The consumer keeps the last good value meanwhile. For a [Delta] it then gets
// the new watcher's rows, and a removal for each that has gone; wrap the result
// in [DistinctRows] to drop the rows that are unchanged.
//
//	first   ─{a b}──✗
//	second           ···─{b c}────
//	out     ─{a b}───────{b c -a}─
func Restart[W Watcher[T], T any](start func() (W, error), backoff Backoff) Watcher[T] {
	return New("restart", func(s *Stage[T]) error {
		ended := make(chan error, 1)
		s.Go(func(ctx context.Context) error {
			return s.node.retry(backoff, nil, func() error {
				w, err := start()
				if err != nil {
					return err
				}
				if !s.Do(func() error {
					in := takeOver(s, w, func() { s.SetTrouble("", nil) })
					in.OnEnd(func(err error) error {
						if !adviceOf(err).notYet {
							// Set before w leaves the tree, this carries its staleness on.
							s.SetTroubleSince("", err, stalest(catacomb.Inspect(w).AllTroubles()).Since)
						}
						ended <- err
						return nil
					})
					return nil
				}) {
					return catacomb.Stop(w)
				}
				select {
				case err := <-ended:
					return err
				case <-ctx.Done():
					return nil
				}
			})
		})
		return nil
	})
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
			s.Kill(prefixed(name, s.node.retry(backoff, nil, func() error {
				w, err := start()
				if err != nil {
					return err
				}
				s.SetTrouble("", nil)
				child := &outlived{worker: w, result: make(chan error, 1)}
				s.node.adopt(child)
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

func (s supervisor) Report() catacomb.Report {
	report := nodeOf(s.Worker).catacomb.Report()
	report.Ready = report.Ready && len(report.Children) > 0
	return report
}

func (s supervisor) NotifyTrouble(ctx context.Context, ch chan<- struct{}) {
	catacomb.NotifyTrouble(ctx, s.Worker, ch)
}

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
