package egress_test

import (
	"context"
	"fmt"
	"log"
	"net/netip"
	"time"

	"github.com/cidrwatch/cidrwatch/egress"
	"github.com/cidrwatch/cidrwatch/egress/egresstest"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// show prints the next event of w.
func show[T any](w watcher.Watcher[T]) {
	event, err := watcher.Next(context.Background(), w)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(event)
}

func ExampleNew() {
	units := watcher.NewTable(map[string]egress.Unit{
		"web/0": {Machine: "m0"},
		"web/1": {Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.11")}},
	})
	machines := watcher.NewTable(map[string]egress.Machine{
		"m0": {Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.10")}},
	})
	nat := watcher.NewValue(setutil.Set{})

	w, err := egress.New(egress.Config{
		Units:     units.Watch(),
		Machines:  machines.Watch(),
		Overrides: []watcher.Watcher[setutil.Set]{nat.Watch()},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer w.Kill()

	show(w)
	units.Delete("web/1")
	show(w)
	nat.Set(setutil.MustParse("203.0.113.0/28"))
	show(w)
	// Output:
	// 192.0.2.10/31
	// 192.0.2.10/32
	// 203.0.113.0/28
}

func ExampleShape() {
	fleet := watcher.NewValue(setutil.MustParse("192.0.2.1"))
	office := watcher.Const(setutil.MustParse("198.51.100.8/30"))
	banned := watcher.Const(setutil.MustParse("198.51.100.10/31"))

	w, err := egress.Shape(egress.ShapeConfig{
		Inputs:  []watcher.Watcher[setutil.Set]{fleet.Watch(), office},
		Linger:  time.Minute,
		Exclude: banned,
	})
	if err != nil {
		log.Fatal(err)
	}
	defer w.Kill()

	show(w)
	fleet.Set(setutil.MustParse("192.0.2.7")) // the old address stays for a minute
	show(w)
	// Output:
	// 192.0.2.1/32,198.51.100.8/31
	// 192.0.2.1/32,192.0.2.7/32,198.51.100.8/31
}

func ExampleWatcher_Explain() {
	addr := netip.MustParseAddr("192.0.2.10")
	fleet, err := egress.New(egress.Config{
		Units: watcher.NewTable(map[string]egress.Unit{"web/0": {Machine: "m0", Addresses: []netip.Addr{addr}}}).Watch(),
	})
	if err != nil {
		log.Fatal(err)
	}
	w, err := egress.Shape(egress.ShapeConfig{
		Inputs:  []watcher.Watcher[setutil.Set]{fleet},
		Exclude: watcher.Const(setutil.MustParse("192.0.2.0/24")),
	})
	if err != nil {
		log.Fatal(err)
	}
	defer w.Kill()

	<-w.Changes()
	fmt.Println(w.Explain(addr))
	// Output:
	// 192.0.2.10 is out: it is excluded
	//   192.0.2.10 is in: a unit has it; unit web/0 on machine m0
}

func ExampleNewFromBackend() {
	model := egresstest.NewBackend()
	model.SetUnit("web/0", "m0", "192.0.2.10")
	model.Enter("web/0")

	sets, err := egress.NewFromBackend(egress.BackendConfig{Backend: model, Relation: model, Application: "web"})
	if err != nil {
		log.Fatal(err)
	}
	w := egress.Strings(sets)
	defer w.Kill()

	show(w)
	model.SetModelEgress("10.0.0.1/16")
	show(w)
	// Output:
	// [192.0.2.10/32]
	// [10.0.0.0/16]
}
