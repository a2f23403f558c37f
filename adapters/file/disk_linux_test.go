package file_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cidrwatch/cidrwatch/adapters/file"
	"github.com/cidrwatch/cidrwatch/internal/testkit/disktest"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
	"github.com/cidrwatch/cidrwatch/watcher/watchertest"
)

func TestDiskFaultLeavesTheOldFileAndHeals(t *testing.T) {
	disktest.Run(t, func(disk string) {
		bothWays(t, func(t *testing.T, cfg textConfig) {
			for _, fault := range disktest.Faults {
				t.Run(fault.Cause.Error(), func(t *testing.T) {
					cfg.Path = filepath.Join(disk, "out.txt")
					old, fresh := "old\n", strings.Repeat("new\n", 20_000) // more than a page of any size
					value := watcher.NewValue(old)
					sync := startSync(t, value.Watch(), textTarget(t, cfg))
					require.NoError(t, sync.WaitReady(t.Context()))

					end := fault.Begin(t, disk)
					value.Set(fresh)
					assert.ErrorContains(t, awaitTrouble(t, sync, fault.Cause).Err, cfg.Path)
					if !cfg.InPlace { // there, a try in progress shows at the end of the file
						assert.Equal(t, old, load(t, cfg.Path))
					}

					end()
					awaitRecovery(t, sync)
					assert.Equal(t, fresh, load(t, cfg.Path))
					assertNoDraft(t, cfg.Path)
				})
			}
		})
	})
}

func TestFullDiskLeavesAFileInPlaceWhole(t *testing.T) {
	disktest.Run(t, func(disk string) {
		path := filepath.Join(disk, "hosts")
		target := textTarget(t, textConfig{Path: path, InPlace: true})
		require.NoError(t, target.Apply(t.Context(), "old\n"))
		disktest.Full.Begin(t, disk)
		assert.ErrorIs(t, target.Apply(t.Context(), strings.Repeat("new\n", 20_000)), syscall.ENOSPC)
		assert.Equal(t, "old\n", load(t, path))
	})
}

func TestMountedFile(t *testing.T) {
	disktest.Run(t, func(disk string) {
		outside, inside := filepath.Join(disk, "outside"), filepath.Join(disk, "inside")
		save(t, outside, "old")
		save(t, inside, "")
		require.NoError(t, syscall.Mount(outside, inside, "", syscall.MS_BIND, ""))

		err := textTarget(t, textConfig{Path: inside}).Apply(t.Context(), "new")
		assert.ErrorIs(t, err, syscall.EBUSY)
		assert.ErrorContains(t, err, "write it in place")
		assert.Equal(t, "old", load(t, inside))
		assertNoDraft(t, inside)

		require.NoError(t, textTarget(t, textConfig{Path: inside, InPlace: true}).Apply(t.Context(), "new"))
		assert.Equal(t, "new", load(t, outside))
	})
}

func TestUnreadableFileIsTrouble(t *testing.T) {
	disktest.Run(t, func(disk string) {
		path := filepath.Join(disk, "list.txt")
		save(t, path, "192.0.2.1")
		require.NoError(t, os.Chown(path, disktest.Nobody, -1))
		disktest.Forbidden.Begin(t, disk)
		w := watch(t, listConfig(path))
		expect(t, w, "192.0.2.1/32")

		require.NoError(t, os.Chmod(path, 0o200))
		require.NoError(t, os.WriteFile(path, []byte("192.0.2.2"), 0))
		awaitTrouble(t, w, syscall.EACCES)
		require.NoError(t, os.Chmod(path, 0o600))
		expect(t, w, "192.0.2.2/32")
	})
}

func TestRefusedNotificationsAreTrouble(t *testing.T) {
	disktest.Run(t, func(disk string) {
		cfg := listConfig(filepath.Join(disk, "list.txt"))
		cfg.Interval = 10 * time.Millisecond
		save(t, cfg.Path, "192.0.2.1")
		require.NoError(t, os.Chown(cfg.Path, disktest.Nobody, -1))
		require.NoError(t, os.Chmod(disk, 0o711)) // to watch a folder, one must be able to list it
		end := disktest.Forbidden.Begin(t, disk)

		w := watch(t, cfg)
		expect(t, w, "192.0.2.1/32")
		assert.Equal(t, "notifications", awaitTrouble(t, w, syscall.EACCES).Subject)
		save(t, cfg.Path, "192.0.2.2")
		expect(t, w, "192.0.2.2/32")
		end()
		awaitRecovery(t, w)
	})
}

