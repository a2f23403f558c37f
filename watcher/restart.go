package watcher

import (
	"context"
	"time"

	"github.com/cidrwatch/cidrwatch/catacomb"
)

// slowShutdown is how long a Restart waits to hear why its watcher has ended,
// before it reports trouble without the cause.
const slowShutdown = time.Second

// Restart follows the watcher that start returns, and starts another, with
// back-off, whenever start fails or the watcher ends. That is trouble until the
// new watcher's first event. Only a [Permanent] error ends it, so a bad config is
// tried for ever too. The name stands for it in reports and logs.
//
// The consumer keeps the last good value meanwhile. For a [Delta] it then gets
// the new watcher's rows, and a removal for each that has gone; wrap the result
// in [DistinctRows] to drop the rows that are unchanged.
//
//	first   ─{a b}──✗
//	second           ···─{b c}────
//	out     ─{a b}───────{b c -a}─
func Restart[W Watcher[T], T any](name string, start func() (W, error), backoff Backoff) Watcher[T] {
	return New(name, func(s *Stage[T]) error {
		ended := make(chan error, 1)
		var closed error // of the watcher that is shutting down
		slow := s.Timer(func() error {
			s.SetTroubleSince("", closed, time.Now().Add(-slowShutdown))
			return nil
		})
		s.Go(func(ctx context.Context) error {
			return s.node.retry(backoff, nil, func() error {
				w, err := start()
				if err != nil {
					return err
				}
				if !s.Do(func() error {
					in := takeOver(s, w, func() { s.SetTrouble("", nil) })
					in.onClose = func(ending error) {
						closed = ending
						slow.Reset(slowShutdown)
					}
					in.OnEnd(func(err error) error {
						slow.Stop()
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
