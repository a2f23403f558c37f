package main

import (
	"context"
	"fmt"
	"runtime"
	"runtime/pprof"
	"slices"
	"time"
)

// ours is the name under which cidrwatch competes.
const ours = "cidrwatch"

// longRace is the time after which two rounds are enough: samples so long
// even out the noise by themselves.
const longRace = 20 * time.Second

// contender is one way to do a piece of work.
type contender struct {
	name   string
	sample func() (seconds float64, err error) // the time that it takes once
	check  func() error                        // of its last answer; optional
}

// timing is a contender's best sample.
type timing struct {
	name    string
	seconds float64
}

// result holds the timings of one race, in the order of its contenders.
type result []timing

// of returns the seconds that the named contender took.
func (r result) of(name string) float64 {
	return r[slices.IndexFunc(r, func(t timing) bool { return t.name == name })].seconds
}

// lead returns how many times faster cidrwatch was than the peer.
func (r result) lead(peer string) float64 { return r.of(peer) / r.of(ours) }

// race samples the contenders in turn, round after round, so that a slow spell
// of the machine falls on all of them. Noise only adds time, so it keeps the
// best sample of each. Then it checks their answers.
func (b *bench) race(title string, contenders ...contender) (result, error) {
	best, began := make(result, len(contenders)), time.Now()
	for round := range b.rounds {
		if round >= 2 && time.Since(began) > longRace {
			break
		}
		for i, c := range contenders {
			runtime.GC() // nobody pays for another's garbage
			var seconds float64
			var err error
			pprof.Do(context.Background(), pprof.Labels("who", c.name), func(context.Context) {
				seconds, err = c.sample()
			})
			if err != nil {
				return nil, fmt.Errorf("%s: %s: %w", title, c.name, err)
			}
			if round == 0 || seconds < best[i].seconds {
				best[i] = timing{c.name, seconds}
			}
		}
	}
	for i, c := range contenders {
		if c.check != nil {
			if err := c.check(); err != nil {
				return nil, fmt.Errorf("%s: %s: %w", title, c.name, err)
			}
		}
		title += fmt.Sprintf("; %s %s", c.name, duration(best[i].seconds))
	}
	fmt.Fprintln(b.progress, title)
	return best, nil
}

// repeat returns a sampler that does op for the length of a sample, and no
// fewer times than least. It reads the clock only between batches.
func (b *bench) repeat(least int, op func() error) func() (float64, error) {
	return func() (float64, error) {
		start := time.Now()
		for done, batch := 0, max(least, 1); ; batch = 1 + done/4 {
			for range batch {
				if err := op(); err != nil {
					return 0, err
				}
			}
			done += batch
			if elapsed := time.Since(start); elapsed >= b.sample {
				return elapsed.Seconds() / float64(done), nil
			}
		}
	}
}

// work is a race that can be run on any input.
type work struct {
	name string
	race func(b *bench, title string, in input) (result, error)
}

type resultKey struct{ work, input string }

// measure runs w on an input once, however many tables show the result.
func (b *bench) measure(w work, in input) (result, error) {
	key := resultKey{w.name, in.String()}
	if r, ok := b.results[key]; ok {
		return r, nil
	}
	r, err := w.race(b, w.name+", "+in.String(), in)
	if err == nil {
		b.results[key] = r
	}
	return r, err
}

// size returns n, or what stands for it in a quick run.
func (b *bench) size(n int) int {
	if b.quick {
		return n / 50
	}
	return n
}

// sizes are those of the grids and the chart.
func (b *bench) sizes() []int {
	return []int{b.size(1000), b.size(10_000), b.size(100_000), b.size(1_000_000)}
}

// grid adds a table of w on each size, shape and family, and on any more inputs.
func (b *bench) grid(w work, more ...input) error {
	var inputs []input
	for _, ipv6 := range []bool{false, true} {
		for _, dense := range []bool{false, true} {
			for _, n := range b.sizes() {
				inputs = append(inputs, input{n: n, ipv6: ipv6, dense: dense})
			}
		}
	}
	g := grid{title: w.name}
	for _, in := range append(inputs, more...) {
		r, err := b.measure(w, in)
		if err != nil {
			return err
		}
		g.inputs, g.results = append(g.inputs, in), append(g.results, r)
	}
	b.grids = append(b.grids, g)
	return nil
}
