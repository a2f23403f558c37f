package engine

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/internal/agenda"
	"github.com/cidrwatch/cidrwatch/internal/compact"
)

// freshness holds the troubles that go with the value which a stage has from one
// input. Its node's mu guards it.
type freshness struct {
	troubles compact.Map[troubleKey, trouble]
	stale    agenda.Agenda[troubleKey] // those of a whole source
	harmful  agenda.Agenda[troubleKey] // those that are not harmless
	changed  atomic.Bool               // since the listeners last ran
}

// Oldest returns the oldest trouble of a whole source in the input's tree, and the
// oldest of all that are not harmless. Either is zero if there is none.
func (in *Input) Oldest() (stale, harmful catacomb.Trouble) {
	in.node.mu.Lock()
	defer in.node.mu.Unlock()
	staleKey, _, _ := in.stale.First()
	harmfulKey, _, _ := in.harmful.First()
	return in.troubles.At(staleKey).Trouble, in.troubles.At(harmfulKey).Trouble
}

// Troubles returns the troubles in the input's tree, by source and subject.
func (in *Input) Troubles() (all []catacomb.Trouble) {
	in.node.mu.Lock()
	for key, t := range in.troubles.All() {
		if !key.harmless || !in.troubles.Has(troubleKey{key.origin, key.subject, false}) {
			all = append(all, t.Trouble)
		}
	}
	in.node.mu.Unlock()
	order := func(a, b catacomb.Trouble) int {
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Subject, b.Subject), a.Since.Compare(b.Since))
	}
	slices.SortFunc(all, order)
	if in.channel != nil { // it may hear of one trouble both from a stage and from a report
		all = slices.CompactFunc(all, func(a, b catacomb.Trouble) bool { return order(a, b) == 0 })
	}
	return all
}

// OnTrouble calls listener, as a handler, when the input's troubles have changed.
// Only a handler may call it.
func (in *Input) OnTrouble(listener func() error) { in.listeners = append(in.listeners, listener) }

func (in *Input) tellListeners() error {
	if len(in.listeners) == 0 || !in.changed.Swap(false) {
		return nil
	}
	for _, listener := range in.listeners {
		if in.state() != stopped {
			if err := listener(); err != nil {
				return err
			}
		}
	}
	return nil
}

// passing is a trouble that reaches a stage by any number of inputs, and leaves it as one.
type passing struct {
	trouble
	inputs agenda.Agenda[*Input] // by its age there: one that is slow may still have an earlier episode
}

// record sets or ends one of the input's troubles. The caller holds the node's mu.
func (in *Input) record(key troubleKey, t trouble) *passing {
	t.Source = joinNames(in.label, t.Source)
	p := in.node.passing.At(key)
	if p == nil {
		p = &passing{trouble: t}
		p.isNew = true
		in.node.passing.Set(key, p)
	}
	if in.changed.Store(true); t.Err == nil {
		in.troubles.Delete(key)
	} else {
		p.Err = t.Err
		in.troubles.Set(key, t)
	}
	index(&p.inputs, in, t.Since, t.Err != nil)
	index(&in.stale, key, t.Since, t.Err != nil && key.subject == "")
	index(&in.harmful, key, t.Since, t.Err != nil && !key.harmless)
	return p
}

func index[K comparable](a *agenda.Agenda[K], key K, at time.Time, belongs bool) {
	if belongs {
		a.Set(key, at)
	} else {
		a.Delete(key)
	}
}

// pass tells the reader how a trouble of the inputs stands. The caller is a handler, and
// holds n.mu.
func (n *Node) pass(key troubleKey) {
	p := n.passing.At(key)
	if p == nil {
		return
	}
	if _, p.Since, _ = p.inputs.First(); p.inputs.Len() == 0 {
		p.Err = nil
		n.passing.Delete(key)
	}
	n.out.send(key, p.trouble, n.cause())
	p.isNew = false
}

// warn tells of a source's trouble ahead of the events. It runs on the goroutine
// that met the trouble, so that a slow stage in between cannot hide it.
func (in *Input) warn(key troubleKey, t trouble) {
	n := in.node
	n.mu.Lock()
	defer n.mu.Unlock()
	if in.state() != open || in.troubles.Has(key) {
		return
	}
	if isKnown, p := n.passing.Has(key), in.record(key, t); !isKnown {
		n.out.send(key, p.trouble, ahead)
	}
	in.enqueueLocked()
}

