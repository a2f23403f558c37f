//go:build linux

package guard

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"strings"
	"time"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/cidrwatch/cidrwatch/adapters/nftables/internal/layout"
	"github.com/cidrwatch/cidrwatch/adapters/nftables/internal/netlink"
)

type rule = layout.Rule

var (
	join   = layout.Join
	encode = layout.Encode
)

// Expressions that load a value into register 1.

func meta(key expr.MetaKey) rule { return encode(&expr.Meta{Key: key, Register: 1}) }

func conntrack(key expr.CtKey) rule { return encode(&expr.Ct{Key: key, Register: 1}) }

// tracked loads a field as conntrack expects it in one direction, before any NAT.
func tracked(direction byte, key uint32) rule { return trackedInto(1, direction, key) }

func trackedInto(register uint32, direction byte, key uint32) rule {
	return netlink.Nested(unix.NFTA_LIST_ELEM, netlink.String(unix.NFTA_EXPR_NAME, "ct"), netlink.Nested(unix.NFTA_EXPR_DATA,
		netlink.Number(unix.NFTA_CT_DREG, register), netlink.Number(unix.NFTA_CT_KEY, key), netlink.Attr(unix.NFTA_CT_DIRECTION, []byte{direction})))
}

func header(base expr.PayloadBase, offset, size uint32) rule {
	return encode(&expr.Payload{DestRegister: 1, Base: base, Offset: offset, Len: size})
}

func networkHeader(offset, size uint32) rule {
	return header(expr.PayloadBaseNetworkHeader, offset, size)
}

func transportHeader(offset, size uint32) rule {
	return header(expr.PayloadBaseTransportHeader, offset, size)
}

var (
	sourcePort      = transportHeader(0, 2)
	destinationPort = transportHeader(2, 2)
	askedPort       = tracked(0, unix.NFT_CT_PROTO_DST)
)

// address loads one of a packet's addresses, if the packet is of the family.
type address struct {
	name   string
	v4, v6 rule
}

var (
	source      = address{"saddr", join(isIPv4, networkHeader(12, 4)), join(isIPv6, networkHeader(8, 16))}
	destination = address{"daddr", join(isIPv4, networkHeader(16, 4)), join(isIPv6, networkHeader(24, 16))}

	// The destination before DNAT, and after it.
	asked   = address{"asked", tracked(0, unix.NFT_CT_DST_IP), tracked(0, unix.NFT_CT_DST_IP6)}
	reached = address{"reached", tracked(1, unix.NFT_CT_SRC_IP), tracked(1, unix.NFT_CT_SRC_IP6)}
)

// with returns a rule for each family, which loads the address and goes on with the family's set.
func (a address) with(pair layout.Pair, rest func(set string) rule) []rule {
	return []rule{join(a.v4, rest(pair.V4)), join(a.v6, rest(pair.V6))}
}

func (a address) in(pair layout.Pair, action rule) []rule {
	return a.with(pair, func(set string) rule { return join(inSet(set), action) })
}

func (a address) between(first, last netip.Addr) rule {
	if first.Is4() {
		return join(a.v4, inRange(first.AsSlice(), last.AsSlice()))
	}
	return join(a.v6, inRange(first.AsSlice(), last.AsSlice()))
}

// Expressions that test or use register 1.

func is(value ...byte) rule { return compare(expr.CmpOpEq, value...) }

func compare(op expr.CmpOp, value ...byte) rule {
	return encode(&expr.Cmp{Op: op, Register: 1, Data: value})
}

func below(port uint16) rule { return compare(expr.CmpOpLt, layout.PortKey(port)...) }

func atLeast(port uint16) rule { return compare(expr.CmpOpGte, layout.PortKey(port)...) }

func within(r layout.PortRange) rule { return inRange(layout.PortKey(r.First), layout.PortKey(r.Last)) }

func inRange(first, last []byte) rule {
	if bytes.Equal(first, last) {
		return is(first...)
	}
	return join(compare(expr.CmpOpGte, first...), compare(expr.CmpOpLte, last...))
}

func masked(mask ...byte) rule {
	return encode(&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: uint32(len(mask)), Mask: mask, Xor: make([]byte, len(mask))})
}

func hasAnyBit(bits ...byte) rule {
	return join(masked(bits...), compare(expr.CmpOpNeq, make([]byte, len(bits))...))
}

func native(n uint32) []byte { return binary.NativeEndian.AppendUint32(nil, n) }

func nativeShort(n uint16) []byte { return binary.NativeEndian.AppendUint16(nil, n) }

func inSet(name string) rule { return encode(&expr.Lookup{SourceRegister: 1, SetName: name}) }

