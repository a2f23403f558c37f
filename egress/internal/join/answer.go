package join

import (
	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/internal/cause"
)

// Answer is an egress.Explanation, with the inputs that may have more to say.
type Answer struct {
	In             bool
	Reason, Detail string
	Units          []Placement
	Inputs         []catacomb.Worker
}

// Placement is an egress.Placement.
type Placement struct{ Unit, Machine string }

// The reasons of an Answer.
const (
	HasUnit     = "a unit has it"
	InOverride  = "the override in force has it"
	InInput     = "an input has it"
	Granted     = "a grant admits it"
	Lingering   = "it has left, and its grace has not run out"
	Widened     = "the set was widened to fit its quota"
	NotReady    = "there is no set yet"
	NoUnit      = "no unit has it"
	NoAddresses = "no unit has an address, so no override applies"
	Overridden  = "the override in force lacks it"
	NoInput     = "no input has it"
	NoGrant     = "no grant has it"
	NoGroup     = "there is no such group"
	Excluded    = "it is excluded"
	OutOfBounds = "it is outside the bounds"
	Held        = "the change is held back"
)

// ErrStopped is egress.ErrStopped.
const ErrStopped = errors.ConstError("the watcher has stopped")

// CatchingUp is the detail of a change that waits for the inputs.
const CatchingUp = "an input has yet to catch up"

// GroupSubject returns the subject of a group's trouble.
func GroupSubject(name string) string { return "group " + name }

// GroupRemoved is the cause when a whole group has gone.
var GroupRemoved = cause.Cause{Text: "group was removed", Input: "groups", Final: true}
