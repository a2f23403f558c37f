package file_test

import (
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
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

type setWatcher = watcher.Watcher[setutil.Set]

// listConfig all but turns the poll off, so that a test passes only through
// notifications.
func listConfig(path string) file.Config[setutil.Set] {
	return file.Config[setutil.Set]{
		Path: path, Decode: setutil.Read, Equal: setutil.Set.Equal,
		Settle: 5 * time.Millisecond, Interval: time.Hour,
	}
}

func watch[T any](t *testing.T, cfg file.Config[T]) watcher.Watcher[T] {
	t.Helper()
	w := file.Watch(cfg)
	t.Cleanup(func() { _ = catacomb.Stop(w) })
	return w
}

// watchNew starts on a new list that holds 192.0.2.1, and reads that.
func watchNew(t *testing.T) (string, setWatcher) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "list.txt")
	save(t, path, "192.0.2.1")
	w := watch(t, listConfig(path))
	expect(t, w, "192.0.2.1/32")
	return path, w
}

func expect(t *testing.T, w setWatcher, want string) {
	t.Helper()
	require.Equal(t, want, watchertest.Next(t, w).String())
}

func awaitTrouble(t *testing.T, w catacomb.Worker, cause error) catacomb.Trouble {
	t.Helper()
	return watchertest.AwaitTroubles(t, w, func(all []catacomb.Trouble) bool {
		return len(all) == 1 && errors.Is(all[0].Err, cause)
	})[0]
}

func awaitRecovery(t *testing.T, w catacomb.Worker) {
	t.Helper()
	watchertest.AwaitTroubles(t, w, func(all []catacomb.Trouble) bool { return len(all) == 0 })
}

func save(t *testing.T, path, content string) {
	t.Helper()
	assert.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	assert.NoError(t, os.WriteFile(path, []byte(content), 0o644))
}

func renameOver(t *testing.T, path, content string) {
	t.Helper()
	save(t, path+".new", content)
	assert.NoError(t, os.Rename(path+".new", path))
}

func link(t *testing.T, target, path string) {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("symbolic links need privileges")
	}
	assert.NoError(t, os.Symlink(target, path+".new"))
	assert.NoError(t, os.Rename(path+".new", path))
}

// editors are the ways in which a file gets new content.
var editors = map[string]func(t *testing.T, path, content string){
	"in place":    save,
	"rename over": renameOver,
	"delete and create": func(t *testing.T, path, content string) {
		assert.NoError(t, os.RemoveAll(path))
		save(t, path, content)
	},
	"folder made again": func(t *testing.T, path, content string) {
		assert.NoError(t, os.RemoveAll(filepath.Dir(path)))
		save(t, path, content)
	},
	"folder moved away": func(t *testing.T, path, content string) {
		_ = os.Rename(filepath.Dir(path), filepath.Join(t.TempDir(), "old")) // at first there is none
		save(t, path, content)
	},
	"through a link": func(t *testing.T, path, content string) {
		renameOver(t, filepath.Join(filepath.Dir(path), "..", "elsewhere", "real.txt"), content)
		if _, err := os.Lstat(path); err != nil {
			assert.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
			link(t, "../elsewhere/real.txt", path)
		}
	},
	"ConfigMap": func(t *testing.T, path, content string) {
		folder, key := filepath.Split(path)
		assert.NoError(t, os.MkdirAll(folder, 0o755))
		old, _ := os.Readlink(folder + "..data")
		fresh, err := os.MkdirTemp(folder, "..version")
		assert.NoError(t, err)
		save(t, filepath.Join(fresh, key), content)
		link(t, filepath.Base(fresh), folder+"..data")
		if old == "" {
			link(t, "..data/"+key, path)
		} else {
			assert.NoError(t, os.RemoveAll(folder+old))
		}
	},
}

func TestWatchConforms(t *testing.T) {
	entry := func(n int) string { return fmt.Sprintf("192.0.2.%d", n) }
	for name, edit := range editors {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			watchertest.Conform(t, watchertest.Suite[setutil.Set, setutil.Set]{
				RealTime: true,
				Want:     func(n int) setutil.Set { return setutil.MustParse(entry(n)) },
				Start: func(t *testing.T) watchertest.Fixture[setutil.Set] {
					path := filepath.Join(t.TempDir(), "conf", "list.txt")
					edit(t, path, entry(0))
					return watchertest.Fixture[setutil.Set]{
						Watcher: watch(t, listConfig(path)),
						Set:     func(n int) { edit(t, path, entry(n)) },
					}
				},
			})
		})
	}
}

