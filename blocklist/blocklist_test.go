package blocklist_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	jujuerrors "github.com/juju/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cidrwatch/cidrwatch/blocklist"
	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/egress"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
	"github.com/cidrwatch/cidrwatch/watcher/watchertest"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	m.Run()
}

type blockLists = map[string]watcher.Watcher[setutil.Set]

var errListDown = errors.New("the list is down")

// abusers returns n addresses of which no two merge, from the index first on.
func abusers(first, n int) setutil.Set {
	prefixes := make([]netip.Prefix, n)
	for i := range prefixes {
		k := first + i
		prefixes[i] = netip.PrefixFrom(netip.AddrFrom4([4]byte{198, byte(k >> 15), byte(k >> 7), byte(k << 1)}), 32)
	}
	return setutil.Of(prefixes...)
}

// downList returns a source that is in trouble, and has had no list.
func downList() watcher.Watcher[setutil.Set] {
	return watcher.New("down", func(s *watcher.Stage[setutil.Set]) error {
		s.SetTrouble("", errListDown)
		return nil
	})
}

// blockedSite is a Watcher that is synced to a target, in a bubble.
type blockedSite struct {
	*blocklist.Watcher
	sync    *watcher.Syncer
	applied chan setutil.Set
	last    string
}

func startBlocker(t *testing.T, cfg blocklist.Config) *blockedSite {
	t.Helper()
	if cfg.StateDir == "" {
		cfg.StateDir = t.TempDir()
	}
	blocker, err := blocklist.New(cfg)
	require.NoError(t, err)
	s := &blockedSite{Watcher: blocker, applied: make(chan setutil.Set, 10_000), last: "nothing yet"}
	s.sync = watcher.Sync(blocker, watcher.TargetFunc(func(_ context.Context, list blocklist.List) error {
		set, err := list.Set()
		s.applied <- set
		return err
	}), watcher.SyncOptions{Resync: -1})
	t.Cleanup(func() { s.stop(t) })
	return s
}

func (s *blockedSite) stop(t *testing.T) { watchertest.Stop(t, s.sync) }

// events returns what the target has been given since the last call.
func (s *blockedSite) events() (sets []setutil.Set) {
	for synctest.Wait(); len(s.applied) > 0; {
		sets = append(sets, <-s.applied)
		s.last = sets[len(sets)-1].String()
	}
	return sets
}

func (s *blockedSite) blocked() string {
	s.events()
	return s.last
}

func TestBlockerHoldsOnlyWhatIsNotBelievable(t *testing.T) {
	list, parse := abusers(0, 1000), setutil.MustParse
	for name, tt := range map[string]struct {
		next, meanwhile setutil.Set
		reason          string
	}{
		"growth by 60%":          {next: abusers(0, 1600)},
		"a whole new list":       {next: abusers(5000, 600)},
		"a public /8":            {next: list.Union(parse("11.0.0.0/8", "2a00::/16"))},
		"a private subnet":       {next: list.Union(parse("192.168.7.0/24", "fd00::/48"))},
		"one CIDR for them all":  {next: parse("198.0.0.0/16")},
		"an expected network":    {next: list.Union(parse("172.16.0.0/12"))},
		"everything":             {parse("0.0.0.0/0"), list, "of the private network"},
		"a public /6":            {list.Union(parse("20.0.0.0/6")), list, "it adds 1.56% of IPv4, and the limit is 1%"},
		"a registry's IPv6":      {list.Union(parse("2a00::/12")), list, "it adds 6.25% of an IPv6 /8"},
		"a private network":      {list.Union(parse("192.168.0.0/16")), list, "100% of the private network 192.168.0.0/16"},
		"all local IPv6":         {list.Union(parse("fd00::/8")), list, "fc00::/7"},
		"nothing":                {setutil.Set{}, list, "it is empty"},
		"a part, and a newcomer": {abusers(900, 101), abusers(0, 1001), "it has 101 CIDRs where there were 1000"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				source := watcher.NewValue(list)
				s := startBlocker(t, blocklist.Config{Lists: blockLists{"a": source.Watch()}, Expected: parse("172.16.0.0/12")})
				require.Equal(t, list.String(), s.blocked())
				source.Set(tt.next)
				if tt.reason != "" {
					require.Equal(t, tt.meanwhile.String(), s.blocked())
					pending := s.Pending()["a"]
					assert.Contains(t, pending.Reason, tt.reason)
					assert.ErrorIs(t, catacomb.Inspect(s.sync).AllTroubles()[0].Err, egress.ErrHeld)
					assert.ErrorIs(t, s.Approve(""), egress.ErrNotPending)
					require.NoError(t, s.Approve(pending.ID))
				}
				assert.Equal(t, tt.next.String(), s.blocked())
				assert.Empty(t, catacomb.Inspect(s.sync).AllTroubles())
			})
		})
	}
}

