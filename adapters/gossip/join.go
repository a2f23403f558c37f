package gossip

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/cidrwatch/cidrwatch/watcher"
)

const (
	// A member that was declared dead may only be cut off. It is looked for until
	// it has been lost for lostFor, or maxLost others have been lost since.
	lostFor = 24 * time.Hour
	maxLost = 64

	farewellTimeout = 2 * time.Second
	leaveTimeout    = time.Second
)

// A lookUpFunc is the LookupNetIP of a resolver.
type lookUpFunc func(ctx context.Context, network, host string) ([]netip.Addr, error)

type lostPeer struct {
	addr  netip.AddrPort
	since time.Time
	seq   uint64 // of its last announcement, so that no older one is taken
}

// keepJoined joins the cluster, and from then on looks for absent seeds and lost
// members. Memberlist does neither, and so would never heal a long partition.
func (m *Member) keepJoined(conf *memberlist.Config) {
	opts := watcher.PollOptions{Interval: 5 * conf.ProbeInterval, Backoff: watcher.Backoff{Min: conf.ProbeInterval / 10}}
	calledWithin := 2*opts.Interval + conf.TCPTimeout // by any member that is looking for this one
	rounds := watcher.Poll("join", opts, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, watcher.NotYet(m.joinRound(ctx, calledWithin)) // joinRound reports the trouble
	})
	watcher.Follow(m.stage, "", rounds, func(struct{}) error { return nil })
}

// joinRound tries each address once, and fails if the member has still not
// joined.
func (m *Member) joinRound(ctx context.Context, calledWithin time.Duration) error {
	seeds, errs := m.resolveSeeds(ctx)
	addrs := map[netip.AddrPort]bool{}
	for _, addr := range slices.Concat(seeds...) {
		addrs[addr] = true
	}
	delete(addrs, m.addr)

	m.mu.Lock()
	m.pruneLost()
	for _, lost := range m.lost {
		addrs[lost.addr] = true
	}
	peersAt := map[netip.AddrPort][]string{}
	if m.view.ready {
		for _, p := range m.peers {
			peersAt[addrOf(&p.node)] = append(peersAt[addrOf(&p.node)], p.node.Name)
		}
	}
	m.mu.Unlock()

	sorted := slices.SortedFunc(maps.Keys(addrs), netip.AddrPort.Compare)
	results := make([]error, len(sorted))
	var tries sync.WaitGroup
	for i, addr := range sorted {
		tries.Go(func() {
			if m.answersAs(addr, peersAt[addr]) {
				return
			}
			if _, err := m.list.Join([]string{addr.String()}); err != nil {
				results[i] = firstCause(err)
			}
		})
	}
	tries.Wait()

	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stopped() != nil {
		return nil
	}
	failed := func(addr netip.AddrPort) bool {
		i, tried := slices.BinarySearchFunc(sorted, addr, netip.AddrPort.Compare)
		return tried && results[i] != nil
	}
	// Members that start together meet none that has joined. They found a cluster, but never
	// while a seed is silent, since that may have one. They cannot know of other members, and
	// can only give those time to call.
	together := !m.met.IsZero() && len(m.peers) > 0 && allAnswered(seeds, failed)
	if m.found || together && time.Since(m.met) >= calledWithin {
		m.becomeJoined()
	}
	switch cause := errors.Join(append(errs, results...)...); {
	case m.view.ready:
	case together:
		m.joinErr = fmt.Errorf("not joined: every seed is new too, and they wait %v for an earlier cluster to call", calledWithin)
	case cause != nil:
		m.joinErr = fmt.Errorf("not joined: %w; to start a new cluster without every seed, set Config.Found", cause)
	default:
		m.joinErr = errors.New("not joined: it waits for another member to call; set Config.Found to run alone")
	}
	m.checkStale(false)
	return m.joinErr
}

// answersAs reports whether one of the named runs is still at addr. A seed that has restarted
// must be called at once: it can found a cluster before its old run is declared dead.
func (m *Member) answersAs(addr netip.AddrPort, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		_, err := m.list.Ping(name, net.UDPAddrFromAddrPort(addr))
		return err == nil
	})
}

