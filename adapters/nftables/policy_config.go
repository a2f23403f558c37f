//go:build linux

package nftables

import (
	"fmt"
	"regexp"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/setutil"
)

// Rule admits its addresses on its ports. With no ports and without All, it admits nothing.
type Rule struct {
	// Addresses are clients or destinations: see [Traffic].
	Addresses setutil.Set

	// TCP and UDP are the ports that the client asks for, before any DNAT.
	TCP, UDP Ports

	// All admits every protocol and port.
	All bool
}

// Rules is the value of a [Policy]: its rules by name. A connection is admitted
// if any rule admits it. The names are not written to the kernel.
type Rules = map[string]Rule

// Traffic says which connections a [Policy] guards, and which end of them a rule's
// addresses are. Connections on the loopback interface are never guarded.
type Traffic int

const (
	// Inbound connections are made to this host, or to where its DNAT sends one of
	// its ports, as to a container. Rules hold the clients.
	Inbound Traffic = iota

	// Outbound connections are opened by this host. Rules hold the destinations.
	Outbound

	// ForwardedFrom is the connections that this host routes, with or without NAT.
	// Rules hold the clients.
	ForwardedFrom

	// ForwardedTo is the same connections, but rules hold the destinations.
	ForwardedTo
)

// PolicyConfig says what a [Policy] guards, and where its rules are kept.
type PolicyConfig struct {
	// Table names a table of the inet family, which is created if it is missing.
	// It is required.
	Table string

	// Name tells apart the policies in one table. The policy owns every set and
	// chain whose name starts with NAME/. The default is "policy".
	Name string

	// Traffic is the connections to guard. The default is Inbound.
	Traffic Traffic

	// TCP and UDP are the ports to guard. Other ports are left alone, whatever the
	// rules say. Give some, or else All.
	TCP, UDP Ports

	// All guards every protocol and port.
	All bool

	// Interfaces limits the guard to connections that arrive on one of these
	// interfaces or, for Outbound, leave by one. A name that ends in * matches by
	// prefix, and alternative names count. For a member of a bridge, bond or VRF
	// the whole of that is guarded. That is reported as harmless trouble, as is an
	// interface that does not exist yet. The default is every interface.
	Interfaces []string

	// LetFinish lets a connection go on when no rule admits it any more. By
	// default it is cut at its next packet, in either direction. A UDP flow is a
	// connection once it has had a reply. Both kinds outlast a flush of conntrack.
	LetFinish bool

	// Namespace is the path of a network namespace, such as /run/netns/db. The
	// default is the namespace of the process.
	Namespace string
}

// interfaceName matches printable ASCII, less what Linux or a saved ruleset cannot hold.
var interfaceName = regexp.MustCompile(`^[^[:^graph:]/:"\\*]{1,15}\*?$`)

func (cfg PolicyConfig) validate() error {
	invalid := func(format string, args ...any) error {
		return errors.NewNotValid(nil, "nftables: "+fmt.Sprintf(format, args...))
	}
	switch hasPorts := cfg.TCP != (Ports{}) || cfg.UDP != (Ports{}); {
	case cfg.Traffic < Inbound || cfg.Traffic > ForwardedTo:
		return invalid("unknown Traffic %d", cfg.Traffic)
	case !hasPorts && !cfg.All:
		return invalid("the policy guards nothing: give TCP or UDP ports, or All")
	case hasPorts && cfg.All:
		return invalid("give the ports to guard or All, not both")
	}
	for _, name := range cfg.Interfaces {
		if name == "lo" {
			return invalid("interface lo is never guarded")
		}
		if !interfaceName.MatchString(name) {
			return invalid(`interface %q: use 1 to 15 ASCII characters but no space or /:"\, and * only after them`, name)
		}
	}
	return checkNames(cfg.Table, cfg.Name)
}
