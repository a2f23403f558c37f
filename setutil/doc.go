// Package setutil holds sets of IP addresses as the fewest CIDRs, and keeps
// them current at the cost of what changed.
package setutil
