package watcher

import (
	"context"

	"github.com/cidrwatch/cidrwatch/catacomb"
)

// link is an input as a child of the stage's catacomb.
type link struct{ *Input }

func (l link) Kill() {
	l.end.CompareAndSwap(live, asked)
	l.stopReader()
	l.worker.Kill()
}

func (l link) Wait() error {
	err := catacomb.Try(l.worker.Wait)
	l.noteEnd()
	ended := l.end.Load() == unasked
	if ended {
		if err == nil {
			err = prefixed(l.ending.name, ErrEnded)
		}
		err = endReason(err)
		l.ending.resolve(err)
	}
	l.stopReader()
	<-l.readerDone
	l.node.removeFeeder(l.Input)

	if ended {
		// Taking a turn also waits for the handler that may yet call OnEnd.
		l.node.do(func() error {
			if onEnd := l.onEnd.Load(); onEnd != nil && !l.retired.Load() {
				return (*onEnd)(err)
			}
			return nil
		})
	}
	if l.retired.Load() || l.onEnd.Load() != nil {
		return nil
	}
	l.node.inherit(nodeOf(l.worker))
	l.node.noteFault(err)
	if ended {
		l.node.failed.Store(true)
	}
	return err
}

func (l link) Report() catacomb.Report {
	report := catacomb.Inspect(l.worker)
	report.Ready = report.Ready && l.heard.Load()
	if l.retired.Load() && report.State == catacomb.Running {
		report.State, report.Ready = catacomb.Stopping, false
	}
	return report
}

func (l link) NotifyTrouble(ctx context.Context, ch chan<- struct{}) {
	catacomb.NotifyTrouble(ctx, l.worker, ch)
}
