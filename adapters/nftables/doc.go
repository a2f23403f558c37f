// Package nftables keeps a pair of nftables sets, one for each family, equal to
// an address set. It speaks netlink, so it needs Linux and CAP_NET_ADMIN, and no
// nft program.
//
//	target, err := nftables.NewTarget(nftables.TargetConfig{Table: "db", TCPPorts: []uint16{5432}})
//	...
//	err = watcher.Run(ctx, watcher.Sync(allowed, target, watcher.SyncOptions{}))
//
// That installs:
//
//	table inet db {
//		set allow_v4 { type ipv4_addr; flags interval; elements = { ... } }
//		set allow_v6 { type ipv6_addr; flags interval; elements = { ... } }
//		chain allow_guard {
//			type filter hook input priority filter; policy accept;
//			tcp dport 5432 ip saddr != @allow_v4 reject with tcp reset
//			tcp dport 5432 ip6 saddr != @allow_v6 reject with tcp reset
//		}
//	}
//
// The guard exempts nobody: loopback clients must be in the set too, and an open
// connection is cut at its first packet after its address has left. It sees only
// traffic to this host, and not what is forwarded, as to a container's published
// port. For any other policy give no ports, and use the sets in rules of your own.
//
// The target owns the two sets and the chain, and nothing else in the table. Give
// each target its own table or its own name.
//
// # Changes
//
// Each change is one transaction that holds only the CIDRs that differ. An empty
// set refuses everyone, and a set with one family refuses the other. Until the
// first set is applied nothing is installed, so the ports are as open as they were.
//
// # Failure
//
// The rules outlive the process, and the next one carries on from what it finds.
// Changes made by hand, up to "nft flush ruleset", are mended at the next resync:
// see [watcher.SyncOptions]. A transaction that the kernel refuses changes nothing,
// and the target then tries to revoke what has left the set, adding nothing.
//
// A set of the right name and the wrong type is an error, as is a dormant table.
// Neither is altered.
//
// # Limits
//
// The target is tested with 100,000 CIDRs. The kernel's own work grows with the
// set: in proportion for a change, and with the square for the reading that a
// resync does, during which changes wait.
//
// A transaction must fit a socket's buffer, at 40 bytes for an IPv4 CIDR and 64
// for an IPv6 one. In a user namespace, net.core.wmem_max caps that buffer.
//
// The table's family is always inet. That a packet sees either the old set or the
// new one is the kernel's promise, which the tests check only on the kernel that
// they run on.
package nftables
