//go:build linux

package layout

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/google/nftables/userdata"
	"golang.org/x/sys/unix"

	"github.com/cidrwatch/cidrwatch/adapters/nftables/internal/netlink"
)

// bytesPerMessage keeps a list of elements within the 16-bit length of an attribute.
const bytesPerMessage = 60 << 10

var (
	ruleComment   = userdata.AppendString(nil, userdata.TypeComment, "cidrwatch 2")                                       // with the version of the chains
	bigEndianKeys = userdata.Append(nil, userdata.NFTNL_UDATA_SET_KEYBYTEORDER, binary.NativeEndian.AppendUint32(nil, 2)) // for nft's listing
)

// IsOurs reports whether a rule was written by this package, for any target.
func IsOurs(rule netlink.Object) bool {
	return bytes.Equal(rule.Get(unix.NFTA_RULE_USERDATA), ruleComment)
}

// transaction is the messages that turn one layout into another.
type transaction struct {
	table    string
	messages []netlink.Message
}

// Difference returns the messages that turn have into want, in an order in which
// nothing is used before it is made or after it is deleted.
func Difference(table string, have, want Layout) ([]netlink.Message, error) {
	tx := &transaction{table: table}
	if have.NoTable && len(want.Sets)+len(want.Chains) > 0 {
		tx.add(unix.NFT_MSG_NEWTABLE, unix.NLM_F_CREATE) // on a table that exists it would reset the flags
	}
	sets := slices.Sorted(maps.Keys(want.Sets))
	for _, name := range sets {
		kind := want.Sets[name].Kind
		if old, ok := have.Sets[name]; !ok {
			tx.addSet(name, kind)
		} else if old.Kind != kind {
			return nil, fmt.Errorf("set %s must have type %s", name, setTypes[kind].name)
		}
	}
	chains, unwantedChains := ChangedChains(have, want), MissingFrom(want.Chains, have.Chains)
	for _, name := range slices.Concat(chains, unwantedChains) {
		if _, ok := have.Chains[name]; ok {
			tx.add(unix.NFT_MSG_DELRULE, 0, netlink.String(unix.NFTA_RULE_CHAIN, name))
		}
	}
	for _, name := range chains {
		if old, ok := have.Chains[name]; ok && old.Hook != want.Chains[name].Hook {
			tx.add(unix.NFT_MSG_DELCHAIN, 0, netlink.String(unix.NFTA_CHAIN_NAME, name))
		}
		tx.addChain(name, want.Chains[name].Hook)
	}
	for _, name := range sets {
		tx.updateSet(name, have.Sets[name], want.Sets[name])
	}
	for _, name := range chains {
		for _, r := range want.Chains[name].Rules {
			tx.add(unix.NFT_MSG_NEWRULE, unix.NLM_F_CREATE|unix.NLM_F_APPEND, netlink.String(unix.NFTA_RULE_CHAIN, name),
				netlink.Nested(unix.NFTA_RULE_EXPRESSIONS, r), netlink.Attr(unix.NFTA_RULE_USERDATA, ruleComment))
		}
	}
	for _, name := range MissingFrom(want.Sets, have.Sets) {
		tx.add(unix.NFT_MSG_DELSET, 0, netlink.String(unix.NFTA_SET_NAME, name))
	}
	for _, name := range unwantedChains {
		tx.add(unix.NFT_MSG_DELCHAIN, 0, netlink.String(unix.NFTA_CHAIN_NAME, name))
	}
	return tx.messages, nil
}

// SetDifference is [Difference] for the contents of one set that exists.
func SetDifference(table, name string, have, want Set) []netlink.Message {
	tx := &transaction{table: table}
	tx.updateSet(name, have, want)
	return tx.messages
}

// Replacement returns the messages that take some CIDRs out of a set, and put others in.
func Replacement(table, name string, added, removed []netip.Prefix) []netlink.Message {
	tx := &transaction{table: table}
	tx.replace(name, prefixElements(added), prefixElements(removed))
	return tx.messages
}

// Seeding returns the messages that add keys to learned sets, which may have them already.
func Seeding(table string, seeds map[string][]string) []netlink.Message {
	tx := &transaction{table: table}
	for name, all := range seeds {
		for keys := range slices.Chunk(slices.Compact(slices.Sorted(slices.Values(all))), 1024) {
			elements := make([]Element, len(keys))
			for i, key := range keys {
				elements[i].key = []byte(key)
			}
			tx.addElements(unix.NFT_MSG_NEWSETELEM, unix.NLM_F_CREATE, name, elements)
		}
	}
	return tx.messages
}

