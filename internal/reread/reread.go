// Package reread lets a reader ask the sources of its pipeline to look at their systems now.
// A source hears of a change some time after it is made, so a reader that must have all
// changes up to a moment cannot just wait for what the sources have emitted.
package reread

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/internal/cause"
	"github.com/cidrwatch/cidrwatch/internal/wrapped"
)

// Source is a watcher that can look now.
type Source interface {
	// Reread returns once the watcher has emitted what its system held at some time after the
	// call, or has reported trouble. It also returns when ctx is done or the watcher is stopping.
	Reread(ctx context.Context)
}

// All has each Source upstream of w reread, and waits for them.
func All(ctx context.Context, w catacomb.Worker) {
	var sources sync.WaitGroup
	defer sources.Wait()
	visited := make(map[*atomic.Pointer[cause.Journal]]bool) // each stage has one
	var visit func(catacomb.Worker)
	visit = func(w catacomb.Worker) {
		stage, _ := cause.StageOf(w, nil)
		if stage == nil || visited[stage.Journal()] {
			return
		}
		visited[stage.Journal()] = true
		if source, ok := wrapped.As[Source](w); ok {
			sources.Go(func() { source.Reread(ctx) })
		}
		for _, input := range stage.Upstream() {
			visit(input)
		}
	}
	visit(w)
}
