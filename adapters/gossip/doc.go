// Package gossip gives a small cluster one view of itself, with no database. Each
// member announces its own addresses, and all share a key-value state. It is built
// on HashiCorp's memberlist, and its package dnsview reads the keys as DNS records.
//
//	member, err := gossip.Start(gossip.Config{Key: key, Seeds: []string{"10.0.0.1", "10.0.0.2", "10.0.0.3"}})
//	...
//	err = member.Announce(gossip.Announcement{Addresses: mine, Units: map[string][]netip.Addr{"web": nil}})
//	...
//	sets, err := egress.New(egress.Config{Units: member.WatchUnits(), Machines: member.WatchMachines()})
//
// There are two kinds of data:
//
//	                 written by   with       lasts until
//	an announcement  its member   Announce   the member replaces it, leaves or is declared dead
//	a shared key     any member   Apply      some member removes it
//
// Nothing is kept on disk. A member that restarts gets the shared keys from the
// others, and when the last member stops they are gone.
//
// Units can have labels, for egress.Group. They travel as the announced key
// "cidrwatch/labels.v1", which is reserved.
//
// # Joining
//
// A member's watchers have no event until it has joined: not knowing the cluster
// is never shown as an empty one. It has joined once it has the state of a member
// that has joined. A member cannot tell a restart from a first start, so one that is
// alone waits, even if it is the only seed, unless it has [Config.Found].
//
// Members that start together have nobody to ask. They found a new cluster only when every
// seed has answered that it is new too: no length of time stands in for a silent one. So give
// all members the same seeds, and list them all if you can: no restart can then found a second cluster.
//
// A member that is no seed cannot be asked, so it checks each seed every five seconds, and calls
// one that has restarted. New seeds wait 20 seconds for that. If all seeds restart while
// they are cut off from every other member, nothing tells that from a first start. They are then
// one side of a partition, which begins with no shared keys, and merge when the network returns.
//
// # Writes
//
// A write goes straight to every member over TCP. Whatever is lost on the way is
// repaired by the next write, or by memberlist's exchange of whole states, every 30
// seconds. A member that crashes can take with it a write that it had not sent.
//
// A write beats every write that its member had seen, whatever the clocks say. Of
// two that had not seen each other, the later by its own member's clock wins, key
// by key, and on every member alike. There is no compare-and-swap.
//
// A removed value does not come back, however long a member that holds it has been
// away. Each member records which batches it has seen, so this does not rest on
// tombstones, of which it keeps the latest 1 to 2 MiB. Those decide one case only:
// a removal beats an earlier write that it had not seen while its tombstone is
// kept, and after that either can win.
//
// # Failures and partitions
//
// A member that is killed with [Member.Kill] says goodbye, and its announcement
// goes at once. One that crashes keeps it until it is declared dead: among five,
// with the default timers, after about 8 seconds, or about 30 if no second member
// confirms it. It can restart under its name before that, at any address, and the
// new run's announcement replaces the old one's.
//
// Nobody can tell a partition from a crash, and there is no quorum. Each side sees
// the same thing, whatever its size:
//
//   - The other side's members are declared dead, and their units, machines and
//     announced keys go. A firewall that follows them shuts those addresses out.
//     To ride out a short partition, let the set linger: see package egress. Do not
//     guard the gossip port with that set, or the sides can never meet again.
//   - The shared keys stay, and both sides can write. Neither sees the other's
//     writes, so a key removed on one side is still in force on the other.
//   - A side of two or more has no lasting trouble. A member that is left alone
//     reports that it is out of date, which [watcher.MaxStale] can act on. So does
//     the survivor of a pair. An egress watcher on it then keeps the others'
//     addresses for a minute more.
//
// Members call their absent seeds every five seconds, and for a day the last 64
// members that were declared dead. The sides therefore merge within about 20
// seconds of the network's return: the announcements come back as they then are,
// and the writes and removals of both sides hold, by the rule above. A partition
// that outlasts the day heals only through a seed. As the sides merge, a live
// member can be taken for dead for a moment.
//
// Trouble has these subjects:
//
//	""                   not joined, or cut off; the member's watchers have it too
//	sending to NAME      a live member cannot be reached over TCP
//	messages from NAME   its messages cannot be read
//	member NAME          several live members have the name, as just after a restart
//	state                the state is too large to send
//
// # Security
//
// The view feeds firewalls, so [Config.Key] is required. Traffic is encrypted and
// authenticated with AES-GCM, and a member with another key, or none, can neither
// read nor write. Whoever has the key is trusted fully, and can announce any
// address: bound the set with package egress. Memberlist does not detect replays.
// An old message cannot undo a write that a member has seen, but it can make a
// departed member seem alive until it is declared dead again.
//
// Give each cluster its own key. Two that share one merge if a member of one takes
// the address of a dead member of the other.
//
// # Limits
//
// It is meant for tens of members: each write costs its member one connection to
// every other, and a pass over the keys for each. Writes that come within 20 ms
// share those.
//
//	a key            1 KiB
//	an announcement  64 KiB, with its labels
//	the shared keys  8 MiB, counting 24 bytes more for each
//	a message        19 MiB, as memberlist refuses streams over 20
//
// Two sides of a partition that have both filled their state can still merge, and
// it can then only shrink. Each run of a member that ever called Apply adds 32
// bytes to every message, for as long as the cluster lives.
//
// Members need both UDP and TCP on their port. After Wait has returned, the ports
// are free, and memberlist's last goroutines end within its timeouts. The wire
// format has a version, and later releases will go on speaking this one.
//
// It is tested with real members on loopback, and with the default timers on a
// simulated network that loses packets. It has not been run between machines.
package gossip