// takeTroubles takes in the part of the news that goes before the event, and leaves the recoveries.
// A trouble that has ended and begun again keeps its age until its recovery is taken in.
func (in *Input) takeTroubles(changes news) error {
	for key, t := range changes {
		delete(in.recovered, key)
		for _, h := range in.holds {
			delete(h.recoveries, key)
		}
		in.node.mu.Lock()
		if old, had := in.troubles.Get(key); had && t.Since.After(old.Since) {
			t.Since = old.Since
		} else if !t.isOver && (t.Err != nil || !had) {
			delete(changes, key)
		}
		if t.isOver {
			changes[key], t.isOver = trouble{}, false
		}
		if t.Err != nil && in.state() != stopped {
			in.record(key, t)
			in.node.pass(key)
		}
		in.node.mu.Unlock()
	}
	return in.tellListeners()
}

// Hold keeps back the recoveries of an input, for a stage that has yet to emit what follows
// from that input's earlier events. A recovery waits for the holds that were taken before it
// came, and for no later one. Only a handler may use a Hold.
type Hold struct {
	in         *Input
	holders    int
	recoveries news // those that came after this hold, and before the next
}

// HoldRecoveries returns a hold that the caller must release once. It is nil if the
// input has no trouble to recover from.
func (in *Input) HoldRecoveries() *Hold {
	in.node.mu.Lock()
	defer in.node.mu.Unlock()
	return in.holdLocked()
}

// Hold keeps the write that is being handled on its way, and the recoveries of its input, until release is called.
func (n *Node) Hold() (release func()) {
	write := older(n.progress.handling.Load(), newStamp())
	n.moveHold(0, write)
	n.mu.Lock()
	defer n.mu.Unlock()
	h := n.serving.Load().holdLocked()
	return sync.OnceFunc(func() {
		n.moveHold(write, 0)
		(&Input{node: n, serve: func() error { h.Release(); return nil }}).enqueue()
	})
}

func (in *Input) holdLocked() *Hold {
	if in == nil || in.troubles.Len() == 0 {
		return nil
	}
	if len(in.holds) == 0 || len(in.holds[len(in.holds)-1].recoveries) > 0 {
		in.holds = append(in.holds, &Hold{in: in, recoveries: make(news)})
	}
	h := in.holds[len(in.holds)-1]
	h.holders++
	return h
}

// Release passes on the recoveries that waited only for this hold. A nil hold has none.
func (h *Hold) Release() {
	if h == nil {
		return
	}
	if h.holders--; h.holders > 0 {
		return
	}
	in := h.in
	i := slices.Index(in.holds, h)
	in.holds = slices.Delete(in.holds, i, i+1)
	if err := in.queueBehind(in.holds[:i], h.recoveries); err != nil {
		in.node.Kill(err)
	}
}

// queueBehind takes the part of the news that goes after the event, and after the holds.
func (in *Input) queueBehind(holds []*Hold, recoveries news) error {
	n := in.node
	switch {
	case len(recoveries) == 0:
		return nil
	case len(holds) > 0:
		maps.Copy(holds[len(holds)-1].recoveries, recoveries)
		return nil
	case in.recovered == nil:
		in.recovered, n.recovering = recoveries, append(n.recovering, in)
	default:
		maps.Copy(in.recovered, recoveries)
	}
	if n.catchUp != nil {
		return nil // until it has caught up
	}
	return n.passRecoveries(func() error { return nil })
}

// passRecoveries takes in the recoveries that are due, lets the stage emit what follows from
// them, and then tells the reader.
func (n *Node) passRecoveries(emit func() error) error {
	if len(n.recovering) == 0 {
		return emit()
	}
	var keys []troubleKey
	inputs := n.recovering
	n.recovering = nil
	n.mu.Lock()
	for _, in := range inputs {
		for key, t := range in.recovered {
			if in.troubles.Has(key) {
				in.record(key, t) // one that has begun again gets its new age
				keys = append(keys, key)
			}
		}
		in.recovered = nil
	}
	n.mu.Unlock()
	for _, in := range inputs {
		if err := in.tellListeners(); err != nil {
			return err
		}
	}
	if err := emit(); err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, key := range keys {
		n.pass(key)
	}
	return nil
}

// forget ends the troubles of an input that is gone, and the hold on its end.
func (in *Input) forget() error {
	if in.release != nil {
		in.release()
	}
	recoveries := make(news)
	for key := range in.troubles.KeysUnder(&in.node.mu) {
		recoveries[key] = trouble{}
	}
	return in.queueBehind(nil, recoveries)
}
