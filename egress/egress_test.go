package egress_test

import (
	"fmt"
	"net/netip"
	"testing"
	"testing/synctest"

	"github.com/juju/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gopkg.in/tomb.v2"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/egress"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
	"github.com/cidrwatch/cidrwatch/watcher/watchertest"
)

// fleet is the inputs of New. At zero, none is ready.
type fleet struct {
	units     watcher.Table[string, egress.Unit]
	machines  watcher.Table[string, egress.Machine]
	high, low watcher.Value[setutil.Set]
}

func (f *fleet) watch(t *testing.T) *egress.Watcher {
	t.Helper()
	w, err := egress.New(egress.Config{Units: f.units.Watch(), Machines: f.machines.Watch(), Overrides: []sets{f.high.Watch(), f.low.Watch()}})
	return started(t, w, err)
}

func (f *fleet) steps() []func() {
	return []func(){
		func() { f.units.Replace(nil) },
		func() { f.machines.Replace(nil) },
		func() { f.high.Set(setutil.Set{}) },
		func() { f.low.Set(setutil.Set{}) },
	}
}

// startEmpty returns an empty fleet, and its watcher after the first event.
func startEmpty(t *testing.T) (*fleet, *egress.Watcher) {
	t.Helper()
	f := new(fleet)
	for _, step := range f.steps() {
		step()
	}
	w := f.watch(t)
	emits(t, w)
	return f, w
}

// nth is state n of the conformance suite.
func nth(n int) string { return fmt.Sprintf("198.51.100.%d", n) }

func nthSet(n int) setutil.Set { return setutil.MustParse(nth(n)) }

func TestNewConforms(t *testing.T) {
	watchertest.Conform(t, watchertest.Suite[setutil.Set, setutil.Set]{Late: true, Want: nthSet, Start: func(t *testing.T) watchertest.Fixture[setutil.Set] {
		f := new(fleet)
		f.units.Replace(map[string]egress.Unit{"web/0": on("m0")})
		f.high.Set(setutil.Set{})
		f.low.Set(setutil.Set{})
		return watchertest.Fixture[setutil.Set]{
			Watcher: f.watch(t),
			Set:     func(n int) { f.machines.Replace(map[string]egress.Machine{"m0": host(nth(n))}) },
			Fail:    f.low.Fail,
		}
	}})
}

func TestNoEventBeforeEveryInputHasHadItsFirst(t *testing.T) {
	for late, name := range []string{"units", "machines", "overrides[0]", "overrides[1]"} {
		for _, arrives := range []bool{false, true} {
			bubble(t, fmt.Sprint(name, " arrives: ", arrives), func(t *testing.T) {
				f := new(fleet)
				w := f.watch(t)
				for i, step := range f.steps() {
					if i != late {
						step()
					}
				}
				silent(t, w)
				assert.Equal(t, "waiting for "+name, w.Explain(addrs(a)[0]).Detail)
				if arrives {
					f.steps()[late]()
					emits(t, w)
				}
				assert.Equal(t, tomb.ErrStillAlive, w.Err())
				assert.NoError(t, w.Stop())
				assert.NoError(t, w.Err())
			})
		}
	}
}