func TestBlockerApprovesOnlyWhatWasSeen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := watcher.NewValue(setutil.MustParse("10.0.0.0/8"))
		s := startBlocker(t, blocklist.Config{Lists: blockLists{"a": source.Watch()}})
		assert.Equal(t, "nothing yet", s.blocked())
		id := s.Pending()["a"].ID
		source.Set(setutil.MustParse("0.0.0.0/0"))
		synctest.Wait()
		assert.ErrorIs(t, s.Approve(id), egress.ErrNotPending)
		s.stop(t)
		assert.ErrorIs(t, s.Approve(id), egress.ErrStopped)
	})
}

func TestFallbackRoundAListUnblocksNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := watcher.NewValue(setutil.MustParse("192.0.2.1"))
		s := startBlocker(t, blocklist.Config{Bans: watcher.Fallback(source.Watch(), time.Minute, setutil.Set{})})
		synctest.Wait()
		source.SetTrouble("", errListDown)
		time.Sleep(time.Hour)
		assert.Equal(t, "192.0.2.1/32", s.blocked())
		assert.Equal(t, egress.Held, s.Explain(netip.MustParseAddr("192.0.2.1")).Reason)
	})
}

func TestBlockerAtARestart(t *testing.T) {
	list, never := setutil.MustParse("192.0.2.0/30"), setutil.MustParse("192.0.2.0/31")
	silent := func() watcher.Watcher[setutil.Set] {
		return watcher.New("silent", func(*watcher.Stage[setutil.Set]) error { return nil })
	}
	fixed := func(set setutil.Set) func() watcher.Watcher[setutil.Set] {
		return func() watcher.Watcher[setutil.Set] { return watcher.Const(set) }
	}
	for name, tt := range map[string]struct {
		list, never func() watcher.Watcher[setutil.Set]
		damaged     bool
		want        string
	}{
		"both are down":              {downList, downList, false, "192.0.2.2/31"},
		"both are empty":             {fixed(setutil.Set{}), fixed(setutil.Set{}), false, "192.0.2.2/31"},
		"a list is silent":           {silent, fixed(never), false, "192.0.2.2/31"},
		"Never is only slow":         {fixed(list), silent, false, "nothing yet"},
		"damage, and a list is down": {downList, fixed(never), true, "nothing yet"},
		"damage, and Never is down":  {fixed(list), downList, true, "nothing yet"},
		"damage, and an empty list":  {fixed(setutil.Set{}), fixed(never), true, "nothing yet"},
		"damage, and both are sound": {fixed(list), fixed(never), true, "192.0.2.2/31"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				dir := filepath.Join(t.TempDir(), "new")
				s := startBlocker(t, blocklist.Config{Lists: blockLists{"a": watcher.Const(list)}, Never: watcher.Const(never), StateDir: dir})
				require.Equal(t, "192.0.2.2/31", s.blocked())
				s.stop(t)
				files, err := filepath.Glob(filepath.Join(dir, "list-*"))
				require.NoError(t, err)
				require.Len(t, files, 2)
				for i := 0; tt.damaged && i < len(files); i++ {
					require.NoError(t, os.Truncate(files[i], 20))
				}

				s = startBlocker(t, blocklist.Config{Lists: blockLists{"a": tt.list()}, Never: tt.never(), StateDir: dir})
				time.Sleep(time.Hour)
				assert.Equal(t, tt.want, s.blocked())
			})
		})
	}
}

