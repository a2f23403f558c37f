package aws_test

import (
	"math/big"
	"net/url"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/juju/errors"
	"github.com/stretchr/testify/require"

	"github.com/cidrwatch/cidrwatch/adapters/aws"
	"github.com/cidrwatch/cidrwatch/setutil"
)

var twoPorts = []aws.Port{{From: 80}, {From: 443}}

func TestSwapAtQuota(t *testing.T) {
	a := newAccount(t, 1)
	target := a.target(aws.TargetConfig{})
	a.apply(target, hosts(0, 60))
	before := a.listed(t)

	require.Equal(t, []string{revoke, authorize}, a.apply(target, hosts(5, 60)))
	a.holds(on(hosts(5, 60), 443)...)
	after := a.listed(t)
	for _, rule := range on(hosts(5, 55), 443) {
		require.Equal(t, before[rule], after[rule])
	}
}

// In a full group, revoking the old CIDR first would refuse those who stay.
func TestMergeAndSplitAtQuota(t *testing.T) {
	a := newAccount(t, 1)
	target := a.target(aws.TargetConfig{})
	with := func(n int, entries ...string) setutil.Set { return hosts(0, n).Union(setutil.MustParse(entries...)) }
	a.apply(target, with(58, "198.51.100.0", "198.51.100.2"))

	require.Equal(t, []string{modify, revoke}, a.apply(target, with(58, "198.51.100.0/30")))
	a.holds(on(with(58, "198.51.100.0/30"), 443)...)
	require.Equal(t, []string{authorize, modify}, a.apply(target, with(58, "198.51.100.1", "198.51.100.3")))
	a.holds(on(with(58, "198.51.100.1", "198.51.100.3"), 443)...)

	require.NoError(t, target.Remove(t.Context()))
	a.holds() // so a rewritten rule is still ours
}

func TestOverQuota(t *testing.T) {
	a := newAccount(t, 1)
	target := a.target(aws.TargetConfig{Ports: twoPorts})
	a.apply(target, hosts(0, 30))

	err := target.Apply(t.Context(), hosts(10, 31))
	require.ErrorIs(t, err, errors.QuotaLimitExceeded)
	require.EqualError(t, err, a.groups[0]+": need 62 rules (CIDRs × ports = 31 × 2), have room for 60 "+
		"(quota 60 a group, 0 taken by others): 31 IPv4 CIDRs do not fit in 30")
	var quota *setutil.QuotaError
	require.ErrorAs(t, err, &quota)
	require.Equal(t, &setutil.QuotaError{Need: setutil.Slots{IPv4: 31}, Room: setutil.Slots{IPv4: 30}}, quota)
	a.holds(on(hosts(10, 20), 80, 443)...)
	require.Equal(t, []string{revoke}, a.takeWrites())

	require.ErrorIs(t, target.Apply(t.Context(), hosts(10, 31)), errors.QuotaLimitExceeded)
	require.Empty(t, a.takeWrites())

	a.apply(target, hosts(11, 30))
	a.holds(on(hosts(11, 30), 80, 443)...)
}

func TestOverQuotaCutsDepartedOutOfCIDR(t *testing.T) {
	a := newAccount(t, 1)
	target := a.target(aws.TargetConfig{Quota: 2})
	a.apply(target, setutil.MustParse("192.0.2.8/30"))
	err := target.Apply(t.Context(), setutil.MustParse("192.0.2.8/31", "192.0.2.11", "198.51.100.1"))
	require.ErrorIs(t, err, errors.QuotaLimitExceeded)
	a.holds("tcp/443 192.0.2.8/31", "tcp/443 192.0.2.11/32")
}

func TestEachFamilyHasItsQuota(t *testing.T) {
	a := newAccount(t, 1)
	target := a.target(aws.TargetConfig{Quota: 2})
	six := setutil.MustParse("2001:db8::1", "2001:db8::3")
	require.ErrorContains(t, target.Apply(t.Context(), hosts(0, 3).Union(six)), "3 IPv4 CIDRs do not fit in 2")
	a.holds(on(six, 443)...)
	a.apply(target, hosts(0, 2).Union(six))
	a.holds(on(hosts(0, 2).Union(six), 443)...)
}

