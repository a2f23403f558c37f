package promises

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/egress"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// TestRandomGraphsUnderSourcesThatNeverRest goes round and round a few states of two sources,
// through nested joins with slow branches. Every event of every join must lie within one true
// state, or within the event before it. An address that all states want must get in meanwhile,
// and one that none wants any more must go.
func TestRandomGraphsUnderSourcesThatNeverRest(t *testing.T) {
	repeat(t, *graphs, func(t *testing.T, i int) error {
		g := &restless{t: t, random: rand.New(rand.NewPCG(uint64(*firstSeed+i), 1))}
		g.run()
		g.mu.Lock()
		defer g.mu.Unlock()
		return errors.Annotatef(g.failure, "seed %d", *firstSeed+i)
	})
}

// world is what the two sources hold: three lists each.
type world [2][3]bits

// pure is a node whose true state depends on the world alone.
type pure struct {
	text  string
	value func(world) bits
	w     setWatcher
}

type restless struct {
	t       *testing.T
	random  *rand.Rand
	sources [2]*watcher.Value[[3]bits]
	watch   [2]func() watcher.Watcher[[3]bits]
	thaw    atomic.Int64 // until when the host's code stands still, as in a process that is paused

	lateStarts bool // a watcher may be replaced before its first event for as long as the writes last

	mu      sync.Mutex
	worlds  []world // those that have been
	failure error
}

func (g *restless) run() {
	for i := range g.sources {
		g.sources[i] = watcher.NewValue([3]bits{})
		if g.watch[i] = g.sources[i].Watch; g.random.IntN(2) == 0 {
			g.watch[i] = own(g.t, watcher.Share(g.sources[i].Watch())).Watch
		}
	}
	g.worlds = []world{{}}
	root := g.join(2 + g.random.IntN(2))
	out := record(g.t, root.w)
	every := g.delay() + time.Millisecond

	for phase := range 2 {
		states := g.script()
		always, ever := addresses, bits(0)
		for _, w := range states {
			always, ever = always&root.value(w), ever|root.value(w)
		}
		var admitted bits
		for n, start := 0, time.Now(); time.Since(start) < 4*time.Second; n++ {
			g.write(states[n%len(states)])
			if time.Sleep(every); time.Since(start) > 2*time.Second {
				admitted |= bitsOf(out.last())
			}
		}
		if phase == 0 && !g.lateStarts {
			g.require(always&^admitted == 0, "%s starves %v", root.text, always&^admitted)
			g.require(bitsOf(out.last())&^ever == 0, "%s keeps %v", root.text, bitsOf(out.last())&^ever)
		}
		// The next phase starts with all of the host's code stopped for longer than any timer of the engine.
		g.thaw.Store(time.Now().Add(time.Duration(1-phase) * 3 * time.Second).UnixNano())
	}
	sleep(time.Minute)
	want := root.value(g.worlds[len(g.worlds)-1])
	g.require(bitsOf(out.last()) == want, "%s rests at %v, want %v", root.text, bitsOf(out.last()), want)
}

// script returns a cycle of worlds, in which each differs from the last in one source. A list is often
// equal to the first of its source, or is all that the first lacks.
func (g *restless) script() []world {
	var states [2][2][3]bits
	for source := range states {
		kinds := [3]int{0, g.random.IntN(3), g.random.IntN(3)}
		for version := range states[source] {
			first := bits(g.random.Uint32()) & ordinary
			for list, kind := range kinds {
				states[source][version][list] = [3]bits{first, ordinary &^ first, bits(g.random.Uint32()) & ordinary}[kind]
			}
		}
	}
	p, q := states[0], states[1]
	if g.random.IntN(2) == 0 {
		return []world{{p[0], q[0]}, {p[1], q[0]}}
	}
	return []world{{p[0], q[0]}, {p[1], q[0]}, {p[1], q[1]}, {p[1], q[0]}}
}

func (g *restless) write(next world) {
	for i, source := range g.sources {
		g.mu.Lock()
		w := g.worlds[len(g.worlds)-1]
		changed := w[i] != next[i]
		w[i] = next[i]
		g.worlds = append(slices.DeleteFunc(g.worlds, func(old world) bool { return old == w }), w)
		if g.mu.Unlock(); changed {
			source.Set(next[i])
		}
	}
}