// A target may start empty, as after a reboot, so to wait for the new list would block nobody.
func TestANewListThatIsDownDelaysNoOther(t *testing.T) {
	const a, b, both = "192.0.2.1/32", "192.0.2.3/32", "192.0.2.1/32,192.0.2.3/32"
	fixed := func(cidr string) watcher.Watcher[setutil.Set] { return watcher.Const(setutil.MustParse(cidr)) }
	silent := func() watcher.Watcher[setutil.Set] {
		return watcher.New("silent", func(*watcher.Stage[setutil.Set]) error { return nil })
	}
	for name, tt := range map[string]struct {
		config     func() blocklist.Config
		lose, want string
	}{
		"it is down": {want: both, config: func() blocklist.Config {
			return blocklist.Config{Lists: blockLists{"a": downList(), "b": fixed(b), "c": downList()}}
		}},
		"it is silent": {want: both, config: func() blocklist.Config {
			return blocklist.Config{Lists: blockLists{"a": fixed(a), "b": fixed(b)}, Bans: silent()}
		}},
		"it is held": {want: both, config: func() blocklist.Config {
			return blocklist.Config{Lists: blockLists{"a": fixed(a), "b": fixed(b), "c": fixed("10.0.0.0/8")}}
		}},
		"it may be one that has left": {want: both, config: func() blocklist.Config {
			return blocklist.Config{Lists: blockLists{"b": fixed(b), "c": downList()}}
		}},
		"it is Never": {want: "nothing yet", config: func() blocklist.Config {
			return blocklist.Config{Lists: blockLists{"a": fixed(a), "b": fixed(b)}, Never: downList()}
		}},
		"the one that left has lost its file": {lose: "list-ca978112ca1bbdca", want: "nothing yet", config: func() blocklist.Config {
			return blocklist.Config{Lists: blockLists{"b": fixed(b), "c": downList()}}
		}},
		"it is not new, and has lost its file": {lose: "list-ca978112ca1bbdca", want: "nothing yet", config: func() blocklist.Config {
			return blocklist.Config{Lists: blockLists{"a": downList(), "b": fixed(b)}}
		}},
		"it is not known which are new": {lose: "sources", want: "nothing yet", config: func() blocklist.Config {
			return blocklist.Config{Lists: blockLists{"a": fixed(a), "b": fixed(b), "c": downList()}}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				dir := t.TempDir()
				s := startBlocker(t, blocklist.Config{Lists: blockLists{"a": fixed(a), "b": fixed(b)}, StateDir: dir})
				require.Equal(t, both, s.blocked())
				s.stop(t)
				if tt.lose != "" {
					require.NoError(t, os.Remove(filepath.Join(dir, tt.lose)))
				}
				for range 2 {
					cfg := tt.config()
					cfg.StateDir = dir
					s = startBlocker(t, cfg)
					time.Sleep(time.Minute)
					assert.Equal(t, tt.want, s.blocked())
					assert.NotEmpty(t, catacomb.Inspect(s.sync).AllTroubles())
					s.stop(t)
				}
			})
		})
	}
}

func TestAListThatLeftGoesOnceTheNewOneAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, never := t.TempDir(), abusers(1000, 1)
		s := startBlocker(t, blocklist.Config{Lists: blockLists{"old": watcher.Const(abusers(0, 200))}, Never: watcher.Const(never), StateDir: dir})
		require.Equal(t, abusers(0, 200).String(), s.blocked())
		s.stop(t)

		var stage *watcher.Stage[setutil.Set]
		list := watcher.New("late", func(s *watcher.Stage[setutil.Set]) error { stage = s; return nil })
		s = startBlocker(t, blocklist.Config{Lists: blockLists{"new": list}, StateDir: dir})
		time.Sleep(time.Minute)
		require.Equal(t, abusers(0, 200).String(), s.blocked(), "what was spared is not taken for a list")
		stage.Emit(abusers(500, 1))
		assert.Equal(t, abusers(500, 1).String(), s.blocked())
		assert.Empty(t, catacomb.Inspect(s.sync).AllTroubles())
	})
}

func TestBlockerReadsVersion1(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/block-source-v1")))
		s := startBlocker(t, blocklist.Config{Lists: blockLists{"a": downList()}, StateDir: dir})
		assert.Equal(t, "192.0.2.0/30,2001:db8::/32", s.blocked())
	})
}

