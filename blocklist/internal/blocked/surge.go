package blocked

import (
	"fmt"
	"math"
	"net/netip"

	"github.com/cidrwatch/cidrwatch/setutil"
)

var private = []netip.Prefix{
	netip.MustParsePrefix("10.0.0.0/8"),
	netip.MustParsePrefix("100.64.0.0/10"),
	netip.MustParsePrefix("127.0.0.0/8"),
	netip.MustParsePrefix("169.254.0.0/16"),
	netip.MustParsePrefix("172.16.0.0/12"),
	netip.MustParsePrefix("192.168.0.0/16"),
	netip.MustParsePrefix("fc00::/7"),
	netip.MustParsePrefix("fe80::/64"),
}

// Surge says why it is too much to block these addresses in one step, or returns "".
func Surge(added setutil.Set, maxShare float64) string {
	for _, network := range private {
		if part := share(added.Intersect(setutil.Of(network)), network.Addr().BitLen()-network.Bits()); part >= 0.5 {
			return fmt.Sprintf("it adds %.0f%% of the private network %v", 100*part, network)
		}
	}
	if part := share(added.IPv4(), 32); part > maxShare {
		return fmt.Sprintf("it adds %.3g%% of IPv4, and the limit is %.3g%%", 100*part, 100*maxShare)
	}
	// Nearly all of IPv6 is unassigned. What is in use would about fill a /8.
	if part := share(added.IPv6(), 120); part > maxShare {
		return fmt.Sprintf("it adds %.3g%% of an IPv6 /8, and the limit is %.3g%%", 100*part, 100*maxShare)
	}
	return ""
}

// share returns the size of set, as a share of a network with that many host bits.
func share(set setutil.Set, hostBits int) float64 {
	size, _ := set.AddrCount().Float64()
	return math.Ldexp(size, -hostBits)
}
