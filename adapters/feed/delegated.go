package feed

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"strconv"
	"strings"

	"github.com/cidrwatch/cidrwatch/setutil"
)

// The registries' statistics exchange format has a header, summaries and
// records:
//
//	version|registry|serial|records|startdate|enddate|UTCoffset
//	registry|*|type|*|count|summary
//	registry|country|type|start|size|date|status[|extensions...]

// startsDelegated reports whether line is any of the three.
func startsDelegated(line string) bool {
	fields := strings.SplitN(line, "|", 8)
	return isDelegatedHeader(fields) || len(fields) >= 6 && len(fields[1]) <= 2 &&
		(fields[2] == "ipv4" || fields[2] == "ipv6" || fields[2] == "asn")
}

func isDelegatedHeader(fields []string) bool {
	return len(fields) >= 7 && strings.HasPrefix(fields[0]+".", "2.") && !resemblesAddress(fields[0]) &&
		isNumber(fields[2]) && isNumber(fields[3])
}

func (d Decoder) decodeDelegated(text []byte) (list, error) {
	c, selected := d.newCollector(), d.newSelection()
	var serial version
	var promised, records int64
	for number, raw := range lines(text) {
		if err := checkLineLength(number, raw); err != nil {
			return list{}, err
		}
		if c.done {
			return list{}, c.err()
		}
		if isBlankOrComment(raw) {
			continue
		}
		line := trim(string(raw))
		switch fields := strings.SplitN(line, "|", 8); {
		case isDelegatedHeader(fields):
			count, _ := strconv.ParseInt(fields[3], 10, 32) // too large a count becomes the largest
			promised += count
			serial, _ = parseVersion(fmt.Sprintf("%.20q serial", fields[1]), fields[2])
		case len(fields) >= 6 && fields[5] == "summary":
		case len(fields) < 7:
			c.refuse(number, line, errors.New("a record needs seven fields"))
		default:
			records++
			if err := c.addRecord(number, fields, selected); err != nil {
				c.refuse(number, line, err)
			}
		}
	}
	if records < promised {
		c.fail(invalidf("the delegated file is cut off: it has %d of the %d records that its header promises", records, promised))
	}
	if err := selected.check("delegated file"); err != nil && c.err() == nil {
		return list{}, err
	}
	return c.finish(serial)
}

func (c *collector) addRecord(line int, fields []string, selected *selection) error {
	country, family, start, size, status := fields[1], fields[2], fields[3], fields[4], fields[6]
	switch strings.ToLower(status) {
	case "allocated", "assigned":
	case "available", "reserved", "ianapool", "ietf":
		return nil
	default:
		return fmt.Errorf("unknown status %.20q", status)
	}
	switch {
	case family == "asn":
	case family != "ipv4" && family != "ipv6":
		return fmt.Errorf("unknown type %.20q", family)
	case !selected.wants(label{"countries", country}):
	case family == "ipv6" && !strings.Contains(start, ":"):
		return errors.New("the start is not an IPv6 address")
	case family == "ipv6":
		c.add(line, start+"/"+size)
	default:
		// The size counts addresses, and need not be a power of two.
		first, err := netip.ParseAddr(start)
		if err != nil || !first.Is4() {
			return errors.New("the start is not an IPv4 address")
		}
		count, err := strconv.ParseUint(size, 10, 33)
		octets := first.As4()
		last := uint64(binary.BigEndian.Uint32(octets[:])) + count - 1
		if err != nil || count == 0 || last > math.MaxUint32 {
			return errors.New("the size is not a count of addresses that fits after the start")
		}
		binary.BigEndian.PutUint32(octets[:], uint32(last))
		c.keep(setutil.Range{First: first, Last: netip.AddrFrom4(octets)}.Prefixes()...)
	}
	return nil
}
