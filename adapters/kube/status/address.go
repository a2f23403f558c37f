package status

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/juju/errors"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Address is where an ingress controller is reached. The zero value is nowhere.
// [WatchAddress] gives each list sorted, and without duplicates.
type Address struct {
	IPs       []netip.Addr
	Hostnames []string
	Ports     []int32 // those for HTTP and HTTPS
}

// IsEmpty reports whether there is neither an IP address nor a host name.
func (a Address) IsEmpty() bool { return len(a.IPs) == 0 && len(a.Hostnames) == 0 }

// Equal reports whether the two have the same lists.
func (a Address) Equal(b Address) bool {
	return slices.Equal(a.IPs, b.IPs) && slices.Equal(a.Hostnames, b.Hostnames) && slices.Equal(a.Ports, b.Ports)
}

// sorted returns a copy in the order in which it is written.
func (a Address) sorted() Address {
	return Address{
		IPs:       slices.Compact(slices.SortedFunc(slices.Values(a.IPs), netip.Addr.Compare)),
		Hostnames: slices.Compact(slices.Sorted(slices.Values(a.Hostnames))),
		Ports:     slices.Compact(slices.Sorted(slices.Values(a.Ports))),
	}
}

// parseAddress sorts entries into IP addresses and host names, and skips blanks.
func parseAddress(entries []string, ports []int32) (Address, error) {
	a := Address{Ports: ports}
	for _, entry := range entries {
		if entry == "" {
			continue
		}
		host := strings.ToLower(strings.TrimSuffix(entry, "."))
		if ip, err := netip.ParseAddr(entry); err == nil && ip.Zone() == "" {
			a.IPs = append(a.IPs, ip.Unmap())
		} else if isHostname(host) {
			a.Hostnames = append(a.Hostnames, host)
		} else {
			return Address{}, errors.NewNotValid(nil, fmt.Sprintf("%.80q is neither an IP address nor a host name", entry))
		}
	}
	return a.sorted(), nil
}

// isHostname refuses a name that ends in a number, which is a mistyped address.
func isHostname(host string) bool {
	last := host[strings.LastIndexByte(host, '.')+1:]
	return len(validation.IsDNS1123Subdomain(host)) == 0 && strings.Trim(last, "0123456789") != ""
}
