//go:build linux

package nftables

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/juju/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cidrwatch/cidrwatch/adapters/nftables/internal/layout"
	"github.com/cidrwatch/cidrwatch/blocklist"
	"github.com/cidrwatch/cidrwatch/blocklist/blocklisttest"
	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

var strangerSet = admitting("1", strangers...).Addresses

func (ns namespace) blocker(traffic ...Traffic) *Blocker {
	b, err := NewBlocker(BlockerConfig{Table: "test", Namespace: ns.Path(), Traffic: traffic})
	require.NoError(ns.tb, err)
	return b
}

// expectBlocked checks new connections with the strangers, and that the members have theirs.
func (s server) expectBlocked(blocked bool) {
	s.tb.Helper()
	for _, transport := range transports {
		for i, peer := range append(members, strangers...) {
			if blocked && i >= len(members) {
				assert.False(s.tb, s.hearsFrom(transport, peer), "%s with %s", transport, peer)
			} else {
				_, _ = s.pair(transport, peer)
			}
		}
	}
}

func TestBlockerCutsBlocksAndCounts(t *testing.T) {
	for _, all := range []bool{false, true} {
		t.Run(fmt.Sprint("all=", all), func(t *testing.T) {
			everywhere(t, func(t *testing.T, s site) {
				b := s.blocker(s.traffic)
				if all {
					b = s.blocker()
				}
				server := s.listen(443, s.serverPort(443))
				flows := server.open(members, strangers) // older than the blocker
				require.NoError(t, b.Apply(t.Context(), blocklisttest.Of(strangerSet)))
				for _, f := range flows[1] {
					assert.False(t, f.passes(), f.from.name)
				}
				for _, f := range flows[0] {
					f.requireOpen(t)
				}
				server.expectBlocked(true)
				counts, err := b.Dropped(t.Context())
				require.NoError(t, err)
				assert.NotZero(t, counts[s.traffic].Packets)

				require.ErrorIs(t, b.Apply(t.Context(), blocklist.List{}), blocklist.ErrNoList)
				server.expectBlocked(true)

				require.NoError(t, b.Apply(t.Context(), blocklisttest.Of(setutil.Set{})))
				server.expectBlocked(false)
				flows = server.open(strangers)
				require.NoError(t, b.Apply(t.Context(), blocklisttest.Of(strangerSet)))
				requireCut(t, flows[0])
				require.NoError(t, b.Remove(t.Context()))
				assert.Equal(t, "table inet test {\n}\n", s.Nft("list table inet test"))
			})
		})
	}
}

func TestBlockerCountsEachPacketAndKeepsTheCount(t *testing.T) {
	s := newSite(t, placements[0])
	list := blocklisttest.Of(strangerSet)
	require.NoError(t, s.blocker().Apply(t.Context(), list))
	conn := s.connect("udp", strangers[0], 443)
	for range 5 {
		_, err := conn.Write(make([]byte, 72))
		require.NoError(t, err, "a blocked client gets no answer")
	}
	next := s.blocker()
	s.requireNoWrite(func() error { return next.Apply(t.Context(), list) })
	await(t, func() bool {
		counts, err := next.Dropped(t.Context())
		require.NoError(t, err)
		return assert.ObjectsAreEqual(map[Traffic]Count{Inbound: {5, 500}, Outbound: {}, ForwardedFrom: {}, ForwardedTo: {}}, counts)
	})
}

func TestInboundBlockerLetsTheHostConnect(t *testing.T) {
	s := newSite(t, placements[3])
	s.serve(443)
	require.NoError(t, s.blocker(Inbound).Apply(t.Context(), blocklisttest.Of(strangerSet)))
	s.expect(true, strangers, 443)
}

func TestDNATDoesNotLeadToABlockedAddress(t *testing.T) {
	s := newSite(t, placements[3])
	s.serve(443)
	s.Nft("table inet nat { chain services { type nat hook output priority -100; ip daddr 192.0.2.1 dnat ip to 192.0.2.2; }; }")
	require.NoError(t, s.blocker(Outbound).Apply(t.Context(), blocklisttest.Of(strangerSet)))
	s.expect(false, members[:1], 443)
}

func TestBlockerRepairsItsRules(t *testing.T) {
	l := captureLog(t)
	s := newSite(t, placements[0])
	keep(t, watcher.Const(blocklisttest.Of(strangerSet)), s.blocker())
	s.requireRepairs(l, "flush ruleset", "delete element inet test block/v4 { 192.0.2.2 }", "add element inet test block/v4 { 192.0.2.1 }",
		"insert rule inet test block/inbound/input/request accept", "flush table inet test")
	s.listen(443, 443).expectBlocked(true)
}

