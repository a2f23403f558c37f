package egress

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/setutil"
)

// Reason says why an address is in a set or out of it.
type Reason string

// Why an address is in.
const (
	HasUnit    Reason = "a unit has it"
	InOverride Reason = "the override in force has it"
	InInput    Reason = "an input has it"
	Lingering  Reason = "it has left, and its grace has not run out"
	Widened    Reason = "the set was widened to fit its quota"
)

// Why an address is out.
const (
	NotReady    Reason = "there is no set yet"
	Stopped     Reason = "the watcher has stopped"
	NoUnit      Reason = "no unit has it"
	NoAddresses Reason = "no unit has an address, so no override applies"
	Overridden  Reason = "the override in force lacks it"
	NoInput     Reason = "no input has it"
	Excluded    Reason = "it is excluded"
	OutOfBounds Reason = "it is outside the bounds"
)

// Held says that a fault keeps an address in, or out.
const Held Reason = "the change is held back"

// Explanation says why an address is in a watcher's set, or why it is out.
type Explanation struct {
	Addr   netip.Addr `json:"addr"`
	In     bool       `json:"in"`
	Reason Reason     `json:"reason"`

	// Detail names what the Reason speaks of: the override in force, the inputs
	// that have the address or are awaited, the end of the grace, or the cause of
	// a hold.
	Detail string `json:"detail,omitempty"`

	// Units lists the units that have the address, by name, whether or not an
	// override hides it.
	Units []Placement `json:"units,omitempty"`

	// Inputs holds, for a watcher from [Shape], the explanation of each input
	// that is a [Watcher] itself.
	Inputs []Explanation `json:"inputs,omitempty"`
}

// Placement is a unit, and the machine that it is on, if any.
type Placement struct {
	Unit    string `json:"unit"`
	Machine string `json:"machine,omitempty"`
}

// String returns the explanation as a sentence, with one more line for each
// input.
func (e Explanation) String() string {
	var b strings.Builder
	side := "out"
	if e.In {
		side = "in"
	}
	fmt.Fprintf(&b, "%v is %s: %s", e.Addr, side, e.Reason)
	if e.Detail != "" {
		fmt.Fprintf(&b, " (%s)", e.Detail)
	}
	for _, p := range e.Units {
		b.WriteString("; unit " + p.Unit)
		if p.Machine != "" {
			b.WriteString(" on machine " + p.Machine)
		}
	}
	for _, input := range e.Inputs {
		b.WriteString(strings.ReplaceAll("\n"+input.String(), "\n", "\n  "))
	}
	return b.String()
}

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
