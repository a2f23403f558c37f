package kube

import (
	"slices"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// InStep passes on the sets of w, but none while a source of this package in
// its tree is cut off from its cluster. Put it round whatever joins two of them.
//
// After an outage each source recovers in its own time, and today's pods on
// yesterday's nodes make a set that was never true. Here the pod moved to a new
// node meanwhile:
//
//	pods   ─{p on m}──✗·······{p on n}────────
//	nodes  ─{m}───────✗··················{n}──
//	w      ─[m]───────────────[]─────────[n]──
//	out    ─[m]──────────────────────────[n]──
//
// Other trouble, such as a bad edit, holds nothing back.
func InStep(w watcher.Watcher[setutil.Set]) watcher.Watcher[setutil.Set] {
	isCutOff := func(t catacomb.Trouble) bool { return errors.HasType[cutOff](t.Err) }
	return watcher.New("in step", func(s *watcher.Stage[setutil.Set]) error {
		s.Distinct(setutil.Set.Equal)
		watcher.Follow(s, "", watcher.WithTroubles(w), func(state watcher.Troubled[setutil.Set]) error {
			if !slices.ContainsFunc(state.Troubles, isCutOff) {
				s.Emit(state.Value)
			}
			return nil
		})
		return nil
	})
}
