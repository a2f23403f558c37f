package catacomb_test

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cidrwatch/cidrwatch/catacomb"
)

// wrapper hides all of a worker but its Unwrap.
type wrapper struct{ catacomb.Worker }

func (w wrapper) Unwrap() catacomb.Worker { return w.Worker }

func TestReport(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := newChild()
		slow.stubborn = true
		feed := start(t, "feed", nil)
		root := start(t, "root", nil, wrapper{feed}, start(t, "pool", nil, slow))
		feed.SetTrouble("row 7", errFirst)

		assert.Equal(t, `root [running]
  feed [running]
    ! since 2000-01-01T00:00:00Z: row 7: first failure
  pool [running]
    *catacomb_test.child [running]`, catacomb.Inspect(root).String())

		text, err := json.Marshal(catacomb.Inspect(feed))
		require.NoError(t, err)
		var decoded struct {
			Name, State string
			Ready       bool
			Troubles    []struct {
				Subject, Error string
				Since          time.Time
			}
		}
		require.NoError(t, json.Unmarshal(text, &decoded))
		assert.Equal(t, []string{"feed", "running", "row 7", "first failure"},
			[]string{decoded.Name, decoded.State, decoded.Troubles[0].Subject, decoded.Troubles[0].Error})
		assert.True(t, decoded.Ready && decoded.Troubles[0].Since.Equal(time.Now()))

		feed.SetTrouble("row 7", nil)
		feed.Catacomb.Kill(errSecond)
		synctest.Wait()
		assert.Equal(t, `root [stopping: second failure]
  pool [stopping]
    *catacomb_test.child [stopping]
  feed [stopped: second failure]`, catacomb.Inspect(root).String(), "it shows what failed, and what holds up the shutdown")

		slow.end(nil)
		require.Equal(t, errSecond, root.Wait())
		assert.Equal(t, catacomb.Stopped, root.Report().State)
		assert.False(t, root.Report().Ready)
	})
}

func TestTroubleKeepsItsFirstTimeAndLastError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leaf := start(t, "leaf", nil)
		root := start(t, "root", nil, leaf)
		began := time.Now()
		leaf.SetTrouble("", errFirst)
		<-time.After(time.Hour)
		leaf.SetTrouble("", errSecond)
		assert.Equal(t, []catacomb.Trouble{{Source: "root: leaf", Err: errSecond, Since: began}}, root.Report().AllTroubles())
		assert.True(t, root.Report().Ready, "the last good value is still in force")

		leaf.SetTroubleSince("", errSecond, began.Add(-time.Hour))
		assert.Equal(t, began.Add(-time.Hour), root.Report().AllTroubles()[0].Since)

		leaf.SetTrouble("", nil)
		assert.Empty(t, root.Report().AllTroubles())
		assert.NoError(t, catacomb.Stop(root))
	})
}

func TestNotifyTrouble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		ch := make(chan struct{}, 1)
		early, late := start(t, "early", nil), start(t, "late", nil)
		root := start(t, "root", nil, wrapper{early})
		catacomb.NotifyTrouble(ctx, root, ch)
		assert.False(t, closed(ch), "all is well")

		early.SetTrouble("", errFirst)
		assert.True(t, closed(ch), "trouble arose")
		early.SetTrouble("", nil)
		assert.True(t, closed(ch), "it recovered")
		early.SetTrouble("", nil)
		assert.False(t, closed(ch), "nothing changed")

		late.SetTrouble("", errFirst)
		require.NoError(t, root.Add(late))
		assert.True(t, closed(ch), "a worker in trouble joined")
		late.Kill()
		assert.True(t, closed(ch), "it left")
		assert.Empty(t, root.Report().AllTroubles())

		cancel()
		early.SetTrouble("", errFirst)
		assert.False(t, closed(ch), "the listener has gone")
		assert.NoError(t, catacomb.Stop(root))
	})
}

func TestTroubleIsLoggedOncePerChange(t *testing.T) {
	var log bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	synctest.Test(t, func(t *testing.T) {
		p := start(t, "feed", nil)
		for _, err := range []error{errFirst, errFirst, errSecond, nil, nil} {
			p.SetTrouble("row 7", err)
		}
		assert.NoError(t, catacomb.Stop(p))
	})
	lines := strings.Split(strings.TrimSpace(log.String()), "\n")
	require.Len(t, lines, 3)
	assert.Contains(t, lines[0], `level=WARN msg="in trouble" source=feed subject="row 7" error="first failure"`)
	assert.Contains(t, lines[2], `level=INFO msg=recovered`)
}
