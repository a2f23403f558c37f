package write

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/juju/errors"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/cidrwatch/cidrwatch/setutil"
)

// DefaultMaxPrefixes keeps the longest list, of IPv6 peers, well inside the 1.5 MiB
// that etcd allows an object.
const DefaultMaxPrefixes = 10_000

// The ranges that stand for nobody: no client can send from the broadcast
// address, nor from the discard prefix of RFC 6666.
const (
	NobodyIPv4 = "255.255.255.255/32"
	NobodyIPv6 = "100::/128"
)

// Choice picks the set to write, given the one that is installed.
type Choice func(installed setutil.Set) setutil.Set

// Admit has write install want, under [Retry]. If want is over the limit, or the
// server refuses it, that is the error, and write is used to revoke what it can.
func Admit(what string, want setutil.Set, limit int, write func(Choice) error) error {
	limit = cmp.Or(limit, DefaultMaxPrefixes)
	try := func(choose Choice) error { return Retry(what, func() error { return write(choose) }) }

	var err error
	if want.Len() > limit {
		err = errors.NewQuotaLimitExceeded(nil, fmt.Sprintf("%s: the set takes %d CIDRs, and the limit is %d", what, want.Len(), limit))
	} else if err = try(func(setutil.Set) setutil.Set { return want }); !refused(err) {
		return err
	}

	second := try(func(installed setutil.Set) setutil.Set { return revoked(installed, want, limit) })
	if second != nil && second.Error() != err.Error() {
		return fmt.Errorf("%w; and nothing could be revoked: %w", err, second)
	}
	return err
}

// refused reports whether the server may take a shorter list, as an admission
// policy might.
func refused(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) ||
		apierrors.IsRequestEntityTooLargeError(err)
}

// revoked returns installed without what want lacks. Where that would split it
// past the limit, only whole CIDRs go.
func revoked(installed, want setutil.Set, limit int) setutil.Set {
	if both := installed.Intersect(want); both.Len() <= limit {
		return both
	}
	return setutil.Of(slices.DeleteFunc(installed.Prefixes(), func(p netip.Prefix) bool {
		return !want.Overlaps(setutil.Of(p))
	})...)
}

// Listed returns the addresses of the entries that are installed in an object.
// One that cannot be read admits nobody.
func Listed(entries ...string) setutil.Set {
	prefixes := make([]netip.Prefix, 0, len(entries))
	for _, entry := range entries {
		entry = strings.TrimSpace(entry)
		if prefix, err := netip.ParsePrefix(entry); err == nil {
			prefixes = append(prefixes, prefix)
		} else if addr, err := netip.ParseAddr(entry); err == nil {
			prefixes = append(prefixes, netip.PrefixFrom(addr, addr.BitLen()))
		}
	}
	return setutil.Of(prefixes...)
}
