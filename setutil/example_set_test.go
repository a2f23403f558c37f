package setutil_test

import (
	"encoding/json"
	"fmt"
	"math/big"
	"net/netip"

	"github.com/cidrwatch/cidrwatch/setutil"
)

func ExampleOf() {
	s := setutil.Of(
		netip.MustParsePrefix("2001:db8::/32"),
		netip.MustParsePrefix("192.0.2.128/25"),
		netip.MustParsePrefix("192.0.2.0/25"),
	)
	fmt.Println(s.Prefixes(), s.Contains(netip.MustParseAddr("192.0.2.7")))
	// Output: [192.0.2.0/24 2001:db8::/32] true
}

func ExampleCounted() {
	nat := netip.MustParsePrefix("192.0.2.10/32")
	var counted setutil.Counted
	counted.Add(nat) // two units behind one address
	counted.Add(nat)
	last := counted.Snapshot()

	counted.Remove(nat) // one leaves, and the other keeps it
	counted.Add(netip.MustParsePrefix("192.0.2.11/32"))
	added, removed := counted.Snapshot().DiffFrom(last)
	fmt.Println("add", added, "remove", removed)
	// Output: add [192.0.2.10/31] remove [192.0.2.10/32]
}

func ExampleSet_Subtract() {
	s := setutil.MustParse("192.0.2.8/30").Subtract(setutil.MustParse("192.0.2.10"))
	fmt.Println(s.Prefixes(), s.AddrCount())
	// Output: [192.0.2.8/31 192.0.2.11/32] 3
}

func ExampleSet_Ranges() {
	for r := range setutil.MustParse("192.0.2.1", "192.0.2.2/31", "2001:db8::/126").Ranges() {
		fmt.Println(r)
	}
	// Output:
	// 192.0.2.1-192.0.2.3
	// 2001:db8::-2001:db8::3
}

func ExampleSet_UnmarshalJSON() {
	var config struct{ Allow setutil.Set }
	err := json.Unmarshal([]byte(`{"Allow": ["192.0.2.1", "192.0.2.0"]}`), &config)
	fmt.Println(config.Allow, err)
	// Output: 192.0.2.0/31 <nil>
}

func ExampleSet_Cover() {
	s := setutil.MustParse("192.0.2.1", "192.0.2.2", "192.0.2.200")

	cover, extra, err := s.Cover(setutil.Quota{MaxPrefixes: 2, MaxExtra: big.NewInt(100)})
	fmt.Println(cover.Prefixes(), extra, err)

	_, _, err = s.Cover(setutil.Quota{MaxPrefixes: 1, MaxExtra: big.NewInt(100)})
	fmt.Println(err)
	// Output:
	// [192.0.2.0/30 192.0.2.200/32] 2 <nil>
	// 3 IPv4 CIDRs do not fit in 1: widening would add 253 addresses, and at most 100 may be added
}

func ExampleSet_Split() {
	room := []setutil.Slots{{IPv4: 2}, {IPv4: 2}}

	groups, err := setutil.MustParse("192.0.2.3", "192.0.2.5", "192.0.2.7").Split(nil, room)
	fmt.Println(groups, err)

	groups, err = setutil.MustParse("192.0.2.1", "192.0.2.5", "192.0.2.7").Split(groups, room)
	fmt.Println(groups, err)
	// Output:
	// [[192.0.2.3/32 192.0.2.5/32] [192.0.2.7/32]] <nil>
	// [[192.0.2.5/32] [192.0.2.1/32 192.0.2.7/32]] <nil>
}
