//go:build linux

package host

import (
	"bytes"
	"encoding/binary"
	"maps"
	"math"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cidrwatch/cidrwatch/adapters/nftables/internal/layout"
)

// field is a part of a packet that a rule can load into a register.
type field struct{ base, offset, size uint32 }

var (
	protocol = field{unix.NFT_PAYLOAD_NETWORK_HEADER, 9, 1}
	daddr4   = field{unix.NFT_PAYLOAD_NETWORK_HEADER, 16, 4}
	daddr6   = field{unix.NFT_PAYLOAD_NETWORK_HEADER, 24, 16}
	dport    = field{unix.NFT_PAYLOAD_TRANSPORT_HEADER, 2, 2}

	// bothPorts is what nft loads to compare the source port and the destination port at once.
	bothPorts = field{unix.NFT_PAYLOAD_TRANSPORT_HEADER, 0, 4}

	// These stand for what is in no header.
	daddrType = field{base: math.MaxUint32}
	origin    = field{base: math.MaxUint32, offset: 1} // what says nothing of where it goes, such as its interface, source or state

	metaFields = map[uint32]field{
		unix.NFT_META_L4PROTO: protocol, unix.NFT_META_NFPROTO: origin, unix.NFT_META_PROTOCOL: origin,
		unix.NFT_META_IIF: origin, unix.NFT_META_IIFNAME: origin, unix.NFT_META_IIFGROUP: origin, unix.NFT_META_IIFTYPE: origin,
	}

	// asked is the same fields by conntrack's keys, for the original direction.
	asked = map[uint32]field{
		unix.NFT_CT_DST_IP: daddr4, unix.NFT_CT_DST_IP6: daddr6, unix.NFT_CT_PROTO_DST: dport,
		unix.NFT_CT_SRC_IP: origin, unix.NFT_CT_SRC_IP6: origin, unix.NFT_CT_PROTO_SRC: origin,
	}

	everyPort = layout.PortRange{Last: math.MaxUint16}
	noPort    = layout.PortRange{First: 1}
)

// inHeader returns the field that is loaded. nft loads only the start of an address to match a prefix.
func inHeader(base, offset, size uint32) field {
	if base == unix.NFT_PAYLOAD_NETWORK_HEADER {
		switch {
		case offset == daddr4.offset && size <= 4:
			return daddr4
		case offset == daddr6.offset && size <= 16:
			return daddr6
		case offset == 12 && size <= 4 || offset == 8 && size <= 16:
			return origin
		}
	}
	isSourcePortOrFlags := base == unix.NFT_PAYLOAD_TRANSPORT_HEADER && (offset == 0 && size == 2 || offset == 13 && size == 1)
	if isSourcePortOrFlags || base == unix.NFT_PAYLOAD_LL_HEADER && offset == 6 { // or the source's MAC address
		return origin
	}
	return field{base, offset, size}
}

func (f field) isDaddr() bool { return f == daddr4 || f == daddr6 }

// path is one way through a rule: what a packet must be like to have come so far, and
// the values that the rule has put in its registers. A set makes a path for each element.
type path struct {
	Publication
	table       *natTable
	setsAddress bool // it has met DNAT that changes the address
	natFlags    uint32
	basePort    uint16                         // which leads to the first of ToPorts, with NF_NAT_RANGE_PROTO_OFFSET
	chain       string                         // to which the rule sends it next, if any
	registers   [4*unix.NFT_REG32_15 + 64]byte // with room for the longest value in the last
}

// register returns where a register starts. The four of 16 bytes overlay those of 4.
func register(number uint32) int {
	if number <= unix.NFT_REG_4 {
		return 16 * int(number)
	}
	return 16 + 4*int(number-unix.NFT_REG32_00)
}