func (g *restless) require(ok bool, format string, args ...any) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !ok && g.failure == nil {
		g.failure = fmt.Errorf(format, args...)
	}
}

func (g *restless) delay() time.Duration {
	return time.Duration(1+g.random.IntN(70))*time.Millisecond + time.Duration(g.random.IntN(1000))
}

func (g *restless) work(d time.Duration) {
	time.Sleep(d + max(0, time.Until(time.Unix(0, g.thaw.Load()))))
}

func (g *restless) grow(depth int) pure {
	if depth == 0 || g.random.IntN(5) == 0 {
		source, list := g.random.IntN(3)/2, g.random.IntN(3)
		return g.branch(pure{
			fmt.Sprint(source, ".", list), func(w world) bits { return w[source][list] },
			pick(g.watch[source](), func(lists [3]bits) set { return lists[list].set() }),
		})
	}
	return g.branch(g.join(depth))
}

// branch may put something slow after a node, or a stage that replaces an input at each event.
func (g *restless) branch(n pure) pure {
	switch d := g.delay(); g.random.IntN(8) {
	case 0, 1:
		n.text, n.w = fmt.Sprintf("slow%v(%s)", d, n.text), pick(n.w, func(s set) set { g.work(d); return s })
	case 2:
		n.text, n.w = fmt.Sprintf("relay%v(%s)", d, n.text), newPacedRelay(n.w, func(set) bool { g.work(d); return true }, func() {})
	case 3:
		n.text, n.w = fmt.Sprintf("limit%v(%s)", d, n.text), newPacedRelay(n.w, func(set) bool { return true }, func() { g.work(d) })
	case 4:
		start := g.starter(d)
		n.text, n.w = fmt.Sprintf("switch%v(%s)", d, n.text), watcher.Switch(n.w, func(s set) (setWatcher, error) { return start(s), nil })
	case 5:
		start, rows := g.starter(d/8), rowsOf(n.w, set.Equal, func(s set) set { return s })
		n.text, n.w = fmt.Sprintf("keys%v(%s)", d/8, n.text), egress.Unite(watcher.PerKey(rows, func(_ string, s set) (setWatcher, error) { return start(s), nil }))
	}
	return n
}

// starter returns a function that makes a watcher of a set, and takes d over that or else over its first event.
func (g *restless) starter(d time.Duration) func(set) setWatcher {
	if g.random.IntN(2) == 0 {
		return func(s set) setWatcher { g.work(d); return watcher.Const(s) }
	}
	g.lateStarts = true
	return func(s set) setWatcher { return slow(watcher.Const(s), d) }
}

func (g *restless) join(depth int) (n pure) {
	p, q := g.grow(depth-1), g.grow(depth-1)
	both := func(w world) bits { return p.value(w) & q.value(w) }
	switch g.random.IntN(6) {
	case 0, 1:
		n = pure{"less", func(w world) bits { return p.value(w) &^ q.value(w) }, shape(q.w, p.w)}
	case 2, 3:
		n = pure{"union", func(w world) bits { return p.value(w) | q.value(w) }, shape(nil, p.w, q.w)}
	case 4:
		n = pure{"fleet", both, must(egress.New(egress.Config{
			Units:    rowsOf(p.w, egress.Unit.Equal, func(s set) egress.Unit { return egress.Unit{Machine: s.String()} }),
			Machines: rowsOf(q.w, egress.Machine.Equal, func(s set) egress.Machine { return egress.Machine{Addresses: addrs(s)} }),
		}))}
	default:
		rows := func(w setWatcher) watcher.Watcher[watcher.Delta[string, set]] {
			return rowsOf(w, set.Equal, func(s set) set { return s })
		}
		n = pure{"rows", both, egress.Unite(watcher.JoinRows(rows(p.w), rows(q.w),
			func(key string, _ set) string { return key }, func(_ string, s, _ set) (set, error) { return s, nil }))}
	}
	n.text += "(" + p.text + ", " + q.text + ")"

	var last bits
	text, value := n.text, n.value
	n.w = pick(n.w, func(s set) set {
		event := bitsOf(s)
		g.mu.Lock()
		was := slices.ContainsFunc(g.worlds, func(w world) bool { return event&^value(w) == 0 })
		g.mu.Unlock()
		g.require(was || event&^last == 0, "%s goes from %v to %v, which is within no state that was", text, last, event)
		last = event
		return s
	})
	return n
}
