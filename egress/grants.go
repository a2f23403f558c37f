package egress

import (
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/egress/internal/grants"
	"github.com/cidrwatch/cidrwatch/egress/internal/join"
	"github.com/cidrwatch/cidrwatch/internal/ident"
	"github.com/cidrwatch/cidrwatch/internal/statefile"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

const (
	// ErrNotSaved is the cause when the file of [Grants] cannot be written.
	ErrNotSaved = grants.ErrNotSaved

	// ErrInUse is the cause when another process owns a state file.
	ErrInUse = statefile.ErrInUse
)

// Why an address is in the set of [Grants], or out of it.
const (
	Granted Reason = join.Granted // a grant admits it
	NoGrant Reason = join.NoGrant // no grant has it
)

const maxReasonBytes = 1024

// Grant admits some addresses until a time.
type Grant struct {
	ID        string      `json:"id"`
	Addresses setutil.Set `json:"addresses"`
	Until     time.Time   `json:"until"`
	Reason    string      `json:"reason"`
}

// String returns the grant on one line, with its reason quoted.
func (g Grant) String() string { return fmt.Sprintf("%v: %v", g.Addresses, grants.Grant(g)) }

// GrantsConfig configures [NewGrants]. The zero value keeps grants in memory.
type GrantsConfig struct {
	// Path, unless empty, is the file that keeps the grants across restarts. Its folder
	// must exist. It has a checksum, and is not for editing.
	Path string

	// ReadOnly starts from the file, but neither locks nor writes it, and refuses every
	// change. It is for [Plan].
	ReadOnly bool

	// MaxDuration, unless zero, is the furthest from now that a grant may be made to end.
	MaxDuration time.Duration
}

// Grants is a [watcher.Watcher] of the addresses that are granted now. Its methods are
// safe for concurrent use. Its report has the metrics "grants" and "size", in CIDRs.
type Grants struct {
	*Watcher
	table *grants.Grants
	clock *grants.Clock
	limit time.Duration
}

// NewGrants returns a source of addresses that are admitted for a time, such as an
// engineer's during an incident. It is ready at once. Make it an input of [Shape], so
// that exclusions and bounds apply. A Linger there would outlast a grant's end, so let
// the other inputs linger in a Shape of their own.
//
// # Clocks
//
// A grant ends when the wall clock reaches its end or its time has elapsed, whichever is
// first. If the clock is set back, Until moves back with it. If the clock jumps forward,
// or the machine wakes from sleep, grants that are over end within a second.
//
// A grant that ran out while the process was down is never admitted. On Linux the uptime
// says how long that was, unless the machine has rebooted. Otherwise the wall clock does,
// and if that is behind the file's last write, every grant is dropped.
//
// # The file
//
// The file is locked until the watcher has stopped. If another process has it, the cause of
// the error is [ErrInUse]. A change costs its own grant, however many there are.
//
// Nothing that ends a grant waits for the disk. Add and Extend do, and change nothing if
// the write fails. A failed write is trouble with the subject "file", and is tried again.
//
// A file that is damaged, or of a later version, gives no grants. That, or a drop for the
// clock, is trouble with the subject "lost" until the next Add. Both kinds of trouble are
// marked [watcher.ErrHarmless]. Any other failure to read the file is an error.
func NewGrants(cfg GrantsConfig) (*Grants, error) { return newGrants(cfg, grants.SystemClock) }

func newGrants(cfg GrantsConfig, clock grants.Clock) (_ *Grants, err error) {
	if cfg.MaxDuration < 0 {
		return nil, errors.NotValidf("negative MaxDuration")
	}
	g := &Grants{clock: &clock, limit: cfg.MaxDuration}
	g.Watcher, err = startSets("grants", func(stage *watcher.Stage[setutil.Set]) (state, error) {
		if g.table = grants.New(stage, clock); cfg.Path != "" {
			if err := g.table.Load(cfg.Path, cfg.ReadOnly); err != nil {
				return nil, err
			}
		}
		g.table.Update()
		return g.table, nil
	})
	if err != nil {
		return nil, err
	}
	return g, nil
}

// ReadGrants returns the grants that [NewGrants] would start with from the file at path.
// It takes no lock and writes nothing, so it suits a listing from another process. With no
// file there are none. Where NewGrants would report grants as lost, it returns an error.
func ReadGrants(path string) ([]Grant, error) {
	stored, err := grants.Read(path, statefile.Now())
	return publicGrants(stored.Live), err
}

func publicGrants(list []grants.Grant) (public []Grant) {
	for _, grant := range list {
		public = append(public, Grant(grant))
	}
	return public
}

// Add grants the addresses until a time in the future. The reason is required, and has
// at most 1,024 bytes. Grants may overlap: an address is in while any of them has it.
// After an error nothing is granted.
func (g *Grants) Add(addresses setutil.Set, until time.Time, reason string) (Grant, error) {
	switch {
	case addresses.IsEmpty():
		return Grant{}, errors.NotValidf("a grant with no addresses")
	case strings.TrimSpace(reason) == "":
		return Grant{}, errors.NotValidf("a grant with no reason")
	case len(reason) > maxReasonBytes || !utf8.ValidString(reason):
		return Grant{}, errors.NotValidf("a reason that is over %d bytes, or not UTF-8,", maxReasonBytes)
	}
	grant := Grant{ID: ident.New(), Addresses: addresses, Until: until.Round(0), Reason: reason}
	if err := g.table.Put(grant.ID, func(grants.Grant, bool) (grants.Grant, error) { return grants.Grant(grant), g.checkEnd(until) }); err != nil {
		return Grant{}, err
	}
	return grant, nil
}

// Extend moves the end of a grant to a later time. If the grant has ended, the cause is
// errors.NotFound.
func (g *Grants) Extend(id string, until time.Time) error {
	return g.table.Put(id, func(grant grants.Grant, ok bool) (grants.Grant, error) {
		switch {
		case !ok:
			return grant, errors.NotFoundf("grant %q", id)
		case until.Before(grant.Until):
			return grant, errors.NotValidf("an end before the present one, %s,", grant.Until.UTC().Format(time.RFC3339))
		}
		grant.Until = until.Round(0)
		return grant, g.checkEnd(until)
	})
}

func (g *Grants) checkEnd(until time.Time) error {
	switch left := until.Sub(g.clock.Wall()); {
	case left <= 0:
		return errors.NotValidf("an end in the past, %s,", until.UTC().Format(time.RFC3339))
	case g.limit > 0 && left > g.limit:
		return errors.NotValidf("an end that is over %v from now", g.limit)
	case until.UTC().Year() > 9999:
		return errors.NotValidf("an end after the year 9999")
	}
	return nil
}

// Revoke ends a grant at once, and then waits until that is on disk. If there is no such
// grant, the cause is errors.NotFound.
//
// It leaves an empty file beside the grants, which needs no room on a full disk. If that
// fails, the cause is [ErrNotSaved]: the grant has ended, but a restart before the
// next good write would bring it back. Until then, each further Revoke of it tries again.
func (g *Grants) Revoke(id string) error { return g.table.Revoke(id) }

// List returns the grants in force, those that end first at the front. Once the watcher
// has stopped there are none.
func (g *Grants) List() (list []Grant) {
	g.stage.Do(func() error {
		list = publicGrants(g.table.List())
		return nil
	})
	return list
}
