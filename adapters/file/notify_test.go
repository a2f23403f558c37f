package file

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWatchFolderKnowsWhenItMissed(t *testing.T) {
	for name, tt := range map[string]struct {
		add    func(folder string) error
		missed bool
		err    error
	}{
		"left alone": {add: func(string) error { return nil }},
		"refused":    {add: func(string) error { return fs.ErrPermission }, err: fs.ErrPermission},
		"gone, and back again": {
			add: func(string) error { return fs.ErrNotExist }, missed: true,
		},
		"moved as the watch goes on": {
			add: func(folder string) error { return os.Rename(folder, folder+".old") }, missed: true,
		},
		"replaced as the watch goes on": {
			add: func(folder string) error {
				if err := os.Rename(folder, folder+".old"); err != nil {
					return err
				}
				return os.Mkdir(folder, 0o755)
			},
			missed: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			folder := filepath.Join(t.TempDir(), "conf")
			require.NoError(t, os.Mkdir(folder, 0o755))
			missed, err := watchFolder(folder, tt.add)
			require.ErrorIs(t, err, tt.err)
			require.Equal(t, tt.missed, missed)
		})
	}
}

// A miss is tried again at once, which for an absent drive would never end.
func TestAbsentRootIsNoMiss(t *testing.T) {
	missed, err := watchFolder(string(filepath.Separator), func(string) error { return fs.ErrNotExist })
	require.ErrorIs(t, err, fs.ErrNotExist)
	require.False(t, missed)
}
