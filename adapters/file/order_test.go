package file_test

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/juju/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cidrwatch/cidrwatch/adapters/file"
	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/internal/reread"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
	"github.com/cidrwatch/cidrwatch/watcher/watchertest"
)

type pair struct {
	file string
	n    int
}

// join emits each state of its inputs with which it has caught up.
func join(t *testing.T, list setWatcher, numbers watcher.Watcher[int]) watcher.Watcher[pair] {
	w := watcher.New("join", func(s *watcher.Stage[pair]) error {
		var state pair
		catchUp := s.CatchUp(func(step watcher.Step) error {
			if step == watcher.StepCommit {
				s.Emit(state)
			}
			return nil
		})
		watcher.Follow(s, "", list, func(set setutil.Set) error { state.file = set.String(); catchUp.Request(); return nil })
		watcher.Follow(s, "", numbers, func(n int) error { state.n = n; catchUp.Request(); return nil })
		return nil
	})
	t.Cleanup(func() { watchertest.Stop(t, w) })
	return w
}

// keepWriting calls write again and again, until the test ends.
func keepWriting(t *testing.T, write func(i int)) {
	var writer sync.WaitGroup
	t.Cleanup(writer.Wait)
	writer.Go(func() {
		for i := 1; t.Context().Err() == nil; i++ {
			write(i)
			time.Sleep(time.Millisecond)
		}
	})
}

// awaitWaiting returns once the join has kept a change waiting for so long that it is trouble.
func awaitWaiting(t *testing.T, w catacomb.Worker) {
	t.Helper()
	watchertest.AwaitTroubles(t, w, func(all []catacomb.Trouble) bool {
		return slices.ContainsFunc(all, func(trouble catacomb.Trouble) bool { return trouble.Subject == "waiting additions" })
	})
}

func TestJoinWaitsForASaveThatFollowsAnother(t *testing.T) {
	t.Parallel()
	path, numbers := filepath.Join(t.TempDir(), "list"), watcher.NewValue(0)
	save(t, path, "192.0.2.0")
	decoding, proceed := make(chan struct{}, 2), make(chan struct{})
	cfg := listConfig(path)
	cfg.Decode = func(r io.Reader) (setutil.Set, error) {
		set, err := setutil.Read(r)
		if set.String() != "192.0.2.0/32" {
			decoding <- struct{}{}
			select {
			case <-proceed:
			case <-t.Context().Done():
			}
		}
		return set, err
	}
	list := file.Watch(cfg)
	w := join(t, list, numbers.Watch())
	reread.All(t.Context(), list)

	renameOver(t, path, "192.0.2.1")
	<-decoding
	renameOver(t, path, "192.0.2.2")
	proceed <- struct{}{}
	<-decoding
	numbers.Set(1)
	awaitWaiting(t, w)
	proceed <- struct{}{}
	assert.Equal(t, "192.0.2.2/32", watchertest.Await(t, w, func(p pair) bool { return p.n == 1 }).file)
}

func TestFileThatNeverRestsStarvesNoJoin(t *testing.T) {
	for name, edit := range map[string]func(*testing.T, string, string){"in place": save, "by renames": renameOver} {
		t.Run(name, func(t *testing.T) {
			path, numbers := filepath.Join(t.TempDir(), "list"), watcher.NewValue(0)
			save(t, path, "192.0.2.0")
			w := join(t, file.Watch(listConfig(path)), numbers.Watch())
			keepWriting(t, func(i int) { edit(t, path, fmt.Sprintf("10.0.%d.%d", i>>8&255, i&255)) })
			keepWriting(t, numbers.Set)
			for last, i := 0, 0; i < 5; i++ {
				last = watchertest.Await(t, w, func(p pair) bool { return p.n > last+30 }).n
			}
		})
	}
}

func TestFileThatNeverRestsIsTroubleUntilItDoes(t *testing.T) {
	path, w := watchNew(t)
	t.Run("while it is saved", func(t *testing.T) {
		keepWriting(t, func(i int) { renameOver(t, path, fmt.Sprintf("10.0.%d.%d", i>>8&255, i&255)) })
		watchertest.AwaitTroubles(t, w, func(all []catacomb.Trouble) bool {
			return slices.ContainsFunc(all, func(trouble catacomb.Trouble) bool {
				return trouble.Subject == "unread saves" && !errors.Is(trouble.Err, watcher.ErrHarmless)
			})
		})
	})
	awaitRecovery(t, w)
}

func TestRereadReturnsAfterTheEvent(t *testing.T) {
	path := filepath.Join(t.TempDir(), "list")
	save(t, path, "192.0.2.0")
	var decoded atomic.Pointer[setutil.Set]
	cfg := listConfig(path)
	cfg.Decode = func(r io.Reader) (setutil.Set, error) {
		set, err := setutil.Read(r)
		decoded.Store(&set)
		return set, err
	}
	list := file.Watch(cfg)
	w := join(t, watcher.Share(watcher.Named("list", list)), watcher.Const(0))
	for i := range 5 {
		address := fmt.Sprintf("192.0.2.%d/32", i)
		renameOver(t, path, address)
		reread.All(t.Context(), w)
		require.Equal(t, address, decoded.Load().String())
	}
	renameOver(t, path, "oops")
	reread.All(t.Context(), w)
	require.Len(t, catacomb.Inspect(list).AllTroubles(), 1)

	watchertest.Stop(t, w)
	list.(reread.Source).Reread(context.Background()) // which must not wait for a watcher that has ended
}
