package setutil

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/netip"
	"testing"
)

// atEachSize runs a benchmark on scattered addresses of each family.
func atEachSize(b *testing.B, run func(*testing.B, []netip.Prefix)) {
	for _, family := range []struct {
		name      string
		addrBytes int
	}{{"IPv4", 4}, {"IPv6", 16}} {
		for _, n := range []int{1000, 100_000} {
			b.Run(fmt.Sprintf("%s/%d", family.name, n), func(b *testing.B) {
				b.ReportAllocs()
				run(b, scattered(rand.New(rand.NewPCG(1, 0)), n, family.addrBytes))
			})
		}
	}
}

func BenchmarkOf(b *testing.B) {
	atEachSize(b, func(b *testing.B, prefixes []netip.Prefix) {
		for b.Loop() {
			Of(prefixes...).Prefixes()
		}
	})
}

func BenchmarkContains(b *testing.B) {
	atEachSize(b, func(b *testing.B, prefixes []netip.Prefix) {
		s := Of(prefixes[:len(prefixes)/2]...)
		for i := 0; b.Loop(); i++ {
			s.Contains(prefixes[i%len(prefixes)].Addr())
		}
	})
}

func BenchmarkChange(b *testing.B) {
	atEachSize(b, func(b *testing.B, prefixes []netip.Prefix) {
		var c Counted
		for _, p := range prefixes[1:] {
			c.Add(p)
		}
		last := c.Snapshot()
		for i := 0; b.Loop(); i++ {
			c.Add(prefixes[i%len(prefixes)])
			c.Remove(prefixes[(i+1)%len(prefixes)])
			next := c.Snapshot()
			next.DiffFrom(last)
			last = next
		}
	})
}

func BenchmarkCover(b *testing.B) {
	atEachSize(b, func(b *testing.B, prefixes []netip.Prefix) {
		s := Of(prefixes...)
		for b.Loop() {
			if _, _, err := s.Cover(Quota{MaxPrefixes: len(prefixes) / 100, MaxExtra: anyExtra}); err != nil {
				b.Fatal(err)
			}
		}
	})
}

func BenchmarkWriteTo(b *testing.B) {
	atEachSize(b, func(b *testing.B, prefixes []netip.Prefix) {
		s := Of(prefixes...)
		for b.Loop() {
			if _, err := s.WriteTo(io.Discard); err != nil {
				b.Fatal(err)
			}
		}
	})
}
