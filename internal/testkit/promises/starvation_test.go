package promises

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/egress"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// nth returns addresses of which no two are neighbours.
func nth(i int) netip.Addr {
	return netip.AddrFrom4([4]byte{10, byte(i >> 15), byte(i >> 7), byte(i << 1)})
}

func nthSet(i int) set { return setutil.Of(netip.PrefixFrom(nth(i), 32)) }

// until returns how much fake time passes before done is true, up to a minute.
func until(done func() bool) time.Duration {
	start := time.Now()
	for sleep(0); !done() && time.Since(start) < time.Minute; {
		sleep(5 * time.Millisecond)
	}
	return time.Since(start)
}

func TestRemovalsGoAheadOfABlockedBranch(t *testing.T) {
	repeat(t, races/4, func(t *testing.T, i int) error {
		doc := watcher.NewValue(lists{allow: a.Union(b)})
		allow, deny := twice(doc, i)
		out := record(t, shape(slow(denyOf(deny), time.Hour), allowOf(allow)))
		sleep(2 * time.Hour)

		added := nthSet(0)
		doc.Set(lists{allow: a.Union(x).Union(added), deny: x})
		sleep(patience)
		if err := exactly(out, a.Union(b), a); err != nil {
			return fmt.Errorf("the first removal: %w", err)
		}
		doc.Set(lists{allow: x.Union(added), deny: x})
		sleep(patience)
		if err := exactly(out, a.Union(b), a, nothing); err != nil {
			return fmt.Errorf("the second removal: %w", err)
		}
		sleep(3 * time.Hour)
		return never(out, x, added)
	})
}

func TestSteadyChurnStarvesNoAddition(t *testing.T) {
	for _, c := range []struct{ every, allow, deny time.Duration }{
		{ms, 0, 0}, {ms, 0, 10 * ms}, {ms, 10 * ms, 0}, {3 * ms, 7 * ms, 11 * ms}, {10 * ms, 0, 200 * ms}, {10 * ms, 130 * ms, 200 * ms},
	} {
		t.Run(fmt.Sprintf("every %v through %v and %v", c.every, c.allow, c.deny), func(t *testing.T) {
			repeat(t, 4, func(t *testing.T, i int) error {
				doc := watcher.NewValue(lists{})
				allow, deny := twice(doc, i)
				out := record(t, shape(slow(denyOf(deny), c.deny), slow(allowOf(allow), c.allow)))
				rest()
				// Each write allows a, and allows and denies an address of its own.
				limit := patience + 6*max(c.every, c.allow, c.deny)
				for n, start := 0, time.Now(); time.Since(start) < limit; n++ {
					doc.Set(lists{allow: a.Union(nthSet(n)), deny: nthSet(n)})
					time.Sleep(c.every)
				}
				return never(out, setutil.MustParse("10.0.0.0/8"), a)
			})
		})
	}
}

func TestChurnWithoutPauseStarvesNoAddition(t *testing.T) {
	repeat(t, 10, func(t *testing.T, i int) error {
		doc := watcher.NewValue(lists{})
		allow, deny := twice(doc, i)
		out := record(t, shape(lengthen(denyOf(deny), 2), allowOf(allow)))
		rest()
		for n := 0; n < 100_000 && !out.last().ContainsSet(a); n++ {
			doc.Set(lists{allow: a.Union(nthSet(n)), deny: nthSet(n)})
			yield(1)
		}
		return never(out, setutil.MustParse("10.0.0.0/8"), a)
	})
}

