package egress

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/setutil"
)

// Explain says why addr is in the newest set, or why it is out. It looks at
// every unit, and the watcher waits meanwhile, so it is for people and not for
// hot paths.
func (w *Watcher) Explain(addr netip.Addr) Explanation {
	if addr.Zone() == "" {
		addr = addr.Unmap()
	}
	e := Explanation{Reason: Stopped}
	var inputs []*Watcher
	w.stage.Do(func() error {
		e, inputs = w.state.explain(addr)
		return nil
	})
	e.Addr = addr
	for _, input := range inputs {
		e.Inputs = append(e.Inputs, input.Explain(addr))
	}
	return e
}

// explainer is the state of a Watcher.
type explainer interface {
	// explain also returns the inputs that have more to say.
	explain(addr netip.Addr) (Explanation, []*Watcher)
}

const notInStep = "the units and the machines have not both recovered"

func (j *join) explain(addr netip.Addr) (Explanation, []*Watcher) {
	e := Explanation{Units: j.fleet.unitsWith(addr)}
	set, override := j.current()
	switch {
	case !j.inputs.ready():
		e.Reason, e.Detail = NotReady, j.inputs.waitingFor()
	case !j.step.known:
		e.Reason, e.Detail = NotReady, notInStep
	case override >= 0 && set.Contains(addr):
		e.In, e.Reason, e.Detail = true, InOverride, overrideName(override)
	case override >= 0:
		e.Reason, e.Detail = Overridden, overrideName(override)
	case set.Contains(addr) != (len(e.Units) > 0):
		e.In, e.Reason, e.Detail = set.Contains(addr), Held, notInStep
	case set.Contains(addr):
		e.In, e.Reason = true, HasUnit
	case set.IsEmpty() && slices.ContainsFunc(j.overrides, func(o setutil.Set) bool { return o.Contains(addr) }):
		e.Reason = NoAddresses
	default:
		e.Reason = NoUnit
	}
	return e, nil
}

func (in *inputs) waitingFor() string { return "waiting for " + strings.Join(in.awaited, ", ") }

func (f *fleet) unitsWith(addr netip.Addr) []Placement {
	var found []Placement
	for name, unit := range f.units {
		addresses := unit.Addresses
		if unit.usesMachine() {
			addresses = f.machines[unit.Machine].addresses
		}
		if slices.ContainsFunc(addresses, func(a netip.Addr) bool { return usable(a) && a.Unmap() == addr }) {
			found = append(found, Placement{Unit: name, Machine: unit.Machine})
		}
	}
	slices.SortFunc(found, func(a, b Placement) int { return cmp.Compare(a.Unit, b.Unit) })
	return found
}

func (s *shaper) explain(addr netip.Addr) (Explanation, []*Watcher) {
	var (
		holders []string
		inputs  []*Watcher
	)
	for i, set := range s.united.inputs {
		if set.Contains(addr) {
			holders = append(holders, inputName(i))
		}
		if w := watcherOf(s.cfg.Inputs[i]); w != nil {
			inputs = append(inputs, w)
		}
	}

	e := Explanation{In: s.gate.out.Contains(addr)}
	switch {
	case !s.inputs.ready():
		e.Reason, e.Detail = NotReady, s.inputs.waitingFor()
	case !s.gate.open:
		e.Reason, e.Detail = NotReady, s.gate.held.Error()
	case e.In && len(holders) > 0:
		e.Reason, e.Detail = InInput, strings.Join(holders, ", ")
	case e.In && s.filter.kept.Contains(addr):
		e.Reason, e.Detail = Lingering, "until "+s.united.lingersUntil(addr).UTC().Format(time.RFC3339)
	case e.In:
		e.Reason = Widened
	case !s.filter.kept.Contains(addr):
		e.Reason = NoInput
	case s.filter.excluded.Contains(addr):
		e.Reason = Excluded
	case s.filter.outside.Contains(addr):
		e.Reason = OutOfBounds
	default:
		e.Reason, e.Detail = Held, s.gate.held.Error()
	}
	return e, inputs
}

// watcherOf returns the Watcher that w is or wraps, or nil.
func watcherOf(w catacomb.Worker) *Watcher {
	for {
		switch v := w.(type) {
		case *Watcher:
			return v
		case interface{ Unwrap() catacomb.Worker }:
			w = v.Unwrap()
		default:
			return nil
		}
	}
}
