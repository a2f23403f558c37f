package watchertest_test

import (
	"context"
	"os"
	"os/exec"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/cidrwatch/cidrwatch/watcher"
	"github.com/cidrwatch/cidrwatch/watcher/watchertest"
)

// faulty is a watcher of a counter, with one way to break the contract.
type faulty struct {
	fault string
	ch    chan *[1]int
	state *[1]int

	once sync.Once
	done chan struct{}
	err  error
}

func newFaulty(fault string) *faulty {
	f := &faulty{fault: fault, ch: make(chan *[1]int, 1), done: make(chan struct{})}
	switch fault {
	case "queues":
		f.ch = make(chan *[1]int, 100)
	case "starts too soon":
		f.set(-1)
	case "leaks":
		watcher.Go("leak", func(context.Context) error { select {} })
	}
	return f
}

func (f *faulty) set(n int) {
	if f.fault != "modifies" || f.state == nil {
		f.state = new([1]int)
	}
	f.state[0] = n
	if f.fault != "queues" && f.fault != "drops" {
		f.withdraw()
	}
	select {
	case f.ch <- f.state:
	default:
	}
}

func (f *faulty) withdraw() {
	select {
	case <-f.ch:
	default:
	}
}

func (f *faulty) end(err error) {
	f.once.Do(func() {
		if f.withdraw(); f.fault != "stays open" {
			close(f.ch)
		}
		if f.fault != "hides the cause" {
			f.err = err
		}
		close(f.done)
	})
}

func (f *faulty) Changes() <-chan *[1]int { return f.ch }
func (f *faulty) Kill()                   { f.end(nil) }

func (f *faulty) Wait() error {
	<-f.done
	return f.err
}

const faultVariable = "WATCHERTEST_FAULT"

// TestSuite passes, unless the environment names a fault.
func TestSuite(t *testing.T) {
	watchertest.Conform(t, watchertest.Suite[*[1]int, *[1]int]{
		Late: true,
		Want: func(n int) *[1]int { return &[1]int{n} },
		Start: func(*testing.T) watchertest.Fixture[*[1]int] {
			f := newFaulty(os.Getenv(faultVariable))
			return watchertest.Fixture[*[1]int]{Watcher: f, Set: f.set, Fail: f.end}
		},
	})
}

func TestTheSuiteCatchesEachFault(t *testing.T) {
	for fault, message := range map[string]string{
		"queues":          "they queue, and should coalesce",
		"drops":           "still waiting",
		"starts too soon": "unexpected event",
		"modifies":        "and has become",
		"stays open":      "the channel is still open",
		"hides the cause": "it ended with <nil>",
		"leaks":           "blocked goroutines remain",
	} {
		t.Run(fault, func(t *testing.T) {
			run := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestSuite$")
			run.Env = append(os.Environ(), faultVariable+"="+fault)
			output, err := run.CombinedOutput()
			assert.Error(t, err)
			assert.Contains(t, string(output), message)
		})
	}
}
