// Package nftables enforces address sets in the Linux firewall. It speaks netlink,
// so it needs CAP_NET_ADMIN, and no nft program. It has three targets for [watcher.Sync]:
//
//   - A [Policy] enforces many named rules, on inbound, outbound or forwarded
//     traffic. Choose it to guard a host, containers or a gateway.
//   - A [Target] keeps one pair of sets equal to one address set, for rules of your
//     own, or to guard a few ports.
//   - A [Blocker] shuts out the addresses of a block list.
//
// # Policy
//
//	policy, err := nftables.NewPolicy(nftables.PolicyConfig{Table: "fleet", TCP: nftables.MustParsePorts("443,8000-9000")})
//	...
//	err = policy.Guard(ctx) // closed from now on, though no rules are known yet
//	...
//	err = watcher.Run(ctx, watcher.Sync(rules, policy, watcher.SyncOptions{}))
//
// The config says what is guarded, and the [Rules] say who is admitted there. Rules
// unite, so a port closes when its last rule goes.
//
// Use one Policy for each kind of [Traffic], each with its own Name. A packet must
// pass every chain that it meets, so two targets that guard the same port admit only
// those who are in both, and a policy cannot open what another firewall closes.
//
// # The rule
//
// A connection is guarded if it is of the policy's Traffic, its server's port is guarded,
// and its client's packets cross a guarded interface. Each of its packets, in either
// direction, passes only while its peer is admitted on that port. The peer is the
// client or the server, as the Traffic says. All else is left alone.
//
// That holds however old the connection is, whatever connection tracking has seen or
// forgotten of it, and whichever end sends next. So revoking cuts an open connection,
// unless LetFinish is set, and starting a policy disturbs none that it admits.
//
// Behind DNAT, the server's address and port are those that the client asked for, if that
// port is guarded, and otherwise those that it reaches. For Inbound they must be the
// host's own, so a connection that only passes through is not inbound. One that is routed
// straight to the backend of a published port is judged as if it had come by that port. A
// backend on the host itself, as after a redirect, is one of the host's ports: guard that too. For
// Outbound, an address of the host's own that DNAT leads elsewhere stands for where it leads.
//
// A Kubernetes Service is inbound at its node port alone. Its ClusterIP and its pods' addresses
// are the cluster's and not the host's: other nodes translate their own connections, and send
// them straight to a pod. Guard those with ForwardedFrom, and admit the cluster's pods and nodes.
//
// A packet is refused with a TCP reset or an ICMP error. It is dropped where the kernel
// cannot send one: that is marked Outbound traffic under Interfaces, and the replies of
// a redirected port. These are never refused: ICMP errors and other related packets,
// IPv6 neighbour discovery, IGMP and MLD, frames that stay within a bridge, and traffic
// on the loopback interface. With All, DHCP and DNS need rules like anything else.
//
// # Which end is the server
//
// Whoever sends a TCP SYN is the client. UDP has no such packet, and neither has a TCP
// connection that is older than the policy or than a flush of conntrack. There, a
// guarded port in a range of up to 64 is a server's, whoever sends first. A longer range,
// or All, may also hold the ports of clients. So such a guard remembers who has served whom,
// where no flush reaches, and at its start asks the host's sockets. The first line that
// fits gives the server:
//
//	TCP, on the host     the host if it has accepted on that port, listening still or not
//	                     the peer otherwise
//	TCP, forwarded       the one that the guard remembers
//	                     the only port that a rule names, in a range of up to 64
//	                     the only port below 1024, else the only one below 32768
//	UDP                  the one that the guard remembers, or that a socket was connected to
//	                     the only port that a rule names, if the other is 1024 or more
//	                     for Inbound, the host if it listens and the peer's port is 1024 or more
//	                     for other Traffic, a port below 1024 if the other is 32768 or more
//	a published backend  the backend, if the guard remembers that
//	                     the peer if only its port is below 1024, or 32768 where all are published
//	                     the backend otherwise
//
// Where that gives no answer for TCP, or the host has both accepted and connected on a port,
// the connection must pass with each end as the server. And any datagram that conntrack does not
// know may be a client's first, so it is judged as that too. If no line fits, that is all it is.
// The guard remembers a UDP flow by its first sender, which may have been the server. So if a
// later line gives the other end, as for a client on port 900 and a server on 40000, the flow
// must pass with each end as the server.
// If replies take another interface than requests, an older connection goes by the replies'
// until its client has sent something.
//
// # Target
//
//	target, err := nftables.NewTarget(nftables.TargetConfig{Table: "db", TCPPorts: []uint16{5432}})
//
// That installs two sets, and chains that guard the port as an Inbound policy would:
//
//	set allow_v4 { type ipv4_addr; flags interval; elements = { ... } }
//	set allow_v6 { type ipv6_addr; flags interval; elements = { ... } }
//
// This guard covers loopback too, so local clients must be in the set. Until the first
// set is applied nothing is installed, and the ports are as open as they were. With no
// ports there are no chains, and the sets serve rules of your own.
//
// # Blocker
//
//	blocker, err := nftables.NewBlocker(nftables.BlockerConfig{Table: "edge"})
//	...
//	err = watcher.Run(ctx, watcher.Sync(lists, blocker, watcher.SyncOptions{})) // from blocklist.New
//
// It follows the same rule, on every protocol and port, and admits whoever is not listed.
// [Blocker.Dropped] gives the kernel's counts.
//
// # Changes
//
// Each change, to any number of rules, is one transaction that holds only what
// differs. An empty set refuses everyone, and a set with one family refuses the
// other. [Policy.Plan] and the Installed methods read the kernel for a dry run.
//
// There is one exception. If an address stays admitted on a port, but through another
// range of ports, or if chains move to other hooks, a packet that met the change halfway
// could be misjudged. So the first transaction does all else, and a second takes away the
// old some milliseconds later.
//
// A Policy or Blocker owns the sets and chains whose names start with NAME/, and a Target
// its two sets and those that start with NAME_guard. None touches anything else in the
// table. While a Sync or Guard drives one, a second owner of that table and name, in any
// process of root or the same user, fails with an error of kind [errors.AlreadyExists],
// which ends its Sync. A table that is named for an nft keyword, such as "log" or "ip",
// works, but nft cannot load a saved ruleset that holds it, so that is logged.
//
// # Failure and drift
//
// The rules outlive the process, and the next one carries on from what it finds.
//
// Under a Sync, the kernel reports each outside change, up to "nft flush ruleset".
// The target repairs it at once, at most ten times a second, and the Sync reports
// that. It follows the host's interfaces and DNAT rules in the same way. A wrapper round
// the target must pass on its context for this. While the kernel has reported nothing, a
// resync reads nothing. Nor is a set of over about 10,000 CIDRs read ahead of a change:
// when in doubt, as at the start, it is written afresh, which is quicker. Without a Sync,
// Resync reads everything.
//
// A transaction that the kernel refuses changes nothing. The target then revokes whoever
// has left by any way that remains, and adds nobody: set by set, in smaller transactions,
// and at last by deleting a whole CIDR that it cannot split. A Blocker makes the whole
// change in pieces, and keeps a CIDR that it cannot split. Under a Sync, neither has to read
// a set that it has written. A set of the right name and the wrong type is an error, as is a
// dormant table. Neither is altered.
//
// # Limits
//
// Policy and Target are tested with 100,000 CIDRs, Policy with 1,000 rules, and Blocker
// with 1,000,000 addresses. The kernel's work for a change grows in proportion to the sets
// that change, and for reading a set with the square of its size.
//
// A Policy cuts each range of ports into at most 30 aligned blocks, as a range of
// addresses is cut into CIDRs: 8000-8010 is 8000-8007, 8008-8009 and 8010. Each block
// has a pair of sets, with the addresses of all its rules. So a rule's CIDRs are
// stored once for each of its blocks, and a lookup meets at most 18 sets of
// addresses, however many rules there are. Rules that make over 8,192 different
// blocks are an error of kind [errors.QuotaLimitExceeded].
//
// A guard needs a kernel that can reject in the prerouting hook, as Linux 5.9 and later
// can. It turns on connection tracking in its namespace, and sets the conntrack labels 126
// and 127. It remembers up to 262,144 pairs of a client and a service for each protocol and
// family, each until it has been silent for a day. With LetFinish it remembers as many connections,
// in the sets NAME/connections/tcp/v4 and so on, by the client's address, the server's, and their
// ports. One stays for five days after its last packet, or two minutes if it is UDP or has
// closed. A connection that finds its set full is known to conntrack alone. When those sets are
// made, at the first start or after a flush of the ruleset, they get the host's open TCP connections.
//
// The backend of a published port is known from a DNAT rule of nft, iptables-nft or
// iptables-legacy, NETMAP included, with the jumps on the way to it and the sets and maps of nft
// that they use. A rule that names neither a port nor a destination publishes every port, unless
// it tests something that may stand for one, such as a mark or an ipset. Such a rule is reported
// as harmless trouble, as is one that computes its backend from the packet, and only the host's
// port is guarded.
//
// Where several guarded ports lead to one port of a backend, the
// first stands for it. The kernel reports no change to iptables-legacy, so a Sync looks four
// times a second, or less often if that would take over a twentieth of its time.
//
// A flow that is offloaded to a flowtable passes no chain. So while there is one, each change
// also lists conntrack's flows and deletes the refused ones, and the kernel stops forwarding
// those within a second. For Interfaces, that goes by the route to the client.
//
// A transaction must fit a socket's buffer, at 40 bytes for an IPv4 CIDR and 64
// for an IPv6 one. That is 256 MiB, or net.core.wmem_max in a user namespace.
// A Blocker's list may be larger.
//
// While anything on the machine listens for changes, as a target under a Sync or
// "nft monitor" does, the kernel builds a report for each element that any program
// writes. That makes loading a large set slower, and briefly takes several KiB for
// each element. A target stops listening for its own large transactions.
//
// The table's family is always inet. That a packet sees either the old rules or the
// new ones is the kernel's promise, which the tests check only on the kernel that
// they run on.
package nftables