func TestSavedBlockerLoads(t *testing.T) {
	ns := newNamespace(t)
	b := ns.blocker()
	require.NoError(t, b.Apply(t.Context(), blocklisttest.Of(strangerSet)))
	ns.Nft("flush ruleset\n" + ns.Nft("list ruleset"))
	have, err := b.table.Installed(t.Context())
	require.NoError(t, err)
	assert.Empty(t, layout.ChangedChains(have, b.layout(strangerSet)))
}

func TestListThatFitsNoTransactionIsWrittenInPieces(t *testing.T) {
	ns := newNamespace(t)
	require.NoError(t, ns.blocker().Apply(t.Context(), blocklisttest.Of(strangerSet)))
	large := scattered("10.0.0.0", 15_000) // too many to read ahead of a change
	for _, list := range []setutil.Set{large, large.Subtract(setutil.MustParse("10.0.0.4")).Union(memberSet)} {
		b := ns.blocker()
		b.table.Buffer = 32 << 10
		assert.NoError(t, b.Apply(t.Context(), blocklisttest.Of(list)))
		have, err := b.table.Installed(t.Context())
		require.NoError(t, err)
		require.True(t, list.Equal(have.Addresses(b.sets)), "still blocked: %s", have.Addresses(b.sets).Subtract(list))
	}
}

func TestFullSetStillUnblocksAndKeepsWhoIsListed(t *testing.T) {
	s := newSite(t, placements[0])
	s.Nft("table inet test { set block/v4 { type ipv4_addr; flags interval; size 6; }; }")
	b, done := s.blocker(), make(chan error, 1)
	value := watcher.NewValue(blocklisttest.Of(setutil.MustParse("192.0.2.1", "198.51.100.0/24")))
	keep(t, value.Watch(), watcher.TargetFunc(func(ctx context.Context, list blocklist.List) error {
		done <- b.Apply(ctx, list)
		return nil
	}))
	require.NoError(t, <-done)
	split := setutil.MustParse("198.51.100.0/24").Subtract(setutil.MustParse("198.51.100.2")) // too many CIDRs
	for _, other := range []string{"192.0.2.2", "192.0.2.1", "192.0.2.2"} {
		value.Set(blocklisttest.Of(split.Union(setutil.MustParse(other))))
		require.ErrorContains(t, <-done, "too small a size")
		have, err := b.table.Installed(t.Context())
		require.NoError(t, err)
		require.Equal(t, setutil.MustParse(other, "198.51.100.0/24").String(), have.Addresses(b.sets).String())
	}
}

func TestInvalidBlockerConfig(t *testing.T) {
	for text, cfg := range map[string]BlockerConfig{`Table ""`: {}, "Traffic 4": {Table: "t", Traffic: []Traffic{4}}} {
		_, err := NewBlocker(cfg)
		assert.ErrorIs(t, err, errors.NotValid)
		assert.ErrorContains(t, err, text)
	}
}

// BenchmarkBlocker loads 1,000,000 addresses and then changes one, beside nft -f with the
// same list in the same run. The ratios say how many times as long nft takes.
func BenchmarkBlocker(b *testing.B) {
	size := 1_000_000
	if testing.Short() {
		size = 1000
	}
	set := scattered("10.0.0.0", size)

	// nft goes first, since a listener in any namespace slows it down.
	other, script := newNamespace(b), filepath.Join(b.TempDir(), "block.nft")
	require.NoError(b, os.WriteFile(script, fmt.Appendf(nil, `table inet test {
		set v4 { type ipv4_addr; flags interval; elements = { %s }; }
		chain input { type filter hook input priority 0; ip saddr @v4 counter drop; }
	}
	`, set), 0o600))
	start := time.Now()
	other.Run("", "nft", "-f", script)
	nft := time.Since(start)

	blocker, value, done := newNamespace(b).blocker(), watcher.NewValue(blocklisttest.Of(set)), make(chan error, 1)
	start = time.Now()
	syncer := watcher.Sync(value.Watch(), watcher.TargetFunc(func(ctx context.Context, list blocklist.List) error {
		done <- blocker.Apply(ctx, list)
		return nil
	}), watcher.SyncOptions{Resync: -1})
	defer func() { assert.NoError(b, catacomb.Stop(syncer)) }()
	require.NoError(b, <-done)
	load := time.Since(start)

	for addr := netip.MustParseAddr("172.16.0.0"); b.Loop(); addr = addr.Next() {
		value.Set(blocklisttest.Of(set.Union(setutil.Of(netip.PrefixFrom(addr, 32)))))
		require.NoError(b, <-done)
	}
	b.ReportMetric(nft.Seconds(), "nft-s")
	b.ReportMetric(load.Seconds(), "load-s")
	b.ReportMetric(nft.Seconds()/load.Seconds(), "nft/load")
	b.ReportMetric(nft.Seconds()*float64(b.N)/b.Elapsed().Seconds(), "nft/change")
}
