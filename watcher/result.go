package watcher

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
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
	return prefixed(e.name, ErrEnded)
}

func (e *ending) resolve(cause error) { e.cause.Store(&cause) }

// resolved returns the cause in place of an ending.
func resolved(err error) error {
	if e, ok := err.(*ending); ok { //nolint:errorlint // a wrapped one has more to say than its cause
		return e.Unwrap()
	}
	return err
}

// result turns the error of the stage's catacomb into the watcher's.
func (n *node) result(err error) error {
	err = resolved(err)
	// Inputs that share a context of the host's can report its cancellation before
	// the one that caused it reports its failure.
	if other := n.firstFault.Load(); other != nil && errors.Is(err, context.Canceled) {
		return fmt.Errorf("%w, after %w", *other, err)
	}
	return err
}

// noteFault records the error that an input ended with, if it is the first that is
// no cancellation.
func (n *node) noteFault(err error) {
	if err != nil && !errors.Is(err, context.Canceled) {
		n.firstFault.CompareAndSwap(nil, &err)
	}
}

// endReason returns the error of something that ended unasked with err.
func endReason(err error) error {
	switch {
	case err == nil:
		return ErrEnded
	case errors.Is(err, context.Canceled) && !errors.Is(err, ErrEnded):
		// Alone, it would pass for the echo of a clean stop.
		return fmt.Errorf("%w: %w", ErrEnded, err)
	}
	return err
}
