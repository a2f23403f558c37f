package release

import (
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const rootModule = "github.com/cidrwatch/cidrwatch"

// run runs a command in dir, and returns its standard output.
func run(t *testing.T, dir string, env []string, command ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), env...), &stderr
	stdout, err := cmd.Output()
	require.NoError(t, err, "%s\n%s%s", strings.Join(command, " "), stdout, &stderr)
	return string(stdout)
}

func write(t *testing.T, file, content string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(file), 0o755))
	require.NoError(t, os.WriteFile(file, []byte(content), 0o644))
}

// clone returns a copy of the repository, whose branch main is at the revision.
func clone(t *testing.T, revision string) string {
	t.Helper()
	commit, dir := strings.TrimSpace(run(t, "..", nil, "git", "rev-parse", revision)), t.TempDir()
	run(t, "..", nil, "git", "clone", "--quiet", "--no-checkout", ".", dir)
	run(t, dir, nil, "git", "checkout", "--quiet", "-B", "main", commit)
	return dir
}

// published returns the folders of the modules that users install, the root first.
func published(t *testing.T, repo string) []string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(repo, "adapters", "*", "go.mod"))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	folders := []string{"."}
	for _, file := range files {
		folders = append(folders, path.Join("adapters", filepath.Base(filepath.Dir(file))))
	}
	return folders
}
