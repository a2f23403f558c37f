// Package blocklist works out which addresses to shut out.
//
// An allow-list fails closed, to the empty set. For a block list that would unblock
// everyone, so here a fault never unblocks, and the events are of a type that only
// blocking targets take.
//
//	lists  ─┐
//	bans   ─┼─► New ─► watcher.Sync ─► nftables.Blocker
//	never  ─┘
//
// [New] unites the lists and the bans, and takes out what must never be blocked. The
// [manual] has a whole program. Package blocklisttest makes a [List] for the test of a target.
//
// [manual]: https://github.com/cidrwatch/cidrwatch/blob/main/docs/blocking.md
package blocklist
