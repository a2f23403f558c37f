package reading

import (
	stderrors "errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/setutil"
)

// A Record is what every format yields: some entries, and the labels to select
// them by. The entries of a record that is not selected are not parsed.
type Record struct {
	Value  Node        // the entries, as text
	Set    setutil.Set // or already parsed, which only a plain list's are
	Fault  error       // or what is wrong with value
	Labels []Label

	Except   Node    // the entries that are taken out of value
	Verdicts []Label // the fields beside it that say allow or deny

	// Selector, if set, is the only one that can select the record.
	Selector *Selector
}

const errTwoEnds = errors.ConstError("ambiguous: write a dash between the ends of a range, or each of two addresses with its prefix length")

// maxErrors is how many bad entries end the work.
const maxErrors = 10

// A Collector gathers the entries of the selected records, and the errors of bad
// ones. Once it is done, it ignores what it is given.
type Collector struct {
	selection
	in      *Input
	Version Version

	// Page counts from 1. next is what the current page says about the one after it.
	Page int
	Next NextPage

	// LongestWins makes an address belong to the longest prefix that holds it,
	// even if that one's record is not selected.
	LongestWins bool

	set                setutil.Set
	prefixes, unwanted []netip.Prefix
	errs               []error
	failed             bool
	skipped            []error
	moreSkipped        int
}

// A NextPage has no Field if a document is whole, or the last of several.
type NextPage struct {
	Field string // the one that says that there is more
	Link  string // to the next page, if the document gives one
	Total string // the number of items on all pages, if it gives that; also on the last
	Items int    // in the longest list that is taken from this page, if it is JSON or YAML
	Unmet int    // a total that this page does not meet alone

	// Count returns the most items that the page can be said to have. It is nil if that is not known.
	Count func() int
}

// A List is what was collected.
type List struct {
	Set     setutil.Set
	Version Version
	Skipped error // names the rows that were left out
}

// NewCollector returns a collector for all the pages of one list.
func NewCollector(o Options) *Collector {
	return &Collector{selection: selection{Selectors: ParseSelectors(o.Select), seen: make(map[Label]struct{})}}
}

// StartPage is called before each input is read.
func (c *Collector) StartPage(in *Input) {
	c.in, c.Next = in, NextPage{}
	c.Page++
}

// Done reports whether a format may as well stop reading.
func (c *Collector) Done() bool {
	return c.failed || c.in.Ctx.Err() != nil
}

// Add takes a record's entries, if it is selected.
func (c *Collector) Add(r Record) {
	switch {
	case c.Done():
	case !c.wants(&r):
		if c.LongestWins {
			c.addValue(&c.unwanted, r.Value)
		}
	case r.Fault != nil:
		c.Refuse(int(r.Value.Line), r.Value.Text, r.Fault)
	case r.Value.Kind == KindAbsent:
		c.set = c.set.Union(r.Set)
	case r.Except.IsNull():
		c.addValue(&c.prefixes, r.Value)
	default:
		var whole, holes []netip.Prefix
		c.addValue(&whole, r.Value)
		c.addValue(&holes, r.Except)
		c.keep(&c.prefixes, setutil.Of(whole...).Subtract(setutil.Of(holes...)).Prefixes()...)
	}
}

// addValue takes an entry, a string of several, or an array of those.
func (c *Collector) addValue(to *[]netip.Prefix, n Node) {
	switch n.Kind {
	case KindArray:
		pairs := holdsOnlyPairs(n)
		for i := 0; i < len(n.Kids) && !c.Done(); i++ {
			if kid := n.Kids[i]; pairs || isEndsArray(kid) {
				c.Refuse(int(kid.Line), kid.Kids[0].Text+", "+kid.Kids[1].Text, errTwoEnds)
			} else {
				c.addValue(to, kid)
			}
		}
	case KindObject:
		key := ""
		if len(n.Kids) > 0 {
			key = n.Kids[0].Key
		}
		c.Refuse(int(n.Line), key+":", errors.New("an object, where an entry is expected (in YAML, quote an entry that ends in a colon)"))
	case KindAbsent, KindNull:
		c.Refuse(int(n.Line), "null", errors.New("no value, where an entry or a list is expected"))
	default:
		if prefix, ok := ParseCanonical(n.Text); ok {
			c.keep(to, prefix)
			return
		}
		set, err := c.parse(n)
		if bad, ok := stderrors.AsType[*setutil.EntryError](err); ok {
			c.Refuse(int(n.Line), bad.Entry, bad.Err)
		} else if err != nil {
			c.Fail(fmt.Errorf("line %d: %w", n.Line, err))
		}
		c.keep(to, set.Prefixes()...)
	}
}