// mountFile returns a file that holds 192.0.2.1, and a bind mount of it.
func mountFile(t *testing.T, disk string) (outside, inside string) {
	outside, inside = filepath.Join(disk, "host", "list.txt"), filepath.Join(disk, "container", "list.txt")
	save(t, outside, "192.0.2.1")
	save(t, inside, "")
	require.NoError(t, syscall.Mount(outside, inside, "", syscall.MS_BIND, ""))
	return outside, inside
}

func TestRenameOverTheOriginalOfAMountIsTrouble(t *testing.T) {
	disktest.Run(t, func(disk string) {
		outside, inside := mountFile(t, disk)
		w := watch(t, listConfig(inside))
		expect(t, w, "192.0.2.1/32")
		save(t, outside, "192.0.2.2")
		expect(t, w, "192.0.2.2/32")

		renameOver(t, outside, "192.0.2.3")
		assert.Empty(t, awaitTrouble(t, w, file.ErrDetached).Subject)
		_ = watchertest.Fails(t, file.WatchList(inside), file.ErrDetached)

		require.NoError(t, syscall.Unmount(inside, syscall.MNT_DETACH))
		renameOver(t, inside, "192.0.2.3")
		expect(t, w, "192.0.2.3/32")
		awaitRecovery(t, w)
	})
}

func TestMountWhoseOriginalIsKeptAsABackupIsDetached(t *testing.T) {
	for name, keep := range map[string]func(from, to string) error{"renamed": os.Rename, "linked": os.Link} {
		t.Run(name, func(t *testing.T) {
			disktest.Run(t, func(disk string) {
				outside, inside := mountFile(t, disk)
				target := textTarget(t, textConfig{Path: inside, InPlace: true})
				require.NoError(t, target.Apply(t.Context(), "192.0.2.1"))
				w := watch(t, listConfig(inside))
				require.NoError(t, keep(outside, outside+"~"))
				renameOver(t, outside, "192.0.2.3")
				require.ErrorIs(t, target.Apply(t.Context(), "192.0.2.1"), file.ErrDetached)
				awaitTrouble(t, w, file.ErrDetached)
			})
		})
	}
}

func TestWritingToADetachedMountIsAnError(t *testing.T) {
	disktest.Run(t, func(disk string) {
		outside, inside := mountFile(t, disk)
		target := textTarget(t, textConfig{Path: inside, InPlace: true})
		require.NoError(t, target.Apply(t.Context(), "first"))
		renameOver(t, outside, "by hand")
		assert.ErrorIs(t, target.Apply(t.Context(), "first"), file.ErrDetached)
		assert.ErrorIs(t, target.Apply(t.Context(), "second"), file.ErrDetached)
		assert.Equal(t, "second", load(t, inside), "readers at this end still get it")
	})
}

func TestRememberOutlivesDiskFaults(t *testing.T) {
	disktest.Run(t, func(disk string) {
		path := filepath.Join(disk, "state")
		stored := func(want setutil.Set) func() bool {
			return func() bool {
				set, err := file.ReadRemembered(path)
				return err == nil && set != nil && set.Set.Equal(want)
			}
		}
		source, w := remember(t, path)
		old, fresh := one, two
		source.Set(old)
		require.Eventually(t, stored(old), time.Minute, time.Millisecond)
		for _, fault := range []disktest.Fault{disktest.Full, disktest.ReadOnly} {
			end := fault.Begin(t, disk)
			source.Set(fresh)
			watchertest.Await(t, w, fresh.Equal)
			assert.ErrorIs(t, awaitTrouble(t, w, fault.Cause).Err, watcher.ErrHarmless)
			assert.True(t, stored(old)() || fault.Cause == disktest.Full.Cause && stored(fresh)())

			end()
			awaitRecovery(t, w)
			assert.True(t, stored(fresh)())
			old, fresh = fresh, old
		}
	})
}

func TestReserveKeepsTheFileCurrentOnAFullDisk(t *testing.T) {
	disktest.Run(t, func(disk string) {
		path, source := filepath.Join(disk, "state"), watcher.NewValue(one.Union(two))
		w := file.Remember(path, source.Watch(), file.RememberOptions{})
		defer watchertest.Stop(t, w)
		require.Eventually(t, func() bool {
			info, err := os.Stat(filepath.Join(disk, ".state.reserve"))
			return err == nil && info.Size() > 0
		}, time.Minute, time.Millisecond)

		end := disktest.Full.Begin(t, disk)
		for _, set := range []setutil.Set{one, two, {}, one} {
			source.Set(set)
			require.Eventually(t, func() bool {
				stored, err := file.ReadRemembered(path)
				return assert.NoError(t, err) && stored.Set.Equal(set)
			}, time.Minute, time.Millisecond)
			assert.ErrorIs(t, awaitTrouble(t, w, syscall.ENOSPC).Err, watcher.ErrHarmless)
		}
		end()
		awaitRecovery(t, w)
	})
}
