package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const sampleSet = "192.0.2.10/32\n198.51.100.7/32\n2001:db8::10/128\n"

func execute(t *testing.T, args ...string) (status int, stdout, stderr string) {
	var out, errOut strings.Builder
	status = run(t.Context(), args, &out, &errOut)
	return status, out.String(), errOut.String()
}

func save(t *testing.T, path, content string) string {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

func newFile(t *testing.T, content string) string {
	return save(t, filepath.Join(t.TempDir(), "file"), content)
}

// writes hands over each write as it is made.
type writes chan string

func (w writes) Write(p []byte) (int, error) {
	w <- string(p)
	return len(p), nil
}

func (w writes) next(t *testing.T) string {
	t.Helper()
	select {
	case text := <-w:
		return text
	case <-time.After(time.Minute):
		require.FailNow(t, "nothing was printed")
		return ""
	}
}

// start runs the program until the test ends, by when all it prints must be read.
func start(t *testing.T, args ...string) writes {
	stdout, status := make(writes, 100), make(chan int)
	go func(ctx context.Context) { status <- run(ctx, args, stdout, stdout) }(t.Context())
	t.Cleanup(func() {
		assert.Zero(t, <-status)
		assert.Empty(t, stdout)
	})
	return stdout
}

func TestStory(t *testing.T) {
	status, stdout, stderr := execute(t)
	assert.Zero(t, status)
	assert.Empty(t, stderr)
	assert.Equal(t, `two machines, and no units yet          (empty)
web/0 arrives on m0                     192.0.2.10/32
web/1 arrives on m1: neighbours merge   192.0.2.10/31
web/2 arrives with its own address      192.0.2.10/31 2001:db8::7/128
m1 changes address                      192.0.2.10/32 198.51.100.7/32 2001:db8::7/128
an override takes over                  203.0.113.0/28
every unit leaves                       (empty)
`, stdout)
}

func TestOnce(t *testing.T) {
	none, halves, other := newFile(t, "# none"), newFile(t, "203.0.113.128/25\n203.0.113.0/25"), newFile(t, "2001:db8::/32")
	for name, tt := range map[string]struct {
		args []string
		want string
	}{
		"units":                   {[]string{"-fleet", "fleet.yaml"}, sampleSet},
		"an empty override":       {[]string{"-fleet", "fleet.yaml", "-override", none}, sampleSet},
		"the first that is set":   {[]string{"-fleet", "fleet.yaml", "-override", none, "-override", halves, "-override", other}, "203.0.113.0/24\n"},
		"an override, and no one": {[]string{"-fleet", none, "-override", halves}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			status, stdout, stderr := execute(t, append(tt.args, "-once")...)
			assert.Zero(t, status)
			assert.Empty(t, stderr)
			assert.Equal(t, tt.want, stdout)
		})
	}
}

func TestFailuresGoToStandardError(t *testing.T) {
	typo, bad := newFile(t, "units:\n  a: {adresses: []}"), newFile(t, "192.0.2.1\n192.0.2.77/24")
	for want, args := range map[string][]string{
		"file absent.yaml: ":                 {"-fleet", "absent.yaml"},
		"file absent.txt: ":                  {"-fleet", "fleet.yaml", "-override", "absent.txt", "-once"},
		typo + `: line 2: unknown key "adre`: {"-fleet", typo, "-once"},
		bad + ": line 2":                     {"-fleet", "fleet.yaml", "-override", bad},
		"the file is blank":                  {"-fleet", newFile(t, ""), "-once"},
		"need -fleet":                        {"-once"},
		"unexpected argument":                {"fleet.yaml"},
		"not defined: -flet":                 {"-flet", "fleet.yaml"},
	} {
		status, stdout, stderr := execute(t, args...)
		assert.NotZero(t, status, want)
		assert.Empty(t, stdout, want)
		assert.Contains(t, stderr, want)
	}
}

func TestEachEditIsOneChange(t *testing.T) {
	t.Parallel()
	// Each version moves the unit to a new machine and drops the old one. Were
	// they two inputs, the set would be empty in between.
	version := func(n int) string {
		return fmt.Sprintf("machines: {m%d: {addresses: [192.0.2.%[1]d]}}\nunits: {web/0: {machine: m%[1]d}}", n)
	}
	fleet, override := newFile(t, version(1)), newFile(t, "# none")
	stdout := start(t, "-fleet", fleet, "-override", override)
	assert.Equal(t, "+ 192.0.2.1/32\n= 192.0.2.1/32\n", stdout.next(t))

	for n := 2; n <= 9; n++ {
		save(t, fleet, version(n))
		assert.Equal(t, fmt.Sprintf("+ 192.0.2.%d/32\n- 192.0.2.%d/32\n= 192.0.2.%[1]d/32\n", n, n-1), stdout.next(t))
	}
	save(t, override, "203.0.113.0/25")
	assert.Equal(t, "+ 203.0.113.0/25\n- 192.0.2.9/32\n= 203.0.113.0/25\n", stdout.next(t))
	save(t, override, "203.0.113.0/25\n203.0.113.128/25")
	assert.Equal(t, "+ 203.0.113.0/24\n- 203.0.113.0/25\n= 203.0.113.0/24\n", stdout.next(t))
	save(t, fleet, "units: {}")
	assert.Equal(t, "- 203.0.113.0/24\n= (empty)\n", stdout.next(t))
}

func TestBadEditIsLoggedAndChangesNothing(t *testing.T) {
	logged := make(writes, 100)
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(logged, nil)))

	fleet := newFile(t, "units: {a: {addresses: [192.0.2.1]}}")
	stdout := start(t, "-fleet", fleet)
	stdout.next(t)
	require.NoError(t, os.Rename(newFile(t, "unit: {a: {addresses: [192.0.2.2]}}"), fleet))
	assert.Contains(t, logged.next(t), "line 1: unknown key")
	save(t, fleet, "units: {a: {addresses: [192.0.2.3]}}")
	assert.Equal(t, "+ 192.0.2.3/32\n- 192.0.2.1/32\n= 192.0.2.3/32\n", stdout.next(t))
}
