package egress_test

import (
	"math/big"
	"testing"
	"time"

	"github.com/juju/errors"
	"github.com/stretchr/testify/assert"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/egress"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
	"github.com/cidrwatch/cidrwatch/watcher/watchertest"
)

// list is a source that the test drives through its stage.
type list struct {
	sets
	stage *watcher.Stage[setutil.Set]
}

func newList(entries ...string) *list {
	l := new(list)
	l.sets = watcher.New("list", func(s *watcher.Stage[setutil.Set]) error {
		l.stage = s
		return nil
	})
	l.set(entries...)
	return l
}

func (l *list) set(entries ...string)   { l.stage.Emit(setutil.MustParse(entries...)) }
func (l *list) Unwrap() catacomb.Worker { return l.sets }

func shape(t *testing.T, cfg egress.ShapeConfig, inputs ...sets) *egress.Watcher {
	t.Helper()
	cfg.Inputs = inputs
	w, err := egress.Shape(cfg)
	return started(t, w, err)
}

func TestShapeConforms(t *testing.T) {
	watchertest.Conform(t, watchertest.Suite[setutil.Set, setutil.Set]{Late: true, Want: nthSet, Start: func(t *testing.T) watchertest.Fixture[setutil.Set] {
		var v watcher.Value[setutil.Set]
		cfg := egress.ShapeConfig{
			Linger:  time.Second,
			Exclude: newList(a),
			Bounds:  new(setutil.MustParse("192.0.0.0/4")),
			Quota:   setutil.Quota{MaxPrefixes: 20},
		}
		return watchertest.Fixture[setutil.Set]{Watcher: shape(t, cfg, v.Watch(), newList(a)), Set: func(n int) { v.Set(nthSet(n)) }, Fail: v.Fail}
	}})
}

func TestUniteAndLinger(t *testing.T) {
	bubble(t, "lists are united", func(t *testing.T) {
		low := newList("192.0.2.0/25")
		w := shape(t, egress.ShapeConfig{}, low, newList("192.0.2.128/25", a), newList("2001:db8::/48"))
		emits(t, w, "192.0.2.0/24", "2001:db8::/48")
		low.set()
		emits(t, w, a, "192.0.2.128/25", "2001:db8::/48")
	})
	bubble(t, "each departure has its own grace", func(t *testing.T) {
		in := newList(a, b)
		w := shape(t, egress.ShapeConfig{Linger: time.Minute}, in)
		emits(t, w, a, b)
		in.set(b, c)
		emits(t, w, a, b, c)
		advance(30 * time.Second)
		in.set(c)
		advance(30*time.Second - 1)
		silent(t, w)
		advance(1)
		emits(t, w, b, c)
		advance(30 * time.Second)
		emits(t, w, c)
	})
	bubble(t, "an address that returns stays", func(t *testing.T) {
		in := newList(a)
		w := shape(t, egress.ShapeConfig{Linger: time.Minute}, in)
		emits(t, w, a)
		in.set()
		advance(59 * time.Second)
		in.set(a)
		advance(time.Hour)
		silent(t, w)
	})
	bubble(t, "what was refused does not linger", func(t *testing.T) {
		in, exclude := newList(a, b), newList(b)
		w := shape(t, egress.ShapeConfig{Linger: time.Hour, Exclude: exclude, MaxIPv4Addrs: big.NewInt(5)}, in)
		emits(t, w, a)
		in.set("192.0.0.0/2") // a slip, over the limit
		silent(t, w)
		in.set(a, c)
		emits(t, w, a, c)
		exclude.set()
		silent(t, w)
	})
	bubble(t, "what was never admitted does not linger into the first event", func(t *testing.T) {
		var late watcher.Value[setutil.Set]
		in := newList(a)
		w := shape(t, egress.ShapeConfig{Linger: time.Minute}, in, late.Watch())
		silent(t, w)
		in.set(b)
		silent(t, w)
		late.Set(setutil.Set{})
		emits(t, w, b)
	})
}

func TestExclude(t *testing.T) {
	bubble(t, "it acts at once, on what lingers too", func(t *testing.T) {
		in, exclude := newList("192.0.2.8/30", a), newList("192.0.2.10")
		w := shape(t, egress.ShapeConfig{Linger: time.Hour, Exclude: exclude}, in)
		emits(t, w, a, "192.0.2.8/31", "192.0.2.11")
		in.set("192.0.2.8/30")
		silent(t, w)
		exclude.set(a)
		emits(t, w, "192.0.2.8/30")
	})
	bubble(t, "while it is stale, only removals pass", func(t *testing.T) {
		in, exclude := newList(a), newList()
		w := shape(t, egress.ShapeConfig{Exclude: exclude}, in)
		emits(t, w, a)
		exclude.stage.SetTrouble("", errBoom)
		silent(t, w)
		in.set(b, c)
		emits(t, w)

		exclude.set(b)
		exclude.stage.SetTrouble("", nil)
		assert.Equal(t, []string{c + "/32"}, watchertest.Next(t, w).Strings())
	})
	bubble(t, "one bad row counts as stale, and harmless trouble does not", func(t *testing.T) {
		exclude := newList()
		exclude.stage.SetTrouble("cache", errors.WithType(errBoom, watcher.ErrHarmless))
		exclude.stage.SetTrouble("row", errBoom)
		w := shape(t, egress.ShapeConfig{Exclude: exclude}, newList(a))
		silent(t, w)
		exclude.stage.SetTrouble("row", nil)
		emits(t, w, a)
	})
	bubble(t, "stale from the start, it is not ready", func(t *testing.T) {
		exclude := newList()
		exclude.stage.SetTrouble("", errBoom)
		w := shape(t, egress.ShapeConfig{Exclude: exclude}, newList(a))
		silent(t, w)
		exclude.stage.SetTrouble("", nil)
		emits(t, w, a)
	})
}

