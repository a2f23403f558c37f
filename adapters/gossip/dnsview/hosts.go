package dnsview

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/adapters/file"
)

// HostsConfig says which hosts file to keep. Only Path is required.
type HostsConfig struct {
	// Path names the file, such as "/etc/hosts". It is created if it is missing.
	Path string

	// Block names the block in its markers, so that one file can have several. It
	// is spelled like a host name. The default is "cidrwatch".
	Block string

	// InPlace overwrites the file where it would be replaced, which /etc/hosts in
	// a container needs. It is not atomic: see [file.TargetConfig].
	InPlace bool

	// Reload is called after a change, for a program that caches the file. See
	// [file.Command].
	Reload func(ctx context.Context) error
}

// Hosts is a target that keeps the A and AAAA records of every zone in a marked
// block of a hosts file, one address and name a line:
//
//	# BEGIN cidrwatch
//	192.0.2.7 web.local
//	2001:db8::7 web.local
//	# END cidrwatch
//
// The block starts at the end of the file, and stays wherever it is moved. The
// lines outside it stay as they are, but that a last line with no newline gets
// one. A marker without its partner is an error, and nothing is written, since
// the lines that follow may be anyone's.
//
// It takes no lock: give each file one writer at a time.
type Hosts struct {
	path, begin, end string
	file             *file.Target[*Snapshot] // nil stands for no block
}

// NewHosts returns a target for watcher.Sync. It does not touch the file.
func NewHosts(cfg HostsConfig) (*Hosts, error) {
	block := cmp.Or(cfg.Block, "cidrwatch")
	if err := checkName(fold(block)); err != nil {
		return nil, fmt.Errorf("hosts file: Block: %w", err)
	}
	h := &Hosts{path: cfg.Path, begin: "# BEGIN " + block, end: "# END " + block}
	var err error
	h.file, err = file.NewTarget(file.TargetConfig[*Snapshot]{
		Path: cfg.Path, Render: h.render, InPlace: cfg.InPlace, Reload: cfg.Reload,
	})
	if err != nil {
		return nil, fmt.Errorf("hosts file: %w", err)
	}
	return h, nil
}

// Apply makes the block hold the addresses in snapshot. It compares with what is
// on disk, and writes nothing if that is equal.
func (h *Hosts) Apply(ctx context.Context, snapshot Snapshot) error {
	return h.file.Apply(ctx, &snapshot)
}

// Remove takes the block out of the file, markers and all. Stop the Sync first,
// or it will write the block again.
func (h *Hosts) Remove(ctx context.Context) error {
	if _, err := os.Stat(h.path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return h.file.Apply(ctx, nil)
}

const byteOrderMark = "\ufeff"

// render returns old with the block for snapshot in place of the first that it
// has. It drops any others.
func (h *Hosts) render(snapshot *Snapshot, old []byte) ([]byte, error) {
	if bytes.IndexByte(old, 0) >= 0 {
		return nil, invalid("the file has zero bytes in it, as UTF-16 does: save it as UTF-8")
	}
	text := strings.TrimPrefix(string(old), byteOrderMark)
	out := bytes.Clone(old[:len(old)-len(text)])
	newline := "\n"
	if first, _, _ := strings.Cut(text, "\n"); strings.HasSuffix(first, "\r") {
		newline = "\r\n"
	}

	number, begun := 0, 0 // the line, and the line of the marker that is open
	for line := range strings.Lines(text) {
		number++
		switch isBegin, isEnd := isMarker(line, h.begin), isMarker(line, h.end); {
		case strings.Contains(strings.TrimSpace(line), "\r"):
			return nil, invalid("line %d has a carriage return inside it: end lines with LF or CR LF", number)
		case isBegin && begun > 0:
			return nil, h.unclosed(begun)
		case isBegin:
			begun = number
		case isEnd && begun == 0:
			return nil, invalid("line %d: %q has no %q before it: add that, or delete the block", number, h.end, h.begin)
		case isEnd:
			out, snapshot, begun = h.appendBlock(out, snapshot, newline), nil, 0
		case begun == 0:
			out = append(out, line...)
		}
	}
	if begun > 0 {
		return nil, h.unclosed(begun)
	}
	if snapshot != nil && text != "" && !strings.HasSuffix(text, "\n") {
		out = append(out, newline...)
	}
	return h.appendBlock(out, snapshot, newline), nil
}

func (h *Hosts) unclosed(line int) error {
	return invalid("line %d: %q has no %q after it: add that, or delete the block", line, h.begin, h.end)
}

// isMarker ignores case and spacing, or an edit to those would strand a block,
// and its addresses would stay for good.
func isMarker(line, marker string) bool {
	comment, ok := strings.CutPrefix(strings.TrimSpace(line), "#")
	return ok && strings.EqualFold("# "+strings.Join(strings.Fields(comment), " "), marker)
}

// appendBlock needs no escaping: a snapshot has only checked names and parsed
// addresses.
func (h *Hosts) appendBlock(out []byte, snapshot *Snapshot, newline string) []byte {
	if snapshot == nil {
		return out
	}
	out = append(out, h.begin+newline...)
	for r := range snapshot.from("") {
		for _, addr := range r.addrs {
			out = append(addr.AppendTo(out), " "+r.name+newline...)
		}
	}
	return append(out, h.end+newline...)
}
