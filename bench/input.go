package main

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"go4.org/netipx"
)

// input describes n addresses in random order, the same in every run. Scattered
// ones lie anywhere in IPv4, or in one IPv6 /32. Dense ones fill three quarters
// of a range, so that most have neighbours to merge with.
type input struct {
	n           int
	ipv6, dense bool

	name string // of a real list
	list []netip.Prefix
}

func (in input) String() string {
	if in.list != nil {
		return fmt.Sprintf("%s lines of %s", number(float64(in.n)), in.name)
	}
	shape, family := "scattered", "IPv4"
	if in.dense {
		shape = "dense"
	}
	if in.ipv6 {
		family = "IPv6"
	}
	return fmt.Sprintf("%s %s %s", number(float64(in.n)), shape, family)
}

// addrs returns the addresses, and a third as many others from the same range.
func (in input) addrs() (used, spare []netip.Addr) {
	r := rand.New(rand.NewPCG(1, uint64(in.n)))
	all := make([]netip.Addr, in.n+in.n/3+1)
	next := netip.MustParseAddr("10.0.0.0")
	if in.ipv6 {
		next = netip.MustParseAddr("2001:db8::")
	}
	seen := map[netip.Addr]bool{{}: true, netip.IPv4Unspecified(): true}
	for i := range all {
		if in.dense {
			all[i], next = next, next.Next()
			continue
		}
		for seen[all[i]] {
			all[i] = randomAddr(r, in.ipv6)
		}
		seen[all[i]] = true
	}
	r.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return all[:in.n:in.n], all[in.n:]
}

func randomAddr(r *rand.Rand, ipv6 bool) netip.Addr {
	raw := [16]byte{0x20, 0x01, 0x0d, 0xb8}
	binary.BigEndian.PutUint32(raw[4:], r.Uint32())
	if !ipv6 {
		return netip.AddrFrom4([4]byte(raw[4:]))
	}
	binary.BigEndian.PutUint64(raw[8:], r.Uint64())
	return netip.AddrFrom16(raw)
}

func (in input) prefixes() []netip.Prefix {
	if in.list != nil {
		return in.list
	}
	used, _ := in.addrs()
	return hosts(used)
}

func host(a netip.Addr) netip.Prefix { return netip.PrefixFrom(a, a.BitLen()) }

func hosts(addrs []netip.Addr) []netip.Prefix {
	prefixes := make([]netip.Prefix, len(addrs))
	for i, a := range addrs {
		prefixes[i] = host(a)
	}
	return prefixes
}

// readList reads a file of addresses and CIDRs as they stand, without merging
// them.
func readList(path string) (input, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return input{}, err
	}
	return parseList(filepath.Base(path), string(text))
}

func parseList(name, text string) (input, error) {
	in := input{name: name}
	for i, line := range strings.Split(text, "\n") {
		line, _, _ = strings.Cut(line, "#")
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		p, err := netip.ParsePrefix(line)
		if a, addrErr := netip.ParseAddr(line); addrErr == nil && a.Zone() == "" {
			p, err = host(a), nil
		}
		if err != nil || p != p.Masked() || p.Addr().Is4In6() {
			return input{}, fmt.Errorf("%s:%d: %.60q is not a plain address or CIDR", name, i+1, line)
		}
		in.list, in.ipv6 = append(in.list, p), in.ipv6 || p.Addr().Is6()
	}
	if in.n = len(in.list); in.n == 0 {
		return input{}, fmt.Errorf("%s has no entries", name)
	}
	return in, nil
}

// netipxOf is the reference that every answer is checked against.
func netipxOf(prefixes []netip.Prefix) (*netipx.IPSet, error) {
	var b netipx.IPSetBuilder
	for _, p := range prefixes {
		b.AddPrefix(p)
	}
	return b.IPSet()
}

// agree checks that got is the fewest CIDRs for the addresses in prefixes.
func agree(got, prefixes []netip.Prefix) error {
	set, err := netipxOf(prefixes)
	if err != nil {
		return err
	}
	want := set.Prefixes()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			return fmt.Errorf("wrong answer: CIDR %d is %v, where netipx has %v", i+1, got[i], want[i])
		}
	}
	if len(got) != len(want) {
		return fmt.Errorf("wrong answer: %d CIDRs, where netipx has %d", len(got), len(want))
	}
	return nil
}
