// Package blocked holds the parts of a block list that run no goroutine: its value, the
// rules for which changes are believed, and its stored form.
package blocked

import "github.com/cidrwatch/cidrwatch/setutil"

// List is the inside of a blocklist.List: a set of addresses or, as the zero value, no
// list at all. It is here so that packages blocklist and blocklisttest can make one, and no
// other can.
type List struct{ set *setutil.Set }

// Of returns the list of the addresses in set.
func Of(set setutil.Set) List { return List{&set} }

// Set returns the addresses, or nil for the zero List.
func (l List) Set() *setutil.Set { return l.set }