func TestBlockerOutlivesAFolderThatItCannotWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, source := filepath.Join(t.TempDir(), "state"), watcher.NewValue(abusers(0, 1))
		s := startBlocker(t, blocklist.Config{Lists: blockLists{"a": source.Watch()}, StateDir: dir})
		synctest.Wait()
		require.NoError(t, os.RemoveAll(dir))
		source.Set(abusers(0, 2))
		assert.Equal(t, abusers(0, 2).String(), s.blocked())
		assert.ErrorIs(t, catacomb.Inspect(s.sync).AllTroubles()[0].Err, os.ErrNotExist)

		require.NoError(t, os.Mkdir(dir, 0o700))
		time.Sleep(time.Minute)
		assert.Empty(t, catacomb.Inspect(s.sync).AllTroubles())
		s.stop(t)
		assert.Equal(t, abusers(0, 2).String(), startBlocker(t, blocklist.Config{Lists: blockLists{"a": downList()}, StateDir: dir}).blocked())
	})
}

func TestBansRunOutAndOutliveDamage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		path := filepath.Join(dir, "bans")
		var bans *egress.Grants
		restart := func() *blockedSite {
			var err error
			bans, err = egress.NewGrants(egress.GrantsConfig{Path: path})
			require.NoError(t, err)
			return startBlocker(t, blocklist.Config{Bans: bans, StateDir: dir})
		}
		ban := func(addr string, length time.Duration) {
			_, err := bans.Add(setutil.MustParse(addr), time.Now().Add(length), "abuse")
			require.NoError(t, err)
		}
		s := restart()
		ban("192.0.2.1", time.Minute)
		assert.Equal(t, "192.0.2.1/32", s.blocked())
		ban("0.0.0.0/1", time.Hour)
		assert.Equal(t, "192.0.2.1/32", s.blocked())
		time.Sleep(2 * time.Minute)
		assert.Empty(t, s.blocked(), "a surge keeps no ban from running out")
		time.Sleep(time.Hour)
		ban("192.0.2.3", time.Hour)
		assert.Equal(t, "192.0.2.3/32", s.blocked())
		s.stop(t)

		require.NoError(t, os.Truncate(path, 20))
		s = restart()
		assert.Equal(t, "192.0.2.3/32", s.blocked())
		ban("192.0.2.5", time.Hour)
		s.stop(t)
		s = restart()
		assert.Equal(t, "192.0.2.3/32,192.0.2.5/32", s.blocked())
		require.NoError(t, s.Approve(s.Pending()["bans"].ID))
		assert.Equal(t, "192.0.2.5/32", s.blocked())
	})
}

// Each address is put on Never, through a slower branch, just before a list gains it.
func TestNeverIsNotBlockedForAnInstant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		list, never := watcher.NewValue(abusers(1000, 1)), watcher.NewValue(setutil.Set{})
		slow := never.Watch()
		for range 5 {
			slow = watcher.Map(slow, func(set setutil.Set) (setutil.Set, error) { return set, nil })
		}
		s := startBlocker(t, blocklist.Config{Lists: blockLists{"a": list.Watch()}, Never: slow})
		for n := 1; n <= 50; n++ {
			never.Set(abusers(0, n))
			list.Set(abusers(0, n).Union(abusers(1000, n)))
			if n%5 == 0 {
				synctest.Wait()
			}
		}
		time.Sleep(time.Second)
		for _, set := range s.events() {
			require.False(t, set.Overlaps(abusers(0, 50)), set)
		}
		assert.Equal(t, abusers(1000, 50).String(), s.blocked())
		assert.Equal(t, "198.0.0.0 is out: it is excluded (never)", s.Explain(netip.MustParseAddr("198.0.0.0")).String())
		assert.Equal(t, "198.0.7.208 is in: an input has it (a)", s.Explain(netip.MustParseAddr("198.0.7.208")).String())
	})
}

