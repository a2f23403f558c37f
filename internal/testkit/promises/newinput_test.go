package promises

import (
	"testing"
	"time"

	"github.com/cidrwatch/cidrwatch/egress"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// A key's new watcher starts from writes that are older than the exclusion, though they count as newer.
func TestAKeyThatStartsDoesNotHideAnExclusionOnItsWay(t *testing.T) {
	repeat(t, 8, func(t *testing.T, i int) error {
		allow, deny := watcher.NewValue(nothing), watcher.NewValue(nothing)
		keys := watcher.NewTable(map[string]set{"a": a})
		watch := [2]func() setWatcher{func() setWatcher { return watcher.Const(b) }, own(t, watcher.Share(watcher.Const(b))).Watch}[i%2]
		perKey := watcher.PerKey(keys.Watch(), func(string, set) (setWatcher, error) { return slow(watch(), 100*ms), nil })
		out := record(t, shape(slow(slow(deny.Watch(), 20*ms), 200*ms), allow.Watch(), slow(egress.Unite(perKey), 100*ms)))
		rest()
		deny.Set(x)
		allow.Set(x)
		sleep(ms)
		keys.Replace(map[string]set{"b": b})
		rest()
		return never(out, x, b)
	})
}

// The relay has been read, and is at rest, before the Switch follows the stage after it.
func TestARelayInsideANewInputHoldsNothingBack(t *testing.T) {
	repeat(t, 4, func(t *testing.T, _ int) error {
		list := watcher.NewValue(a)
		out := record(t, shape(nil, watcher.Switch(list.Watch(), func(s set) (setWatcher, error) {
			defer time.Sleep(ms)
			return lengthen(newRelay(watcher.Const(s), 0), 1), nil
		})))
		rest()
		list.Set(b)
		rest()
		return exactly(out, a, b)
	})
}
