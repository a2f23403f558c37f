package atomicfile_test

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cidrwatch/cidrwatch/internal/atomicfile"
)

// acl is how the kernel stores "user::r--, user:33:r--, group::---, mask::r--, other::---".
const acl = "\x02\x00\x00\x00" + "\x01\x00\x04\x00\xff\xff\xff\xff" + "\x02\x00\x04\x00\x21\x00\x00\x00" +
	"\x04\x00\x00\x00\xff\xff\xff\xff" + "\x10\x00\x04\x00\xff\xff\xff\xff" + "\x20\x00\x00\x00\xff\xff\xff\xff"

func setAttribute(t *testing.T, path, name, value string) {
	t.Helper()
	err := syscall.Setxattr(path, name, []byte(value), 0)
	if errors.Is(err, errors.ErrUnsupported) {
		t.Skip("the file system has no such attributes")
	}
	require.NoError(t, err)
}

func attribute(path, name string) string {
	found := make([]byte, 100)
	n, _ := syscall.Getxattr(path, name, found)
	return string(found[:max(n, 0)])
}

func TestWriteKeepsExtendedAttributes(t *testing.T) {
	folder, err := os.MkdirTemp("", "attributes")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	require.NoError(t, os.Chmod(folder, 0o777))
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_ = syscall.Setfsuid(65534) // root may set attributes on a read-only file, and no other user has to change
	defer func() { _ = syscall.Setfsuid(os.Geteuid()) }()

	path := filepath.Join(folder, "list")
	if err := atomicfile.Write(path, []byte("old"), 0o640); errors.Is(err, os.ErrPermission) {
		t.Skip("the temporary folder is closed to other users")
	}
	setAttribute(t, path, "system.posix_acl_access", acl)
	require.NoError(t, os.Chmod(path, 0o640))
	setAttribute(t, path, "user.note", "kept")
	require.NoError(t, os.Chmod(path, 0o440))

	require.NoError(t, atomicfile.Write(path, []byte("new"), 0o440))
	require.Equal(t, "kept", attribute(path, "user.note"))
	require.Equal(t, acl, attribute(path, "system.posix_acl_access"))
}

func TestOnlyANewFileInheritsTheFoldersList(t *testing.T) {
	folder := t.TempDir()
	old, fresh := filepath.Join(folder, "old"), filepath.Join(folder, "fresh")
	require.NoError(t, atomicfile.Write(old, nil, 0o440))
	setAttribute(t, folder, "system.posix_acl_default", acl)

	require.NoError(t, atomicfile.Write(old, nil, 0o440))
	require.NoError(t, atomicfile.Write(fresh, nil, 0o440))
	require.Empty(t, attribute(old, "system.posix_acl_access"))
	require.Equal(t, acl, attribute(fresh, "system.posix_acl_access"))
}
