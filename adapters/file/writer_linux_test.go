package file_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/cidrwatch/cidrwatch/adapters/feed"
	"github.com/cidrwatch/cidrwatch/adapters/file"
	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/internal/reread"
	"github.com/cidrwatch/cidrwatch/internal/testkit/testenv"
	"github.com/cidrwatch/cidrwatch/watcher"
	"github.com/cidrwatch/cidrwatch/watcher/watchertest"
)

// listWithWriters makes a list on a file system that shows its writers.
func listWithWriters(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "list")
	var disk unix.Statfs_t
	require.NoError(t, unix.Statfs(filepath.Dir(path), &disk))
	if !slices.Contains([]uint32{unix.EXT4_SUPER_MAGIC, unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, unix.XFS_SUPER_MAGIC}, uint32(disk.Type)) {
		t.Skip("this file system may not show its writers")
	}
	save(t, path, content)
	return path
}

// startWriting opens a file, writes to it, and leaves it open.
func startWriting(t *testing.T, path string, flags int, content string) *os.File {
	out, err := os.OpenFile(path, os.O_WRONLY|flags, 0o644)
	require.NoError(t, err)
	t.Cleanup(func() { _ = out.Close() })
	fmt.Fprint(out, content)
	return out
}

func awaitWriter(t *testing.T, w catacomb.Worker) {
	t.Helper()
	watchertest.AwaitTroubles(t, w, func(all []catacomb.Trouble) bool {
		return len(all) == 1 && strings.Contains(all[0].String(), "open for writing")
	})
}

func TestWatchWaitsForAWriterThatStalls(t *testing.T) {
	testWriterThatStalls(t, listWithWriters(t, "192.0.2.10\n192.0.2.20\n"))
}

func TestUnfinishedSaveIsTroubleAndHoldsUpNoJoin(t *testing.T) {
	t.Parallel()
	path, numbers := listWithWriters(t, "192.0.2.1"), watcher.NewValue(0)
	list := file.Watch(listConfig(path))
	w := join(t, list, numbers.Watch())
	reread.All(t.Context(), list)
	out := startWriting(t, path, os.O_TRUNC, "192.0.2.2")
	awaitWriter(t, list)
	numbers.Set(1)
	assert.Equal(t, "192.0.2.1/32", watchertest.Await(t, w, func(p pair) bool { return p.n == 1 }).file)
	require.NoError(t, out.Close())
	watchertest.Await(t, w, func(p pair) bool { return p.file == "192.0.2.2/32" })
}

func TestStartInTheMiddleOfASave(t *testing.T) {
	cfg := listConfig(listWithWriters(t, "192.0.2.1\n192.0.2.9\n"))
	cfg.WaitAtStart = true
	out := startWriting(t, cfg.Path, os.O_TRUNC, "192.0.2.1\n")
	w := watch(t, cfg)
	require.False(t, catacomb.Inspect(w).Ready)
	fmt.Fprint(out, "192.0.2.9\n")
	require.NoError(t, out.Close())
	expect(t, w, "192.0.2.1/32,192.0.2.9/32")
}

func TestStartBesideAProgramThatAppends(t *testing.T) {
	path := listWithWriters(t, "192.0.2.1\n")
	startWriting(t, path, os.O_APPEND, "192.0.2.9\n")
	expect(t, watch(t, listConfig(path)), "192.0.2.1/32,192.0.2.9/32")
}

func TestHalfASaveIsNotTakenForAnAppend(t *testing.T) {
	t.Run("after a blank file", func(t *testing.T) {
		path := listWithWriters(t, "192.0.2.1\n192.0.2.9\n")
		w := watch(t, listConfig(path))
		save(t, path, "")
		awaitTrouble(t, w, file.ErrBlank)
		startWriting(t, path, os.O_TRUNC, "192.0.2.1\n")
		awaitWriter(t, w)
	})
	t.Run("where a later line can change an earlier one", func(t *testing.T) {
		cfg := listConfig(listWithWriters(t, "- cidr: 192.0.2.1\n"))
		cfg.Decode = feed.Decoder{Select: []string{"cidr"}}.Decode
		w := watch(t, cfg)
		expect(t, w, "192.0.2.1/32")
		out := startWriting(t, cfg.Path, os.O_APPEND, "- cidr: 198.51.100.0/24\n")
		awaitWriter(t, w)
		fmt.Fprint(out, "  except: [198.51.100.0/25]\n")
		require.NoError(t, out.Close())
		expect(t, w, "192.0.2.1/32,198.51.100.128/25")
	})
}

// The test runs again as nobody, whom the kernel refuses a lease on root's files.
func TestWritersOfAnotherUsersFiles(t *testing.T) {
	const variable, content = "FOLDER_OF_ANOTHER_USER", "192.0.2.10\n192.0.2.20\n"
	if folder := os.Getenv(variable); folder != "" {
		t.Run("in place", func(t *testing.T) { testWriterThatStalls(t, filepath.Join(folder, "in place")) })
		t.Run("opened early", func(t *testing.T) {
			path := filepath.Join(folder, "opened early")
			out := startWriting(t, path, 0, "")
			w := watch(t, listConfig(path))
			expect(t, w, "192.0.2.10/32,192.0.2.20/32")
			fmt.Fprint(out, content+"192.0.2.3")
			awaitWriter(t, w)
			fmt.Fprint(out, "0")
			require.NoError(t, out.Close())
			expect(t, w, "192.0.2.10/32,192.0.2.20/32,192.0.2.30/32")
		})
		return
	}
	testenv.Root(t, "run as another user")
	folder, err := os.MkdirTemp("", "lists") // not in t.TempDir, which only root may enter
	require.NoError(t, err)
	defer func() { _ = os.RemoveAll(folder) }()
	require.NoError(t, os.Chmod(folder, 0o755))
	for _, name := range []string{"in place", "opened early"} {
		save(t, filepath.Join(folder, name), content)
		require.NoError(t, os.Chmod(filepath.Join(folder, name), 0o666))
	}
	cmd := exec.Command("/proc/self/exe", "-test.run", "^"+t.Name()+"$")
	cmd.Env, cmd.Dir = append(os.Environ(), variable+"="+folder), "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func testWriterThatStalls(t *testing.T, path string) {
	w := file.WatchList(path)
	defer watchertest.Stop(t, w)
	assert.Equal(t, "192.0.2.10/32,192.0.2.20/32", watchertest.Next(t, w).String())

	reread.All(t.Context(), w) // so that it is at rest: inotify would merge its open with this one
	out := startWriting(t, path, os.O_TRUNC, "192.0.2.10\n192.0.2.2")
	awaitWriter(t, w)

	// Whole lines after all the old ones are safe to take, so a program may go on appending.
	fmt.Fprint(out, "0\n192.0.2.30\n")
	assert.Equal(t, "192.0.2.10/32,192.0.2.20/32,192.0.2.30/32", watchertest.Next(t, w).String())
	fmt.Fprint(out, "192.0.2.40")
	require.NoError(t, out.Close())
	assert.Equal(t, 4, watchertest.Next(t, w).Len())

	require.NoError(t, os.Truncate(path, int64(len("192.0.2.10\n")))) // a change with no writer to close
	assert.Equal(t, 1, watchertest.Next(t, w).Len())
}
