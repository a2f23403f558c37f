package dns_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cidrwatch/cidrwatch/adapters/dns"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
	"github.com/cidrwatch/cidrwatch/watcher/watchertest"
)

func read(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func write(tb testing.TB, content string) string {
	path := filepath.Join(tb.TempDir(), "file")
	require.NoError(tb, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestGateSurvivesARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFake()
		f.set("long.test", "600 A 192.0.2.1")
		f.set("short.test", "0 A 192.0.2.2")
		f.set("withdrawn.test", "600 A 192.0.2.3")
		f.set("bounded.test", "600 A 192.0.2.4")
		cfg := dns.GateConfig{StateFile: filepath.Join(t.TempDir(), "state"), MaxHold: -1, Grace: time.Minute}
		g := f.gate(cfg, "*.test")
		for name := range f.zone {
			ask(g, name)
		}
		pass(time.Second)
		crashed := write(t, read(t, cfg.StateFile))
		pass(9 * time.Second)
		ask(g, "long.test") // a renewal that only the stop writes
		watchertest.Stop(t, g)
		assert.Empty(t, troubles(g))

		never := f.gate(dns.GateConfig{StateFile: cfg.StateFile, Names: new(watcher.Value[[]string]).Watch()})
		pass(time.Minute)
		watchertest.Stop(t, never) // which had no list, and so must not write

		cfg.Bounds = new(setutil.MustParse("192.0.2.0/30"))
		stopped := follow(t, f.gate(cfg, "long.test", "short.test", "bounded.test"))
		cfg.StateFile = crashed
		killed := follow(t, f.gate(cfg, "long.test"))
		pass(589 * time.Second)
		assert.Equal(t, []string{"192.0.2.1"}, killed.all())
		pass(10 * time.Second)
		assert.Equal(t, []string{"192.0.2.1"}, stopped.all())
		pass(time.Second)
		assert.Empty(t, stopped.now())
	})
}

func TestACrashLosesNoAnswerThatAClientHas(t *testing.T) {
	for _, uptime := range []time.Duration{0, time.Minute} {
		bubble(t, uptime.String(), func(t *testing.T) {
			f, folder := newFake(), t.TempDir()
			g := f.gate(dns.GateConfig{StateFile: filepath.Join(folder, "state")}, "*.test")
			enforce(t, g, 0)
			pass(uptime)
			for i, name := range []string{"a.test", "b.test", "withdrawn.test"} {
				f.set(name, fmt.Sprint("60 A 192.0.2.", i+1))
				expect(t, g, name, "NOERROR", 0)
			}
			synctest.Wait()
			crashed := t.TempDir()
			require.NoError(t, os.CopyFS(crashed, os.DirFS(folder)))
			restarted := follow(t, f.gate(dns.GateConfig{StateFile: filepath.Join(crashed, "state")}, "a.test", "b.test"))
			pass(time.Hour)
			assert.Equal(t, []string{"192.0.2.1 192.0.2.2", ""}, restarted.all())
			for _, dir := range []string{folder, crashed} {
				left, _ := filepath.Glob(filepath.Join(dir, "state.*"))
				assert.Empty(t, left)
			}
		})
	}
}

// The file was saved a day after the start of fake time.
func TestGateReadsVersion1(t *testing.T) {
	open := func(t *testing.T) (*dns.Gate, *history) {
		g := newFake().gate(dns.GateConfig{StateFile: write(t, read(t, "testdata/state-v1"))}, "*.example.com")
		return g, follow(t, g)
	}
	bubble(t, "whole", func(t *testing.T) {
		pass(24 * time.Hour)
		_, h := open(t)
		pass(time.Hour)
		assert.Equal(t, []string{"192.0.2.1 2001:db8::1", "2001:db8::1", ""}, h.all())
	})
	bubble(t, "but trusts none of it once the clock is set back", func(t *testing.T) {
		g, h := open(t)
		assert.Equal(t, []string{""}, h.all())
		assert.ErrorContains(t, troubles(g)["restoring"], "age is unknown")
	})
}

func TestAStateFileHasOneWriter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := dns.GateConfig{StateFile: filepath.Join(t.TempDir(), "state"), MaxHold: -1}
		old := newFake().always("A 192.0.2.1").gate(cfg, "a.test")
		ask(old, "a.test")
		pass(2 * time.Second)
		g := newFake().gate(cfg, "b.test")
		follow(t, g)
		pass(2 * time.Second)
		assert.ErrorContains(t, troubles(g)["saving"], "another owner")
		watchertest.Stop(t, old)
		pass(time.Minute)
		assert.Empty(t, troubles(g))
		assert.NotContains(t, read(t, cfg.StateFile), "192.0.2.1", "the old one's last write does not stand")
	})
}

func TestGateStartsEmptyFromABadStateFile(t *testing.T) {
	good := read(t, "testdata/state-v1")
	for cause, content := range map[string]string{
		"cut off":        good[:len(good)-9],
		"edited":         strings.Replace(good, "192.0.2.1", "192.0.2.7", 1),
		"has version 3":  strings.Replace(good, "gate 1", "gate 3", 1),
		"does not start": "example.com\n",
	} {
		bubble(t, cause, func(t *testing.T) {
			path := write(t, content)
			g := newFake().gate(dns.GateConfig{StateFile: path}, "*.example.com")
			assert.Equal(t, []string{""}, follow(t, g).all())
			assert.ErrorContains(t, troubles(g)["restoring"], cause)
			assert.ErrorIs(t, troubles(g)["restoring"], watcher.ErrHarmless)
			assert.Equal(t, content, read(t, path+".bad"))
		})
	}
}

func TestGateOutlivesAFileThatItCannotWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "missing", "state")
		g := newFake().always("A 192.0.2.1").gate(dns.GateConfig{StateFile: path}, "a.test")
		enforce(t, g, 0)
		expect(t, g, "a.test", "NOERROR", 0)
		pass(5 * time.Second)
		assert.ErrorIs(t, troubles(g)["saving"], watcher.ErrHarmless)
		require.NoError(t, os.Mkdir(filepath.Dir(path), 0o700))
		pass(time.Minute)
		assert.Empty(t, troubles(g))
		assert.Contains(t, read(t, path), "192.0.2.1")
	})
}
