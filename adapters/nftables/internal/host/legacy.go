//go:build linux

package host

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"github.com/google/nftables/expr"
	"github.com/google/nftables/xt"
	"github.com/juju/errors"
	"golang.org/x/sys/unix"

	"github.com/cidrwatch/cidrwatch/adapters/nftables/internal/layout"
	"github.com/cidrwatch/cidrwatch/adapters/nftables/internal/netlink"
)

// Legacy is the nat tables of iptables-legacy, which nf_tables neither lists nor reports.
type Legacy []legacyTable

type legacyTable struct {
	legacyFormat
	hooks   map[int]int // by the offset of their first entries
	entries []byte
}

// legacyFormat says where things are in struct ipt_entry or struct ip6t_entry.
type legacyFormat struct {
	family                           byte
	level                            int    // of the socket options
	prefix                           string // of its names in /proc and /sys
	daddr                            field
	protocolAt, invertedAt, targetAt int // the last is followed by the entry's size, and then by what the kernel changes
}

var legacyFormats = []legacyFormat{
	{unix.AF_INET, unix.IPPROTO_IP, "ip", daddr4, 80, 83, 88},
	{unix.AF_INET6, unix.IPPROTO_IPV6, "ip6", daddr6, 128, 132, 140},
}

// ReadLegacy returns the tables that exist.
func ReadLegacy(ns netlink.Namespace) (tables Legacy, err error) {
	_, nsErr := ns.Do(func() {
		for _, f := range legacyFormats {
			if !f.mayExist() {
				continue
			}
			if t, readErr := f.read(); readErr == nil {
				tables = append(tables, t)
			} else if !errors.Is(readErr, unix.ENOENT) {
				err = readErr
			}
		}
	})
	return tables, cmp.Or(nsErr, err)
}

// mayExist spares asking for a table that does not exist, since that makes it.
func (f legacyFormat) mayExist() bool {
	names, err := os.ReadFile("/proc/thread-self/net/" + f.prefix + "_tables_names")
	if !errors.Is(err, os.ErrPermission) { // only root may read it
		return slices.Contains(strings.Fields(string(names)), "nat")
	}
	isLoaded := func(module string) bool {
		_, err := os.Stat("/sys/module/" + f.prefix + module + "/initstate")
		return err == nil
	}
	return isLoaded("table_nat") || !isLoaded("_tables") // or it may be built in
}

// Equal compares the rules, and not their counters.
func (l Legacy) Equal(other Legacy) bool {
	return slices.EqualFunc(l, other, func(a, b legacyTable) bool { return bytes.Equal(a.entries, b.entries) })
}

// aligned rounds an offset up as C does for a 64-bit field.
func aligned(offset int) int {
	if runtime.GOARCH == "386" {
		return offset
	}
	return (offset + 7) &^ 7
}

func (f legacyFormat) matchesAt() int { return aligned(f.targetAt+8) + 16 }

func (f legacyFormat) read() (t legacyTable, err error) {
	fd, err := unix.Socket(int(f.family), unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return t, err
	}
	defer unix.Close(fd) //nolint:errcheck // it is only read
	get := func(option int, b []byte) unix.Errno {
		copy(b, "nat")
		size := uint32(len(b))
		_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), uintptr(f.level), uintptr(option), uintptr(unsafe.Pointer(&b[0])), uintptr(unsafe.Pointer(&size)), 0)
		return errno
	}
	const getInfo, getEntries = 64, 65 // IPT_SO_GET_INFO, IPT_SO_GET_ENTRIES
	for range 10 {
		info := make([]byte, 84) // struct ipt_getinfo: a name, a mask of hooks, their first and last entries, a count, a size
		number := func(at int) int { return int(binary.NativeEndian.Uint32(info[at:])) }
		if errno := get(getInfo, info); errno != 0 {
			return t, errno
		}
		reply := make([]byte, aligned(36)+number(80)) // struct ipt_get_entries: a name, a size, the entries
		copy(reply[32:], info[80:])
		if errno := get(getEntries, reply); errno == unix.EAGAIN {
			continue
		} else if errno != 0 {
			return t, errno
		}
		t = legacyTable{f, map[int]int{}, reply[aligned(36):]}
		for hook := range unix.NF_INET_NUMHOOKS {
			if number(32)&(1<<hook) != 0 {
				t.hooks[number(36+4*hook)] = hook
			}
		}
		t.each(func(_ int, entry []byte) { clear(entry[f.targetAt+4 : f.matchesAt()]) })
		return t, nil
	}
	return t, errors.New("it changes faster than it can be read")
}

