package etcd

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/internal/faults"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// headStart is how long etcd may take before the revision on disk is emitted.
const headStart = time.Second

// follower decides which of etcd's revisions a host takes, and how current that is.
type follower[V any] struct {
	HostConfig[V]
	stage *watcher.Stage[Policy[V]]
	acks  *acknowledger
	disk  *hostFile // nil with NoStateFile

	// The connection stores each new view, and never waits for the disk.
	view atomic.Pointer[hostView]
	wake chan struct{}

	mu         sync.Mutex
	floor      stamp    // the newest revision that it has ever taken
	taken      revision // with no content if there is none
	policy     Policy[V]
	emitted    stamp
	staleSince time.Time // zero while it is current
	subjects   []string  // of the leader's troubles
}

type hostView struct {
	replica
	lost error // why the replica may be out of date
}

func newFollower[V any](cfg HostConfig[V], s *watcher.Stage[Policy[V]], acks *acknowledger) *follower[V] {
	f := &follower[V]{HostConfig: cfg, stage: s, acks: acks, wake: make(chan struct{}, 1)}
	first := &hostView{lost: errors.New("etcd has not answered yet")}
	f.view.Store(first)
	if cfg.StateFile == NoStateFile {
		return f
	}
	f.disk = newHostFile(cfg.StateFile, cfg.Prefix)
	saved, err := f.disk.read()
	if f.floor = saved.stamp; saved.content != nil {
		first.revision, f.staleSince = saved.revision, saved.current
		err = f.take(saved.revision)
	}
	f.setDiskTrouble(err)
	s.Go(func(ctx context.Context) error {
		f.disk.file.Keep(ctx, 0, min(2*cfg.TTL, time.Minute), func() error {
			f.mu.Lock()
			defer f.mu.Unlock()
			if f.emitted.Revision == 0 {
				return nil
			}
			return f.save()
		})
		return nil
	})
	s.Go(f.publishViews)
	return f
}

// publishViews takes the newest view each time, so a slow disk merges revisions.
func (f *follower[V]) publishViews(ctx context.Context) error {
	var start <-chan time.Time
	if f.view.Load().content != nil {
		start = time.After(headStart)
	}
	for {
		select {
		case <-f.wake:
		case <-start:
		case <-ctx.Done():
			return nil
		}
		f.publish()
	}
}

func (f *follower[V]) onUpdate(ctx context.Context, u update) error {
	f.acks.watch.note(u, layout(f.Prefix))
	view := hostView{replica: f.view.Load().replica}
	if u.listing && view.content == nil {
		if err := f.acks.awaitListing(ctx); err != nil {
			return err
		}
	} else if u.listing {
		f.acks.checkSoon()
	}
	if err := view.update(ctx, u, f.Client, layout(f.Prefix), f.MaxCIDRs); err != nil {
		return err
	}
	f.show(&view)
	return nil
}

func (f *follower[V]) onLost(err error) { f.show(&hostView{f.view.Load().replica, err}) }

func (f *follower[V]) show(view *hostView) {
	if f.view.Store(view); f.disk == nil {
		f.publish()
	} else {
		signal(f.wake)
	}
}

// publish brings the watcher's event and troubles up to the newest view.
func (f *follower[V]) publish() {
	f.mu.Lock()
	defer f.mu.Unlock()
	view := f.view.Load()
	refusal, needs := view.fault, int64(0)
	switch {
	case refusal != nil, view.content == nil, view.stamp == f.taken.stamp:
	case view.follows(f.floor):
		refusal = f.take(view.revision)
	default:
		needs = f.floor.Revision + 1
		refusal = fmt.Errorf("etcd has gone back to before revision %d, as after a restore, and no leader has yet confirmed a later one", f.floor.Revision)
	}

	// One age runs for as long as there is any reason to be out of date.
	stale := cmp.Or(view.lost, refusal)
	since := cmp.Or(f.staleSince, time.Now())
	if outOfDate(view.troubles) {
		stale = cmp.Or(stale, view.troubles[0].Err)
		if view.troubles[0].Since.Before(since) {
			since = view.troubles[0].Since
		}
	}
	if f.staleSince = (time.Time{}); stale != nil {
		f.staleSince = since
		f.stage.SetTroubleSince("", stale, since)
	}
	subjects := f.raise(nil, view.troubles, false)
	if f.taken.stamp != f.emitted {
		_ = f.save() // which reports its own error; a full disk must not hold up a revocation
		f.emitted = f.taken.stamp
		f.stage.Emit(f.policy)
	}
	if stale == nil {
		f.stage.SetTrouble("", nil)
	}
	subjects = f.raise(subjects, view.troubles, true) // one that has turned harmless is a recovery
	for _, subject := range f.subjects {
		if !slices.Contains(subjects, subject) {
			f.stage.SetTrouble(subject, nil)
		}
	}
	f.subjects = subjects

	if errors.Is(refusal, errNoPolicy) {
		refusal = nil // no fault of the host's
	}
	f.acks.refuse(refusal, needs)
}

// raise reports the leader's harmless troubles, or the others, whose subjects are not yet among
// the subjects. It adds them there.
func (f *follower[V]) raise(subjects []string, troubles []catacomb.Trouble, harmless bool) []string {
	for _, t := range troubles {
		if t.Subject != "" && faults.IsHarmless(t.Err) == harmless && !slices.Contains(subjects, t.Subject) {
			subjects = append(subjects, t.Subject)
			f.stage.SetTroubleSince(t.Subject, t.Err, t.Since)
		}
	}
	return subjects
}

// take makes r the host's revision, if that is within its bounds.
func (f *follower[V]) take(r revision) error {
	if err := checkSize(r.Revision, r.content.cidrs, f.MaxCIDRs); err != nil {
		return err
	}
	policy, err := f.policy.next(cmp.Or(f.taken.content, new(content)), r, f.Check)
	if err != nil {
		return fmt.Errorf("revision %d is refused: %w", r.Revision, err)
	}
	f.floor, f.taken, f.policy = r.stamp, r, policy
	return nil
}

// save writes the revision that it has taken. Until that succeeds the host counts as
// failing, since a restart could undo the revision.
func (f *follower[V]) save() error {
	if f.disk == nil {
		return nil
	}
	err := f.disk.write(savedPolicy{f.taken, cmp.Or(f.staleSince, time.Now())})
	f.acks.change(func(r *hostReport) { r.unsaved = errors.Annotate(err, "saving the revision") })
	if f.setDiskTrouble(err); err != nil && !f.disk.failing {
		f.disk.file.Changed()
	}
	f.disk.failing = err != nil
	return err
}

func (f *follower[V]) setDiskTrouble(err error) {
	if err != nil {
		err = errors.WithType(err, watcher.ErrHarmless)
	}
	f.stage.SetTrouble("state file", err)
}
