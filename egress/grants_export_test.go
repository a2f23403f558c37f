package egress

import (
	"sync/atomic"
	"time"

	"github.com/cidrwatch/cidrwatch/egress/internal/grants"
	"github.com/cidrwatch/cidrwatch/internal/ident"
	"github.com/cidrwatch/cidrwatch/internal/statefile"
)

// TestMachine is the clocks of a machine in a synctest bubble.
type TestMachine struct {
	offset, slept atomic.Int64
	stalled       atomic.Pointer[chan struct{}]
	boot          string
	booted        time.Time
}

// Reboot gives the machine a new boot. Until the first, it does not tell its uptime.
func (m *TestMachine) Reboot() { m.boot, m.booted = ident.New(), time.Now() }

func (m *TestMachine) SetClock(by time.Duration) { m.offset.Add(int64(by)) }

func (m *TestMachine) Sleep(d time.Duration) {
	m.slept.Add(int64(d))
	m.SetClock(d)
}

func (m *TestMachine) Now() time.Time { return time.Now().Round(0).Add(time.Duration(m.offset.Load())) }

func (m *TestMachine) NewGrants(cfg GrantsConfig) (*Grants, error) {
	return newGrants(cfg, grants.Clock{Wall: m.Now, Stamp: func() statefile.Stamp {
		if stalled := m.stalled.Load(); stalled != nil {
			<-*stalled
		}
		return statefile.Stamp{Wall: m.Now(), Boot: m.boot, Uptime: time.Since(m.booted) + time.Duration(m.slept.Load())}
	}})
}

// StallDisk keeps every write waiting, as one that hangs would.
func (m *TestMachine) StallDisk() (resume func()) {
	stalled := make(chan struct{})
	m.stalled.Store(&stalled)
	return func() { close(stalled) }
}