// allAnswered reports whether each seed has answered at all its addresses of one family. The
// members may not be listening on the other.
func allAnswered(seeds [][]netip.AddrPort, failed func(netip.AddrPort) bool) bool {
	for _, addrs := range seeds {
		answered := map[bool]bool{} // by whether the family is IPv4
		for _, addr := range addrs {
			soFar, seen := answered[addr.Addr().Is4()]
			answered[addr.Addr().Is4()] = (soFar || !seen) && !failed(addr)
		}
		if !answered[true] && !answered[false] {
			return false
		}
	}
	return true
}

// firstCause takes the one error out of the list that Join wraps it in.
func firstCause(err error) error {
	if cause := errors.Unwrap(err); cause != nil {
		return cause
	}
	return err
}

// resolveSeeds returns the addresses of each seed. It stands in for memberlist's own look-up,
// which cannot be cancelled.
func (m *Member) resolveSeeds(ctx context.Context) (addrs [][]netip.AddrPort, errs []error) {
	addrs = make([][]netip.AddrPort, len(m.seeds))
	for i, s := range m.seeds {
		found, err := m.lookUp(ctx, "ip", s.host)
		if err != nil {
			errs = append(errs, err)
		}
		for _, addr := range found {
			addrs[i] = append(addrs[i], netip.AddrPortFrom(addr.Unmap(), s.port))
		}
	}
	return addrs, errs
}

func (m *Member) becomeJoined() {
	if m.view.ready {
		return
	}
	m.joinErr = nil
	m.view.open()
	m.stage.Emit(struct{}{})
	close(m.joined)
	m.wakeAll()
}

// pruneLost forgets the lost members that are back, replaced or long gone.
func (m *Member) pruneLost() {
	oldestFirst := slices.SortedFunc(maps.Keys(m.lost), func(a, b nodeID) int { return m.lost[a].since.Compare(m.lost[b].since) })
	for _, id := range oldestFirst {
		lost := m.lost[id]
		forget := len(m.lost) > maxLost || time.Since(lost.since) > lostFor || id.member() == m.id.member()
		for _, p := range m.peers {
			forget = forget || p.id.member() == id.member() || addrOf(&p.node) == lost.addr
		}
		if forget {
			delete(m.lost, id)
		}
	}
}

// checkStale reports whether the view is out of date: the member cannot join, or
// has lost all the others. A peer's return ends that only with a message that
// brought the state up to date, which caughtUp tells.
func (m *Member) checkStale(caughtUp bool) {
	err := m.joinErr
	switch {
	case err != nil:
	case len(m.peers) == 0 && len(m.lost) > 0:
		err = fmt.Errorf("cut off: all %d other members are unreachable", len(m.lost))
	case m.view.stale == nil, len(m.peers) > 0 && !caughtUp && m.cutOff:
		return
	}
	m.cutOff = err != nil && m.joinErr == nil
	m.view.setStale(err)
	m.stage.SetTrouble("", err)
}

// leave hands each peer the writes that it may lack, and shuts memberlist down.
// HangUp ends every outgoing stream.
func (m *Member) leave(hangUp context.CancelFunc) error {
	close(m.dying)
	timer := time.AfterFunc(farewellTimeout, hangUp)
	defer timer.Stop()

	var farewells sync.WaitGroup
	m.mu.Lock()
	for _, p := range m.peers {
		base := m.state.seen
		if p.has[m.run] < m.state.seen[m.run] {
			base = p.has // it will have no chance to ask
		}
		msg := m.compose(base)
		msg.flags |= flagLeaving
		farewells.Go(func() { _ = m.deliver(p, msg) }) // a peer that misses it hears from the others
	}
	m.mu.Unlock()
	farewells.Wait()
	hangUp()

	_ = m.list.Leave(leaveTimeout) // a peer that misses it declares this member dead
	return m.list.Shutdown()
}