// pathsThrough returns the paths through a rule of the packets that are like from.
func (t *natTable) pathsThrough(rule layout.Rule, from Publication) ([]path, error) {
	paths := []path{{Publication: from, table: t}}
	each := func(step func(*path)) {
		for i := range paths {
			step(&paths[i])
		}
	}
	loaded := map[int]field{} // by register, for the next expression that is no load or comparison
	obscure := func(p *path) { p.obscure = true }
	var mask []byte // of the address that is compared next
	expressions := rule.Expressions()
	for i, e := range expressions {
		value := func(kind uint16) []byte { return e.Nested(kind).Get(unix.NFTA_DATA_VALUE) }
		at := func(kind uint16) int { return register(e.Number(kind)) }
		switch e.Name {
		case "payload":
			loaded[at(unix.NFTA_PAYLOAD_DREG)] = inHeader(e.Number(unix.NFTA_PAYLOAD_BASE), e.Number(unix.NFTA_PAYLOAD_OFFSET), e.Number(unix.NFTA_PAYLOAD_LEN))
			continue
		case "meta":
			loaded[at(unix.NFTA_META_DREG)] = metaFields[e.Number(unix.NFTA_META_KEY)]
			continue
		case "fib":
			if e.Number(unix.NFTA_FIB_RESULT) == unix.NFT_FIB_RESULT_ADDRTYPE && e.Number(unix.NFTA_FIB_FLAGS)&unix.NFTA_FIB_F_DADDR != 0 {
				loaded[at(unix.NFTA_FIB_DREG)] = daddrType
				continue
			}
		case "bitwise":
			if f := loaded[at(unix.NFTA_BITWISE_SREG)]; (f.isDaddr() || f == origin) && i+1 < len(expressions) && expressions[i+1].Name == "cmp" {
				mask = value(unix.NFTA_BITWISE_MASK)
				continue
			}
		case "ct":
			var f field
			if key := e.Number(unix.NFTA_CT_KEY); key == unix.NFT_CT_STATE {
				f = origin
			} else if bytes.Equal(e.Get(unix.NFTA_CT_DIRECTION), []byte{0}) {
				f = asked[key]
			}
			loaded[at(unix.NFTA_CT_DREG)] = f
			continue
		case "numgen":
			loaded[at(unix.NFTA_NG_DREG)] = origin
			continue
		case "hash":
			loaded = map[int]field{at(unix.NFTA_HASH_DREG): origin}
			continue
		case "cmp":
			f, op, data := loaded[at(unix.NFTA_CMP_SREG)], e.Number(unix.NFTA_CMP_OP), value(unix.NFTA_CMP_DATA)
			if f == bothPorts && op == unix.NFT_CMP_EQ && len(data) == 4 {
				f, data = dport, data[2:]
			}
			tested := element{first: data, last: data}
			if f.isDaddr() {
				tested = addressesUnder(data, mask, int(f.size))
			}
			switch mask = nil; op {
			case unix.NFT_CMP_GTE, unix.NFT_CMP_LT:
				tested.last = bytes.Repeat([]byte{0xff}, len(tested.last))
			case unix.NFT_CMP_LTE, unix.NFT_CMP_GT:
				tested.first = make([]byte, len(tested.first))
			}
			paths = match(paths, f, op == unix.NFT_CMP_NEQ || op == unix.NFT_CMP_LT || op == unix.NFT_CMP_GT, tested)
			continue
		case "range":
			paths = match(paths, loaded[at(unix.NFTA_RANGE_SREG)], e.Number(unix.NFTA_RANGE_OP) == unix.NFT_RANGE_NEQ,
				element{first: value(unix.NFTA_RANGE_FROM_DATA), last: value(unix.NFTA_RANGE_TO_DATA)})
		case "lookup":
			key := at(unix.NFTA_LOOKUP_SREG)
			maps.DeleteFunc(loaded, func(at int, _ field) bool { return at < key })
			fields, inverted := slices.Collect(maps.Values(loaded)), e.Number(unix.NFTA_LOOKUP_FLAGS)&unix.NFT_LOOKUP_F_INV != 0
			listsAddresses := !inverted && slices.ContainsFunc(fields, field.isDaddr)
			if len(fields) == 0 || slices.ContainsFunc(fields, func(f field) bool { return f != origin && f != protocol }) {
				each(obscure) // which counts only if no port or address comes of it
			}
			if e.Get(unix.NFTA_LOOKUP_DREG) == nil && !listsAddresses && !slices.Contains(fields, dport) {
				break
			}
			elements, err := t.elementsOf(e.Text(unix.NFTA_LOOKUP_SET))
			switch {
			case err != nil:
				return nil, err
			case !inverted:
				paths = lookUp(paths, elements, loaded, key, at(unix.NFTA_LOOKUP_DREG))
			case len(loaded) == 1:
				paths = match(paths, loaded[key], true, elements...)
			}
		case "immediate":
			each(func(p *path) {
				copy(p.registers[at(unix.NFTA_IMMEDIATE_DREG):], value(unix.NFTA_IMMEDIATE_DATA))
				p.chain = chainIn(e.Nested(unix.NFTA_IMMEDIATE_DATA))
			})
		case "match":
			conditions, known := conditionsOf(t.family, e.Text(unix.NFTA_MATCH_NAME), e.Get(unix.NFTA_MATCH_INFO))
			for _, c := range conditions {
				paths = match(paths, c.field, c.inverted, c.ranges...)
			}
			if !known {
				each(obscure)
			}
		case "nat":
			each(func(p *path) { // the register of a port that is not given is 0, which holds no value
				in := func(kind uint16) []byte { return p.registers[at(kind):] }
				p.sendTo(byte(e.Number(unix.NFTA_NAT_FAMILY)), e.Number(unix.NFTA_NAT_FLAGS),
					in(unix.NFTA_NAT_REG_ADDR_MIN), in(unix.NFTA_NAT_REG_ADDR_MAX), in(unix.NFTA_NAT_REG_PROTO_MIN), in(unix.NFTA_NAT_REG_PROTO_MAX))
				p.setsAddress = e.Get(unix.NFTA_NAT_REG_ADDR_MIN) != nil
			})
		case "target":
			switch info := e.Get(unix.NFTA_TARGET_INFO); {
			case len(info) >= 40: // struct nf_nat_range2: flags, two addresses of 16 bytes, two ports, and perhaps a base
				each(func(p *path) {
					p.sendTo(t.family, binary.NativeEndian.Uint32(info), info[4:], info[20:], info[36:], info[38:])
					p.basePort = port(info[40:])
				})
			case len(info) >= 20: // the first revision: a count, flags, two addresses of 4 bytes, two ports
				each(func(p *path) {
					p.sendTo(unix.NFPROTO_IPV4, binary.NativeEndian.Uint32(info[4:]), info[8:], info[12:], info[16:], info[18:])
				})
			}
			if e.Text(unix.NFTA_TARGET_NAME) == "NETMAP" {
				each(func(p *path) { p.natFlags |= unix.NF_NAT_RANGE_NETMAP })
			}
		}
		clear(loaded)
	}
	return paths, nil
}

