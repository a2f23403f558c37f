package ipset_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cidrwatch/cidrwatch/adapters/ipset"
	"github.com/cidrwatch/cidrwatch/blocklist/blocklisttest"
	"github.com/cidrwatch/cidrwatch/internal/testkit/allowtest"
	"github.com/cidrwatch/cidrwatch/setutil"
)

// crowd is too long for its listing to fit a pipe.
var crowd = allowtest.Scattered(0, 20_000)

// page starts a listing of a set and stops reading, as a pager does.
func (h host) page(name string) (quit func()) {
	cmd := exec.Command("ipset", "list", name)
	listing, err := cmd.StdoutPipe()
	require.NoError(h.t, err)
	require.NoError(h.t, cmd.Start())
	quit = func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
	h.t.Cleanup(quit)
	_, err = listing.Read(make([]byte, 1))
	require.NoError(h.t, err)
	return quit
}

// jam leaves the set a_v4 with room for two entries, and its spare in use by a rule.
func (h host) jam() {
	h.run("ipset create a_v4.new hash:net maxelem 2")
	h.run("ipset swap a_v4.new a_v4")
	h.run("iptables -w -A INPUT -m set --match-set a_v4.new src")
}

func TestOpenListingStopsNoChange(t *testing.T) {
	onNewHost(t, func(h host) {
		g := h.guard(t, "a")
		require.NoError(t, g.Target.Apply(t.Context(), crowd.Union(setutil.MustParse("127.0.0.2/31"))))
		h.run("ipset add a_v4 127.0.0.8 nomatch")
		quit := h.page("a_v4")
		next := crowd.Union(setutil.MustParse("127.0.0.2", "127.0.0.8")).Subtract(allowtest.Scattered(0, 100))
		assert.NoError(t, g.Target.Apply(t.Context(), next))
		assert.Equal(t, allowtest.Rejected, g.Ask(allowtest.Client{From: "127.0.0.3"}))
		assert.Equal(t, allowtest.Admitted, g.Ask(allowtest.Client{From: "127.0.0.2"}))
		assert.Equal(t, allowtest.Admitted, g.Ask(allowtest.Client{From: "127.0.0.8"}))
		assert.True(t, next.String() == h.installed(h.target("a")))

		quit()
		require.NoError(t, g.Target.Apply(t.Context(), next))
		assert.NotContains(t, h.run("ipset list -name"), ".new")
	})
}

func TestFullSetThatCannotBeSwappedStillRevokes(t *testing.T) {
	onNewHost(t, func(h host) {
		g := h.guard(t, "a")
		h.jam()
		require.NoError(t, g.Target.Apply(t.Context(), allowtest.Scattered(0, 2)))
		assert.Equal(t, allowtest.Admitted, g.Ask(allowtest.Client{From: "127.1.0.0"}))
		assert.ErrorContains(t, g.Target.Apply(t.Context(), allowtest.Scattered(1, 3)), "full")
		assert.Equal(t, allowtest.Rejected, g.Ask(allowtest.Client{From: "127.1.0.0"}))
	})
}

func TestSecondOwner(t *testing.T) {
	onNewHost(t, func(h host) { h.guard(t, "a").RefusesASecondOwner(t, h.target("a")) })
}

func TestBlocks(t *testing.T) {
	onNewHost(t, func(h host) {
		g := h.reject(t, "a", "")
		blocker, err := ipset.NewBlocker(ipset.TargetConfig{Name: "a"})
		require.NoError(t, err)
		g.Blocks(t, blocker)
	})
}

func TestFullSetUnblocksNobody(t *testing.T) {
	onNewHost(t, func(h host) {
		g := h.reject(t, "a", "")
		blocker, err := ipset.NewBlocker(ipset.TargetConfig{Name: "a"})
		require.NoError(t, err)
		h.jam()
		full := allowtest.Scattered(0, 2)
		require.NoError(t, blocker.Apply(t.Context(), blocklisttest.Of(full)))
		// The newcomer and its neighbour become one entry, for which there is no room.
		assert.ErrorContains(t, blocker.Apply(t.Context(), blocklisttest.Of(full.Union(setutil.MustParse("127.1.0.1")))), "full")
		assert.Equal(t, allowtest.Rejected, g.Ask(allowtest.Client{From: "127.1.0.0"}))

		assert.ErrorContains(t, blocker.Apply(t.Context(), blocklisttest.Of(setutil.MustParse("127.1.0.0/31"))), "full")
		assert.Equal(t, allowtest.Rejected, g.Ask(allowtest.Client{From: "127.1.0.0"}))
		assert.Equal(t, allowtest.Admitted, g.Ask(allowtest.Client{From: "127.1.0.2"}), "it has left the list")
	})
}
