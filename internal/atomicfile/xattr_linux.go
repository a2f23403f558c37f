package atomicfile

import (
	"strings"
	"syscall"
)

// copyAttributes gives a new file the access control list, the security label and the user's
// attributes of the old, or as many as it may. The others speak of the old content or inode.
func copyAttributes(to, from string) {
	const (
		limit = 64 << 10 // the kernel's, on the names and on each value
		acl   = "system.posix_acl_access"
	)
	_ = syscall.Removexattr(to, acl) // inherited from the folder, if there is one
	size, err := syscall.Listxattr(from, nil)
	if err != nil || size == 0 {
		return
	}
	buffer := make([]byte, limit)
	size, _ = syscall.Listxattr(from, buffer)
	names := string(buffer[:max(size, 0)])
	for _, kind := range []string{"user.", "security.selinux", "system."} { // the list last, as it may forbid writing
		for name := range strings.SplitSeq(names, "\x00") {
			if !strings.HasPrefix(name, kind) {
				continue
			}
			if size, err := syscall.Getxattr(from, name, buffer); err == nil {
				_ = syscall.Setxattr(to, name, buffer[:size], 0) // a revocation must not fail for it
			}
		}
	}
}
