package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"runtime"
	"time"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/setutil"
)

// memoryRow counts all that the fleet keeps alive, names and addresses included.
func (b *bench) memoryRow() error {
	in := input{n: b.size(100_000)}
	addrs, _ := in.addrs()
	before := liveBytes()
	fleet := newTables(addrs)
	w, first, err := start(fleet)
	if err != nil {
		return err
	}
	each := (liveBytes() - before) / float64(in.n)
	runtime.KeepAlive(fleet)
	b.goals = append(b.goals, goal{
		what:     fmt.Sprintf("memory at %s units on as many machines, with both Tables", number(float64(in.n))),
		goal:     "at most 750 bytes a unit",
		measured: number(each) + " bytes",
		met:      each <= 750,
	})
	return errors.Join(w.Stop(), agree(first.Prefixes(), hosts(addrs)))
}

func liveBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // pools take two collections to empty
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc + stats.StackInuse)
}

func (b *bench) goroutinesRow() error {
	few, many := b.size(1000), b.size(10_000)
	var viaTables, viaBackend [2]int
	for i, n := range []int{few, many} {
		addrs, _ := input{n: n}.addrs()
		model := newBackend(addrs)
		a, errTables := goroutinesOf(watching(newTables(addrs)))
		all, errBackend := goroutinesOf(watching(model))
		own, errOwn := goroutinesOf(func() (workers []catacomb.Worker, _ error) {
			for i := range n {
				w, err := model.WatchMachine(context.Background(), machineName(i))
				if err != nil {
					return workers, err
				}
				workers = append(workers, w)
			}
			return workers, nil
		})
		if err := errors.Join(errTables, errBackend, errOwn); err != nil {
			return err
		}
		viaTables[i], viaBackend[i] = a, all-own
	}
	each := float64(viaBackend[1]-viaBackend[0]) / float64(many-few)
	b.goals = append(b.goals, goal{
		what:     "goroutines of `egress.New` and its inputs",
		goal:     "constant",
		measured: fmt.Sprintf("%d at %s units, %d at %s", viaTables[0], number(float64(few)), viaTables[1], number(float64(many))),
		met:      viaTables[0] == viaTables[1],
	}, goal{
		what:     "goroutines of `egress.NewFromBackend`, less the backend's own",
		goal:     "at most 2 a machine",
		measured: number(each) + " a machine",
		met:      each <= 2,
	})
	return nil
}

func watching(s source) func() ([]catacomb.Worker, error) {
	return func() ([]catacomb.Worker, error) {
		w, _, err := start(s)
		if err != nil {
			return nil, err
		}
		return []catacomb.Worker{w}, nil
	}
}

// goroutinesOf counts the goroutines of some workers at rest, and stops them.
func goroutinesOf(start func() ([]catacomb.Worker, error)) (int, error) {
	before := steadyGoroutines()
	workers, err := start()
	n := steadyGoroutines() - before
	for _, w := range workers {
		err = errors.Join(err, catacomb.Stop(w))
	}
	return n, err
}

func steadyGoroutines() int {
	for n := runtime.NumGoroutine(); ; {
		time.Sleep(50 * time.Millisecond)
		last := n
		if n = runtime.NumGoroutine(); n == last {
			return n
		}
	}
}

func (b *bench) linearRow() error {
	for _, front := range []struct {
		name  string
		n     int
		fleet func([]netip.Addr) source
	}{
		{"`egress.New`", b.size(100_000), func(addrs []netip.Addr) source { return newTables(addrs) }},
		{"`egress.NewFromBackend`", b.size(50_000), func(addrs []netip.Addr) source { return newBackend(addrs) }},
	} {
		for phase, what := range []string{"the first event", "half the fleet leaving at once"} {
			var contenders []contender
			for _, n := range []int{front.n, front.n / 10} {
				addrs, _ := input{n: n}.addrs()
				contenders = append(contenders, contender{name: number(float64(n)) + " units", sample: func() (float64, error) {
					times, err := startAndHalve(front.fleet(addrs), addrs)
					return times[phase].Seconds(), err
				}})
			}
			what = fmt.Sprintf("%s, %s, %s", what, front.name, contenders[0].name)
			r, err := b.race(what, contenders...)
			if err != nil {
				return err
			}
			b.within(what, r, r[0].name, r[1].name, 15)
		}
	}
	return nil
}

// startAndHalve times the first event, and then the departure of half the units.
func startAndHalve(fleet source, addrs []netip.Addr) (times [2]time.Duration, err error) {
	leaving := names(len(addrs)/2, unitName)
	whole, rest := setutil.Of(hosts(addrs)...), setutil.Of(hosts(addrs[len(leaving):])...)

	runtime.GC()
	began := time.Now()
	w, first, err := start(fleet)
	times[0] = time.Since(began)
	if err != nil {
		return times, err
	}
	defer func() { err = errors.Join(err, w.Stop()) }()
	if !first.Equal(whole) {
		return times, errors.New("wrong answer in the first event")
	}

	runtime.GC()
	began = time.Now()
	fleet.remove(leaving)
	err = await(w.Changes(), first, rest)
	times[1] = time.Since(began)
	return times, err
}