// ChangedChains names the wanted chains that are missing or differ.
func ChangedChains(have, want Layout) (names []string) {
	for name, c := range want.Chains {
		if old, ok := have.Chains[name]; !ok || !old.equal(c) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// MissingFrom returns the keys of all that m lacks.
func MissingFrom[V any](m, all map[string]V) (names []string) {
	for name := range all {
		if _, ok := m[name]; !ok {
			names = append(names, name)
		}
	}
	return names
}

func (tx *transaction) add(kind int, flags int, attributes ...[]byte) {
	tx.messages = append(tx.messages, netlink.NFTables(unix.NFPROTO_INET, kind, flags, append(attributes, netlink.String(netlink.TableAttr, tx.table))...))
}

func (tx *transaction) addSet(name string, kind Kind) {
	var data []byte
	flags := setTypes[kind].flags
	if kind == PortMap {
		data = netlink.Number(unix.NFTA_SET_DATA_TYPE, unix.NFT_DATA_VERDICT)
	}
	if kind.IsLearned() {
		size := uint32(maxLearned)
		if kind >= RecentIPv4Flows {
			size = MaxFlows
		}
		data = netlink.Nested(unix.NFTA_SET_DESC, netlink.Number(unix.NFTA_SET_DESC_SIZE, size))
	}
	if flags&unix.NFT_SET_TIMEOUT != 0 {
		lasts := recently
		if kind >= IPv4Connections {
			lasts = ConnectionLasts
		}
		data = append(data, netlink.Attr(unix.NFTA_SET_TIMEOUT, binary.BigEndian.AppendUint64(nil, uint64(lasts.Milliseconds())))...)
	}
	tx.add(unix.NFT_MSG_NEWSET, unix.NLM_F_CREATE|unix.NLM_F_EXCL, netlink.String(unix.NFTA_SET_NAME, name),
		netlink.Number(unix.NFTA_SET_ID, uint32(len(tx.messages)+1)), netlink.Number(unix.NFTA_SET_FLAGS, flags),
		netlink.Number(unix.NFTA_SET_KEY_TYPE, setTypes[kind].number), netlink.Number(unix.NFTA_SET_KEY_LEN, setTypes[kind].size),
		data, netlink.Attr(unix.NFTA_SET_USERDATA, bigEndianKeys))
}

// addChain makes a chain, or resets the policy of one that exists.
func (tx *transaction) addChain(name string, h Hook) {
	var base []byte
	if h != (Hook{}) {
		base = slices.Concat(netlink.String(unix.NFTA_CHAIN_TYPE, h.Type), netlink.Number(unix.NFTA_CHAIN_POLICY, acceptPolicy),
			netlink.Nested(unix.NFTA_CHAIN_HOOK, netlink.Number(unix.NFTA_HOOK_HOOKNUM, h.Number), netlink.Number(unix.NFTA_HOOK_PRIORITY, uint32(h.Priority))))
	}
	tx.add(unix.NFT_MSG_NEWCHAIN, unix.NLM_F_CREATE, netlink.String(unix.NFTA_CHAIN_NAME, name), base)
}

const acceptPolicy = 1 // NF_ACCEPT

func (tx *transaction) updateSet(name string, have, want Set) {
	if want.Unread {
		return
	}
	if want.Kind.IsLearned() {
		if have.Irregular { // somebody else has changed it
			tx.add(unix.NFT_MSG_DELSETELEM, 0, netlink.String(unix.NFTA_SET_ELEM_LIST_SET, name)) // all of them
		}
		return
	}
	if have.Unread || have.Irregular || want.Addresses.IsEmpty() && !have.Addresses.IsEmpty() {
		tx.add(unix.NFT_MSG_DELSETELEM, 0, netlink.String(unix.NFTA_SET_ELEM_LIST_SET, name)) // all of them
		have = Set{}
	}
	added, removed := want.Addresses.DiffFrom(have.Addresses)
	tx.replace(name, append(prefixElements(added), portElements(want.Ports, have.Ports)...), append(prefixElements(removed), portElements(have.Ports, want.Ports)...))
}

func (tx *transaction) replace(name string, added, removed []Element) {
	// The kernel refuses overlaps even within a transaction, so removals go first.
	// EXCL makes it refuse an element that is there, which shows up an outside change.
	tx.addElements(unix.NFT_MSG_DELSETELEM, 0, name, removed)
	tx.addElements(unix.NFT_MSG_NEWSETELEM, unix.NLM_F_CREATE|unix.NLM_F_EXCL, name, added)
}

func (tx *transaction) addElements(kind int, flags int, name string, elements []Element) {
	var list []byte
	for i, e := range elements {
		list = append(list, e.encode()...)
		// An interval must not be split, or the kernel takes its start for one with no end.
		if i == len(elements)-1 || e.end && len(list) >= bytesPerMessage {
			tx.add(kind, flags, netlink.String(unix.NFTA_SET_ELEM_LIST_SET, name), netlink.Nested(unix.NFTA_SET_ELEM_LIST_ELEMENTS, list))
			list = list[:0]
		}
	}
}
