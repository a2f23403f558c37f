package file

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// Without a lease, the writer of a new file is seen although it wrote before the file was first read.
func TestEventsShowTheWriterOfANewFile(t *testing.T) {
	path, w := filepath.Join(t.TempDir(), "list"), new(writers)
	defer w.close()
	hasWriter := func() bool {
		f, err := os.Open(path)
		require.NoError(t, err)
		defer func() { _ = f.Close() }()
		return w.askEvents(f)
	}
	create := func(path string) *os.File {
		out, err := os.Create(path)
		require.NoError(t, err)
		t.Cleanup(func() { _ = out.Close() })
		fmt.Fprint(out, "192.0.2.2")
		return out
	}
	require.NoError(t, create(path).Close())
	create(path + ".log")
	require.False(t, hasWriter())

	require.NoError(t, os.Remove(path))
	out := create(path)
	require.True(t, hasWriter())
	require.NoError(t, out.Close())
	require.False(t, hasWriter())

	require.NoError(t, os.Remove(path))
	out = create(path)
	require.NoError(t, create(path+".new").Close())
	require.NoError(t, os.Rename(path+".new", path))
	fmt.Fprint(out, "0")
	require.False(t, hasWriter(), "the writer has a file that was replaced")

	require.NoError(t, os.Remove(path))
	require.NoError(t, create(path+".new").Close())
	require.NoError(t, os.Link(path+".new", path))
	require.False(t, hasWriter(), "a link has no writer")
}
