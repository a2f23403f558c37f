// Package blocklisttest makes lists for the tests of a blocking target.
package blocklisttest

import (
	"github.com/cidrwatch/cidrwatch/blocklist"
	"github.com/cidrwatch/cidrwatch/blocklist/internal/blocked"
	"github.com/cidrwatch/cidrwatch/setutil"
)

// Of returns a list that blocks exactly set.
func Of(set setutil.Set) blocklist.List { return blocklist.List(blocked.Of(set)) }