func TestRulesOfOthersCount(t *testing.T) {
	a := newAccount(t, 1)
	list, err := a.admin.CreateManagedPrefixList(t.Context(), &ec2.CreateManagedPrefixListInput{
		PrefixListName: new("offices"), AddressFamily: new("IPv4"), MaxEntries: new(int32(20)),
	})
	require.NoError(t, err)
	a.allow(22, from("203.0.113.0/24"))
	a.allow(22, types.IpPermission{UserIdGroupPairs: []types.UserIdGroupPair{{GroupId: &a.groups[0]}}})
	a.allow(22, types.IpPermission{PrefixListIds: []types.PrefixListId{{PrefixListId: list.PrefixList.PrefixListId}}})

	target := a.target(aws.TargetConfig{})
	require.ErrorContains(t, target.Apply(t.Context(), hosts(0, 39)), "have room for 38 (quota 60 a group, 22 taken by others)")
	a.apply(target, hosts(0, 38))
	require.Len(t, a.listed(t), 41)

	// A client that may not look up the list still works, and says so if it fails.
	a.intercept(func(action string, _ url.Values) fate {
		return map[string]fate{"DescribeManagedPrefixLists": forbid}[action]
	})
	a.apply(target, hosts(1, 10))
	require.ErrorContains(t, target.Apply(t.Context(), hosts(0, 60)), "counting prefix lists against the quota")
}

func TestQuotaSetTooHigh(t *testing.T) {
	a := newAccount(t, 1)
	target := a.target(aws.TargetConfig{Quota: 100})
	a.apply(target, hosts(0, 60))

	err := target.Apply(t.Context(), hosts(1, 60))
	require.ErrorIs(t, err, errors.QuotaLimitExceeded)
	require.ErrorContains(t, err, "a Quota of 100")
	require.ErrorContains(t, err, "RulesPerSecurityGroupLimitExceeded")
	a.holds(on(hosts(1, 59), 443)...)
	a.apply(target, hosts(1, 60))
	a.holds(on(hosts(1, 60), 443)...)
}

func TestSpreadingMovesNoRule(t *testing.T) {
	a := newAccount(t, 2)
	target := a.target(aws.TargetConfig{Ports: twoPorts})
	var before map[string]types.SecurityGroupRule
	for _, set := range []setutil.Set{hosts(20, 31), hosts(10, 35), hosts(0, 60), hosts(7, 60), hosts(50, 17)} {
		a.apply(target, set)
		a.holds(on(set, 80, 443)...)
		after := a.listed(t)
		for text, rule := range after {
			if old, stays := before[text]; stays {
				require.Equal(t, old, rule)
			}
		}
		before = after
	}
}

func TestWidening(t *testing.T) {
	set := setutil.MustParse("192.0.2.1", "192.0.2.2", "192.0.2.200")
	a := newAccount(t, 1)
	for want, cfg := range map[string]aws.TargetConfig{
		"3 IPv4 CIDRs do not fit in 2":                      {Quota: 2},
		"would add 2 addresses, and at most 1 may be added": {Quota: 2, MaxExtra: big.NewInt(1)},
		"would add forbidden addresses":                     {Quota: 2, MaxExtra: big.NewInt(999), Forbidden: setutil.MustParse("192.0.2.3")},
	} {
		err := a.target(cfg).Apply(t.Context(), set)
		require.ErrorIs(t, err, errors.QuotaLimitExceeded)
		require.ErrorContains(t, err, want)
		a.holds()
	}

	target := a.target(aws.TargetConfig{Quota: 2, MaxExtra: big.NewInt(2), Forbidden: setutil.MustParse("192.0.2.200")})
	a.apply(target, set)
	a.holds("tcp/443 192.0.2.0/30", "tcp/443 192.0.2.200/32")
	a.apply(target, setutil.MustParse("192.0.2.1", "192.0.2.2"))
	a.holds("tcp/443 192.0.2.1/32", "tcp/443 192.0.2.2/32")
}

func TestWideningForPorts(t *testing.T) {
	a := newAccount(t, 1)
	a.apply(a.target(aws.TargetConfig{Ports: twoPorts, MaxExtra: big.NewInt(2)}), hosts(0, 31))
	rules := a.listed(t)
	require.Len(t, rules, 60)
	var cidrs []string
	for _, r := range rules {
		cidrs = append(cidrs, *r.CidrIpv4)
	}
	admitted := setutil.MustParse(cidrs...)
	require.True(t, admitted.ContainsSet(hosts(0, 31)))
	require.EqualValues(t, 33, admitted.AddrCount().Int64())
}
