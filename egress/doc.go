// Package egress works out which addresses the far side must allow.
//
// A unit is one running copy of an application, such as a pod. A machine hosts
// units and has addresses. An override is a configured list of CIDRs, such as a
// NAT gateway's, that the far side sees in place of those addresses.
//
//	units     ─┐
//	machines  ─┼─► New ─► Shape ─► watcher.Sync ─► firewall
//	overrides ─┘
//
// [New] joins the three into one coalesced set. [Shape] unites sets, lingers on
// departures, excludes, bounds and fits a quota. [NewFromBackend] is New for a
// host whose backend notifies and is then asked, as Juju's does.
// [Watcher.Explain] says why an address is in or out.
//
// Each keeps the contract of package watcher. A change costs O(log n) plus the
// CIDRs that change, and successive sets share the rest, so
// [setutil.Set.DiffFrom] between them is as cheap.
package egress
