// Package engine runs the stages of package watcher. The combinators there use
// its exported methods, and can reach nothing else.
//
// A [Node] is one stage: a lifecycle, and handlers that run one at a time. It
// writes to an [Outbox] and reads from each [Input].
//
// # One order
//
// A stage hands three things to its reader: an event, changes of trouble, and the
// end of the stream. They wait together in the outbox, the reader takes them
// together, and it handles them in one order: new troubles, the event, recoveries,
// the end. A recovery also waits for each [Hold] on its input and, in a join, until
// the join has caught up. So a stale value never passes for a fresh one, and a failure
// never overtakes an event.
//
// # Safety: catching up
//
// Each write to a source takes a stamp from one clock. What follows from some writes
// carries their oldest and newest stamps through the stages. A join looks upstream for
// the oldest stamp that is still on its way. It has caught up if that is newer than
// every stamp that it has taken in: its inputs then show the sources as they were at one
// moment. Only then does it add anything. Nothing else has a part in safety, and no timer does.
//
// So no stamp may get out of sight when the graph changes. A new input moves a write upstream,
// and a scan that it overlaps is made again. A stopped input drops its writes, and the stage then
// counts as having taken in the present one. A stage that ends dates its end from the oldest write
// that it has not passed on, and a join adds nothing that depends on a write from then on.
//
// # Progress: pausing
//
// Beside a slow branch, sources that never rest may never let a join catch up. So once an
// addition has waited for a while, the join picks a stamp and pauses the stages upstream:
// their outboxes keep newer writes aside, and the older ones drain. A pause only delays
// writes, so one that is cut short or does not work costs time and admits nothing.
//
// # An example
//
// One document has an allow list and a deny list, and the deny branch is slow. Write 1
// puts X on both lists, write 2 takes it off both, and so on.
//
//	write  allow branch  deny branch          the join
//	1      shows 1       works on 1           has 1, and 1 is on its way: it waits, and X stays out
//	2      shows 2       works on 1, 2 waits
//	3      shows 3       shows 1, starts 2-3  has 3, and 2 is on its way: it pauses at 3
//	4      4 is kept     4 is kept            after 50 ms it emits removals only
//	       shows 3       shows 3              has 3, and the oldest on its way is 4: it has caught up
//
// The join then emits the state of write 3, and ends the pause. Had it only remembered what
// each branch once showed, it could have put "allow X" of write 1 beside "deny nothing" of
// write 2. The model in this package's tests tries every interleaving of such graphs.
//
// # Locks
//
// Locks are taken in the direction of the events: a node's mu, then its port's mu,
// then those of its reader. Looking upstream holds none of them while it moves on.
package engine
