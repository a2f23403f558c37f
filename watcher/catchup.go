package watcher

import "github.com/cidrwatch/cidrwatch/watcher/internal/engine"

// Step tells the handler of a [CatchUp] what it may emit.
type Step int

// The steps. From the first that is not StepCommit, a stage waits, and its handler
// hears of every change of its state.
const (
	// StepWait says that writes are on their way, so the state may be one that never
	// was. Emit nothing.
	StepWait = Step(engine.Wait)

	// StepRevoke says that a branch has kept the stage waiting for 50 ms. Emit what is
	// safe without it: removals, and no additions.
	StepRevoke = Step(engine.Revoke)

	// StepCommit says that the inputs show the sources as they were at one moment. Emit
	// the state whole.
	StepCommit = Step(engine.Commit)
)

// CatchUp lets a join wait for its inputs, so that it does not act on one new value
// beside one old. Only the stage's handlers may use one.
type CatchUp struct{ engine *engine.CatchUp }

// CatchUp makes handler the place from which the stage emits. The other handlers then
// only update the stage's state, and call [CatchUp.Request]. A stage can have one.
//
// As a rule [StepCommit] comes at once, or within microseconds. If steady writes keep it
// from coming, the sources upstream are paused until it has. The recoveries of the inputs
// wait for it too, and so do the stages downstream that catch up. A wait of 5 s is trouble.
func (s *Stage[T]) CatchUp(handler func(step Step) error) *CatchUp {
	return &CatchUp{s.node.CatchUp(func(step engine.Step) error { return handler(Step(step)) })}
}

// Request says that the stage's state has changed. The CatchUp's handler runs when
// the present one has returned, and from then on at each step until StepCommit. That
// handler may itself call Request, to wait for all that has been written by now.
func (c *CatchUp) Request() { c.engine.Request() }

// NothingToAdd is for the handler to call, at another step than StepCommit, if all that it
// has to emit is removals. Until the next Request the wait then pauses no source, and is no trouble.
func (c *CatchUp) NothingToAdd() { c.engine.NothingToAdd() }

// Hold is for a handler that leaves part of an event's work to a task, such as a
// question to a backend. Until release is called, the stages downstream that catch
// up take the event to be on its way, and its input's recoveries wait. Emit first, and release second.
//
// The answer counts as a new write, as it may know of later changes. So a join after the stage
// adds nothing while one event follows another with no time between. Without Hold the
// stage counts as a source, and is not waited for.
func (s *Stage[T]) Hold() (release func()) { return s.node.Hold() }