// ParseCanonical parses the usual entries without making a set of each.
func ParseCanonical(entry string) (netip.Prefix, bool) {
	var prefix netip.Prefix
	if len(entry) > maxEntry {
		return prefix, false
	} else if strings.Contains(entry, "/") {
		prefix, _ = netip.ParsePrefix(entry)
	} else if addr, err := netip.ParseAddr(entry); err == nil && addr.Zone() == "" {
		prefix = netip.PrefixFrom(addr, addr.BitLen())
	}
	return prefix, prefix.IsValid() && prefix == prefix.Masked() && !prefix.Addr().Is4In6()
}

// maxEntry is more than the length of any one entry.
const maxEntry = 128

// parse reads a cell or a string, which may hold a whole plain list.
func (c *Collector) parse(n Node) (setutil.Set, error) {
	options := c.in.ReadOptions()
	if n.Kind == kindEntry || len(n.Text) <= maxEntry {
		if set, err := options.Parse(n.Text); err == nil || n.Kind == kindEntry {
			return set, err
		}
		if ends, ok := ParsePair(n.Text); ok && SpansNetworks(ends) && !strings.Contains(n.Text, "\n") {
			return setutil.Set{}, &setutil.EntryError{Entry: n.Text, Err: errTwoEnds}
		}
	}
	set, err := options.Read(c.in.Reader(n.Text))
	if err == nil && set.IsEmpty() {
		err = &setutil.EntryError{Entry: n.Text, Err: errors.New("the entry is empty, or only a comment")}
	}
	return set, err
}

func (c *Collector) keep(to *[]netip.Prefix, prefixes ...netip.Prefix) {
	if max(len(c.prefixes)+len(c.unwanted), len(*to))+len(prefixes) > c.in.MaxCIDRs() {
		c.Fail(TooLargef("more than %d CIDRs", c.in.MaxCIDRs()))
		return
	}
	*to = append(*to, prefixes...)
}

// Refuse records a bad entry, or a fault that counts whatever is selected.
func (c *Collector) Refuse(line int, entry string, cause error) {
	switch {
	case c.failed:
	case len(c.errs) == maxErrors:
		c.Fail(errors.ConstError("too many errors: the rest was not checked"))
	default:
		// The error may outlive the text, so it shares no memory with it.
		c.errs = append(c.errs, &setutil.EntryError{Line: line, Entry: strings.Clone(entry), Err: cause})
	}
}

// Skip records a bad row that is left out of a list that still counts.
func (c *Collector) Skip(line int, row string, cause error) {
	if len(c.skipped) == maxErrors {
		c.moreSkipped++
		return
	}
	c.skipped = append(c.skipped, &setutil.EntryError{Line: line, Entry: strings.Clone(row), Err: cause})
}

// RefuseSkipped makes errors of the rows that were left out.
func (c *Collector) RefuseSkipped() { c.Fail(stderrors.Join(c.skipped...)) }

// Fail records an error that ends the work.
func (c *Collector) Fail(err error) {
	if !c.failed {
		c.errs, c.failed = append(c.errs, err), true
	}
}

// Finish returns what was collected from the kind of text that noun names.
func (c *Collector) Finish(noun string) (List, error) {
	if err := stderrors.Join(append(c.errs, c.in.Ctx.Err())...); err != nil {
		return List{}, err
	}
	if err := c.check(noun); err != nil {
		return List{}, err
	}
	l := List{Version: c.Version}
	if len(c.unwanted) > 0 {
		l.Set = longestMatches(c.prefixes, c.unwanted)
	} else {
		l.Set = c.set.Union(setutil.Of(c.prefixes...))
	}
	if n := len(c.skipped) + c.moreSkipped; n > 0 {
		l.Skipped = fmt.Errorf("bad rows are left out, %d in all: %w", n, stderrors.Join(c.skipped...))
	}
	return l, nil
}

// longestMatches returns the addresses whose longest prefix is a wanted one.
func longestMatches(wanted, unwanted []netip.Prefix) setutil.Set {
	var byLength [129]struct{ in, out []netip.Prefix }
	for _, p := range wanted {
		byLength[p.Bits()].in = append(byLength[p.Bits()].in, p)
	}
	for _, p := range unwanted {
		byLength[p.Bits()].out = append(byLength[p.Bits()].out, p)
	}
	var set setutil.Set
	for _, layer := range byLength {
		if layer.in != nil || layer.out != nil {
			set = set.Subtract(setutil.Of(layer.out...)).Union(setutil.Of(layer.in...))
		}
	}
	return set
}
