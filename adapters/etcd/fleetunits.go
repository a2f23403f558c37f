package etcd

import (
	"context"
	"slices"

	"github.com/cidrwatch/cidrwatch/egress"
	"github.com/cidrwatch/cidrwatch/internal/compact"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// fleetUnits writes the units of a fleet. A record that is bad keeps its last good row, and
// that row beside a newer one is a placement that etcd never had. The unit of such a pair is
// shown with no machine.
type fleetUnits struct {
	*watcher.RowWriter[string, egress.Unit]

	units    table[egress.Unit]
	machines table[egress.Machine]
	changed  changedKeys // the machines of the present update

	doubts    compact.Map[string, doubt]    // by unit
	byMachine compact.Multi[string, string] // the units in doubts
}

// A doubt is a unit that has to be written again when its machine changes.
type doubt struct {
	unit egress.Unit
	err  error // of its own record; if nil, it waits for its machine's to be good
}

func newFleetUnits(prefix string, rows *watcher.RowWriter[string, egress.Unit]) *fleetUnits {
	f := &fleetUnits{RowWriter: rows}
	f.units = table[egress.Unit]{prefix: prefix + unitDir, decode: DecodeUnit, rows: f}
	f.machines = table[egress.Machine]{prefix: prefix + machineDir, decode: DecodeMachine, rows: &f.changed}
	return f
}

func (f *fleetUnits) update(ctx context.Context, u update) {
	f.machines.update(ctx, u.under(f.machines.prefix))
	f.units.update(ctx, u.under(f.units.prefix))
}

func (f *fleetUnits) Set(name string, unit egress.Unit) {
	waits := usesMachine(unit) && f.machines.seen.At(unit.Machine).bad && f.placed(name).Machine != unit.Machine
	if f.forget(name); waits {
		f.remember(name, doubt{unit: unit})
		unit.Machine = ""
	}
	f.RowWriter.Set(name, unit)
}

func (f *fleetUnits) Delete(name string) {
	f.forget(name)
	f.RowWriter.Delete(name)
}

func (f *fleetUnits) SetTrouble(name string, err error) {
	unit := f.placed(name)
	if f.forget(name); err != nil && usesMachine(unit) {
		f.remember(name, doubt{unit, err})
	}
	f.RowWriter.SetTrouble(name, err)
}

func (f *fleetUnits) Flush() {
	for machine := range f.changed.Take() {
		for _, name := range slices.Collect(f.byMachine.Values(machine)) {
			d := f.doubts.At(name)
			if d.err != nil {
				d.unit.Machine = ""
			} else if f.machines.seen.At(machine).bad {
				continue
			}
			f.forget(name)
			f.RowWriter.Set(name, d.unit)
			f.RowWriter.SetTrouble(name, d.err)
		}
	}
	f.RowWriter.Flush()
}

// placed returns a unit's present row if that has its machine's addresses, and else the zero unit.
func (f *fleetUnits) placed(name string) egress.Unit {
	if d, ok := f.doubts.Get(name); ok && d.err != nil {
		return d.unit
	} else if unit, err := DecodeUnit(f.units.seen.At(name).value); !ok && err == nil && usesMachine(unit) {
		return unit
	}
	return egress.Unit{}
}

func (f *fleetUnits) remember(name string, d doubt) {
	f.doubts.Set(name, d)
	f.byMachine.Add(d.unit.Machine, name)
}

func (f *fleetUnits) forget(name string) {
	if d, ok := f.doubts.Get(name); ok {
		f.doubts.Delete(name)
		f.byMachine.Delete(d.unit.Machine, name)
	}
}

func usesMachine(unit egress.Unit) bool { return unit.Machine != "" && len(unit.Addresses) == 0 }

// changedKeys collects the names of the machines that are written.
type changedKeys struct{ compact.Map[string, struct{}] }

func (c *changedKeys) Set(name string, _ egress.Machine) { c.Map.Set(name, struct{}{}) }
func (c *changedKeys) Delete(name string)                { c.Map.Set(name, struct{}{}) }
func (c *changedKeys) Flush()                            {}

func (c *changedKeys) SetTrouble(name string, err error) {
	if err == nil { // a bad record that had no row is gone
		c.Delete(name)
	}
}