func TestWhatFailsToAnotherValueRefusesABlocklist(t *testing.T) {
	type lists = watcher.Watcher[blocklist.List]
	target := watcher.TargetFunc(func(context.Context, blocklist.List) error { return blocklist.ErrNoList })
	for name, start := range map[string]func(lists) catacomb.Worker{
		"Fallback": func(w lists) catacomb.Worker { return watcher.Fallback(w, time.Minute, blocklist.List{}) },
		"DenyOnFailure": func(w lists) catacomb.Worker {
			return watcher.Sync(w, target, watcher.SyncOptions{DenyOnFailure: true})
		},
		"SyncRows without Deny": func(w lists) catacomb.Worker {
			rows := watcher.Map(w, func(list blocklist.List) (watcher.Delta[int, blocklist.List], error) {
				return watcher.Delta[int, blocklist.List]{Changed: map[int]blocklist.List{1: list}}, nil
			})
			return watcher.SyncRows(rows, watcher.SyncRowsConfig[int, blocklist.List]{
				Target: func(context.Context, int) (watcher.Target[blocklist.List], error) { return target, nil },
			})
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			blocker, err := blocklist.New(blocklist.Config{Bans: watcher.Const(abusers(0, 1)), StateDir: t.TempDir()})
			require.NoError(t, err)
			worker := start(blocker)
			synctest.Wait()
			assert.ErrorIs(t, blocker.Approve(""), egress.ErrStopped, name)
			err = catacomb.Stop(worker)
			assert.ErrorIs(t, err, jujuerrors.NotValid, name)
			assert.ErrorContains(t, err, name+" is not for blocklist.List")
		})
	}
}

func TestASlowListIsTroubleOnlyIfAChangeWaitsForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow, bans, never := watcher.NewValue(abusers(0, 2)), watcher.NewValue(setutil.Set{}), watcher.NewValue(setutil.Set{})
		var release func()
		list := watcher.New("slow", func(s *watcher.Stage[setutil.Set]) error {
			watcher.Follow(s, "", slow.Watch(), func(set setutil.Set) error {
				if set.IsEmpty() {
					release = s.Hold()
				} else {
					s.Emit(set)
				}
				return nil
			})
			return nil
		})
		s := startBlocker(t, blocklist.Config{Lists: blockLists{"a": list}, Bans: bans.Watch(), Never: never.Watch()})
		require.Equal(t, abusers(0, 2).String(), s.blocked())
		slow.Set(setutil.Set{})
		synctest.Wait()

		never.Set(abusers(0, 1))
		time.Sleep(time.Minute)
		assert.Equal(t, abusers(1, 1).String(), s.blocked())
		assert.Empty(t, catacomb.Inspect(s.sync).AllTroubles())

		bans.Set(abusers(2, 1))
		time.Sleep(time.Minute)
		assert.Equal(t, abusers(1, 1).String(), s.blocked())
		assert.NotEmpty(t, catacomb.Inspect(s.sync).AllTroubles())

		release()
		assert.Equal(t, abusers(1, 2).String(), s.blocked())
		assert.Empty(t, catacomb.Inspect(s.sync).AllTroubles())
	})
}

func TestNewRefuses(t *testing.T) {
	dir := t.TempDir()
	list := func() watcher.Watcher[setutil.Set] { return watcher.Const(abusers(0, 1)) }
	for _, cfg := range []blocklist.Config{
		{StateDir: dir, Never: list()},
		{Bans: list()},
		{StateDir: dir, Lists: blockLists{"a": nil}},
		{StateDir: dir, Lists: blockLists{"never": list()}},
		{StateDir: dir, Bans: list(), MaxShare: 5},
	} {
		_, err := blocklist.New(cfg)
		assert.ErrorIs(t, err, jujuerrors.NotValid)
	}
	startBlocker(t, blocklist.Config{Bans: list(), StateDir: dir})
	_, err := blocklist.New(blocklist.Config{Lists: blockLists{"a": list()}, StateDir: dir})
	assert.ErrorContains(t, err, "another owner")

	_, err = blocklist.List{}.Set()
	assert.ErrorIs(t, err, blocklist.ErrNoList)
}

func BenchmarkBlockerBan(b *testing.B) {
	for _, size := range []int{1000, 1_000_000} {
		if testing.Short() {
			size = min(size, 2000)
		}
		b.Run(fmt.Sprint("beside ", size), func(b *testing.B) {
			bans := watcher.NewValue(setutil.Set{})
			blocker, err := blocklist.New(blocklist.Config{
				Lists: blockLists{"a": watcher.Const(abusers(1000, size))}, Bans: bans.Watch(), StateDir: b.TempDir(),
			})
			require.NoError(b, err)
			defer watchertest.Stop(b, blocker)
			<-blocker.Changes()
			for n := 0; b.Loop(); n++ {
				bans.Set(abusers(n%2, 1))
				<-blocker.Changes()
			}
		})
	}
}
