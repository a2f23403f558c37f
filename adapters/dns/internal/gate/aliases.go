package gate

import (
	"time"

	"github.com/cidrwatch/cidrwatch/adapters/dns/internal/queue"
	"github.com/cidrwatch/cidrwatch/adapters/dns/internal/table"
	"github.com/cidrwatch/cidrwatch/internal/compact"
	"github.com/cidrwatch/cidrwatch/watcher"
)

const (
	// namesApart is how many of the names that lead to one target, or claim one address, are
	// kept apart. Further names beneath a wildcard are recorded as that wildcard.
	namesApart = 16

	aliasSweepInterval = time.Minute
)

// alias says that a listed name leads to a target, by a CNAME, HTTPS or SVCB record, until
// the time at which it is due. Caches ask for such a target themselves, so the gate serves
// it, and its addresses count for the listed name.
type alias struct {
	queue.Slot
	target, name string
	saved        time.Time
}

type aliases struct {
	byTarget compact.Map[string, map[string]*alias]
	expiry   queue.Queue[*alias]
	sweeper  *watcher.Timer
}

// owner is a listed name for which an answer counts.
type owner struct {
	name  string
	entry string    // the closest that matches it
	until time.Time // when it stops leading to the name asked for; zero if it is that name
}

// ownersOf returns the name, if it is listed, and then the listed names that lead to it.
func (g *Gate) ownersOf(name string, now time.Time) (owners []owner) {
	if entries := g.Table.Match(name); len(entries) > 0 {
		owners = append(owners, owner{name: name, entry: entries[0].Name})
	}
	for _, a := range g.aliases.byTarget.At(name) {
		if entries := g.Table.Match(a.name); len(entries) > 0 && a.Due().After(now) {
			owners = append(owners, owner{a.name, entries[0].Name, a.Due()})
		}
	}
	return owners
}

// learnTargets records where an answer leads. A link never outlasts the one before it, so
// a target cannot keep itself served.
func (g *Gate) learnTargets(o owner, targets []string, until time.Time) {
	if !o.until.IsZero() && o.until.Before(until) {
		until = o.until
	}
	for _, target := range targets {
		target, name := table.Canonical(target), o.name
		if names := g.aliases.byTarget.At(target); names[name] == nil && len(names) >= namesApart {
			name = o.entry
		}
		g.addAlias(target, name, until)
	}
}

// addAlias adds or renews a link. At the limit the one that is due first gives way, since a
// client follows a link soon after it gets it.
func (g *Gate) addAlias(target, name string, until time.Time) {
	as := &g.aliases
	a := as.byTarget.At(target)[name]
	if a == nil {
		if n := len(as.expiry); n == 0 {
			as.sweeper.Reset(aliasSweepInterval)
		} else if n >= g.cfg.Table.Limits.Addresses {
			g.removeAlias(as.expiry[0])
		}
		if !as.byTarget.Has(target) {
			as.byTarget.Set(target, make(map[string]*alias))
			g.parents.add(target, 1)
		}
		a = &alias{target: target, name: name}
		as.byTarget.At(target)[name] = a
	}
	if until.After(a.Due()) {
		as.expiry.Set(a, until)
		g.Table.NoteExpiry(&a.saved, table.Record{Name: name, Target: target, Until: until})
	}
}

func (g *Gate) removeAlias(a *alias) {
	as := &g.aliases
	as.expiry.Remove(a)
	names := as.byTarget.At(a.target)
	if delete(names, a.name); len(names) == 0 {
		as.byTarget.Delete(a.target)
		g.parents.add(a.target, -1)
	}
}

// sweepAliases only frees memory, as ownersOf passes over what has expired.
func (g *Gate) sweepAliases() error {
	g.Table.Lock()
	defer g.Table.Unlock()
	as, now := &g.aliases, time.Now()
	for a, ok := as.expiry.FirstDue(now); ok; a, ok = as.expiry.FirstDue(now) {
		g.removeAlias(a)
	}
	if len(as.expiry) > 0 {
		as.sweeper.Reset(aliasSweepInterval)
	}
	return nil
}

func (as *aliases) records(records []table.Record) []table.Record {
	for _, a := range as.expiry {
		records = append(records, table.Record{Name: a.name, Target: a.target, Until: a.Due()})
	}
	return records
}
