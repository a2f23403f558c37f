package kubetest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/watcher/watchertest"
)

// Kept stops w at the end of the test, and requires a clean stop.
func Kept[W catacomb.Worker](tb testing.TB, w W) W {
	tb.Cleanup(func() { watchertest.Stop(tb, w) })
	return w
}

// AwaitTrouble waits for a trouble whose line holds all the texts.
func AwaitTrouble(t *testing.T, w catacomb.Worker, texts ...string) (found catacomb.Trouble) {
	t.Helper()
	Eventually(t, func() error {
	troubles:
		for _, found = range catacomb.Inspect(w).AllTroubles() {
			for _, text := range texts {
				if !strings.Contains(found.String(), text) {
					continue troubles
				}
			}
			return nil
		}
		return fmt.Errorf("no trouble with %q in\n%v", texts, catacomb.Inspect(w))
	})
	return found
}

// AwaitNoTrouble waits until all is well in the tree of w.
func AwaitNoTrouble(t *testing.T, w catacomb.Worker) {
	t.Helper()
	Becomes(t, nil, func() []catacomb.Trouble { return catacomb.Inspect(w).AllTroubles() })
}
