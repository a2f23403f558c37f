package etcd

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/cidrwatch/cidrwatch/egress"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// The keys of a fleet, after its prefix.
const (
	machineDir = "machines/"
	unitDir    = "units/"
)

// FleetConfig says where a fleet is recorded.
type FleetConfig struct {
	// Client is required. The caller owns and closes it.
	Client *clientv3.Client

	// Prefix ends in a slash. The fleet is the keys units/NAME and machines/NAME under
	// it. Other keys are ignored, but the client must be allowed to read those between.
	Prefix string

	// Timeout and Backoff are as in [PrefixConfig].
	Timeout time.Duration
	Backoff watcher.Backoff
}

// WatchFleet returns the units and the machines under a prefix, for [egress.Config] or
// [egress.GroupsConfig]. Both come from one watch, so the join sees only states that
// etcd has had: a transaction that moves a unit and readdresses its old machine admits
// nobody on the way. The watch ends when both have been stopped.
//
// The values are read by [DecodeUnit] and [DecodeMachine]. One that is bad is treated as
// in [WatchPrefix], with a subject such as "units/web-0". Its last good row admits nobody
// new: until the record is good, a unit has no machine if it moves to one that is bad, or
// if it is bad itself and its machine changes.
func WatchFleet(cfg FleetConfig) (units watcher.Watcher[watcher.Delta[string, egress.Unit]], machines watcher.Watcher[watcher.Delta[string, egress.Machine]]) {
	unitBox, machineBox := new(inbox), new(inbox)
	// Only the number of updates is shared, as a Share of the rows would keep a copy of them all.
	count := watcher.Share(watcher.New("etcd "+cfg.Prefix, func(s *watcher.Stage[int]) error {
		if err := validatePrefix(cfg.Client, cfg.Prefix); err != nil {
			return err
		}
		n, src := 0, source{cfg.Client, cfg.Prefix + machineDir, clientv3.GetPrefixRangeEnd(cfg.Prefix + unitDir), cfg.Timeout, cfg.Backoff}
		return follow(s, src, func(_ context.Context, u update) {
			unitBox.add(u)
			machineBox.add(u)
			n++
			s.Emit(n)
		})
	}))
	machines = watchInbox(count.Watch(), machineBox, cfg.Prefix, machineDir, func(rows *watcher.RowWriter[string, egress.Machine]) func(context.Context, update) {
		t := &table[egress.Machine]{prefix: cfg.Prefix + machineDir, decode: DecodeMachine, rows: rows}
		return func(ctx context.Context, u update) { t.update(ctx, u.under(t.prefix)) }
	})
	units = watchInbox(count, unitBox, cfg.Prefix, unitDir, func(rows *watcher.RowWriter[string, egress.Unit]) func(context.Context, update) {
		return newFleetUnits(cfg.Prefix, rows).update
	})
	return units, machines
}

// watchInbox returns the rows that the first so many updates of the inbox leave.
func watchInbox[V any](
	count watcher.Watcher[int], box *inbox, prefix, dir string, start func(*watcher.RowWriter[string, V]) func(context.Context, update),
) watcher.Watcher[watcher.Delta[string, V]] {
	return watcher.New("etcd "+prefix+dir, func(s *watcher.Stage[watcher.Delta[string, V]]) error {
		apply := start(watcher.NewRowWriter(s, func(name string) string { return dir + name }))
		context.AfterFunc(s.Context(), box.close)
		watcher.Follow(s, "", count, func(n int) error {
			for _, u := range box.takeUpTo(n) {
				apply(s.Context(), u)
			}
			return nil
		})
		return nil
	})
}

// under returns the part of u that is under a prefix.
func (u update) under(prefix string) update {
	u.events = slices.DeleteFunc(slices.Clone(u.events), func(e *mvccpb.Event) bool { return !bytes.HasPrefix(e.Kv.Key, []byte(prefix)) })
	return u
}

// inbox holds each update until its reader takes it.
type inbox struct {
	mu      sync.Mutex
	waiting []update
	taken   int
	closed  bool
}

func (b *inbox) add(u update) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.closed {
		b.waiting = append(b.waiting, u)
	}
}

// takeUpTo returns those of the first n updates that it still has.
func (b *inbox) takeUpTo(n int) (updates []update) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.closed {
		updates, b.waiting = b.waiting[:n-b.taken], append([]update(nil), b.waiting[n-b.taken:]...)
		b.taken = n
	}
	return updates
}

func (b *inbox) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed, b.waiting = true, nil
}
