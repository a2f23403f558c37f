package blocklist

import (
	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/blocklist/internal/blocked"
	"github.com/cidrwatch/cidrwatch/setutil"
)

// ErrNoList is the cause when a blocking target is given the zero [List].
const ErrNoList = errors.ConstError("no block list was given, so the last one stays")

// List is a set of addresses to shut out, and what a blocking target takes. It is
// a type of its own because an allow-list fails to the empty set, which here would
// unblock everyone. Only a [Watcher] makes one, and blocklisttest.Of for tests.
//
// The zero value is not an empty list but no list, which a target must refuse.
type List blocked.List

// Set returns the addresses to block, or [ErrNoList] for the zero value. A target
// returns that error, and keeps what it has.
func (b List) Set() (setutil.Set, error) {
	if set := blocked.List(b).Set(); set != nil {
		return *set, nil
	}
	return setutil.Set{}, ErrNoList
}

// NoFallback does nothing. It makes [watcher.Fallback] and DenyOnFailure refuse the type.
func (List) NoFallback() {}

// Len returns the number of CIDRs.
func (b List) Len() int {
	set, _ := b.Set()
	return set.Len()
}
