package egress

import (
	"time"

	"github.com/cidrwatch/cidrwatch/watcher"
)

// scheduleTick is the least time between two passes over a schedule, so that
// many keys that are due at about the same time share one.
const scheduleTick = 50 * time.Millisecond

// schedule hands keys to a handler of a stage when they are due, on one timer.
type schedule struct {
	due   map[string]time.Time
	timer *watcher.Timer
	rings time.Time // zero while the timer is stopped
}

func newSchedule[T any](s *watcher.Stage[T], handle func(due []string) error) *schedule {
	sc := &schedule{due: make(map[string]time.Time)}
	sc.timer = s.Timer(func() error { return handle(sc.takeDue()) })
	return sc
}

// after makes key due after d, in place of any earlier setting.
func (sc *schedule) after(key string, d time.Duration) {
	at := time.Now().Add(d)
	sc.due[key] = at
	sc.ringBy(at)
}

func (sc *schedule) cancel(key string) { delete(sc.due, key) }

func (sc *schedule) ringBy(at time.Time) {
	if sc.rings.IsZero() || at.Add(scheduleTick).Before(sc.rings) {
		wait := max(time.Until(at), scheduleTick)
		sc.rings = time.Now().Add(wait)
		sc.timer.Reset(wait)
	}
}

func (sc *schedule) takeDue() (keys []string) {
	now := time.Now()
	sc.rings = time.Time{}
	for key, at := range sc.due {
		if at.After(now) {
			sc.ringBy(at)
		} else {
			keys = append(keys, key)
			delete(sc.due, key)
		}
	}
	return keys
}