// addressesUnder returns those that start with some bytes, in the bits of the mask if there is one.
func addressesUnder(start, mask []byte, size int) element {
	e := element{first: make([]byte, size), last: bytes.Repeat([]byte{0xff}, size)}
	copy(e.first, start)
	copy(e.last, start)
	for i := range min(len(mask), size) {
		e.first[i] &= mask[i]
		e.last[i] |= ^mask[i]
	}
	return e
}

// lookUp returns each path through each element that it can match. The key is the fields
// that were loaded from the register at key on, and a map's value goes to the one at value.
func lookUp(paths []path, elements []element, loaded map[int]field, key, value int) (through []path) {
	for _, from := range paths {
		for _, e := range elements {
			p := from
			for at, f := range loaded {
				if start, end := at-key, at-key+int(f.size); end <= len(e.first) {
					p.narrow(f, e.first[start:end], e.last[start:end])
				}
			}
			p.chain = e.chain
			if copy(p.registers[value:], e.value); p.Ports.Size() > 0 && (through == nil || through[len(through)-1] != p) {
				through = append(through, p)
			}
		}
	}
	return through
}

// match returns the paths on which a field is in one of the ranges or, if inverted, in none.
func match(paths []path, f field, inverted bool, ranges ...element) []path {
	isLocal := f == daddrType && !inverted && len(ranges) == 1 && bytes.Equal(ranges[0].first, binary.NativeEndian.AppendUint32(nil, unix.RTN_LOCAL))
	for i := range paths {
		paths[i].obscure = paths[i].obscure || f != origin && f != protocol && f != dport && !isLocal
	}
	if !inverted {
		return lookUp(paths, ranges, map[int]field{0: f}, 0, 0)
	}
	if f != dport {
		return paths
	}
	for _, r := range ranges {
		var outside []element
		if first := port(r.first); first > 0 {
			outside = append(outside, element{first: layout.PortKey(0), last: layout.PortKey(first - 1)})
		}
		if last := port(r.last); last < math.MaxUint16 {
			outside = append(outside, element{first: layout.PortKey(last + 1), last: layout.PortKey(math.MaxUint16)})
		}
		paths = match(paths, dport, false, outside...)
	}
	return paths
}

