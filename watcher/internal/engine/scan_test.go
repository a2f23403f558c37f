package engine

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
)

// stage is the least that can be followed.
type stage struct {
	node *Node
	out  *Outbox[int]
}

func newStage(t *testing.T, setup func(stage)) (s stage) {
	s.node, s.out = New("stage", func(next int, _ bool, _ int, _ bool) (int, bool) { return next, true }, nil)
	t.Cleanup(func() {
		s.Kill()
		_ = s.Wait()
	})
	s.do(func() { setup(s) })
	return s
}

func (s stage) Node() *Node          { return s.node }
func (s stage) Outbox() *Outbox[int] { return s.out }
func (s stage) Kill()                { s.node.Kill(nil) }
func (s stage) Wait() error          { return s.node.catacomb.Wait() }

func (s stage) do(handler func()) { s.node.Do(func() error { handler(); return nil }) }

func (s stage) follow(up stage, handle func()) {
	Follow(s.node, "", up, up.out.Changes(), func(int) error { handle(); return nil })
}

func passedOn(t *testing.T, up stage) stage {
	return newStage(t, func(s stage) { s.follow(up, func() { s.out.Put(0, false, nil) }) })
}

func shared(t *testing.T, up stage) stage {
	hub := NewHub[int](passedOn(t, up), nil)
	return newStage(t, func(s stage) { hub.Subscribe(s.node, Part[int]{}) })
}

// A stage that answers a write by following another input moves that write upstream, to where a
// scan may have looked already. This holds a scan at the source while the stage does so.
func TestAScanDoesNotMissAWriteThatMovesToANewInput(t *testing.T) {
	direct := func(_ *testing.T, s stage) stage { return s }
	for name, c := range map[string]struct{ toJoin, toChosen func(*testing.T, stage) stage }{
		"next to the join":    {direct, direct},
		"further upstream":    {passedOn, direct},
		"upstream of a hub":   {shared, direct},
		"the input has a hub": {direct, shared},
	} {
		t.Run(name, func(t *testing.T) {
			var release func()
			slow := c.toChosen(t, newStage(t, func(s stage) { release = s.node.Hold() }))
			source, followed := newStage(t, func(stage) {}), make(chan struct{})
			chooser := newStage(t, func(s stage) {
				s.follow(source, func() {
					s.follow(slow, func() {})
					close(followed)
				})
			})
			branch := c.toJoin(t, chooser)
			join := newStage(t, func(s stage) { s.follow(branch, func() {}) })
			look := func() (s scan) {
				join.do(func() {
					join.node.begin(span{newStamp(), newStamp()}) // it has taken in a later write
					s = join.node.scan(join.node.takenIn(), join.node)
				})
				return s
			}

			during := make(chan scan)
			chooser.do(func() {
				source.out.Put(1, false, nil)
				source.node.mu.Lock()
				go func() { during <- look() }()
				for !source.node.progress.hasWaiters.Load() {
					runtime.Gosched()
				}
			})
			<-followed
			chooser.do(func() {}) // the handler that followed has finished
			source.node.mu.Unlock()

			s := <-during
			assert.False(t, s.caughtUp(), "while the input is added")
			s = look()
			assert.False(t, s.caughtUp(), "afterwards")
			release()
			s = look()
			assert.True(t, s.caughtUp(), "once the new input has nothing on its way")
		})
	}
}
