package syncer

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/cidrwatch/cidrwatch/catacomb"
)

// counts holds the metrics of a loop, whose mu guards all but repairs.
type counts struct {
	attempts, failures int64
	took               time.Duration
	lastSuccess        int64 // in Unix milliseconds
	size               int
	hasSize            bool
	repairs            atomic.Int64
}

// Metrics returns the numbers that watcher.Syncer documents.
func (l *Loop[K, V]) Metrics() map[string]float64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	c, behind := &l.counts, 0.0
	tickets := slices.Clone(l.sched.running)
	for lane := range laneRepair {
		tickets = slices.AppendSeq(tickets, l.sched.queues[lane].Keys())
	}
	for _, t := range tickets {
		if j := t.job; j.applied != j.version && j != l.listing {
			behind = max(behind, time.Since(j.behindSince).Seconds())
		}
	}
	metrics := map[string]float64{
		"attempts_total":                 float64(c.attempts),
		"failures_total":                 float64(c.failures),
		"attempt_seconds_total":          c.took.Seconds(),
		"repairs_total":                  float64(c.repairs.Load()),
		"last_success_timestamp_seconds": float64(c.lastSuccess) / 1000,
		"behind_seconds":                 behind,
	}
	if c.hasSize {
		metrics["size"] = float64(c.size)
	}
	if l.Only == nil {
		metrics["keys"] = float64(l.jobs.Len())
	}
	return metrics
}

// sizeOf returns the Len of a value, if it has one.
func sizeOf[V any](value V) (size int, ok bool) {
	sized, ok := any(value).(interface{ Len() int })
	if ok {
		_ = catacomb.Try(func() error { // the zero value may be a nil pointer
			size = sized.Len()
			return nil
		})
	}
	return size, ok
}