// narrow notes that a field lies between two values, both included.
func (p *path) narrow(f field, first, last []byte) {
	switch {
	case f == dport:
		p.Ports = layout.PortRange{First: max(p.Ports.First, port(first)), Last: min(p.Ports.Last, port(last))}
	case f.isDaddr():
		index := func(addr []byte) (int, bool) {
			a, _ := netip.AddrFromSlice(addr)
			return slices.BinarySearchFunc(p.table.own, a, netip.Addr.Compare)
		}
		from, _ := index(first)
		to, isOwn := index(last)
		if isOwn {
			to++
		}
		if p.ownFrom, p.ownTo, p.byAddress = max(p.ownFrom, from), min(p.ownTo, to), true; p.ownFrom >= p.ownTo {
			// A range may yet be the host's, by a local route.
			if p.ownFrom, p.ownTo = 0, 0; bytes.Equal(first, last) {
				p.Ports = noPort
			}
		}
	case !bytes.Equal(first, last):
	case f == protocol && p.Protocol != 0 && p.Protocol != first[0]:
		p.Ports = noPort
	case f == protocol:
		p.Protocol = first[0]
	}
}

func (p *path) sendTo(family byte, flags uint32, first, last, firstPort, lastPort []byte) {
	p.To, p.LastTo, p.natFlags = addressIn(family, first), addressIn(family, last), flags
	p.ToPorts = layout.PortRange{First: port(firstPort), Last: max(port(firstPort), port(lastPort))}
	if p.LastTo.Less(p.To) {
		p.LastTo = p.To
	}
}

// ends returns what a path that has met DNAT publishes of the host's.
func (p path) ends(chain string) (found []Publication) {
	own, byPort := p.table.own[p.ownFrom:p.ownTo], p.Ports != everyPort
	p.Ports.First = max(p.Ports.First, 1)
	switch {
	case p.To.IsUnspecified() && !p.setsAddress, p.byAddress && len(own) == 0 && !byPort:
		return nil
	case p.To.IsUnspecified() || p.obscure && !byPort && !p.byAddress:
		p.UnclearIn = chain
		return []Publication{p.Publication}
	case p.natFlags&unix.NF_NAT_RANGE_NETMAP == 0:
		return p.publications()
	}
	first, last := p.To.AsSlice(), p.LastTo.AsSlice()
	for _, addr := range own {
		if to := addr.AsSlice(); len(to) == len(first) && addr.IsGlobalUnicast() {
			for i := range to {
				kept := first[i] ^ last[i]
				to[i] = to[i]&kept | first[i]&^kept
			}
			p.To, _ = netip.AddrFromSlice(to)
			p.LastTo = p.To
			found = append(found, p.publications()...)
		}
	}
	return found
}

// publications says which ports lead where, on a path that has met DNAT. The kernel keeps a
// port that is in the range, unless it is to shift it or to choose at random.
func (p path) publications() []Publication {
	kept := p.Publication
	kept.ToPorts, kept.Paired = p.Ports, true
	switch offset := int(p.Ports.First) - int(p.basePort); {
	case p.ToPorts.First == 0:
		return []Publication{kept}
	case p.ToPorts.Size() == 1 || p.natFlags&unix.NF_NAT_RANGE_PROTO_RANDOM_ALL != 0:
	case p.natFlags&unix.NF_NAT_RANGE_PROTO_OFFSET == 0:
		parts := []Publication{kept.Within(p.ToPorts), p.Within(layout.PortRange{Last: p.ToPorts.First - 1})}
		if p.ToPorts.Last < math.MaxUint16 {
			parts = append(parts, p.Within(layout.PortRange{First: p.ToPorts.Last + 1, Last: math.MaxUint16}))
		}
		return slices.DeleteFunc(parts, func(part Publication) bool { return part.Ports.Size() <= 0 })
	case offset >= 0 && offset+p.Ports.Size() <= p.ToPorts.Size(): // or else it wraps round
		p.ToPorts.First += uint16(offset)
		p.Paired = true
		return []Publication{p.Within(p.Ports)}
	}
	return []Publication{p.Publication}
}

func port(b []byte) uint16 {
	if len(b) < 2 {
		return 0
	}
	return binary.BigEndian.Uint16(b)
}