func short(b []byte) int { return int(binary.NativeEndian.Uint16(b)) }

func (t legacyTable) each(use func(offset int, entry []byte)) {
	for at := 0; at < len(t.entries); {
		size := short(t.entries[at+t.targetAt+2:])
		use(at, t.entries[at:at+size])
		at += size
	}
}

// extension decodes struct xt_entry_match or struct xt_entry_target.
func extension(b []byte) (name string, info, rest []byte) {
	return unix.ByteSliceToString(b[2:31]), b[32:short(b)], b[short(b):]
}

// translate returns the table as iptables-nft would have written it, with only the rules
// that lead somewhere.
func (t legacyTable) translate() natTable {
	target := func(entry []byte) (name string, info []byte) {
		name, info, _ = extension(entry[short(entry[t.targetAt:]):])
		return name, info
	}
	nat, names := natTable{family: t.family, chains: map[string][]layout.Rule{}}, map[int]string{}
	t.each(func(at int, entry []byte) {
		if hook, ok := t.hooks[at]; ok {
			if names[at] = fmt.Sprint("hook ", hook); hook == unix.NF_INET_PRE_ROUTING {
				names[at] = "PREROUTING"
				nat.onArrival = []string{names[at]}
			}
		} else if name, info := target(entry); name == "ERROR" { // which heads a chain
			names[at+len(entry)] = unix.ByteSliceToString(info)
		}
	})
	var chain string
	t.each(func(at int, entry []byte) {
		chain = cmp.Or(names[at], chain)
		var last expr.Any
		switch name, info := target(entry); {
		case isDNAT(name):
			last = &expr.Target{Name: name, Info: (*xt.Unknown)(&info)}
		case name == "" && names[int(binary.NativeEndian.Uint32(info))] != "":
			last = &expr.Verdict{Kind: expr.VerdictJump, Chain: names[int(binary.NativeEndian.Uint32(info))]}
		default:
			return
		}
		if !isOfKubeProxy("", chain) {
			nat.chains[chain] = append(nat.chains[chain], layout.Join(t.matches(entry), layout.Encode(last)))
		}
	})
	return nat
}

func (t legacyTable) matches(entry []byte) (rule layout.Rule) {
	const invertDestination, invertProtocol = 0x10, 0x40 // IPT_INV_DSTIP, IPT_INV_PROTO
	load := func(f field) layout.Rule {
		return layout.Encode(&expr.Payload{DestRegister: 1, Base: expr.PayloadBase(f.base), Offset: f.offset, Len: f.size})
	}
	size := int(t.daddr.size) // the entry starts with the source, the destination, and a mask for each
	if mask := entry[3*size : 4*size]; bytes.Count(mask, []byte{0}) < size {
		test := &expr.Cmp{Register: 1, Data: entry[size : 2*size]}
		if entry[t.invertedAt]&invertDestination != 0 {
			test.Op = expr.CmpOpNeq
		}
		masked := &expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: t.daddr.size, Mask: mask, Xor: make([]byte, size)}
		rule = layout.Join(load(t.daddr), layout.Encode(masked), layout.Encode(test))
	}
	if p := short(entry[t.protocolAt:]); p != 0 && entry[t.invertedAt]&invertProtocol == 0 {
		rule = layout.Join(rule, load(protocol), layout.Encode(&expr.Cmp{Register: 1, Data: []byte{byte(p)}}))
	}
	for rest := entry[t.matchesAt():short(entry[t.targetAt:])]; len(rest) > 0; {
		name, info, next := extension(rest)
		rule, rest = layout.Join(rule, layout.Encode(&expr.Match{Name: name, Info: (*xt.Unknown)(&info)})), next
	}
	return rule
}
