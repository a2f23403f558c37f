package blocklist

import (
	"context"
	"maps"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cidrwatch/cidrwatch/blocklist/internal/blocked"
	"github.com/cidrwatch/cidrwatch/egress"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// blocking is the state of the handlers of a Watcher.
type blocking struct {
	stage    *watcher.Stage[List]
	catchUp  *watcher.CatchUp
	expected setutil.Set
	maxShare float64
	sources  []*source // Never is the last

	saveRoster func()

	started bool
	out     setutil.Set
	touched setutil.Set // what the lists in force have gained or lost since out agreed with them
}

func (b *blocking) setUp(stage *watcher.Stage[List], cfg Config) error {
	b.stage, b.catchUp = stage, stage.CatchUp(b.step)
	stage.Distinct(func(x, y List) bool { return blocked.List(x).Set().Equal(*blocked.List(y).Set()) })
	add := func(name string, w watcher.Watcher[setutil.Set]) {
		b.sources = append(b.sources, newSource(b, name, w, filepath.Join(cfg.StateDir, fileOf(name))))
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Lists)) {
		add(name, cfg.Lists[name])
	}
	if cfg.Bans != nil {
		add(bansName, cfg.Bans)
	}
	if cfg.Never != nil {
		add(neverName, cfg.Never)
	}
	rosterFile := blocked.RosterFormat.File(filepath.Join(cfg.StateDir, rosterName))
	b.saveRoster = b.saver("the file of sources", func() error { return b.roster().Write(rosterFile) })
	stage.Background(func(ctx context.Context) error { // before an input can end the stage, so that it runs
		<-ctx.Done()
		for _, s := range b.sources {
			s.file.Close()
		}
		rosterFile.Close()
		return nil
	})
	for _, s := range b.sources {
		s.follow()
	}

	if err := cfg.validate(); err != nil {
		return err
	}
	return b.load(cfg.StateDir, rosterFile)
}

// step brings out up to date. While writes are on their way it only spares what Never
// has gained: an address that is moving between two lists stays blocked.
func (b *blocking) step(step watcher.Step) error {
	if slices.ContainsFunc(b.sources, func(s *source) bool { return !s.ready }) {
		b.catchUp.NothingToAdd()
		return nil
	}
	var listed, spared setutil.Set
	for _, s := range b.sources {
		if part := b.touched.Intersect(s.memory.Set); s.name == neverName {
			spared = part
		} else {
			listed = listed.Union(part)
		}
	}
	if step == watcher.StepCommit {
		if !b.started {
			b.saveRoster()
		}
		b.out, b.touched, b.started = b.out.Subtract(b.touched).Union(listed), setutil.Set{}, true
	} else if b.started && b.touched.Intersect(b.out).Subtract(spared).Equal(listed.Subtract(spared)) {
		b.catchUp.NothingToAdd()
	}
	if b.started && step != watcher.StepWait {
		b.out = b.out.Subtract(spared)
		b.stage.Emit(List(blocked.Of(b.out)))
	}
	return nil
}

func (b *blocking) explain(addr netip.Addr) egress.Explanation {
	names := make(map[egress.Reason][]string)
	for _, s := range b.sources {
		names[s.reasonFor(addr)] = append(names[s.reasonFor(addr)], s.name)
	}
	e := egress.Explanation{Addr: addr, In: b.out.Contains(addr), Reason: egress.NoInput}
	for _, reason := range []egress.Reason{egress.NotReady, egress.Excluded, egress.InInput, egress.Held} {
		if len(names[reason]) > 0 {
			e.Reason, e.Detail = reason, strings.Join(names[reason], ", ")
			break
		}
	}
	return e
}
