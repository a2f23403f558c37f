package allowtest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cidrwatch/cidrwatch/blocklist"
	"github.com/cidrwatch/cidrwatch/blocklist/blocklisttest"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
	"github.com/cidrwatch/cidrwatch/watcher/watchertest"
)

// Blocks checks a gate that refuses whom target is given. It does not use g.Target.
func (g Gate) Blocks(t *testing.T, target watcher.Target[blocklist.List]) {
	const abuser, friend, next = "127.0.0.2", "127.0.0.3", "127.0.0.4"
	v4, v6 := []string{abuser}, []string{"::1"}
	for _, step := range []struct {
		set               setutil.Set
		admitted, refused []string
	}{
		{setutil.MustParse("0.0.0.0/0"), v6, v4},
		{setutil.MustParse("::/0"), v4, v6},
		{setutil.MustParse("0.0.0.0", "255.255.255.255", "::/127"), v4, v6},
		{Scattered(0, 10_000), []string{"127.1.78.29"}, []string{"127.1.0.2", "127.1.78.30"}},
		{setutil.Set{}, append(v4, v6...), nil},
	} {
		require.NoError(t, target.Apply(t.Context(), blocklisttest.Of(step.set)))
		g.expect(t, step.admitted, step.refused)
	}

	dir, list, never := t.TempDir(), watcher.NewValue(setutil.MustParse(abuser, friend)), watcher.NewValue(setutil.MustParse(friend))
	start := func(list watcher.Watcher[setutil.Set]) *watcher.Syncer {
		blocker, err := blocklist.New(blocklist.Config{
			Lists: map[string]watcher.Watcher[setutil.Set]{"list": list}, Never: never.Watch(), StateDir: dir,
		})
		require.NoError(t, err)
		syncer := watcher.Sync(blocker, target, watcher.SyncOptions{})
		t.Cleanup(func() { watchertest.Stop(t, syncer) })
		require.NoError(t, syncer.WaitReady(t.Context()))
		return syncer
	}
	syncer := start(list.Watch())
	g.expect(t, []string{friend, next}, []string{abuser})
	never.SetTrouble("", assert.AnError)
	list.Set(setutil.MustParse(friend, next))
	g.expect(t, []string{friend, abuser}, []string{next})
	watchertest.Stop(t, syncer)

	assert.ErrorIs(t, target.Apply(t.Context(), blocklist.List{}), blocklist.ErrNoList)
	g.expect(t, []string{friend, abuser}, []string{next})
	start(watcher.Const(setutil.Set{}))
	g.expect(t, []string{friend, abuser}, []string{next})
}

// RefusesASecondOwner checks that rival, a target for the same list, changes nothing while
// a Sync keeps the gate, and takes over once that has stopped.
func (g Gate) RefusesASecondOwner(t *testing.T, rival watcher.Target[setutil.Set]) {
	ours, theirs := []string{"127.0.0.2"}, []string{"127.0.0.4"}
	first := g.Follow(t, watcher.Const(setutil.MustParse(ours...)))
	second := watcher.Sync(watcher.Const(setutil.MustParse(theirs...)), rival, watcher.SyncOptions{})
	defer second.Kill()
	require.ErrorContains(t, second.WaitReady(t.Context()), "another target keeps it")
	g.expect(t, ours, theirs)

	watchertest.Stop(t, first)
	require.NoError(t, rival.Apply(t.Context(), setutil.MustParse(theirs...)))
	g.expect(t, theirs, ours)
}
