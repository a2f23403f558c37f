package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
)

// These enclose the part of a Markdown file that -doc replaces.
const (
	beginMark = "<!-- results: written by the command in bench/ -->\n"
	endMark   = "<!-- end of results -->\n"
)

// readDoc returns what comes before and after the results.
func readDoc(path string) (before, after string, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", "", err
	}
	before, rest, _ := strings.Cut(string(text), beginMark)
	_, after, found := strings.Cut(rest, endMark)
	if !found {
		return "", "", fmt.Errorf("%s lacks the lines %q and %q", path, beginMark, endMark)
	}
	return before, after, nil
}

func writeDoc(path, results string) error {
	before, after, err := readDoc(path)
	if err != nil {
		return err
	}
	return os.WriteFile(path, []byte(before+beginMark+"\n"+results+"\n"+endMark+after), 0o644)
}

// setting says what was measured, how, and on what.
func setting(o options) string {
	text := fmt.Sprintf("Measured on %s, %d cores, %s/%s, with %s. Each time is the best of up to %d samples.\nPeers: %s.\n",
		processor(), runtime.GOMAXPROCS(0), runtime.GOOS, runtime.GOARCH, runtime.Version(), o.rounds, strings.Join(peers(), ", "))
	if o.quick {
		text += "This was a quick run, which checks the answers. Its times mean little.\n"
	}
	return text
}

func processor() string {
	info, _ := os.ReadFile("/proc/cpuinfo") // only Linux has it
	for line := range strings.Lines(string(info)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == "model name" {
			return strings.TrimSpace(value)
		}
	}
	return "an unnamed processor"
}

func peers() []string {
	var versions []string
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, dep := range build.Deps {
			if name := filepath.Base(dep.Path); name == "netipx" || name == "bart" {
				versions = append(versions, name+" "+dep.Version)
			}
		}
	}
	if out, _ := exec.Command("iprange", "--version").CombinedOutput(); len(out) > 0 { // it exits with 1
		first, _, _ := strings.Cut(string(out), "\n")
		versions = append(versions, first)
	}
	return versions
}
