package gossip

import (
	"encoding/hex"
	"math"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func sample(e entry) message {
	return message{
		flags: flagJoined | flagAsk,
		from:  "a/1",
		notices: []notice{{node: "b/2", seq: 3, body: Announcement{
			Addresses: addrs("192.0.2.1"), Units: map[string][]netip.Addr{"u": addrs("2001:db8::1")}, Keys: rows{"k": "v"},
		}}},
		patch: patch{base: vector{7: 4}, seen: vector{7: 6}, forgotten: vector{7: 2}, entries: map[string]entry{"x": e}},
	}
}

var samplePut = entry{stamp: stamp{time: 5, run: 7}, value: "y"}

// These bytes are what released members speak. They must never change.
func TestWireVersion1(t *testing.T) {
	const head = "01 03612f31 03" + // version, from, flags
		" 01 03622f32 0000000000000003" + // a notice
		" 01 04c0000201" + // its addresses
		" 01 0175 01 1020010db8000000000000000000000001" + // units
		" 01 016b 0176" + // keys
		" 01 0000000000000004 0000000000000007" + // base
		" 01 0000000000000006 0000000000000007" + // seen
		" 01 0000000000000002 0000000000000007" + // forgotten
		" 01 0178 0000000000000005 0000000000000007" // an entry
	for tail, e := range map[string]entry{"01 0179": samplePut, "00": {stamp: samplePut.stamp, tombstone: true}} {
		data, err := hex.DecodeString(strings.ReplaceAll(head+tail, " ", ""))
		require.NoError(t, err)
		assert.Equal(t, data, sample(e).encode())
		got, err := decode(data)
		require.NoError(t, err)
		assert.Equal(t, sample(e), got)
	}
	assert.Equal(t, []flags{1, 2, 4, 8}, []flags{flagJoined, flagAsk, flagLeaving, flagBare})
}

func TestALaterReleaseCanAddFlagsAndFields(t *testing.T) {
	want := sample(samplePut)
	want.flags |= 0x80
	got, err := decode(append(want.encode(), "a new field"...))
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func TestAFaultyMessageIsRefusedWhole(t *testing.T) {
	good := sample(samplePut).encode()
	for size := range len(good) {
		got, err := decode(good[:size])
		assert.ErrorIs(t, err, errShort, "%d bytes", size)
		assert.Equal(t, message{from: got.from}, got)
	}
	for text, spoil := range map[string]func(*message){
		"its sender has not seen":   func(m *message) { m.patch.seen[7] = 4 },
		"forgotten more":            func(m *message) { m.patch.forgotten[8] = 1 },
		"no clock gives":            func(m *message) { m.patch.seen[7] = math.MaxUint64 },
		`key "" has 0 bytes`:        func(m *message) { m.patch.entries[""] = samplePut },
		"zero, unspecified or zone": func(m *message) { m.notices[0].body.Addresses = addrs("0.0.0.0") },
		"the limit is 19922944": func(m *message) {
			m.patch.entries["x"] = entry{stamp: samplePut.stamp, value: strings.Repeat("v", maxMessageBytes)}
		},
	} {
		m := sample(samplePut)
		spoil(&m)
		_, err := decode(m.encode())
		assert.ErrorContains(t, err, text)
	}
	good[len(good)-3] = 2
	_, err := decode(good)
	assert.ErrorContains(t, err, "unknown kind 2")
}

func TestAStateTooLargeToSendStillCarriesTheAnnouncement(t *testing.T) {
	m := sample(entry{stamp: samplePut.stamp, value: strings.Repeat("v", maxMessageBytes)})
	m.patch.base = nil
	m.notices = append(m.notices, notice{node: m.from, seq: 1})
	data, err := m.fit()
	assert.ErrorContains(t, err, "only 19922944 can be sent")

	got, err := decode(data)
	require.NoError(t, err)
	require.Len(t, got.notices, 1)
	assert.Equal(t, m.from, got.notices[0].node)
	assert.True(t, got.is(flagBare))

	// It must not pass for a state in which every key was removed.
	s := newState(maxTombstoneBytes)
	s.merge(patch{seen: m.patch.seen, entries: map[string]entry{"x": samplePut}})
	s.merge(got.patch)
	assert.Equal(t, rows{"x": "y"}, s.live())
}

func FuzzDecode(f *testing.F) {
	f.Add(sample(samplePut).encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := decode(data)
		if err != nil {
			return
		}
		again, err := decode(m.encode())
		require.NoError(t, err)
		require.Equal(t, m, again)
	})
}