func TestBoundsAndLimits(t *testing.T) {
	bubble(t, "what is outside the bounds is left out and reported", func(t *testing.T) {
		in := newList(a, "2001:db8::1", "198.51.100.1")
		w := shape(t, egress.ShapeConfig{Bounds: new(setutil.MustParse("192.0.2.0/24"))}, in)
		emits(t, w, a)
		assert.Equal(t, "shape: bounds: left out 198.51.100.1/32 and 1 more CIDRs, which are outside the bounds", troubles(w))
		in.set("0.0.0.0/0")
		emits(t, w, "192.0.2.0/24")
		in.set(b)
		emits(t, w, b)
		assert.Empty(t, troubles(w))
	})
	bubble(t, "empty bounds admit nobody", func(t *testing.T) {
		emits(t, shape(t, egress.ShapeConfig{Bounds: new(setutil.Set)}, newList(a)))
	})
	bubble(t, "over a limit it adds nothing, and still revokes", func(t *testing.T) {
		in := newList(a, b, c)
		w := shape(t, egress.ShapeConfig{MaxIPv4Addrs: big.NewInt(2)}, in)
		silent(t, w) // there is no good set yet
		in.set(a, b, "2001:db8::/32")
		emits(t, w, a, b, "2001:db8::/32")
		in.set(b, "10.0.0.0/8")
		emits(t, w, b)
		assert.Equal(t, "shape: 16777217 IPv4 addresses are over the limit of 2", troubles(w))
		assert.ErrorIs(t, catacomb.Inspect(w).AllTroubles()[0].Err, errors.QuotaLimitExceeded)
		in.set(b, c)
		emits(t, w, b, c)
		assert.Empty(t, troubles(w))
	})
}

func TestQuota(t *testing.T) {
	quota := setutil.Quota{MaxPrefixes: 2, MaxExtra: big.NewInt(20)}
	bubble(t, "it widens as little as it can", func(t *testing.T) {
		emits(t, shape(t, egress.ShapeConfig{Quota: quota}, newList("192.0.2.1", "192.0.2.2", "192.0.2.200")), "192.0.2.0/30", "192.0.2.200")
	})
	bubble(t, "never into the exclusions or out of the bounds", func(t *testing.T) {
		in := []string{"192.0.2.1", "192.0.2.4", "192.0.2.8", "192.0.2.11"}
		three := setutil.Quota{MaxPrefixes: 3, MaxExtra: big.NewInt(20)}
		emits(t, shape(t, egress.ShapeConfig{Quota: three}, newList(in...)), "192.0.2.1", "192.0.2.4", "192.0.2.8/30")
		for _, cfg := range []egress.ShapeConfig{
			{Quota: three, Exclude: newList("192.0.2.9")},
			{Quota: three, Bounds: new(setutil.MustParse("192.0.2.0-192.0.2.8", "192.0.2.11"))},
		} {
			emits(t, shape(t, cfg, newList(in...)), "192.0.2.0/29", "192.0.2.8", "192.0.2.11")
		}
	})
	bubble(t, "past its cap it adds nothing, and still revokes", func(t *testing.T) {
		in := newList("192.0.2.1", "192.0.2.2", "192.0.2.200")
		w := shape(t, egress.ShapeConfig{Quota: quota}, in)
		emits(t, w, "192.0.2.0/30", "192.0.2.200")
		in.set("192.0.2.1", "198.51.100.1", "203.0.113.1")
		emits(t, w, "192.0.2.1")
		assert.ErrorAs(t, catacomb.Inspect(w).AllTroubles()[0].Err, new(*setutil.QuotaError))
	})
}

func TestShapeRefusesABadConfig(t *testing.T) {
	for name, cfg := range map[string]egress.ShapeConfig{
		"negative Linger":        {Linger: -1},
		"negative Quota":         {Quota: setutil.Quota{MaxPrefixes: -1}},
		"negative address limit": {MaxIPv6Addrs: big.NewInt(-1)},
		"nil input":              {Inputs: []sets{nil}},
	} {
		bubble(t, name, func(t *testing.T) {
			cfg.Inputs, cfg.Exclude = append(cfg.Inputs, newList(a)), newList()
			_, err := egress.Shape(cfg)
			assert.ErrorIs(t, err, errors.NotValid)
			assert.ErrorContains(t, err, name)
			assert.Equal(t, catacomb.Stopped, catacomb.Inspect(cfg.Exclude).State)
		})
	}
}
