package blocklist_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/cidrwatch/cidrwatch/blocklist"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// hostBits is a set of the model: a bit for each of a few hosts, and one for a surge.
type hostBits uint16

const surgeBit hostBits = 1 << 15

func (bits hostBits) set() (set setutil.Set) {
	for i := range 15 {
		if bits&(1<<i) != 0 {
			set = set.Union(abusers(i, 1))
		}
	}
	if bits&surgeBit != 0 {
		set = set.Union(setutil.MustParse("10.0.0.0/8"))
	}
	return set
}

// modelSource is a source, and what the model says is in force of it.
type modelSource struct {
	name          string
	says, inForce hostBits
	down, heard   bool
	stage         *watcher.Stage[setutil.Set]
}

func (m *modelSource) watch() watcher.Watcher[setutil.Set] {
	return watcher.New(m.name, func(s *watcher.Stage[setutil.Set]) error {
		if m.stage, m.heard = s, !m.down; m.down {
			s.SetTrouble("", errListDown)
		} else {
			s.Emit(m.says.set())
		}
		return nil
	})
}

// settle applies the documented rules, and reports whether a change waits for approval.
func (m *modelSource) settle() (held bool) {
	surges := m.name != "never" && m.says&^m.inForce&surgeBit != 0
	emptied := m.name != "bans" && m.says == 0 && m.inForce != 0
	switch {
	case !m.heard:
		return false
	case surges && m.name == "bans" && !m.down:
		m.inForce &= m.says
	case surges:
	case emptied || m.down:
		m.inForce |= m.says
	default:
		m.inForce = m.says
	}
	return surges || emptied
}

func TestBlockerAgreesWithAModelUnderFaultsAndRestarts(t *testing.T) {
	for seed := range uint64(5) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { runBlockModel(t, rand.New(rand.NewPCG(seed, 1))) })
		})
	}
}

func runBlockModel(t *testing.T, random *rand.Rand) {
	a, b, bans, never := &modelSource{name: "a", says: 1}, &modelSource{name: "b", says: 2}, &modelSource{name: "bans"}, &modelSource{name: "never", says: 4}
	sources, dir := []*modelSource{a, b, bans, never}, t.TempDir()
	restart := func() *blockedSite {
		return startBlocker(t, blocklist.Config{Lists: blockLists{"a": a.watch(), "b": b.watch()}, Bans: bans.watch(), Never: never.watch(), StateDir: dir})
	}
	site, held := restart(), make(map[string]bool)
	check := func(action string) {
		for _, m := range sources {
			held[m.name] = m.settle()
		}
		want := ((a.inForce | b.inForce | bans.inForce) &^ never.inForce).set().String()
		for _, event := range site.events() {
			require.Equal(t, want, event.String(), action)
		}
		require.Equal(t, want, site.last, action)
		for name := range held {
			require.Equal(t, held[name], site.Pending()[name].ID != "", "%s, and the hold of %s", action, name)
		}
	}
	check("the start")

	for step := range 150 {
		m, action := sources[random.IntN(len(sources))], ""
		say := func(bits hostBits) {
			m.says, m.heard = bits, true
			m.stage.Emit(bits.set())
		}
		switch some := hostBits(random.Uint32()&random.Uint32()) &^ surgeBit; random.IntN(10) {
		case 0:
			action = "empties"
			say(0)
		case 1:
			action = "surges"
			say(some | surgeBit)
		case 2:
			action, m.down = "goes down", true
			m.stage.SetTrouble("", errListDown)
		case 3, 4:
			say(some)
			check(fmt.Sprint("step ", step, ": ", m.name, " answers"))
			action, m.down = "recovers", false
			m.stage.SetTrouble("", nil)
		case 5:
			if action = "is approved"; held[m.name] {
				require.NoError(t, site.Approve(site.Pending()[m.name].ID))
				m.inForce = m.says
			}
		case 6:
			action = "changes during a restart"
			site.stop(t)
			m.says = some
			site = restart()
		default:
			action = "changes"
			say(some)
		}
		check(fmt.Sprint("step ", step, ": ", m.name, " ", action))
	}
}
