package egress_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cidrwatch/cidrwatch/egress"
	"github.com/cidrwatch/cidrwatch/setutil"
)

// dice draws from so few names and addresses that they often collide and merge.
type dice struct{ *rand.Rand }

func (d dice) unit() string    { return fmt.Sprint("web/", d.IntN(6)) }
func (d dice) machine() string { return fmt.Sprint("m", d.IntN(4)) }

func (d dice) address() string {
	if d.IntN(4) == 0 {
		return fmt.Sprintf("2001:db8::%x", d.IntN(4))
	}
	return fmt.Sprint("192.0.2.", d.IntN(8))
}

func (d dice) addresses() (all []netip.Addr) {
	for range d.IntN(3) {
		all = append(all, netip.MustParseAddr(d.address()))
	}
	return all
}

func (d dice) override() []string {
	if d.IntN(3) > 0 {
		return nil
	}
	return []string{fmt.Sprintf("10.%d.0.0/16", d.IntN(3))}
}

// expected is the rule of package egress, written as plainly as it can be.
func expected(addresses []netip.Addr, overrides [2][]string) string {
	var entries []string
	for _, addr := range addresses {
		entries = append(entries, addr.String())
	}
	for _, override := range overrides {
		if len(entries) > 0 && len(override) > 0 {
			return setutil.MustParse(override...).String()
		}
	}
	return setutil.MustParse(entries...).String()
}

// eachSeed plays random steps on a watcher while a consumer stalls at random. It
// compares the consumer with the model whenever the inputs go quiet, and stops
// the watcher at a random moment.
func eachSeed(t *testing.T, quiet time.Duration, build func(*testing.T, dice) (w *egress.Watcher, step func(), want func() string)) {
	comparisons := 0
	for seed := uint64(0); seed < 300 && !t.Failed(); seed++ {
		synctest.Test(t, func(t *testing.T) {
			d := dice{rand.New(rand.NewPCG(seed, 1))}
			w, step, want := build(t, d)
			reader := consume(t, w, seed)
			for i := range d.IntN(150) {
				switch d.IntN(12) {
				case 0:
					advance(quiet + 2*longestStall)
					require.Equal(t, want(), reader.holds(), "seed %d, step %d", seed, i)
					comparisons++
				case 1:
					synctest.Wait()
				default:
					step()
				}
			}
			require.NoError(t, w.Stop(), "seed %d", seed)
			<-reader.done
		})
	}
	require.Greater(t, comparisons, 1000)
}

func TestNewAgainstAModel(t *testing.T) {
	eachSeed(t, 0, func(t *testing.T, d dice) (*egress.Watcher, func(), func() string) {
		var (
			f         = new(fleet)
			units     = make(map[string]egress.Unit)
			machines  = make(map[string]egress.Machine)
			overrides [2][]string
		)
		w := f.watch(t)
		for _, ready := range f.steps() {
			ready()
		}
		step := func() {
			switch unit, machine := d.unit(), d.machine(); d.IntN(10) {
			case 0, 1, 2:
				units[unit] = on(machine)
				f.units.Set(unit, units[unit])
			case 3:
				units[unit] = egress.Unit{Machine: machine, Addresses: d.addresses()}
				delete(units, d.unit())
				f.units.Replace(units)
			case 4:
				delete(units, unit)
				f.units.Delete(unit)
			case 5, 6:
				machines[machine] = egress.Machine{Addresses: d.addresses()}
				f.machines.Set(machine, machines[machine])
			case 7:
				delete(machines, machine)
				f.machines.Delete(machine)
			case 8:
				overrides[0] = d.override()
				f.high.Set(setutil.MustParse(overrides[0]...))
			default:
				overrides[1] = d.override()
				f.low.Set(setutil.MustParse(overrides[1]...))
			}
		}
		return w, step, func() string {
			var all []netip.Addr
			for _, unit := range units {
				if all = append(all, unit.Addresses...); len(unit.Addresses) == 0 {
					all = append(all, machines[unit.Machine].Addresses...)
				}
			}
			return expected(all, overrides)
		}
	})
}

func TestNewFromBackendAgainstAModel(t *testing.T) {
	eachSeed(t, 31*time.Second, func(t *testing.T, d dice) (*egress.Watcher, func(), func() string) {
		type row struct{ machine, address string }
		var (
			m         = newModel()
			units     = map[string]row{u0: {"m0", a}, u1: {"m1", b}}
			exists    = map[string]bool{"m0": true, "m1": true}
			entered   = make(map[string]bool)
			overrides [2][]string
		)
		step := func() {
			switch unit, machine := d.unit(), d.machine(); d.IntN(12) {
			case 0, 1, 2:
				entered[unit] = true
				m.Enter(unit)
			case 3:
				delete(entered, unit)
				m.Leave(unit)
			case 4, 5, 6, 7: // only the machine that it was on tells, if any
				old, next := units[unit], row{machine, d.address()}
				next = []row{next, next, next, {machine, ""}, {}}[d.IntN(5)]
				units[unit], exists[next.machine] = next, next.machine != ""
				m.SetUnit(unit, next.machine, next.address)
				m.NotifyMachine(old.machine)
			case 8:
				m.RemoveUnit(unit)
				m.NotifyMachine(units[unit].machine)
				delete(units, unit)
			case 9:
				delete(exists, machine)
				m.RemoveMachine(machine)
			case 10:
				overrides[0] = d.override()
				m.SetRelationEgress(overrides[0]...)
			default:
				overrides[1] = d.override()
				m.SetModelEgress(overrides[1]...)
			}
		}
		return m.watch(t), step, func() string {
			var all []netip.Addr
			inUse := make(map[string]bool)
			for name := range entered {
				if unit := units[name]; exists[unit.machine] {
					if inUse[unit.machine] = true; unit.address != "" {
						all = append(all, addrs(unit.address)...)
					}
				}
			}
			require.Equal(t, len(inUse), m.watched(), "one watcher for each machine in use")
			return expected(all, overrides)
		}
	})
}