func notInSet(name string) rule {
	return encode(&expr.Lookup{SourceRegister: 1, SetName: name, Invert: true})
}

func jumpByMap(name string) rule {
	return encode(&expr.Lookup{SourceRegister: 1, SetName: name, IsDestRegSet: true})
}

func remember(set string) rule { return rememberFor(set, 0) }

// rememberFor takes the set's own time for 0.
func rememberFor(set string, lasts time.Duration) rule {
	return encode(&expr.Dynset{SrcRegKey: 1, SetName: set, Operation: unix.NFT_DYNSET_OP_UPDATE, Timeout: lasts})
}

// Whole tests.

func isProtocol(protocol byte) rule { return join(meta(expr.MetaKeyL4PROTO), is(protocol)) }

func inState(bits uint32) rule { return join(conntrack(expr.CtKeySTATE), hasAnyBit(native(bits)...)) }

func hasStatus(bits uint32) rule {
	return join(conntrack(expr.CtKeySTATUS), hasAnyBit(native(bits)...))
}

// labels returns conntrack's 128 labels, with one of them set.
func labels(n int) []byte {
	bits := make([]byte, 16)
	bits[n/8] = 1 << (n % 8)
	return bits
}

func hasLabel(n int) rule { return join(conntrack(expr.CtKeyLABELS), hasAnyBit(labels(n)...)) }

func setLabel(n int) rule {
	return join(encode(&expr.Immediate{Register: 1, Data: labels(n)}), encode(&expr.Ct{Key: expr.CtKeyLABELS, Register: 1, SourceRegister: true}))
}

// inDirection matches the packets of whoever conntrack saw first, for 0, or of the other end.
func inDirection(direction byte) rule { return join(conntrack(expr.CtKeyDIRECTION), is(direction)) }

func tcpFlags(mask, want byte) rule {
	return join(isTCP, transportHeader(13, 1), masked(mask), is(want))
}

// isOwn tests whether the packet's source or destination is an address of this host.
func isOwn(a address, op expr.CmpOp) rule {
	lookup := &expr.Fib{Register: 1, ResultADDRTYPE: true, FlagSADDR: a.name == source.name, FlagDADDR: a.name == destination.name}
	return join(encode(lookup), compare(op, native(unix.RTN_LOCAL)...))
}

func onLoopback(key expr.MetaKey) rule { return join(meta(key), is(native(1)...)) }

// onInterface matches by name, or by prefix if the name ends in *.
func onInterface(key expr.MetaKey, name string) rule {
	prefix, isPattern := strings.CutSuffix(name, "*")
	if !isPattern || len(prefix) == unix.IFNAMSIZ-1 { // nft cannot load so long a pattern, and only one name fits it
		prefix += strings.Repeat("\x00", unix.IFNAMSIZ-len(prefix))
	}
	return join(meta(key), is([]byte(prefix)...))
}

const (
	fin, syn, rst, ack = 1 << 0, 1 << 1, 1 << 2, 1 << 4
	snat, dnat         = 1 << 4, 1 << 5 // IPS_SRC_NAT, IPS_DST_NAT
)

var (
	isIPv4   = join(meta(expr.MetaKeyNFPROTO), is(unix.NFPROTO_IPV4))
	isIPv6   = join(meta(expr.MetaKeyNFPROTO), is(unix.NFPROTO_IPV6))
	isTCP    = isProtocol(unix.IPPROTO_TCP)
	isUDP    = isProtocol(unix.IPPROTO_UDP)
	isSYN    = tcpFlags(syn|ack, syn)
	isSYNACK = tcpFlags(syn|ack, syn|ack)
	isDNAT   = hasStatus(dnat)
)

// Verdicts.

func jump(chain string) rule { return encode(&expr.Verdict{Kind: expr.VerdictJump, Chain: chain}) }

func goTo(chain string) rule { return encode(&expr.Verdict{Kind: expr.VerdictGoto, Chain: chain}) }

var (
	accept          = encode(&expr.Verdict{Kind: expr.VerdictAccept})
	drop            = encode(&expr.Verdict{Kind: expr.VerdictDrop})
	rejectWithReset = encode(&expr.Reject{Type: unix.NFT_REJECT_TCP_RST})
	rejectWithICMP  = encode(&expr.Reject{Type: unix.NFT_REJECT_ICMPX_UNREACH, Code: unix.NFT_REJECT_ICMPX_PORT_UNREACH})

	// goOn returns to the calling chain, which goes on judging the packet.
	goOn = encode(&expr.Verdict{Kind: expr.VerdictReturn})
)

// when puts a condition in front of each rule.
func when(condition rule, rules ...rule) (result []rule) {
	for _, r := range rules {
		result = append(result, join(condition, r))
	}
	return result
}