func TestBadEditKeepsTheLastValue(t *testing.T) {
	path, w := watchNew(t)

	save(t, path, "192.0.2.2\n192.0.2.010\n")
	trouble := awaitTrouble(t, w, errors.NotValid)
	assert.Equal(t, "file "+path, trouble.Source)
	assert.Empty(t, trouble.Subject)
	assert.ErrorContains(t, trouble.Err, "line 2")

	require.NoError(t, os.Remove(path))
	awaitTrouble(t, w, fs.ErrNotExist)

	save(t, path, "192.0.2.1")
	awaitRecovery(t, w)
	save(t, path, "192.0.2.3")
	expect(t, w, "192.0.2.3/32")
}

func TestFileThatComesBackUnchangedRecovers(t *testing.T) {
	path, w := watchNew(t)
	require.NoError(t, os.Rename(filepath.Dir(path), filepath.Dir(path)+".away"))
	awaitTrouble(t, w, fs.ErrNotExist)
	require.NoError(t, os.Rename(filepath.Dir(path)+".away", filepath.Dir(path)))
	awaitRecovery(t, w)
}

func TestHalfWrittenListIsNeverEmitted(t *testing.T) {
	path, w := watchNew(t)
	save(t, path, "")
	awaitTrouble(t, w, file.ErrBlank)
	save(t, path, "192.0.2.0/2")
	awaitTrouble(t, w, errors.NotValid)
	save(t, path, "192.0.2.0/24")
	expect(t, w, "192.0.2.0/24")
}

func TestOnlyCommentsIsTheEmptySet(t *testing.T) {
	path, w := watchNew(t)
	save(t, path, "# none\n")
	expect(t, w, "")
}

func TestAllowBlank(t *testing.T) {
	cfg := listConfig(filepath.Join(t.TempDir(), "list.txt"))
	cfg.AllowBlank = true
	save(t, cfg.Path, "")
	expect(t, watch(t, cfg), "")
}

func TestReorderingIsNoEvent(t *testing.T) {
	cfg := listConfig(filepath.Join(t.TempDir(), "list.txt"))
	decoded := make(chan struct{}, 10)
	cfg.Decode = func(r io.Reader) (setutil.Set, error) {
		defer func() { decoded <- struct{}{} }()
		return setutil.Read(r)
	}
	save(t, cfg.Path, "192.0.2.1\n192.0.2.9\n")
	w := watch(t, cfg)
	expect(t, w, "192.0.2.1/32,192.0.2.9/32")
	<-decoded

	renameOver(t, cfg.Path, "192.0.2.9 # moved up\n192.0.2.1\n")
	<-decoded
	watchertest.Quiet(t, w, 50*time.Millisecond)
}

func TestWatchFailsAtTheStart(t *testing.T) {
	folder := t.TempDir()
	for name, tt := range map[string]struct {
		content string
		cause   error
	}{
		"blank":         {"", file.ErrBlank},
		"blank, as bad": {"", errors.NotValid},
		"white space":   {" \r\n\t\n", file.ErrBlank},
		"UTF-8 mark":    {"\xef\xbb\xbf\n", file.ErrBlank},
		"UTF-16 blank":  {"\xff\xfe\r\x00\n\x00", file.ErrBlank},
		"zeros":         {"\x00\x00\x00\x00", file.ErrBlank},
		"bad entry":     {"example.com", errors.NotValid},
		"one byte over": {strings.Repeat("#", 101), setutil.ErrTooLarge},
	} {
		cfg := listConfig(filepath.Join(folder, name))
		cfg.MaxBytes = 100
		save(t, cfg.Path, tt.content)
		assert.ErrorContains(t, watchertest.Fails(t, file.Watch(cfg), tt.cause), cfg.Path)
	}

	_, err := watcher.Next(t.Context(), file.WatchList(filepath.Join(folder, "absent")))
	assert.ErrorIs(t, err, fs.ErrNotExist)
	assert.ErrorContains(t, file.WatchList(folder).Wait(), "not a regular file")
}

func TestWatchRefusesBadConfig(t *testing.T) {
	for _, cfg := range []file.Config[setutil.Set]{
		{Decode: setutil.Read},
		{Path: "list.txt"},
		{Path: "list.txt", Decode: setutil.Read, Settle: -1},
		{Path: "list.txt", Decode: setutil.Read, Interval: -1},
		{Path: "list.txt", Decode: setutil.Read, MaxBytes: -1},
	} {
		_ = watchertest.Fails(t, file.Watch(cfg), errors.NotValid)
	}
}

