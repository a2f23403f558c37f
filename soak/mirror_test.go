//go:build linux

package main

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMarkRefusesWideIntervals(t *testing.T) {
	start := edge{netip.IPv4Unspecified(), 1}
	end := func(addr string) edge { return edge{netip.MustParseAddr(addr), -1} }
	require.ErrorContains(t, addresses{}.mark([]edge{start}, true), "a hole: the interval at 0.0.0.0 has only one end")
	require.ErrorContains(t, addresses{}.mark([]edge{start, end("128.0.0.0")}, true), "a hole: all from 0.0.0.0")

	set := addresses{}
	require.NoError(t, set.mark([]edge{end("0.0.0.1"), start}, true))
	require.Equal(t, addresses{start.addr: true}, set)
}
