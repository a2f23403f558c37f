package watcher

import (
	"context"

	"github.com/cidrwatch/cidrwatch/catacomb"
)

// OnTrouble calls handler with the troubles in the input's tree, whenever they
// change. It serves a stage that must not act on a stale value. A trouble is told
// before any event that followed it, and it clears only once the event that came
// with its recovery has been handled, however many stages lie between.
//
// Call it from the handler that called Follow. It costs one goroutine, and a
// pass over the tree and its troubles whenever one of them changes.
//
//	input    ─a──trouble──────b, recovered─
//	handled  ─a──[trouble]────b──[]────────
func (in *Input) OnTrouble(handler func(troubles []catacomb.Trouble) error) {
	var told []catacomb.Trouble
	// tell is a handler. It returns the troubles that wait to be settled.
	tell := func(settled []catacomb.Trouble) (ended []catacomb.Trouble, err error) {
		before := told
		told, ended = renew(before, troublesOf(in.worker), settled)
		if in.retired.Load() || sameTroubles(before, told) {
			return ended, nil
		}
		return ended, handler(told)
	}

	ctx, cancel := context.WithCancel(in.node.ctx)
	untold, changed := make(chan struct{}, 1), make(chan struct{}, 1)
	catacomb.NotifyTrouble(ctx, in.worker, untold)
	catacomb.NotifyTrouble(ctx, in.worker, changed)
	in.beforeEvent = func() (err error) {
		select {
		case <-untold:
			_, err = tell(nil)
		default:
		}
		return err
	}

	look := func(settled []catacomb.Trouble) (ended []catacomb.Trouble) {
		in.node.do(func() (err error) {
			ended, err = tell(settled)
			return err
		})
		return ended
	}
	if !in.node.spawn(func() error {
		defer cancel()
		for {
			select {
			case <-changed:
				if ended := look(nil); len(ended) > 0 {
					in.settle(ctx)
					look(ended)
				}
			case <-in.quit:
				return nil
			}
		}
	}) {
		cancel()
	}
}

// renew returns the troubles of now, followed by the old ones that have ended and
// are not yet settled. It also returns the latter alone.
func renew(old, now, settled []catacomb.Trouble) (all, ended []catacomb.Trouble) {
	if len(old) == 0 {
		return now, nil
	}
	type key struct {
		source, subject string
		since           int64
	}
	keyOf := func(t catacomb.Trouble) key { return key{t.Source, t.Subject, t.Since.UnixNano()} }
	drop := make(map[key]bool)
	for _, list := range [][]catacomb.Trouble{now, settled} {
		for _, t := range list {
			drop[keyOf(t)] = true
		}
	}
	for _, t := range old {
		if !drop[keyOf(t)] {
			ended = append(ended, t)
		}
	}
	return append(now, ended...), ended
}
