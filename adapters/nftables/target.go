//go:build linux

package nftables

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"sync"

	nft "github.com/google/nftables"
	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// TargetConfig says where the sets are, and which ports they guard.
type TargetConfig struct {
	// Table names a table of the inet family, which is created if it is missing.
	// It is required.
	Table string

	// Name gives the sets NAME_v4 and NAME_v6, and the chain NAME_guard. The
	// default is "allow".
	Name string

	// TCPPorts and UDPPorts are the local ports to close to everyone outside the
	// set. With none there is no chain, and the sets serve the host's own rules.
	TCPPorts, UDPPorts []uint16

	// Namespace is the path of a network namespace, such as /run/netns/db. The
	// default is the namespace of the process.
	Namespace string
}

// identifier matches the names that nft can read back from a saved ruleset.
var identifier = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.-]{0,199}$`)

func (cfg TargetConfig) validate() error {
	const rule = "use up to 200 letters, digits and _.-, starting with a letter"
	switch {
	case !identifier.MatchString(cfg.Table):
		return errors.NewNotValid(nil, fmt.Sprintf("nftables: Table %q: %s", cfg.Table, rule))
	case !identifier.MatchString(cfg.Name):
		return errors.NewNotValid(nil, fmt.Sprintf("nftables: Name %q: %s", cfg.Name, rule))
	case slices.Contains(cfg.TCPPorts, 0) || slices.Contains(cfg.UDPPorts, 0):
		return errors.NotValidf("nftables: port 0")
	}
	return nil
}

// Target keeps the kernel's sets equal to an address set. Drive it with
// [watcher.Sync]. It is safe for concurrent use, and holds nothing open between
// calls.
type Target struct {
	namespace string
	buffer    int // the size to ask for a socket's buffers
	table     *nft.Table
	families  []family
	guard     guard

	mu      sync.Mutex
	written *setutil.Set // what the kernel holds, or nil if that is in doubt
}

var _ watcher.Resyncer[setutil.Set] = (*Target)(nil)

// NewTarget returns a target, and does not yet touch the kernel. An invalid
// configuration is an error of kind [errors.NotValid].
func NewTarget(cfg TargetConfig) (*Target, error) {
	cfg.Name = cmp.Or(cfg.Name, "allow")
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	table := &nft.Table{Family: nft.TableFamilyINet, Name: cfg.Table}
	families := newFamilies(table, cfg.Name)
	return &Target{
		namespace: cfg.Namespace,
		buffer:    socketBuffer,
		table:     table,
		families:  families,
		guard:     newGuard(table, cfg, families),
	}, nil
}

// Apply writes the difference between set and what the target last wrote. If it
// has written nothing yet, or the kernel refuses the difference, it does what
// [Target.Resync] does.
func (t *Target) Apply(ctx context.Context, set setutil.Set) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.written != nil {
		if t.written.Equal(set) || t.write(ctx, installed{set: *t.written}, set) == nil {
			return nil
		}
	}
	return t.describe(t.resync(ctx, set))
}

// Resync reads the kernel's state, and writes whatever differs in the table, the
// sets and the guard. It writes nothing if all is as it should be.
func (t *Target) Resync(ctx context.Context, set setutil.Set) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.describe(t.resync(ctx, set))
}

// Remove deletes the guard and the sets, which opens the ports to everyone. It
// leaves the table. It fails, and changes nothing, while another rule uses one
// of the sets. Stop the Sync first, or that will put them back.
func (t *Target) Remove(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.written = nil
	return t.describe(t.connected(ctx, func(conn *nft.Conn) error {
		chain, err := t.guard.find(conn)
		if err != nil {
			return err
		}
		if chain != nil {
			conn.DelChain(chain)
		}
		for _, f := range t.families {
			exists, err := f.exists(conn)
			if err != nil {
				return err
			}
			if exists {
				conn.DelSet(f.set)
			}
		}
		return commit(conn)
	}))
}

func (t *Target) resync(ctx context.Context, set setutil.Set) error {
	t.written = nil
	have, err := t.read(ctx)
	if err != nil {
		return err
	}
	if err := t.write(ctx, have, set); err != nil {
		// An error does not prove that the transaction was dropped, so look again.
		if have, readErr := t.read(ctx); readErr == nil {
			_ = t.write(ctx, have, have.set.Intersect(set)) // the first error is the one to tell
		}
		return err
	}
	if have.dormant {
		t.written = nil
		return errors.New("the table is dormant, so it enforces nothing")
	}
	return nil
}

// write turns have into set, in one transaction.
func (t *Target) write(ctx context.Context, have installed, set setutil.Set) error {
	t.written = nil
	err := t.connected(ctx, func(conn *nft.Conn) error {
		for _, repair := range have.repairs {
			if err := repair(conn); err != nil {
				return err
			}
		}
		for i, f := range t.families {
			if err := f.update(conn, f.of(have.set), f.of(set), have.irregular[i]); err != nil {
				return err
			}
		}
		return commit(conn)
	})
	if err == nil {
		t.written = &set
	}
	return err
}

func (t *Target) describe(err error) error {
	return errors.Annotatef(err, "nftables table inet %s", t.table.Name)
}
