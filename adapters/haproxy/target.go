package haproxy

import (
	"cmp"
	"context"
	"regexp"
	"strings"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/adapters/file"
	"github.com/cidrwatch/cidrwatch/blocklist"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

var comment = regexp.MustCompile(`#.*`)

// TargetConfig says which ACL to keep. Socket and Path are required.
type TargetConfig struct {
	// Socket is the address of a "stats socket" with "level admin". The master
	// process's socket does not serve.
	Socket string

	// Network is "unix", the default, or "tcp".
	Network string

	// Path names the ACL's file.
	Path string

	// Name is the file as HAProxy's configuration spells it, which differs from Path
	// if HAProxy is in another container. The default is Path.
	Name string
}

func (cfg TargetConfig) withDefaults() (TargetConfig, error) {
	cfg.Network, cfg.Name = cmp.Or(cfg.Network, "unix"), cmp.Or(cfg.Name, cfg.Path)
	switch {
	case cfg.Socket == "":
		return cfg, errors.NotValidf("empty Socket")
	case cfg.Network != "unix" && cfg.Network != "tcp":
		return cfg, errors.NotValidf("Network %q, which is neither unix nor tcp,", cfg.Network)
	case strings.Contains(cfg.Name, "\n"):
		return cfg, errors.NotValidf("line break in the file's name %q", cfg.Name)
	}
	return cfg, nil
}

// Target is a [watcher.Target] for an ACL of the clients to admit. It is safe for
// concurrent use.
type Target struct{ keeper *keeper[setutil.Set] }

// NewTarget returns a target for [watcher.Sync]. It touches neither HAProxy nor the
// file.
func NewTarget(cfg TargetConfig) (*Target, error) {
	k, err := newKeeper(cfg, file.TargetConfig[setutil.Set]{Render: render, Admitted: func(content []byte) (setutil.Set, error) {
		return admitted(strings.Fields(comment.ReplaceAllString(string(content), "")))
	}})
	if err != nil {
		return nil, err
	}
	return &Target{k}, nil
}

// Apply makes the file and then the running ACL equal to set. It trusts what it wrote
// last, unless [watcher.IsResync] is true or HAProxy shows a sign of change.
func (t *Target) Apply(ctx context.Context, set setutil.Set) error {
	return t.keeper.apply(ctx, set, set, watcher.IsResync(ctx))
}

// Resync is Apply, but always compares with the ACL's entries.
func (t *Target) Resync(ctx context.Context, set setutil.Set) error {
	return t.keeper.apply(ctx, set, set, true)
}

// Installed returns the addresses that the running ACL matches, and writes nothing.
// If HAProxy has no ACL from the file, it refuses nobody by it, so the result is every
// address. For a plain IPv4 entry, which the target never writes, it leaves out the
// IPv6 clients that HAProxy matches too.
func (t *Target) Installed(ctx context.Context) (set setutil.Set, err error) {
	err = t.keeper.cfg.withSession(ctx, func(s *session, found survey) error {
		var all []string
		for _, acl := range found.acls {
			entries, err := s.entries(acl)
			if err != nil {
				return err
			}
			all = append(all, entries...)
		}
		set, err = admitted(all)
		return err
	})
	if errors.Is(err, errNotLoaded) {
		return setutil.MustParse("0.0.0.0/0", "::/0"), nil
	}
	return set, err
}

// Remove deletes the file, and empties the ACL if HAProxy still has it. Stop the Sync
// first, and take the file out of the configuration, or HAProxy cannot start again.
func (t *Target) Remove(ctx context.Context) error { return t.keeper.remove(ctx) }

// Blocker is a [Target] for an ACL of the clients to refuse.
type Blocker struct{ keeper *keeper[blocklist.List] }

// NewBlocker is [NewTarget] for a block list.
func NewBlocker(cfg TargetConfig) (*Blocker, error) {
	k, err := newKeeper(cfg, file.TargetConfig[blocklist.List]{Render: func(list blocklist.List, _ []byte) ([]byte, error) {
		set, _ := list.Set() // Apply has checked it
		return render(set, nil)
	}})
	if err != nil {
		return nil, err
	}
	k.blocking = true
	return &Blocker{k}, nil
}

// Apply is as [Target.Apply].
func (b *Blocker) Apply(ctx context.Context, list blocklist.List) error {
	set, err := list.Set()
	if err != nil {
		return err
	}
	return b.keeper.apply(ctx, list, set, watcher.IsResync(ctx))
}

// Remove is as [Target.Remove].
func (b *Blocker) Remove(ctx context.Context) error { return b.keeper.remove(ctx) }
