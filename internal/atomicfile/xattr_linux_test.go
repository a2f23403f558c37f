package atomicfile_test

import (
	"errors"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cidrwatch/cidrwatch/internal/atomicfile"
)

func TestWriteKeepsExtendedAttributes(t *testing.T) {
	for name, value := range map[string]string{
		"user.note": "kept",
		// As the kernel stores "user::rw-, user:33:r--, group::---, mask::r--, other::---".
		"system.posix_acl_access": "\x02\x00\x00\x00" + "\x01\x00\x06\x00\xff\xff\xff\xff" + "\x02\x00\x04\x00\x21\x00\x00\x00" +
			"\x04\x00\x00\x00\xff\xff\xff\xff" + "\x10\x00\x04\x00\xff\xff\xff\xff" + "\x20\x00\x00\x00\xff\xff\xff\xff",
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "list")
			require.NoError(t, atomicfile.Write(path, []byte("old"), 0o640))
			err := syscall.Setxattr(path, name, []byte(value), 0)
			if errors.Is(err, errors.ErrUnsupported) {
				t.Skip("the file system has no such attributes")
			}
			require.NoError(t, err)

			require.NoError(t, atomicfile.Write(path, []byte("new"), 0o640))
			found := make([]byte, 100)
			n, err := syscall.Getxattr(path, name, found)
			require.NoError(t, err)
			require.Equal(t, value, string(found[:n]))
		})
	}
}
