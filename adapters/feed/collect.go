package feed

import (
	stderrors "errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/setutil"
)

// maxErrors is how many bad entries end the work.
const maxErrors = 10

// A collector gathers good entries, and the errors of bad ones. Once it is
// done, it ignores what it is given.
type collector struct {
	options  setutil.ReadOptions
	maxCIDRs int
	prefixes []netip.Prefix
	errs     []error
	done     bool
}

func (d Decoder) newCollector() *collector {
	return &collector{options: d.readOptions(), maxCIDRs: d.maxCIDRs()}
}

// add takes one entry.
func (c *collector) add(line int, entry string) {
	if !c.done && !c.addCanonical(entry) {
		set, err := c.options.Parse(entry)
		c.addResult(line, set, err)
	}
}

// addCell takes a table's cell, which may hold a whole plain list.
func (c *collector) addCell(line int, cell string) {
	if c.done || c.addCanonical(cell) {
		return
	}
	set, err := c.options.Parse(cell)
	if err != nil {
		if several, listErr := c.options.Read(strings.NewReader(cell)); listErr != nil || !several.IsEmpty() {
			set, err = several, listErr
		}
	}
	c.addResult(line, set, err)
}

// addCanonical takes the usual entries without making a set of each.
func (c *collector) addCanonical(entry string) bool {
	var prefix netip.Prefix
	if strings.Contains(entry, "/") {
		prefix, _ = netip.ParsePrefix(entry)
	} else if addr, err := netip.ParseAddr(entry); err == nil && addr.Zone() == "" {
		prefix = netip.PrefixFrom(addr, addr.BitLen())
	}
	if !prefix.IsValid() || prefix != prefix.Masked() || prefix.Addr().Is4In6() {
		return false
	}
	c.keep(prefix)
	return true
}

func (c *collector) addResult(line int, set setutil.Set, err error) {
	if bad, ok := stderrors.AsType[*setutil.EntryError](err); ok {
		c.refuse(line, bad.Entry, bad.Err)
	} else if err != nil {
		c.fail(fmt.Errorf("line %d: %w", line, err))
	}
	c.keep(set.Prefixes()...)
}

func (c *collector) keep(prefixes ...netip.Prefix) {
	if len(c.prefixes)+len(prefixes) > c.maxCIDRs {
		c.fail(tooLargef("more than %d CIDRs", c.maxCIDRs))
		return
	}
	c.prefixes = append(c.prefixes, prefixes...)
}

// refuse records a bad entry.
func (c *collector) refuse(line int, entry string, cause error) {
	switch {
	case c.done:
	case len(c.errs) == maxErrors:
		c.fail(errors.ConstError("too many errors: the rest was not checked"))
	default:
		c.errs = append(c.errs, &setutil.EntryError{Line: line, Entry: entry, Err: cause})
	}
}

// fail records an error that ends the work.
func (c *collector) fail(err error) {
	if !c.done {
		c.errs, c.done = append(c.errs, err), true
	}
}

func (c *collector) err() error {
	return stderrors.Join(c.errs...)
}

func (c *collector) finish(v version) (list, error) {
	if err := c.err(); err != nil {
		return list{}, err
	}
	return list{set: setutil.Of(c.prefixes...), version: v}, nil
}
