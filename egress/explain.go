package egress

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/egress/internal/join"
	"github.com/cidrwatch/cidrwatch/internal/cause"
	"github.com/cidrwatch/cidrwatch/internal/wrapped"
)

// Reason says why an address is in a set or out of it.
type Reason string

// Why an address is in.
const (
	HasUnit    Reason = join.HasUnit    // a unit has it
	InOverride Reason = join.InOverride // the override in force has it
	InInput    Reason = join.InInput    // an input has it
	InGroup    Reason = "a group has it"
	Lingering  Reason = join.Lingering // it has left, and its grace has not run out
	Widened    Reason = join.Widened   // the set was widened to fit its quota
)

// Why an address is out.
const (
	NotReady    Reason = join.NotReady // there is no set yet
	Stopped     Reason = "the watcher has stopped"
	NoUnit      Reason = join.NoUnit      // no unit has it
	NoAddresses Reason = join.NoAddresses // no unit has an address, so no override applies
	Overridden  Reason = join.Overridden  // the override in force lacks it
	NoInput     Reason = join.NoInput     // no input has it
	NoGroup     Reason = join.NoGroup     // there is no such group
	InNoGroup   Reason = "no group has it"
	Excluded    Reason = join.Excluded    // it is excluded
	OutOfBounds Reason = join.OutOfBounds // it is outside the bounds
)

// Held says that a fault keeps an address in, or out.
const Held Reason = join.Held // the change is held back

// Explanation says why an address is in a watcher's set, or why it is out.
type Explanation struct {
	Addr   netip.Addr `json:"addr"`
	In     bool       `json:"in"`
	Reason Reason     `json:"reason"`

	// Group names the group that is explained, if it is one.
	Group string `json:"group,omitempty"`

	// Detail names what the Reason speaks of: the override in force, the inputs
	// that have the address or are awaited, the end of the grace, or the cause of
	// a hold.
	Detail string `json:"detail,omitempty"`

	// Units lists the units that have the address, by name, whether or not an
	// override hides it.
	Units []Placement `json:"units,omitempty"`

	// Inputs holds, for a watcher from [Shape], what [Explain] gives for each
	// of its inputs.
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
	if e.Group != "" {
		b.WriteString(GroupSubject(e.Group) + ": ")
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

// Explainer is a watcher of sets that can say why an address is in or out.
type Explainer interface {
	Explain(addr netip.Addr) Explanation
}

// Explain asks the nearest watchers in the tree of w that are an [Explainer], w
// itself if it is one. It sees through wrappers and through the stages of package
// watcher, such as Share, MaxStale and Restart.
func Explain(w catacomb.Worker, addr netip.Addr) (all []Explanation) {
	for _, e := range explainers(w) {
		all = append(all, e.Explain(addr))
	}
	return all
}

func explainers(w catacomb.Worker) (found []Explainer) {
	if e, ok := wrapped.As[Explainer](w); ok {
		return []Explainer{e}
	}
	if stage, _ := cause.StageOf(w, nil); stage != nil {
		for _, input := range stage.Upstream() {
			found = append(found, explainers(input)...)
		}
	}
	return found
}

// Explain says why addr is in the newest set, or why it is out. It looks at
// every unit, and the watcher waits meanwhile, so it is for people and not for
// hot paths.
func (w *Watcher) Explain(addr netip.Addr) Explanation {
	e, inputs := w.explain("", addr)
	for _, input := range inputs {
		e.Inputs = append(e.Inputs, Explain(input, e.Addr)...)
	}
	return e
}

// explain asks the stage, and also returns the inputs that may have more to say.
func (r *running[T]) explain(group string, addr netip.Addr) (Explanation, []catacomb.Worker) {
	a := join.Answer{Reason: string(Stopped)}
	r.stage.Do(func() error {
		a = r.state.Explain(group, plain(addr))
		return nil
	})
	e := Explanation{Addr: plain(addr), Group: group, In: a.In, Reason: Reason(a.Reason), Detail: a.Detail}
	for _, p := range a.Units {
		e.Units = append(e.Units, Placement(p))
	}
	return e, a.Inputs
}

// plain returns the address as a set holds it.
func plain(addr netip.Addr) netip.Addr {
	if addr.Zone() == "" {
		return addr.Unmap()
	}
	return addr
}
