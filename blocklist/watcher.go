package blocklist

import (
	"cmp"
	"fmt"
	"net/netip"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/egress"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// Config says what is blocked. It needs StateDir, and Lists or Bans. Give it
// the bare sources, with no Guard, Remember or Fallback round them.
type Config struct {
	// Lists are the sources of addresses to block. What is remembered of each goes by its
	// name, which is neither empty, "bans" nor "never".
	Lists map[string]watcher.Watcher[setutil.Set]

	// Bans is a source whose entries run out, such as [egress.Grants]. It may shrink and empty.
	Bans watcher.Watcher[setutil.Set]

	// Never gives the addresses that are never blocked, whatever the others say.
	Never watcher.Watcher[setutil.Set]

	// StateDir is the folder that keeps each source's last good list. It is made if it is
	// missing. A second Watcher is refused it.
	StateDir string

	// MaxShare is how much of the internet a source may add in one step: a share of all
	// IPv4, and of an IPv6 /8. The default is 0.01.
	MaxShare float64

	// Expected holds addresses that never count as a surge, such as the private networks
	// for a list of bogons.
	Expected setutil.Set
}

// Watcher is a [watcher.Watcher] of the addresses to shut out. Its methods are safe for
// concurrent use.
type Watcher struct {
	worker watcher.Watcher[List]
	state  *blocking
}

// New returns a watcher of all that the lists and the bans hold, less cfg.Never. It
// owns the sources: if it returns an error, it has stopped them.
//
// A fault never unblocks. Each source has a list in force, which is written to StateDir
// before it is used, and which follows the source with these exceptions:
//
//	the source                                       its list in force
//	is in trouble                                    only gains addresses
//	empties, or loses half of 100 CIDRs or more      only gains addresses, until approved
//	adds over MaxShare, or half a private network    stays as it is, until approved
//	is down at the start                             is the remembered one
//	is a new list, and down at the start             is that of the lists that have left, if any
//
// A hold is trouble with the cause [egress.ErrHeld], and also ends when the source gives a
// believable list. What Never gains is never held, and an address is blocked only once
// every earlier change to Never has been taken in. There is no event until each source has
// a list in force, so a target keeps what it has meanwhile.
func New(cfg Config) (_ *Watcher, err error) {
	w := &Watcher{state: &blocking{expected: cfg.Expected, maxShare: cmp.Or(cfg.MaxShare, 0.01)}}
	w.worker = watcher.New("block list", func(stage *watcher.Stage[List]) error {
		err = w.state.setUp(stage, cfg)
		return err
	})
	if err != nil {
		_ = catacomb.Stop(w) // it ends with err
		return nil, err
	}
	return w, nil
}

func (cfg Config) validate() error {
	for name, list := range cfg.Lists {
		if list == nil || name == "" || name == bansName || name == neverName {
			return errors.NotValidf("list %q, which is nil or has a reserved name,", name)
		}
	}
	switch {
	case len(cfg.Lists) == 0 && cfg.Bans == nil:
		return errors.NotValidf("a block list with neither Lists nor Bans")
	case cfg.StateDir == "":
		return errors.NotValidf("empty StateDir")
	case !(cfg.MaxShare >= 0 && cfg.MaxShare <= 1):
		return errors.NotValidf("MaxShare of %v, which is not a share from 0 to 1,", cfg.MaxShare)
	}
	return nil
}

// Changes returns the channel of lists. It is closed when the watcher stops.
func (w *Watcher) Changes() <-chan List { return w.worker.Changes() }

// Kill asks the watcher and its sources to stop. It does not wait.
func (w *Watcher) Kill() { w.worker.Kill() }

// Wait blocks until they have stopped, and returns the reason: nil after a clean stop.
func (w *Watcher) Wait() error { return w.worker.Wait() }

// Unwrap lets reports reach the sources.
func (w *Watcher) Unwrap() catacomb.Worker { return w.worker }

// Pending returns the changes that are held, by the name of their source.
func (w *Watcher) Pending() map[string]egress.PendingChange {
	pending := make(map[string]egress.PendingChange)
	w.state.stage.Do(func() error {
		for _, s := range w.state.sources {
			if p := s.held; p.ID != "" {
				p.Change = egress.ChangeBetween(s.memory.Set, s.newest)
				pending[s.name] = p
			}
		}
		return nil
	})
	return pending
}

// Approve puts in force the held list with that ID. Any other list from the source has
// another ID, and the cause is then [egress.ErrNotPending].
func (w *Watcher) Approve(id string) error {
	var err error = egress.ErrStopped
	w.state.stage.Do(func() error {
		err = fmt.Errorf("approve %q: %w", id, egress.ErrNotPending)
		for _, s := range w.state.sources {
			if id != "" && s.held.ID == id {
				s.accept()
				err = nil
			}
		}
		return nil
	})
	return err
}

// Explain says why addr is blocked, which is to be in the set, or why it is not.
func (w *Watcher) Explain(addr netip.Addr) egress.Explanation {
	if addr.Zone() == "" {
		addr = addr.Unmap()
	}
	e := egress.Explanation{Addr: addr, Reason: egress.Stopped}
	if w.state.stage.Do(func() error { e = w.state.explain(addr); return nil }) {
		for _, s := range w.state.sources {
			e.Inputs = append(e.Inputs, egress.Explain(s.input, addr)...)
		}
	}
	return e
}
