package file

import (
	"context"

	"github.com/cidrwatch/cidrwatch/blocklist"
	"github.com/cidrwatch/cidrwatch/setutil"
)

// revokes reports whether content may shut out someone whom old lets in. For a file that
// is no list of addresses, it never does.
func (t *Target[T]) revokes(old, content []byte) bool {
	if _, blocks := any(t).(*Target[blocklist.List]); blocks {
		return true
	}
	admitted := t.admitted()
	if admitted == nil {
		return false
	}
	before, errBefore := admitted(old)
	after, errAfter := admitted(content)
	return errBefore != nil || errAfter != nil || !after.ContainsSet(before)
}

// revokeOnly is for a set that could not be written. It tries the removals alone, which
// need no more room as a rule.
func (t *Target[T]) revokeOnly(ctx context.Context, value T, old []byte) {
	set, isSet := any(value).(setutil.Set)
	if !isSet || old == nil {
		return
	}
	before, err := t.admitted()(old)
	if err != nil || set.ContainsSet(before) || before.ContainsSet(set) {
		return
	}
	if _, err := t.store(ctx, any(before.Intersect(set)).(T)); err == nil {
		_ = t.putInForce(ctx) // the caller has the error to give, and tries again
	}
}
