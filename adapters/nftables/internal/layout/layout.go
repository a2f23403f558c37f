//go:build linux

// Package layout describes sets and chains as values. It reads them from the kernel,
// and works out the messages that turn one layout into another.
package layout

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cidrwatch/cidrwatch/setutil"
)

// Layout is the sets and chains that one target owns in a table, by name: either
// as they are, or as they should be.
type Layout struct {
	Sets   map[string]Set
	Chains map[string]Chain

	// These are only in a layout that was read.
	NoTable, Dormant bool
	MayHaveLapsed    bool // its chains may have been out of force for a while, whole though they are
}

// New returns an empty layout.
func New() Layout { return Layout{Sets: map[string]Set{}, Chains: map[string]Chain{}} }

// PutAddresses sets the contents of a pair of sets.
func (l Layout) PutAddresses(pair Pair, addresses setutil.Set) {
	l.Sets[pair.V4], l.Sets[pair.V6] = Set{Kind: IPv4Set, Addresses: addresses.IPv4()}, Set{Kind: IPv6Set, Addresses: addresses.IPv6()}
}

// Addresses returns the contents of a pair of sets.
func (l Layout) Addresses(pair Pair) setutil.Set {
	return l.Sets[pair.V4].Addresses.Union(l.Sets[pair.V6].Addresses)
}

// Pair names the two sets that hold one list of addresses.
type Pair struct{ V4, V6 string }

// PairAt returns the sets NAME/v4 and NAME/v6.
func PairAt(name string) Pair { return Pair{name + "/v4", name + "/v6"} }

// Kind is the type of a set.
type Kind int

// We write the first four, which hold intervals. The rest are learned: rules add to them.
const (
	ForeignSet Kind = iota // of a type that we never make
	IPv4Set
	IPv6Set
	PortSet
	PortMap // from ports to the chain to jump to
	LearnedPorts
	RecentPorts // which, like the next four, forgets what no rule has added for a day
	RecentIPv4
	RecentIPv6
	RecentIPv4Flows // of two addresses and a port
	RecentIPv6Flows
	IPv4Connections // of two addresses and two ports
	IPv6Connections
)

const (
	recently   = 24 * time.Hour
	maxLearned = 65535

	// MaxFlows is the size of a set of flows or connections.
	MaxFlows = 1 << 18

	// ConnectionLasts is how long a set keeps a connection, unless a rule says otherwise.
	ConnectionLasts = 5 * 24 * time.Hour
)

// HoldsAddresses reports whether the kind is one of the address sets that we write.
func (k Kind) HoldsAddresses() bool { return k == IPv4Set || k == IPv6Set }

// IsLearned reports whether rules add to the set.
func (k Kind) IsLearned() bool { return k >= LearnedPorts }

// setTypes has nft's name and number for each kind's keys, their size, and the set's flags.
var setTypes = map[Kind]struct {
	name                string
	number, size, flags uint32
}{
	IPv4Set:      {"ipv4_addr and only the flag interval", 7, 4, unix.NFT_SET_INTERVAL},
	IPv6Set:      {"ipv6_addr and only the flag interval", 8, 16, unix.NFT_SET_INTERVAL},
	PortSet:      {"inet_service and only the flag interval", 13, 2, unix.NFT_SET_INTERVAL},
	PortMap:      {"inet_service : verdict and only the flag interval", 13, 2, unix.NFT_SET_INTERVAL | unix.NFT_SET_MAP},
	LearnedPorts: {"inet_service and only the flag dynamic", 13, 2, unix.NFT_SET_EVAL},
	RecentPorts:  {"inet_service and the flags dynamic and timeout", 13, 2, unix.NFT_SET_EVAL | unix.NFT_SET_TIMEOUT},
	RecentIPv4:   {"ipv4_addr and the flags dynamic and timeout", 7, 4, unix.NFT_SET_EVAL | unix.NFT_SET_TIMEOUT},
	RecentIPv6:   {"ipv6_addr and the flags dynamic and timeout", 8, 16, unix.NFT_SET_EVAL | unix.NFT_SET_TIMEOUT},

	RecentIPv4Flows: {"ipv4_addr . ipv4_addr . inet_service and the flags dynamic and timeout", 7<<12 | 7<<6 | 13, 12, unix.NFT_SET_EVAL | unix.NFT_SET_TIMEOUT},
	RecentIPv6Flows: {"ipv6_addr . ipv6_addr . inet_service and the flags dynamic and timeout", 8<<12 | 8<<6 | 13, 36, unix.NFT_SET_EVAL | unix.NFT_SET_TIMEOUT},
	IPv4Connections: {"ipv4_addr . ipv4_addr . inet_service . inet_service and the flags dynamic and timeout", 7<<18 | 7<<12 | 13<<6 | 13, 16, unix.NFT_SET_EVAL | unix.NFT_SET_TIMEOUT},
	IPv6Connections: {"ipv6_addr . ipv6_addr . inet_service . inet_service and the flags dynamic and timeout", 8<<18 | 8<<12 | 13<<6 | 13, 40, unix.NFT_SET_EVAL | unix.NFT_SET_TIMEOUT},
}

// Set is a set or a map.
type Set struct {
	Kind      Kind
	Addresses setutil.Set
	Ports     map[PortRange]string // with the chain, in a PortMap

	Irregular bool // its elements are not those that we would write for its contents
	Unread    bool // its contents are unknown; in a wanted layout, they are to stay as they are
}

// SetOfPorts returns a set of ranges, which must not overlap.
func SetOfPorts(ranges []PortRange) Set {
	s := Set{Kind: PortSet, Ports: map[PortRange]string{}}
	for _, r := range ranges {
		s.Ports[r] = ""
	}
	return s
}

// PortRange is the ports from First to Last, both included.
type PortRange struct{ First, Last uint16 }

// Compare orders ranges by their first ports.
func (r PortRange) Compare(other PortRange) int { return cmp.Compare(r.First, other.First) }

// Size returns the number of ports.
func (r PortRange) Size() int { return int(r.Last) - int(r.First) + 1 }

// Contains reports whether the port is in the range.
func (r PortRange) Contains(port uint16) bool { return r.First <= port && port <= r.Last }

func (r PortRange) String() string {
	if r.First == r.Last {
		return strconv.Itoa(int(r.First))
	}
	return fmt.Sprintf("%d-%d", r.First, r.Last)
}

// Chain is a list of rules.
type Chain struct {
	Hook  Hook // zero for a chain that is only jumped to
	Rules []Rule
	drops bool // its policy is to drop, which ours never is
}

// Hook is where a base chain is attached.
type Hook struct {
	Type     string
	Number   uint32
	Priority int32
}

func (c Chain) equal(want Chain) bool {
	return c.Hook == want.Hook && c.drops == want.drops && slices.EqualFunc(c.Rules, want.Rules, Rule.equal)
}