// The next state is always waiting by the time that start returns.
func TestABusyChooserDoesNotReplaceAWatcherUnread(t *testing.T) {
	start := func(s set) (setWatcher, error) {
		time.Sleep(10 * ms)
		return watcher.Const(s), nil
	}
	for name, part := range map[string]func(setWatcher) setWatcher{
		"Switch": func(w setWatcher) setWatcher { return watcher.Switch(w, start) },
		"PerKey": func(w setWatcher) setWatcher {
			row := watcher.Diff(pick(w, func(s set) map[int]set { return map[int]set{0: s} }), func(set, set) bool { return false })
			return egress.Unite(watcher.PerKey(row, func(_ int, s set) (setWatcher, error) { return start(s) }))
		},
	} {
		t.Run(name, func(t *testing.T) {
			repeat(t, 1, func(t *testing.T, _ int) error {
				list := watcher.NewValue(x)
				out := record(t, part(list.Watch()))
				rest()
				churn(t, 3*ms, func(int) { list.Set(a) })
				rest()
				if got := out.last(); !got.Equal(a) {
					return fmt.Errorf("after a second it has %q, want %q", got, a)
				}
				return nil
			})
		})
	}
}

func TestPerKeyHasAFirstEventThoughRowsKeepArriving(t *testing.T) {
	repeat(t, 1, func(t *testing.T, _ int) error {
		rows := watcher.NewTable(map[int]int{0: 0})
		out := record(t, watcher.PerKey(rows.Watch(), func(key, _ int) (watcher.Watcher[int], error) {
			return slow(watcher.Const(key), 1500*time.Millisecond), nil
		}))
		for key := 1; key <= 10; key++ {
			sleep(time.Second)
			rows.Set(key, 0)
		}
		if len(out.all()) == 0 {
			return fmt.Errorf("no event in 10 s")
		}
		if _, ok := out.all()[0].Changed[0]; !ok {
			return fmt.Errorf("the first event, %v, lacks the first row", out.all()[0])
		}
		sleep(time.Minute)
		got := make(map[int]int)
		for _, d := range out.all() {
			d.ApplyTo(got)
		}
		if len(got) != 11 {
			return fmt.Errorf("ended with the rows %v, want 11", got)
		}
		return nil
	})
}

func TestARecoveryDoesNotReleaseASiblingsDebounce(t *testing.T) {
	repeat(t, races/10, func(t *testing.T, _ int) error {
		debounced, flaky := watcher.NewValue(a), watcher.NewValue(nothing)
		both := watcher.Combine2(watcher.Debounce(debounced.Watch(), time.Minute, time.Hour), flaky.Watch(),
			func(p, q set) (set, error) { return p.Union(q), nil })
		out := record(t, watcher.MaxStale(both, time.Hour))
		rest()
		flaky.SetTrouble("", errDown)
		debounced.Set(b)
		rest()
		flaky.SetTrouble("", nil)
		rest()
		if err := exactly(out, a); err != nil {
			return err
		}
		sleep(time.Minute)
		return exactly(out, a, b)
	})
}

// blockedLog is a log handler that blocks until it is released.
type blockedLog struct {
	enter   func()
	release chan struct{}
}

func (blockedLog) Enabled(context.Context, slog.Level) bool { return true }
func (l blockedLog) WithAttrs([]slog.Attr) slog.Handler     { return l }
func (l blockedLog) WithGroup(string) slog.Handler          { return l }

func (l blockedLog) Handle(context.Context, slog.Record) error {
	l.enter()
	<-l.release
	return nil
}

// This runs in real time, because fake time stands still while a goroutine waits
// for a mutex, which is how the fault would show.
func TestABlockedLogHandlerBlocksNoWriteAndNoStop(t *testing.T) {
	entered := make(chan struct{})
	log := blockedLog{enter: sync.OnceFunc(func() { close(entered) }), release: make(chan struct{})}
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(log))
	defer close(log.release)

	table := watcher.NewTable(map[string]int{"k": 1})
	reader, other := own(t, table.Watch()), own(t, table.Watch())
	<-reader.Changes()
	go table.SetTrouble("", errDown)
	returns := func(what string, call func()) {
		done := make(chan struct{})
		go func() { call(); close(done) }()
		select {
		case <-done:
		case <-time.After(10 * time.Second):
			t.Fatalf("%s is blocked", what)
		}
	}
	returns("logging", func() { <-entered })
	returns("Delete", func() { table.Delete("k") })
	returns("the removal", func() { <-reader.Changes() })
	returns("one Stop", func() { _ = catacomb.Stop(other) })
	returns("the other Stop", func() { _ = catacomb.Stop(reader) })
}
