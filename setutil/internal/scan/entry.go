package scan

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

var (
	errNotAddress = errors.New("not an IP address")
	errHostName   = errors.New("not an IP address (host names are not resolved)")
)

// parseEntry returns the entry as a prefix or, if it is a range, as its two ends.
func parseEntry(entry string, maskHostBits bool) (_ netip.Prefix, ends [2]netip.Addr, _ error) {
	// Most entries are canonical CIDRs, which need no closer look.
	if strings.IndexByte(entry, '/') > 0 {
		if p, err := netip.ParsePrefix(entry); err == nil && p == p.Masked() && !p.Addr().Is4In6() {
			return p, ends, nil
		}
	}
	entry = strings.TrimFunc(entry, isSpace)
	if entry == "" {
		return netip.Prefix{}, ends, errors.New("the entry is empty")
	}
	if i := strings.IndexFunc(entry, isDash); i >= 0 && !strings.Contains(entry, "%") && !looksLikeHost(entry) {
		_, size := utf8.DecodeRuneInString(entry[i:])
		r, err := parseRange(entry[:i], entry[i+size:])
		return netip.Prefix{}, r, err
	}
	prefix, err := parsePrefix(entry, maskHostBits)
	return prefix, ends, err
}

func parseRange(first, last string) (ends [2]netip.Addr, _ error) {
	for i, text := range [2]string{first, last} {
		text = strings.TrimFunc(text, isSpace)
		addr, err := parseAddr(text)
		if err != nil {
			return ends, fmt.Errorf("a range needs a whole address on each side of the dash, and %.50q is not one", text)
		}
		ends[i] = addr.Unmap()
	}
	switch {
	case ends[0].Is4() != ends[1].Is4():
		return ends, errors.New("the range mixes IPv4 and IPv6")
	case ends[1].Less(ends[0]):
		return ends, errors.New("the range ends before it starts")
	}
	return ends, nil
}

func parsePrefix(entry string, maskHostBits bool) (netip.Prefix, error) {
	text, suffix, hasSuffix := strings.Cut(entry, "/")
	addr, err := parseAddr(text)
	if err != nil {
		return netip.Prefix{}, err
	}
	length := addr.BitLen()
	if hasSuffix {
		if length, err = parseLength(addr, suffix); err != nil {
			return netip.Prefix{}, err
		}
	}
	if addr.Is4In6() {
		if length < 96 {
			return netip.Prefix{}, errors.New("a mapped IPv4 address needs a prefix length of 96 to 128")
		}
		addr, length = addr.Unmap(), length-96
	}
	prefix := netip.PrefixFrom(addr, length).Masked()
	if prefix.Addr() != addr && !maskHostBits {
		return netip.Prefix{}, fmt.Errorf("host bits are set: write %s for the network, or %s/%d for the one address",
			prefix, addr, addr.BitLen())
	}
	return prefix, nil
}

// parseLength reads what follows the slash after addr.
func parseLength(addr netip.Addr, text string) (int, error) {
	if addr.Is4() && strings.Contains(text, ".") {
		mask, ok := parseMask(text)
		switch {
		case ok && isNetmask(mask) && (mask != 0 || addr.IsUnspecified()):
			return bits.OnesCount32(mask), nil
		case ok && isNetmask(^mask):
			return 0, fmt.Errorf("%s is a wildcard mask, not a netmask: write %s/%d if that is meant",
				text, addr, bits.OnesCount32(^mask))
		}
		return 0, errors.New("the netmask is not valid: it must be ones followed by zeros, such as 255.255.255.0")
	}
	length, err := strconv.ParseUint(text, 10, 8)
	if err != nil || int(length) > addr.BitLen() || len(text) > 1 && text[0] == '0' {
		return 0, fmt.Errorf("the prefix length must be a number from 0 to %d, without leading zeros", addr.BitLen())
	}
	return int(length), nil
}

func parseMask(text string) (uint32, bool) {
	addr, err := netip.ParseAddr(text)
	if err != nil || !addr.Is4() {
		return 0, false
	}
	octets := addr.As4()
	return binary.BigEndian.Uint32(octets[:]), true
}

// isNetmask reports whether mask is ones followed by zeros.
func isNetmask(mask uint32) bool {
	return ^mask&(^mask+1) == 0
}

