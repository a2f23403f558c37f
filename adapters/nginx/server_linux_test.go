package nginx_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cidrwatch/cidrwatch/adapters/file"
	"github.com/cidrwatch/cidrwatch/adapters/nginx"
	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/internal/testkit/allowtest"
	"github.com/cidrwatch/cidrwatch/internal/testkit/disktest"
	"github.com/cidrwatch/cidrwatch/internal/testkit/testenv"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
	"github.com/cidrwatch/cidrwatch/watcher/watchertest"
)

// The app is behind proxy_pass, since a return directive would bypass the list.
const configuration = `
daemon off;
pid nginx.pid;
error_log stderr crit;
events {}
http {
	access_log off;
	client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
	include extra*.conf;
	server {
		listen %s;
		listen %s;
		location / {
			include %q;
			proxy_pass http://%s;
		}
	}
}
`

// server is an nginx of the test's own, whose files are in folder.
type server struct {
	allowtest.Gate
	folder string
	cfg    nginx.TargetConfig
}

func start(t *testing.T, list string) server {
	program := testenv.Program(t, "nginx", "nginx")
	s := server{folder: t.TempDir()}
	s.IPv4, s.IPv6, s.Refusal = allowtest.FreeAddress(t, "127.0.0.1"), allowtest.FreeAddress(t, "::1"), allowtest.Forbidden
	require.NoError(t, os.WriteFile(list, []byte("deny all;"), 0o644))
	text := fmt.Appendf(nil, configuration, s.IPv4, s.IPv6, list, allowtest.Serve(t, allowtest.App))
	require.NoError(t, os.WriteFile(filepath.Join(s.folder, "nginx.conf"), text, 0o644))

	args := []string{"-p", s.folder, "-e", "stderr", "-c", "nginx.conf"}
	allowtest.Start(t, program, args...)
	s.Await(t, allowtest.Client{From: "127.0.0.1"}, allowtest.Forbidden)

	var err error
	reload := file.Command(program, append(args, "-s", "reload")...)
	s.cfg = nginx.TargetConfig{Path: list, Reload: reload}
	s.Target, err = nginx.NewTarget(s.cfg)
	require.NoError(t, err)
	s.Tamper = func(addr string) {
		allowtest.Edit(t, list, "deny all;", "allow "+addr+"; deny all;")
		require.NoError(t, reload(t.Context()))
	}
	s.Settle = s.workers(t, 1)
	return s
}

// workers returns a function that waits out a reload, during which the old workers
// serve too.
func (s server) workers(t *testing.T, count int) func() {
	pid, err := os.ReadFile(filepath.Join(s.folder, "nginx.pid"))
	require.NoError(t, err)
	children := fmt.Sprintf("/proc/%s/task/%[1]s/children", strings.TrimSpace(string(pid)))
	if _, err := os.Stat(children); err != nil {
		testenv.Missing(t, "use a kernel with CONFIG_PROC_CHILDREN: %v", err)
	}
	return func() {
		require.Eventually(t, func() bool {
			workers, err := os.ReadFile(children)
			return err == nil && len(strings.Fields(string(workers))) == count
		}, time.Minute, 5*time.Millisecond)
	}
}

func TestConforms(t *testing.T) {
	t.Parallel()
	allowtest.Conform(t, func(t *testing.T) allowtest.Gate {
		return start(t, filepath.Join(t.TempDir(), "allow.conf")).Gate
	})
}

func TestDiskFaults(t *testing.T) {
	disktest.Run(t, func(disk string) {
		list := filepath.Join(disk, "allow.conf")
		start(t, list).RevokesDespite(t, disk, disktest.Full)
	})
}

func TestFileThatCannotBeReplacedStillRevokes(t *testing.T) {
	disktest.Run(t, func(disk string) {
		list := filepath.Join(disk, "allow.conf")
		s := start(t, list)
		require.NoError(t, syscall.Mount(list, list, "", syscall.MS_BIND, ""))
		value := watcher.NewValue(setutil.MustParse("127.0.0.2"))
		require.NoError(t, os.WriteFile(list, []byte("allow 127.0.0.2; allow 127.0.0.4; deny all;"), 0o644))
		require.NoError(t, s.cfg.Reload(t.Context()))
		s.Await(t, allowtest.Client{From: "127.0.0.4"}, allowtest.Admitted)
		s.Follow(t, value.Watch())
		s.Await(t, allowtest.Client{From: "127.0.0.4"}, allowtest.Forbidden)
	})
}

func TestSecondOwner(t *testing.T) {
	t.Parallel()
	s := start(t, filepath.Join(t.TempDir(), "allow.conf"))
	rival, err := nginx.NewTarget(s.cfg)
	require.NoError(t, err)
	s.RefusesASecondOwner(t, rival)
}

func TestBlocks(t *testing.T) {
	t.Parallel()
	s := start(t, filepath.Join(t.TempDir(), "block.conf"))
	// IPv4 clients come by an IPv6 socket, which is the harder case.
	s.IPv4 = allowtest.FreeAddress(t, "127.0.0.1")
	dual := strings.Replace(s.IPv4, "127.0.0.1", "[::ffff:127.0.0.1]", 1)
	allowtest.Edit(t, filepath.Join(s.folder, "nginx.conf"), "location /", "listen "+dual+" ipv6only=off; location /")
	blocker, err := nginx.NewBlocker(s.cfg)
	require.NoError(t, err)
	s.Blocks(t, blocker)
}

