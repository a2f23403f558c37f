package setutil_test

import (
	stderrors "errors"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/juju/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cidrwatch/cidrwatch/setutil"
)

var goodEntries = map[string]string{
	"192.0.2.7":                           "192.0.2.7/32",
	" 192.0.2.7\u00A0":                    "192.0.2.7/32",
	"2001:DB8:0::7":                       "2001:db8::7/128",
	"2001:0db8:0000::/48":                 "2001:db8::/48",
	"192.0.2.0/24":                        "192.0.2.0/24",
	"192.0.2.0/255.255.255.0":             "192.0.2.0/24",
	"192.0.2.7/255.255.255.255":           "192.0.2.7/32",
	"0.0.0.0/0.0.0.0":                     "0.0.0.0/0",
	"0.0.0.0/0":                           "0.0.0.0/0",
	"::/0":                                "::/0",
	"192.0.2.10-192.0.2.20":               "192.0.2.10/31,192.0.2.12/30,192.0.2.16/30,192.0.2.20/32",
	"192.0.2.8 - 192.0.2.15":              "192.0.2.8/29",
	"192.0.2.8 \u2013 192.0.2.15":         "192.0.2.8/29",
	"192.0.2.8-192.0.2.8":                 "192.0.2.8/32",
	"0.0.0.0-255.255.255.255":             "0.0.0.0/0",
	"2001:db8::a-2001:db8::f":             "2001:db8::a/127,2001:db8::c/126",
	"::ffff:192.0.2.0/120":                "192.0.2.0/24",
	"::ffff:192.0.2.7":                    "192.0.2.7/32",
	"::ffff:192.0.2.0-::ffff:192.0.2.255": "192.0.2.0/24",
	"::fffe:ffff:ffff-::1:0:0:0":          "::fffe:ffff:ffff/128,::1:0:0:0/128",
}

var badEntries = map[string]string{
	"192.0.2.77/24":            "write 192.0.2.0/24 for the network, or 192.0.2.77/32 for the one address",
	"192.0.2.0/2":              "host bits are set",
	"192.0.2.77/255.255.255.0": "host bits are set",
	"2001:db8::1/64":           "2001:db8::/64 for the network, or 2001:db8::1/128",
	"192.0.2.010":              "leading zero",
	"192.0.2.010/32":           "leading zero",
	"::ffff:192.0.2.010":       "leading zero",
	"192.0.2.0/024":            "without leading zeros",
	"192.0.2.0/+24":            "from 0 to 32",
	"192.0.2.0/33":             "from 0 to 32",
	"192.0.2.0/":               "from 0 to 32",
	"192.0.2.0//24":            "from 0 to 32",
	"2001:db8::/129":           "from 0 to 128",
	"192.0.2.0/255.0.255.0":    "netmask is not valid",
	"192.0.2.0/0.0.0.255":      "wildcard mask, not a netmask: write 192.0.2.0/24",
	"192.0.2.7/0.0.0.0":        "wildcard mask, not a netmask: write 192.0.2.7/32",
	"::ffff:0.0.0.0/95":        "96 to 128",
	"fe80::1%eth0":             "zone",
	"fe80::%br-0/64":           "zone",
	"192.0.2":                  "four numbers",
	"192.0.2.256":              "four numbers",
	"192.0.2.1.1":              "four numbers",
	"192.0.2.*":                "wildcards",
	"3221225985":               "not an IP address",
	"gw.example.com":           "host names",
	"nat-gw.example.com":       "host names",
	"192.0.2.1:443":            "port",
	"[2001:db8::1]:443":        "port",
	"2001:db8:::1":             "not a valid IPv6 address",
	"192.0.2.\uFF11":           "U+FF11",
	"192.0.2.20-192.0.2.10":    "ends before it starts",
	"192.0.2.10-20":            `"20" is not one`,
	"192.0.2.10-":              `"" is not one`,
	"192.0.2.0/25-192.0.2.200": `"192.0.2.0/25" is not one`,
	"192.0.2.1-2001:db8::1":    "mixes IPv4 and IPv6",
	"::1-::ffff:192.0.2.1":     "mixes IPv4 and IPv6",
}

func TestParseEntries(t *testing.T) {
	for entry, want := range goodEntries {
		got, err := setutil.Parse(entry)
		require.NoError(t, err)
		assert.Equal(t, want, got.String(), entry)
	}
}

func TestParseRefuses(t *testing.T) {
	check := func(entry, cause string) {
		got, err := setutil.Parse("198.51.100.1", entry)
		require.ErrorContains(t, err, cause, entry)
		require.ErrorIs(t, err, errors.NotValid)
		bad, ok := stderrors.AsType[*setutil.EntryError](err)
		require.True(t, ok)
		assert.Equal(t, entry, bad.Entry)
		assert.True(t, got.IsEmpty())
	}
	for entry, cause := range badEntries {
		check(entry, cause)
	}
	check("", "empty")
	check("192.0.2.0 255.255.255.0", "expected one address")
	check("192.0.2.1,192.0.2.2", "expected one address")
	assert.Panics(t, func() { setutil.MustParse("192.0.2") })
}

func TestParseMasksHostBits(t *testing.T) {
	masking := setutil.ReadOptions{MaskHostBits: true}
	got, err := masking.Parse("192.0.2.77/24", "198.51.100.9/255.255.255.0", "::ffff:203.0.113.9/120", "2001:db8::1/64")
	require.NoError(t, err)
	assert.Equal(t, "192.0.2.0/24,198.51.100.0/24,203.0.113.0/24,2001:db8::/64", got.String())

	for _, entry := range []string{"192.0.2.7/0.0.0.0", "::ffff:192.0.2.7/24", "192.0.2.010/24"} {
		_, err := masking.Parse(entry)
		assert.Error(t, err, entry)
	}
}

func TestParseBoundsItsError(t *testing.T) {
	_, err := setutil.Parse(slices.Repeat([]string{strings.Repeat("x", 10_000)}, 1000)...)
	require.ErrorContains(t, err, "too many errors")
	assert.Less(t, len(err.Error()), 2000)
}

func FuzzParse(f *testing.F) {
	for entry := range goodEntries {
		f.Add(entry)
	}
	for entry := range badEntries {
		f.Add(entry)
	}
	f.Fuzz(func(t *testing.T, entry string) {
		got, err := setutil.Parse(entry)
		if p, stdErr := netip.ParsePrefix(entry); stdErr == nil && p == p.Masked() {
			require.NoError(t, err)
			require.Equal(t, setutil.Of(p).String(), got.String())
		}
		if err != nil {
			require.ErrorIs(t, err, errors.NotValid)
			return
		}
		require.False(t, got.IsEmpty())
		require.True(t, got.Equal(setutil.MustParse(got.Strings()...)))

		// Among others, the entry goes down Read's fast path if it can.
		read, err := setutil.Read(strings.NewReader(strings.Join(strings.Fields(entry), " ") + "\n" + fastPathPadding))
		require.NoError(t, err)
		require.Equal(t, got.String(), read.String())
	})
}
