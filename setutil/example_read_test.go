package setutil_test

import (
	"fmt"
	"strings"

	"github.com/cidrwatch/cidrwatch/setutil"
)

func ExampleParse() {
	set, err := setutil.Parse("192.0.2.0/25", "192.0.2.128 - 192.0.2.255", "2001:DB8::7")
	fmt.Println(set, err)

	_, err = setutil.Parse("192.0.2.77/24")
	fmt.Println(err)
	// Output:
	// 192.0.2.0/24,2001:db8::7/128 <nil>
	// "192.0.2.77/24": host bits are set: write 192.0.2.0/24 for the network, or 192.0.2.77/32 for the one address
}

func ExampleRead() {
	set, err := setutil.Read(strings.NewReader(`
		# Offices
		192.0.2.0/25, "192.0.2.128/25"; 2001:DB8::/48
		203.0.113.8 - 203.0.113.15   // the lab
	`))
	fmt.Println(set, err)

	_, err = setutil.Read(strings.NewReader("192.0.2.010\n192.0.2.7\ngw.example.com\n"))
	fmt.Println(err)
	// Output:
	// 192.0.2.0/24,203.0.113.8/29,2001:db8::/48 <nil>
	// line 1: "192.0.2.010": a number has a leading zero, which some programs read as octal
	// line 3: "gw.example.com": not an IP address (host names are not resolved)
}

func ExampleReadOptions() {
	interfaces := strings.NewReader("192.0.2.77/24\n2001:db8::1/64\n")
	fmt.Println(setutil.ReadOptions{MaskHostBits: true}.Read(interfaces))
	// Output: 192.0.2.0/24,2001:db8::/64 <nil>
}
