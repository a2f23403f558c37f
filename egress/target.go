package egress

import (
	"context"
	stderrors "errors"
	"fmt"

	"github.com/juju/collections/set"
	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/egress/internal/diff"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// Change is the difference between two sets, in addresses. When 192.0.2.0/25 grows
// into 192.0.2.0/24, it adds 192.0.2.128/25 and removes nothing. The zero value
// changes nothing.
type Change struct {
	Added   setutil.Set `json:"added"`
	Removed setutil.Set `json:"removed"`
}

// ChangeBetween returns the change that turns before into after. Between
// successive sets of one watcher it costs only what changed.
func ChangeBetween(before, after setutil.Set) Change { return Change(diff.Between(before, after)) }

// IsEmpty reports whether c neither adds nor removes an address.
func (c Change) IsEmpty() bool { return c.Added.IsEmpty() && c.Removed.IsEmpty() }

// String returns every CIDR on a line of its own, the added ones first, or
// "no change". It does not end in a newline.
//
//	fmt.Println(c) // + 192.0.2.128/25
//	               // - 198.51.100.7/32
func (c Change) String() string {
	if c.IsEmpty() {
		return "no change"
	}
	var b []byte
	for cidr := range c.Added.All() {
		b = cidr.AppendTo(append(b, "\n+ "...))
	}
	for cidr := range c.Removed.All() {
		b = cidr.AppendTo(append(b, "\n- "...))
	}
	return string(b[1:])
}

// InstalledReader is a target that can say what it has in force, as every address
// target of the adapters can.
type InstalledReader interface {
	// Installed returns the addresses that the system admits now, and writes
	// nothing. If its guard is absent or open, that is every address.
	Installed(ctx context.Context) (setutil.Set, error)
}

// Plan is a dry run of [watcher.Sync]: it returns what applying the first set of w
// would change, and writes nothing to the target. It owns w, and stops it before it
// returns. Give ctx a deadline, since a source that is down never has a first set.
//
// The parts of w are running before Plan is called, so build those that keep state in a
// file with their ReadOnly option. They then need no lock, and write nothing.
func Plan(ctx context.Context, w watcher.Watcher[setutil.Set], target InstalledReader) (Change, error) {
	if w == nil {
		return Change{}, errors.NotValidf("nil watcher")
	}
	defer func() { _ = catacomb.Stop(w) }() // Next returns any failure that matters
	if target == nil {
		return Change{}, errors.NotValidf("nil target")
	}
	want, err := watcher.Next(ctx, w)
	if err != nil {
		// A deadline alone does not say which source was down.
		if troubles := catacomb.Inspect(w).AllTroubles(); len(troubles) > 0 && ctx.Err() != nil {
			err = errors.Annotate(err, troubles[0].String())
		}
		return Change{}, errors.Annotate(err, "wait for the first set")
	}
	installed, err := target.Installed(ctx)
	if err != nil {
		return Change{}, errors.Annotate(err, "read what is installed")
	}
	return ChangeBetween(installed, want), nil
}

// RuleTarget is the target for a system that holds one rule for each CIDR, takes changes
// one at a time, and refuses whoever matches none. All three functions are required.
type RuleTarget struct {
	// List returns the CIDR of each rule that the target owns, as the system writes it.
	List func(ctx context.Context) ([]string, error)

	// Add makes a rule, and Remove takes away one that List gave.
	Add, Remove func(ctx context.Context, cidr string) error
}

// Apply makes the rules equal to the set. It compares them one by one, since in a set two
// installed neighbours would merge into a CIDR that the system does not hold. It adds
// before it removes. After a failure it still removes every rule that admits someone who
// is not wanted.
func (t RuleTarget) Apply(ctx context.Context, allowed setutil.Set) error {
	if t.List == nil || t.Add == nil || t.Remove == nil {
		return errors.NotValidf("RuleTarget with a nil function")
	}
	rules, err := t.List(ctx)
	if err != nil {
		return fmt.Errorf("listing the rules: %w", err)
	}
	missing, extra := set.NewStrings(allowed.Strings()...), []string(nil)
	for _, rule := range set.NewStrings(rules...).SortedValues() {
		// A system may write an address without its length.
		if parsed, err := setutil.Parse(rule); err == nil && missing.Contains(parsed.String()) {
			missing.Remove(parsed.String())
		} else {
			extra = append(extra, rule)
		}
	}
	var addErr, removeErr error
	for _, cidr := range missing.SortedValues() {
		if addErr = errors.Annotate(t.Add(ctx, cidr), "adding "+cidr); addErr != nil {
			break
		}
	}
	for _, rule := range extra {
		if parsed, err := setutil.Parse(rule); addErr != nil && err == nil && allowed.ContainsSet(parsed) {
			continue // it may stand in for one that was not added
		}
		if err := t.Remove(ctx, rule); err != nil && removeErr == nil {
			removeErr = fmt.Errorf("removing %s: %w", rule, err)
		}
	}
	return stderrors.Join(addErr, removeErr)
}

// Installed returns the addresses that the rules admit.
func (t RuleTarget) Installed(ctx context.Context) (setutil.Set, error) {
	if t.List == nil {
		return setutil.Set{}, errors.NotValidf("RuleTarget with a nil List")
	}
	rules, err := t.List(ctx)
	if err != nil {
		return setutil.Set{}, fmt.Errorf("listing the rules: %w", err)
	}
	return setutil.Parse(rules...)
}
