// Package dns allows by DNS name. It has two sources of address sets:
//
//   - A [Resolver] looks a list of names up, again and again. It suits names that give
//     every asker the same answer, such as a small site's dynamic DNS.
//   - A [Gate] is a forwarding name server that learns from the answers that its clients
//     get. It suits egress rules, wildcards, and names that give each asker a few of
//     hundreds of addresses, which no polling can follow.
//
// Each is a watcher of one set. ByName turns it into a set for each entry of the list, and
// Explain says which names gave an address, and until when.
//
// # The resolver
//
// This follows a file in which host names stand beside addresses:
//
//	list := file.Watch(file.Config[dns.List]{Path: "allowed.txt", Decode: dns.ReadList})
//	allowed := dns.WatchResolver(dns.ResolverConfig{List: list})
//	err := watcher.Run(ctx, watcher.Sync(allowed, target, watcher.SyncOptions{}))
//
// It asks name servers only, and does not read /etc/hosts.
//
// After a restart the target may still admit a name that now fails. So the first event waits
// for both families of every name, for as long as a running resolver would have kept the last
// answer. With a StateFile it has that, and does not wait. A revocation ends the wait, and the
// failing names are then left out. That is when an entry leaves the list or a name loses an
// address, whether during the wait or since the StateFile was written.
//
// # The gate
//
//	names := file.Watch(file.Config[[]string]{Path: "names.txt", Decode: dns.ReadNames})
//	gate := dns.WatchGate(dns.GateConfig{Names: names, Servers: upstream, Listen: listen})
//	err := watcher.Run(ctx, watcher.Sync(gate, gate.Track(target), watcher.SyncOptions{}))
//
// The gate has one rule of order: a client gets an answer only when the target has enforced
// its addresses, or MaxHold has passed. So the client's first packet passes. An address that
// is in force already waits for nothing, and answers that come together share one Apply.
//
// [Gate.Track] is how the gate knows, whatever lies between it and the target. An address
// that a stage in between excludes is never enforced, so its first answer waits for all of
// MaxHold, and FailUnenforced fails each answer that has it. To keep addresses out at no cost
// to the answer, use the gate's own Bounds.
//
// The gate learns from the upstream's reply to the client's question: it follows the CNAMEs
// from the name asked, and takes the A or AAAA records at their end, or the address hints of
// the HTTPS or SVCB records, whichever were asked for. No other record admits anything. An
// IPv4-mapped address counts as IPv4. The client gets the reply without its additional
// section, and with the whole chain at its least TTL. The gate has no cache.
//
// Caches such as systemd-resolved and unbound ask for the target of a CNAME, HTTPS or SVCB
// record themselves. The gate serves such a target for the record's TTL and the grace, and
// its addresses count for the listed name. Other names get NXDOMAIN, so that a client goes
// on down its search list. The parents of served names get an empty answer, as RFC 8020 asks.
//
// An address stays for that TTL and a grace, from each answer that has it. Taking a name off
// the list revokes its addresses at once, but for those that another name has.
//
// # Servers
//
// Each query goes to the servers in their order, and to the next when one fails or is silent
// for the Timeout. A later server may not know the names of the first. So a reply from it
// with no records waits for the earlier ones, until twice the Timeout has passed, and a
// resolver lets it revoke only a name whose addresses last came from that same server.
//
// # Which addresses a name may open
//
// Those of [setutil.Public], and the ranges for documentation and benchmarks. Any other, such
// as a private or loopback address, must be in AllowSpecial. A NAT64 or 6to4 address must also
// pass as the IPv4 address inside it, unless it is in AllowSpecial itself. Bounds narrows all
// of that. An address that is left out is trouble, which says what would admit it.
//
// # Long connections
//
// A client does not look a name up again while its connection lasts, so a connection can
// outlive its address. With [GateConfig.InUse], [Gate.ByConnection] gives two sets: one for new
// connections, which an address leaves when it expires, and one for open ones, which it leaves
// when its name is withdrawn. The StateFile keeps both. The program examples/firewall/dnsgate
// enforces them with two nftables policies, and asks the kernel what is in use.
//
// # What an address rule cannot do
//
// It cannot tell two sites on one address apart. Admitting one name on a shared host or a
// CDN admits every site there, and whoever owns a listed name chooses the addresses that it
// opens, within Bounds. All of a gate's clients share its set.
//
// The gate cannot see DNS over HTTPS or TLS, nor queries sent to another server. A client
// that resolves in those ways is refused, unless another was given the same address. With
// ForwardOthers, or a wildcard over a zone that is not yours, queries can carry data out.
//
// Neither source checks DNSSEC. Use a server that does, over a path that you trust.
//
// # Trouble
//
// The empty subject, which [watcher.MaxStale] goes by, means that no name gets an answer, or
// that a resolver's first event waits. After a failed query a gate finds that out by repeating
// the last query that worked, every 5 s. The other subjects are:
//
//	names        an entry is not valid, or the list is over its limit
//	name NAME    an address is left out, the name has never had one, or a resolver's lookups fail
//	servers      resolver: resolv.conf cannot be read; gate: a query failed at every server
//	failover     the first server failed, and another replied
//	hold         gate: an answer was not enforced in time
//	limits       a new address is left out
//	clients      gate: a client that is not in Clients was refused
//	in use       gate: InUse fails
//	queries      gate: MaxQueries are in progress
//	connections  gate: MaxQueries TCP connections are open, or one cannot be accepted
//	restoring    the state file could not be used
//	saving       the state file cannot be written, or another process still owns it
//
// What is met in single queries, or at the start, stays trouble until it has not happened
// for 10 s.
package dns