func TestFailedReloadHeals(t *testing.T) {
	s := start(t, filepath.Join(t.TempDir(), "allow.conf"))
	before, after := allowtest.Client{From: "127.0.0.2"}, allowtest.Client{From: "127.0.0.3"}
	sets := watcher.NewValue(setutil.MustParse(before.From))
	sync := s.Follow(t, sets.Watch())
	s.Await(t, before, allowtest.Admitted)
	s.Settle()

	typo := filepath.Join(s.folder, "extra.conf")
	require.NoError(t, os.WriteFile(typo, []byte("gzipp on;"), 0o644))
	sets.Set(setutil.MustParse(after.From))
	troubles := watchertest.AwaitTroubles(t, sync, func(all []catacomb.Trouble) bool { return len(all) > 0 })
	assert.ErrorContains(t, troubles[0].Err, `unknown directive "gzipp"`)
	assert.Equal(t, allowtest.Admitted, s.Ask(before))
	assert.Equal(t, allowtest.Forbidden, s.Ask(after))
	installed, err := s.Target.Installed(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "127.0.0.2/32", installed.String(), "the file is ahead of nginx")

	require.NoError(t, os.Remove(typo))
	s.Await(t, after, allowtest.Admitted)
	s.Await(t, before, allowtest.Forbidden)
}

func TestDefaultReload(t *testing.T) {
	folder := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(folder, "nginx"), []byte("#!/bin/sh\necho \"$@\"; exit 1"), 0o755))
	t.Setenv("PATH", folder) // never the machine's own nginx
	target, err := nginx.NewTarget(nginx.TargetConfig{Path: filepath.Join(folder, "allow.conf")})
	require.NoError(t, err)
	assert.ErrorContains(t, target.Apply(t.Context(), setutil.Set{}), "nginx: exit status 1: -s reload")
}

func TestFailedCheckWritesNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "allow.conf")
	target, err := nginx.NewTarget(nginx.TargetConfig{
		Path:   path,
		Check:  func(context.Context, string) error { return assert.AnError },
		Reload: func(context.Context) error { return nil },
	})
	require.NoError(t, err)
	assert.ErrorIs(t, target.Apply(t.Context(), setutil.Set{}), assert.AnError)
	assert.NoFileExists(t, path)
}

func TestDefaultReloadThatNginxGivesUpIsAnError(t *testing.T) {
	for _, workers := range []int{1, 2} {
		t.Run(fmt.Sprint(workers, " workers"), func(t *testing.T) { givesUpAsAWorkerCrashes(t, workers) })
	}
}

func givesUpAsAWorkerCrashes(t *testing.T, workers int) {
	list, bin := filepath.Join(t.TempDir(), "allow.conf"), t.TempDir()
	s := start(t, list)
	pidFile, conf := filepath.Join(s.folder, "nginx.pid"), filepath.Join(s.folder, "nginx.conf")
	// The directive does not begin its line, and comes after a key of the same name.
	allowtest.Edit(t, conf, "pid nginx.pid;", "")
	allowtest.Edit(t, conf, "access_log off;", "access_log off; map $arg_a $b { default 0; pid 1; }")
	allowtest.Edit(t, conf, "\t}\n}", fmt.Sprintf("} } pid %s; worker_processes %d;", pidFile, workers))

	// With the file "crash", one worker dies as the signal is sent, and nginx replaces it.
	script := fmt.Sprintf(`#!/bin/sh
%q -p %q -e stderr -c nginx.conf "$@" || exit
if [ "$1" = -s ] && [ -e %[2]q/crash ]; then
	read master < %q
	read worker others < /proc/$master/task/$master/children
	kill -9 $worker
fi
`, testenv.Program(t, "nginx", "nginx"), s.folder, pidFile)
	require.NoError(t, os.WriteFile(filepath.Join(bin, "nginx"), []byte(script), 0o755))
	t.Setenv("PATH", bin)
	target, err := nginx.NewTarget(nginx.TargetConfig{Path: list})
	require.NoError(t, err)
	apply := func(set setutil.Set) { // on a busy machine a reload can outlast its grace
		require.EventuallyWithT(t, func(c *assert.CollectT) { assert.NoError(c, target.Apply(t.Context(), set)) }, 2*time.Minute, time.Millisecond)
	}
	client := allowtest.Client{From: "127.0.0.1"}
	apply(setutil.MustParse(client.From))
	s.Await(t, client, allowtest.Admitted)
	s.workers(t, workers)()

	extra, crash := filepath.Join(s.folder, "extra.conf"), filepath.Join(s.folder, "crash")
	require.NoError(t, os.WriteFile(extra, fmt.Appendf(nil, "server { listen %s; }", allowtest.Serve(t, allowtest.App)), 0o644))
	require.NoError(t, os.WriteFile(crash, nil, 0o644))
	require.ErrorContains(t, target.Apply(t.Context(), setutil.Set{}), "still has the old list")

	require.NoError(t, errors.Join(os.Remove(extra), os.Remove(crash)))
	apply(setutil.Set{})
	s.Await(t, client, allowtest.Forbidden)
}
