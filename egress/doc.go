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
//	one set     New, NewFromBackend, Shape, Strings
//	many sets   NewGroups, ShapeGroups, ShareGroups, Unite, UniteBy
//	safety      NewGuard, NewGrants, Plan
//	asking why  Explain, Audit
//	targets     RuleTarget, InstalledReader, ChangeBetween
//
// [New] joins the three into one coalesced set, and [NewGroups] into one for each group
// of units. [NewFromBackend] is New for a host whose backend notifies and is then asked,
// as Juju's does. [Shape] unites sets, lingers on departures, excludes, bounds and fits
// a quota. For lists of addresses to shut out, see package blocklist.
//
// Each keeps the contract of package watcher, and admits no address from a state of its
// inputs that never was. A change costs O(log n) plus the CIDRs that change, and successive
// sets share the rest, so [setutil.Set.DiffFrom] between them is as cheap.
package egress
