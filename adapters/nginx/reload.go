package nginx

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cidrwatch/cidrwatch/adapters/file"
)

// reloadGrace is how long nginx may take to reload, beyond the time to read its configuration.
// It tries a port that is in use for 2.5 s.
const reloadGrace = 5 * time.Second

var (
	pidDirective = regexp.MustCompile(`(?m)(?:^|[;}])\s*pid\s+["']?([^"';\s]+)`)
	builtPIDPath = regexp.MustCompile(`--pid-path=(\S+)`)
	builtPrefix  = regexp.MustCompile(`--prefix=(\S+)`)
)

// reload signals nginx, and waits for it to replace its workers. Nothing else tells that it
// has not given the reload up and kept the old list.
func reload(ctx context.Context) error {
	for range 3 {
		if certain, err := reloadOnce(ctx); certain || err != nil {
			return err
		}
	}
	return errors.New("nginx's workers may have crashed during the reload, so it may be that it still has the old list: see its error log")
}

// reloadOnce reports whether the new workers certainly came of the reload. That starts them a
// tenth of a second before it stops the old ones, but one that has crashed is gone first.
func reloadOnce(ctx context.Context) (certain bool, err error) {
	start, master := time.Now(), masterPID(ctx)
	before := childrenOf(master)
	workers := slices.DeleteFunc(slices.Clone(before), func(pid string) bool { return !accepts(pid) })
	if err := file.Command("nginx", "-s", "reload")(ctx); err != nil || len(before) == 0 {
		return true, err
	}
	limit := reloadGrace + 4*time.Since(start) // both commands have read the configuration
	for deadline := time.After(limit); ; {
		if now := childrenOf(master); !containsAll(before, now) {
			if certain = certain || containsAll(now, workers); !slices.ContainsFunc(before, accepts) {
				return certain, nil
			}
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-ctx.Done():
			return false, ctx.Err()
		case <-deadline:
			return false, fmt.Errorf("nginx has not replaced its workers in %s, so it still has the old list: see its error log", limit.Round(time.Second))
		}
	}
}

func containsAll(all, some []string) bool {
	return !slices.ContainsFunc(some, func(pid string) bool { return !slices.Contains(all, pid) })
}

// masterPID returns what is in nginx's PID file, or "" if that cannot be read.
func masterPID(ctx context.Context) string {
	// That prints how it was built, and its configuration.
	output, _ := exec.CommandContext(ctx, "nginx", "-V", "-T").CombinedOutput()
	find := func(pattern *regexp.Regexp, otherwise string) string {
		if match := pattern.FindSubmatch(output); match != nil {
			return string(match[1])
		}
		return otherwise
	}
	var paths []string
	for _, match := range pidDirective.FindAllSubmatch(comment.ReplaceAll(output, nil), -1) { // or a map's key
		paths = append(paths, string(match[1]))
	}
	for _, path := range append(paths, find(builtPIDPath, "logs/nginx.pid")) {
		if !filepath.IsAbs(path) {
			path = filepath.Join(find(builtPrefix, "/usr/local/nginx"), path)
		}
		if pid, err := os.ReadFile(path); err == nil {
			return strings.TrimSpace(string(pid))
		}
	}
	return ""
}

// accepts reports whether a process is a worker that has not begun to shut down.
func accepts(pid string) bool {
	title, _ := os.ReadFile("/proc/" + pid + "/cmdline")
	return strings.HasSuffix(strings.TrimRight(string(title), "\x00 "), "worker process")
}

// childrenOf returns the IDs of a process's children. Only Linux tells.
func childrenOf(pid string) []string {
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%s/task/%[1]s/children", pid))
	return strings.Fields(string(children))
}