func TestJoin(t *testing.T) {
	bubble(t, "an address stays until its last unit leaves", func(t *testing.T) {
		f, w := startEmpty(t)
		f.machines.Set("m0", host(a, a, "2001:db8::1"))
		silent(t, w) // a machine with no unit gives nothing
		f.units.Replace(map[string]egress.Unit{"u0": on("m0"), "u1": on("m0"), "u2": at("::ffff:" + a)})
		emits(t, w, a, "2001:db8::1")
		f.units.Delete("u0")
		silent(t, w)
		f.units.Delete("u1")
		emits(t, w, a)
		f.units.Delete("u2")
		emits(t, w)
	})
	bubble(t, "a unit is followed through its life", func(t *testing.T) {
		f, w := startEmpty(t)
		f.units.Set("u0", egress.Unit{})
		silent(t, w)
		f.units.Set("u0", on("m0")) // before its machine
		silent(t, w)
		f.machines.Replace(map[string]egress.Machine{"m0": host(a), "m1": host(b)})
		emits(t, w, a)
		f.units.Set("u0", egress.Unit{Machine: "m0", Addresses: addrs(c)})
		emits(t, w, c)
		f.units.Set("u0", on("m1"))
		emits(t, w, b)
		f.machines.Set("m0", host(c))
		silent(t, w)
		f.machines.Delete("m1")
		emits(t, w)
		f.machines.Set("m1", host(a))
		emits(t, w, a)
	})
	bubble(t, "a move between known machines is one event", func(t *testing.T) {
		f, w := startEmpty(t)
		f.machines.Replace(map[string]egress.Machine{"m0": host(a), "m1": host(b)})
		synctest.Wait()
		for i := range 200 {
			f.units.Set("u0", on(fmt.Sprint("m", i%2)))
			require.Equal(t, []string{[]string{a, b}[i%2] + "/32"}, watchertest.Next(t, w).Strings())
		}
	})
	bubble(t, "neighbours merge, and split again", func(t *testing.T) {
		f, w := startEmpty(t)
		f.units.Replace(map[string]egress.Unit{"u0": at("192.0.2.8", "192.0.2.11"), "u1": at("192.0.2.9"), "u2": at("192.0.2.10")})
		emits(t, w, "192.0.2.8/30")
		f.units.Delete("u2")
		emits(t, w, "192.0.2.8/31", "192.0.2.11")
	})
	bubble(t, "the same addresses in another order are no event", func(t *testing.T) {
		f, w := startEmpty(t)
		f.units.Replace(map[string]egress.Unit{"u0": at(a, b), "u1": at(c)})
		emits(t, w, a, b, c)
		f.units.Replace(map[string]egress.Unit{"u0": at(c), "u2": at(b, a)})
		silent(t, w)
	})
	bubble(t, "a change that is undone unread is no event", func(t *testing.T) {
		f, w := startEmpty(t)
		f.units.Set("u0", at(a))
		emits(t, w, a)
		f.units.Set("u0", at(b))
		synctest.Wait()
		f.units.Set("u0", at(a))
		silent(t, w)
	})
}

func TestOverrides(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, w := startEmpty(t)
		f.low.Set(setutil.MustParse("203.0.113.0/24"))
		f.units.Set("u0", on("m0"))
		silent(t, w) // no unit has an address
		f.machines.Set("m0", host(a))
		emits(t, w, "203.0.113.0/24")
		f.high.Set(setutil.MustParse("198.51.100.0/24"))
		emits(t, w, "198.51.100.0/24")
		f.low.Set(setutil.Set{})
		f.machines.Set("m0", host(b))
		silent(t, w)
		f.machines.Set("m0", host())
		emits(t, w)
		f.high.Set(setutil.Set{})
		silent(t, w)
		f.machines.Set("m0", host(c))
		emits(t, w, c)
	})
}

func TestAnUnusableAddressIsSkippedAndReported(t *testing.T) {
	for cause, bad := range map[string]netip.Addr{
		"a zero address":            {},
		"0.0.0.0: the address is u": netip.IPv4Unspecified(),
		":: the address is u":       netip.IPv6Unspecified(),
		"::ffff:0.0.0.0":            netip.MustParseAddr("::ffff:0.0.0.0"),
		"fe80::1%eth0: an address":  netip.MustParseAddr("fe80::1%eth0"),
	} {
		bubble(t, cause, func(t *testing.T) {
			f, w := startEmpty(t)
			f.low.Set(setutil.MustParse("203.0.113.0/24"))
			f.units.Set("u0", egress.Unit{Addresses: []netip.Addr{bad}})
			silent(t, w) // it does not bring the override into force
			assert.Regexp(t, "^egress: unit u0: skipped .*"+cause, troubles(w))

			f.low.Set(setutil.Set{})
			f.units.Replace(map[string]egress.Unit{"u1": on("m0")})
			f.machines.Set("m0", egress.Machine{Addresses: append(addrs(a), bad)})
			emits(t, w, a)
			assert.Regexp(t, "^egress: machine m0: skipped .*"+cause, troubles(w))
			f.machines.Set("m0", host(a))
			assert.Empty(t, troubles(w))
		})
	}
}

func TestNewOwnsItsInputs(t *testing.T) {
	bubble(t, "a failure names its input", func(t *testing.T) {
		f, w := startEmpty(t)
		f.machines.Fail(errBoom)
		assert.EqualError(t, watchertest.Fails(t, w, errBoom), "machines: boom")
	})
	bubble(t, "a nil input is refused, and the others are stopped", func(t *testing.T) {
		for _, cfg := range []egress.Config{
			{Overrides: []sets{watcher.Const(setutil.Set{})}},
			{Units: new(fleet).units.Watch(), Overrides: []sets{watcher.Const(setutil.Set{}), nil}},
		} {
			_, err := egress.New(cfg)
			assert.ErrorIs(t, err, errors.NotValid)
			assert.Equal(t, catacomb.Stopped, catacomb.Inspect(cfg.Overrides[0]).State)
		}
	})
}
