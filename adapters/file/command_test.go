//go:build unix

package file_test

import (
	"context"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cidrwatch/cidrwatch/adapters/file"
)

func TestCommandPassesArgumentsAsText(t *testing.T) {
	path := filepath.Join(t.TempDir(), "two words; $HOME *")
	require.NoError(t, file.Command("touch", path)(t.Context()))
	assert.FileExists(t, path)
}

func TestCommandErrorHoldsTheEndOfTheOutput(t *testing.T) {
	err := file.Command("sh", "-c", "echo one; echo two >&2; exit 3")(t.Context())
	assert.EqualError(t, err, "sh: exit status 3: one; two")
	assert.ErrorAs(t, err, new(*exec.ExitError))

	err = file.Command("sh", "-c", "printf %0100000d 0; echo the cause; exit 1")(t.Context())
	require.ErrorContains(t, err, "0the cause")
	assert.Less(t, len(err.Error()), 2100)

	assert.ErrorIs(t, file.Command("cidrwatch-no-such-program")(t.Context()), exec.ErrNotFound)
}

func TestCommandEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	assert.ErrorIs(t, file.Command("sleep", "3600")(ctx), context.DeadlineExceeded)
}