func parseAddr(text string) (netip.Addr, error) {
	addr, err := netip.ParseAddr(text)
	switch {
	case err != nil:
		return netip.Addr{}, whyNotAddress(text)
	case addr.Zone() != "":
		return netip.Addr{}, errors.New("an address with a zone means something on one machine only: remove the zone")
	}
	return addr, nil
}

// whyNotAddress explains why text is not an address.
func whyNotAddress(text string) error {
	if strings.ContainsFunc(text, isSeparator) {
		return errors.New("expected one address, network or range, without spaces or commas in it")
	}
	if i := strings.IndexFunc(text, func(r rune) bool { return r < ' ' || r > '~' }); i >= 0 {
		r, _ := utf8.DecodeRuneInString(text[i:])
		switch r {
		case utf8.RuneError:
			return errors.New("not an IP address: the text is cut off, or is not valid UTF-8 or UTF-16")
		case 0:
			return errors.New("not an IP address: it holds U+0000, as binary data and UTF-32 do; save the list as UTF-8")
		}
		return fmt.Errorf("not an IP address: it holds the character %#U", r)
	}
	if _, err := netip.ParseAddrPort(text); err == nil {
		return errors.New("an address with a port: remove the port")
	}
	dotted := text[strings.LastIndexByte(text, ':')+1:]
	switch {
	case looksLikeHost(text):
		return errHostName
	case strings.Contains(text, "*"):
		return errors.New("wildcards are not supported: write a network, such as 192.0.2.0/24")
	case strings.Contains(dotted, ".") && strings.Trim(dotted, "0123456789.") == "":
		octets := strings.SplitN(dotted, ".", 5)
		for _, octet := range octets {
			if len(octet) > 1 && octet[0] == '0' {
				return errors.New("a number has a leading zero, which some programs read as octal")
			}
		}
		if dotted == text {
			return errors.New("an IPv4 address needs four numbers from 0 to 255")
		}
	}
	if strings.Count(text, ":") > 1 {
		return errors.New("not a valid IPv6 address")
	}
	return errNotAddress
}

// looksLikeHost reports whether text has the shape of a host name.
func looksLikeHost(text string) bool {
	dot := strings.LastIndexByte(text, '.')
	return dot+1 < len(text) && unicode.IsLetter(rune(text[dot+1])) && text[dot+1] < utf8.RuneSelf &&
		!strings.ContainsAny(text, ":/ ")
}

// isSpace includes the invisible characters that come with pasted text.
func isSpace(r rune) bool {
	return unicode.IsSpace(r) || r == '\uFEFF' || r == '\u200B' || r == '\u200E' || r == '\u2060'
}

func isSeparator(r rune) bool {
	return r == ',' || r == ';' || isSpace(r)
}

// isDash includes the dashes that word processors put in a hyphen's place.
func isDash(r rune) bool {
	return r == '-' || '\u2010' <= r && r <= '\u2014'
}

// parseHostName returns the normal form of entry, if it is a host name and cannot
// be meant as an address or a range.
func parseHostName(entry string) (string, bool) {
	name := strings.TrimSuffix(entry, ".")
	if len(name) > 253 || !looksLikeHost(name) || strings.ContainsFunc(name, isNotInHostName) {
		return "", false
	}
	labels := strings.Split(name, ".")
	for _, label := range labels {
		if label == "" || len(label) > 63 || label[0] == '-' || label[len(label)-1] == '-' {
			return "", false
		}
	}
	beforeDash, _, _ := strings.Cut(name, "-")
	if _, err := netip.ParseAddr(beforeDash); err == nil {
		return "", false
	}
	// No top-level domain is a single letter, and 192.0.2.xx is a pattern.
	isNumber := func(label string) bool { return strings.Trim(label, "0123456789") == "" }
	isPattern := func(label string) bool { return strings.Trim(label, "0123456789xX") == "" }
	switch n := len(labels); {
	case n < 2 || len(labels[n-1]) < 2:
		return "", false
	case n >= 4 && isNumber(labels[0]) && !slices.ContainsFunc(labels[1:n-1], func(s string) bool { return !isPattern(s) }):
		return "", false
	}
	return strings.Clone(strings.ToLower(name)), true // not a part of its line, which may be long
}

func isNotInHostName(r rune) bool {
	isLetter := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
	return !isLetter && (r < '0' || r > '9') && r != '-' && r != '_' && r != '.'
}
