// Package table holds what a resolver and a gate have in common: a list of names, the
// addresses that those have and until when, and the watchers of the sets that follow.
// It asks no server.
package table

import (
	"cmp"
	"fmt"
	"iter"
	"net/netip"
	"sync"
	"time"

	"github.com/cidrwatch/cidrwatch/adapters/dns/internal/queue"
	"github.com/cidrwatch/cidrwatch/internal/compact"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// Config says what a table may hold.
type Config struct {
	Limits       Limits
	Bounds       *setutil.Set
	AllowSpecial setutil.Set
}

// Entry is one item of the list of names: an exact name or a wildcard.
type Entry struct {
	Name string

	refs   compact.Map[netip.Addr, int] // how many leases have each address
	addrs  setutil.Counted
	leases int
	known  bool // it has a row; a resolver's name has none before its first answer
}

// Host is a name that has addresses. A wildcard is the host of the names beneath it for
// which there was no room.
type Host[S any] struct {
	Name    string
	Entries []*Entry // those that match it, the closest first

	leases compact.Map[netip.Addr, *Lease[S]]
}

// Lease says that a host has an address until the time at which it is due. It is queued
// until it is dropped.
type Lease[S any] struct {
	queue.Slot
	Host  *Host[S]
	Addr  netip.Addr
	Pins  int32 // while there are any, it does not expire
	State S     // for the table's user

	saved time.Time // the expiry for which a write of the state file was last asked
}

// Table holds the entries and their leases. It belongs to the handlers of its stage, each
// of which must lock it: the last write of the state file comes when no handler can run.
type Table[S any] struct {
	sync.Mutex
	Notices Notices

	// Ready lets events go. The user sets it once the table holds the whole truth.
	Ready bool

	// OnMove, unless nil, is called for each lease that is dropped or whose entries change.
	OnMove func(*Lease[S])

	// OnExpire, unless nil, is called after OnMove with leases that have run out, and
	// OnPublish with each set that is emitted.
	OnExpire  func([]*Lease[S])
	OnPublish func(setutil.Set)

	stage  *watcher.Stage[setutil.Set]
	limits Limits
	bounds bounds
	store  store

	published bool // it has emitted a set

	entries compact.Map[string, *Entry]
	hosts   compact.Map[string, *Host[S]]
	expiry  queue.Queue[*Lease[S]] // every lease
	addrs   setutil.Counted
	counted int         // the addresses of each entry, summed
	fixed   setutil.Set // the addresses that stand beside the names in a list

	changed  compact.Map[string, struct{}]                      // entries whose rows are to be sent or removed
	rows     *watcher.Stage[watcher.Delta[string, setutil.Set]] // nil without ByName
	rowsSent bool

	sweeper           *watcher.Timer
	swept, sweepTimer time.Time // when it last dropped a lease, and when it fires next
}

// Start is called from the setup of the stage.
func (t *Table[S]) Start(stage *watcher.Stage[setutil.Set], cfg Config) {
	t.stage, t.limits, t.bounds = stage, cfg.Limits, newBounds(cfg.Bounds, cfg.AllowSpecial)
	stage.Distinct(setutil.Set.Equal)
	t.sweeper = stage.Timer(t.sweep)
	t.Notices.start(stage)
}

// Do runs f as a handler, with the table locked. It reports false if the watcher is stopping.
func (t *Table[S]) Do(f func()) bool {
	return t.stage.Do(func() error {
		t.Lock()
		defer t.Unlock()
		f()
		return nil
	})
}

// IsEmpty reports whether the set has no address.
func (t *Table[S]) IsEmpty() bool { return len(t.expiry) == 0 && t.fixed.IsEmpty() }

// InBounds reports whether an answer may bring the address in.
func (t *Table[S]) InBounds(addr netip.Addr) bool { return t.bounds.refusal(addr) == "" }

// Lease returns that of a name on an address, or nil.
func (t *Table[S]) Lease(name string, addr netip.Addr) *Lease[S] {
	return cmp.Or(t.hosts.At(name), new(Host[S])).leases.At(addr)
}

// Leases returns every lease, in a slice that is the table's own.
func (t *Table[S]) Leases() []*Lease[S] { return t.expiry }

// LeasesOf yields those of one name. The loop may drop the lease that it is at.
func (t *Table[S]) LeasesOf(name string) iter.Seq2[netip.Addr, *Lease[S]] {
	return cmp.Or(t.hosts.At(name), new(Host[S])).leases.All()
}

// Obtain returns the lease of a name on an address. If there is none it makes one that
// lasts until the given time, or says why it may not. Some entry must match the name.
func (t *Table[S]) Obtain(name string, addr netip.Addr, until time.Time) (l *Lease[S], isNew bool, err error) {
	h := t.hosts.At(name)
	if h == nil {
		h = &Host[S]{Name: name, Entries: t.Match(name)}
	} else if l := h.leases.At(addr); l != nil {
		return l, false, nil
	}
	if closest := h.Entries[0]; closest.Name != name && t.crowded(closest) {
		return t.Obtain(closest.Name, addr, until)
	}
	if cause := t.bounds.refusal(addr); cause != "" {
		return nil, false, fmt.Errorf("left out %v of %s, which %s", addr, name, cause)
	}
	if err := t.room(h.Entries, addr); err != nil {
		return nil, false, err
	}
	l = &Lease[S]{Host: h, Addr: addr}
	t.hosts.Set(name, h)
	h.leases.Set(addr, l)
	t.SetExpiry(l, until)
	t.addrs.Add(prefixOf(addr))
	t.join(h.Entries, addr)
	return l, true, nil
}

// SetExpiry gives a lease a new end.
func (t *Table[S]) SetExpiry(l *Lease[S], until time.Time) {
	t.expiry.Set(l, until)
	t.NoteExpiry(&l.saved, Record{Name: l.Host.Name, Addr: l.Addr, Until: until})
}

// Drop ends a lease.
func (t *Table[S]) Drop(l *Lease[S]) {
	h := l.Host
	if h.leases.Delete(l.Addr); h.leases.Len() == 0 {
		t.hosts.Delete(h.Name)
	}
	t.expiry.Remove(l)
	t.addrs.Remove(prefixOf(l.Addr))
	t.leave(h.Entries, l.Addr)
	t.NoteExpiry(&l.saved, Record{Name: h.Name, Addr: l.Addr, Until: time.Now()})
	t.moved(l)
}

// DropAll ends every lease of a name.
func (t *Table[S]) DropAll(name string) {
	for _, l := range t.LeasesOf(name) {
		t.Drop(l)
	}
}

func (t *Table[S]) join(entries []*Entry, addr netip.Addr) {
	for _, e := range entries {
		if e.leases++; e.refs.Set(addr, e.refs.At(addr)+1) {
			t.counted++
			e.addrs.Add(prefixOf(addr))
			t.touch(e.Name)
		}
	}
}

func (t *Table[S]) leave(entries []*Entry, addr netip.Addr) {
	for _, e := range entries {
		if e.leases--; e.refs.At(addr) > 1 {
			e.refs.Set(addr, e.refs.At(addr)-1)
			continue
		}
		t.counted--
		e.refs.Delete(addr)
		e.addrs.Remove(prefixOf(addr))
		t.touch(e.Name)
	}
}

func (t *Table[S]) moved(l *Lease[S]) {
	if t.OnMove != nil {
		t.OnMove(l)
	}
}

func prefixOf(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }
