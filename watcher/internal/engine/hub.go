package engine

import (
	"slices"
	"sync"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/internal/compact"
	"github.com/cidrwatch/cidrwatch/internal/faults"
	"github.com/cidrwatch/cidrwatch/internal/view"
)

// Hub is a stage that many others subscribe to, and own together: the last to stop takes it
// along, and its end is the end of them all. Its handlers emit on the subscribers. Each has the
// whole value or one part, and gets the troubles of the hub's tree but for those of other parts.
type Hub[K comparable] struct {
	node   *Node
	worker catacomb.Worker // the stage from outside
	partOf func(subject string) (K, bool)

	// The mu of the hub's port guards these.
	members  compact.Multi[Part[K], *port]
	standing compact.Multi[Part[K], troubleKey]

	mu     sync.Mutex
	claims int
}

// Part is the part of a hub's value that has the key or, if it is zero, the whole.
type Part[K comparable] struct {
	Key    K
	HasKey bool
}

// NewHub makes a hub of a stage that has no reader. PartOf says which part a trouble
// belongs to, and may be nil.
func NewHub[K comparable](stage catacomb.Worker, partOf func(subject string) (K, bool)) *Hub[K] {
	h := &Hub[K]{node: NodeOf(stage), worker: stage, partOf: partOf}
	p := h.node.out
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fanOut = h.send
	for key := range p.news.Keys() {
		h.standing.Add(h.owner(key.subject), key)
	}
	return h
}

// Subscribe is called by a handler of n, a stage with no inputs. It reports false if
// the hub has ended, in which case n is about to end with the reason.
func (h *Hub[K]) Subscribe(n *Node, part Part[K]) bool {
	h.mu.Lock()
	over := h.node.Dying()
	h.claims++
	h.mu.Unlock()

	if n.hub.Store(h.node); over {
		n.moveHold(0, firstStamp) // it passes on no write
	}
	n.countHubs(slices.Values([]*Node{h.node}), +1)
	h.join(n.out, part)
	c := &claim{hub: h.node, node: n, view: view.View{Of: h.worker, Shared: true}, released: make(chan struct{})}
	c.release = sync.OnceFunc(func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.claims--; h.claims == 0 {
			h.worker.Kill()
		}
		close(c.released)
	})
	if part.HasKey {
		c.view.Part, c.view.PartOf = part.Key, func(subject string, err error) (any, bool) {
			if owner := h.owner(subject); owner.HasKey {
				return owner.Key, !faults.IsHarmless(err)
			}
			return nil, false
		}
	}
	n.Adopt(c)
	return !over
}

// join makes the port a member until its stage ends, and tells it of the troubles that stand.
func (h *Hub[K]) join(member *port, part Part[K]) {
	p := h.node.out
	member.node.AtEnd(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		h.members.Delete(part, member)
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	h.members.Add(part, member)
	keys := p.news.Keys()
	if part.HasKey {
		keys = h.standing.Values(Part[K]{})
		for key := range h.standing.Values(part) {
			sendOwn(member, key, p.news.At(key), h.node.cause())
		}
	}
	for key := range keys {
		member.send(key, p.news.At(key), h.node.cause())
	}
}

// owner runs under locks, so a panic in partOf only leaves the trouble to everyone.
func (h *Hub[K]) owner(subject string) (part Part[K]) {
	_ = catacomb.Try(func() error {
		if subject != "" && h.partOf != nil {
			if key, ok := h.partOf(subject); ok {
				part = Part[K]{key, true}
			}
		}
		return nil
	})
	return part
}

// send hands a change of trouble to the members that it concerns.
func (h *Hub[K]) send(key troubleKey, t trouble, cause span) {
	owner := h.owner(key.subject)
	if t.Err == nil {
		h.standing.Delete(owner, key)
	} else if cause != ahead {
		h.standing.Add(owner, key)
	}
	if !owner.HasKey {
		for _, member := range h.members.All() {
			member.send(key, t, cause)
		}
		return
	}
	for member := range h.members.Values(Part[K]{}) {
		member.send(key, t, cause)
	}
	for member := range h.members.Values(owner) {
		sendOwn(member, key, t, cause)
	}
}

// sendOwn tells a member of a trouble of its own part, which puts all that it has out of date
// unless it is harmless.
func sendOwn(member *port, key troubleKey, t trouble, cause span) {
	if t.isNew = t.isNew || member.reader.Load() == nil; !key.harmless {
		key = troubleKey{origin: key.origin + "#" + key.subject}
		t.Subject, t.Err = "", Prefixed(t.Subject, t.Err)
	}
	member.send(key, t, cause)
}

// claim is one subscriber's hold on the hub, as a child of its catacomb.
type claim struct {
	hub, node *Node
	view      view.View
	release   func()
	released  chan struct{}
}

func (c *claim) Kill()                   { c.release() }
func (c *claim) Unwrap() catacomb.Worker { return c.view.Of }
func (c *claim) View() view.View         { return c.view }

func (c *claim) Wait() error {
	select {
	case <-c.released:
	case <-c.hub.done:
	}
	if !c.hub.Dying() {
		return nil
	}
	var end ending
	if !c.node.Dying() {
		c.node.Kill(&end)
	}
	err := c.hub.Wait()
	if end.resolve(EndReason(err)); c.hub.Failed() {
		c.node.Fail(err)
	}
	return err
}