func TestPanicInDecodeIsAnError(t *testing.T) {
	cause := errors.New("the decoder broke")
	cfg := file.Config[int]{Path: filepath.Join(t.TempDir(), "n.json"), Settle: time.Millisecond}
	cfg.Decode = func(r io.Reader) (n int, err error) {
		if err = json.NewDecoder(r).Decode(&n); n == 13 {
			panic(cause)
		}
		return n, err
	}
	save(t, cfg.Path, "1")
	w := watch(t, cfg)
	renameOver(t, cfg.Path, "13")
	_ = watchertest.Fails(t, w, cause)
	_ = watchertest.Fails(t, file.Watch(cfg), cause)
}

func TestMaxStaleEndsIt(t *testing.T) {
	path, w := watchNew(t)
	bounded := watcher.MaxStale(w, 10*time.Millisecond)
	require.NoError(t, os.Remove(path))
	assert.ErrorContains(t, watchertest.Fails(t, bounded, watcher.ErrStale), path)
}

func TestPollFindsWhatIsNotAnnounced(t *testing.T) {
	root := t.TempDir()
	cfg := listConfig(filepath.Join(root, "a", "b", "list.txt"))
	cfg.Interval = 10 * time.Millisecond
	w := func() setWatcher { save(t, cfg.Path, "192.0.2.1"); return watch(t, cfg) }()
	expect(t, w, "192.0.2.1/32")
	for _, entry := range []string{"192.0.2.2/32", "192.0.2.3/32"} {
		// Nothing watches the folder above the file's own.
		save(t, filepath.Join(root, "next", "b", "list.txt"), entry)
		require.NoError(t, os.Rename(filepath.Join(root, "a"), filepath.Join(t.TempDir(), "old")))
		require.NoError(t, os.Rename(filepath.Join(root, "next"), filepath.Join(root, "a")))
		expect(t, w, entry)
	}
}

func TestSwapOfAFolderFurtherUpIsAnnounced(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only the poll finds that")
	}
	root := t.TempDir()
	save(t, filepath.Join(root, "app/etc/lists/list"), "192.0.2.0")
	w := watch(t, listConfig(filepath.Join(root, "app/etc/lists/list")))
	expect(t, w, "192.0.2.0/32")
	for i := range 3 {
		reread.All(t.Context(), w)
		address := fmt.Sprintf("192.0.2.%d/32", i+1)
		save(t, filepath.Join(root, "new/etc/lists/list"), address)
		require.NoError(t, os.Rename(filepath.Join(root, "app"), filepath.Join(root, fmt.Sprint("old", i))))
		require.NoError(t, os.Rename(filepath.Join(root, "new"), filepath.Join(root, "app")))
		expect(t, w, address)
	}
}

func TestRelativePathFromALinkedFolder(t *testing.T) {
	root := t.TempDir()
	path := filepath.Join(root, "real", "list.txt")
	save(t, path, "192.0.2.1")
	save(t, filepath.Join(root, "list.txt"), "203.0.113.1")
	require.NoError(t, os.Mkdir(filepath.Join(root, "real", "work"), 0o755))
	link(t, "real/work", filepath.Join(root, "shortcut"))
	t.Chdir(filepath.Join(root, "shortcut"))

	w := watch(t, listConfig("../list.txt"))
	expect(t, w, "192.0.2.1/32")
	for _, entry := range []string{"192.0.2.2/32", "192.0.2.3/32"} {
		renameOver(t, path, entry)
		expect(t, w, entry)
	}
}

func TestStreamOfRenamesDoesNotStarveTheReader(t *testing.T) {
	path, w := watchNew(t)
	var writer sync.WaitGroup
	t.Cleanup(writer.Wait)
	writer.Go(func() {
		for n := 0; t.Context().Err() == nil; n++ {
			renameOver(t, path, fmt.Sprintf("198.51.100.0/24 # %d", n))
		}
	})
	expect(t, w, "198.51.100.0/24")
}

func TestFileThatNeverSettlesIsTrouble(t *testing.T) {
	path, w := watchNew(t)
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	require.NoError(t, err)
	var writer sync.WaitGroup
	t.Cleanup(func() { writer.Wait(); assert.NoError(t, f.Close()) })
	writer.Go(func() {
		for n := 0; t.Context().Err() == nil; n++ {
			_, err := f.WriteAt(fmt.Appendf(nil, "192.0.2.1 # %d", n), 0)
			assert.NoError(t, err)
		}
	})
	watchertest.AwaitTroubles(t, w, func(all []catacomb.Trouble) bool {
		return len(all) == 1 && strings.Contains(all[0].Err.Error(), "keeps changing")
	})
}
