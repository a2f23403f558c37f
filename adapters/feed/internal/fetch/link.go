package fetch

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/cidrwatch/cidrwatch/adapters/feed/internal/reading"
)

// nextAddress returns the URL of the page after p, or nil if p is the last. It is on the
// feed's own origin, so it may be sent the feed's secrets.
func (d *Downloader) nextAddress(p page, next reading.NextPage, isFirst bool) (*url.URL, error) {
	link := cmp.Or(nextLink(p.header), next.Link)
	if next.Field = cmp.Or(next.Field, pagingHeader(p.header, isFirst, next.Items)); link == "" && next.Field != "" {
		return nil, reading.OnePageOfSeveral(next)
	} else if link == "" {
		return nil, nil
	}
	address, err := p.url.Parse(link)
	switch {
	case err != nil:
		return nil, reading.Invalidf("the link to the next page is not a valid URL")
	case !sameOrigin(d.request.URL, address) || p.url.Scheme == "https" && address.Scheme != "https":
		return nil, reading.Invalidf("the next page is on another origin, %s, which is not followed", reading.ListNames([]string{address.Scheme + "://" + address.Host}, ""))
	}
	address.User = d.request.URL.User
	return address, nil
}

// pagingHeader returns the name of a header that has the token or the number of a next
// page, such as Opc-Next-Page, or that on the first counts several pages, or more than its items.
func pagingHeader(header http.Header, isFirst bool, items int) string {
	for _, name := range slices.Sorted(maps.Keys(header)) {
		folded, value := reading.FoldHeading(name), header.Get(name)
		switch {
		case slices.Contains([]string{"", "0", "false", "null"}, value):
		case folded == "link" && bareNextLink().MatchString(value):
			return name
		case tokenName().MatchString(folded), isFirst && strings.HasSuffix(folded, "totalpages") && value != "1":
			return name
		case isFirst && items > 0 && totalIn(folded, value) > items:
			return name
		}
	}
	return ""
}

// totalIn returns the number of items on all pages, if the header gives that.
func totalIn(name, value string) (total int) {
	if name == "contentrange" && !strings.HasPrefix(value, "bytes") { // as in "items 0-24/319"
		_, value, _ = strings.Cut(value, "/")
	} else if match := totalField().FindStringSubmatch(value); match != nil && strings.HasSuffix(name, "pagination") {
		value = match[1]
	} else if !totalName().MatchString(name) || strings.Contains(name, "ratelimit") || strings.Contains(name, "quota") {
		return 0
	}
	total, _ = strconv.Atoi(value)
	return total
}

// A tally holds the pages of a list to the total that the first gives. Without it, a server
// that stops linking at some limit, or loses a page, would give a shorter list.
type tally struct{ total, items int }

func (t *tally) add(header http.Header, next reading.NextPage, isFirst, isLast bool) error {
	if isFirst && !isLast {
		t.total = next.Unmet
	}
	for name := range header {
		if isFirst {
			t.total = max(t.total, totalIn(reading.FoldHeading(name), header.Get(name)))
		}
	}
	if t.total > 0 && next.Count != nil {
		t.items += next.Count()
	}
	if isLast && 0 < t.items && t.items < t.total {
		return reading.Invalidf("the list ends after %d items of %d, with no link to a next page: ask for larger pages", t.items, t.total)
	}
	return nil
}

var (
	tokenName    = reading.LazyPattern(`(next(page|cursor|token|marker|offset|range)|continuation|sforcelocator)(token)?$`)
	totalName    = reading.LazyPattern(`total(count|items|results|records)?$`)
	totalField   = reading.LazyPattern(`(?i)"total_?(?:count|items|records)?"\s*:\s*(\d+)`)
	bareNextLink = reading.LazyPattern(`(?i)^[^<]*;\s*rel="?next\b`) // with no brackets, so its end is not known
	linkPattern  = reading.LazyPattern(`<([^>]*)>((?:[^,"]|"(?:[^"\\]|\\.)*")*)`)
	linkParam    = reading.LazyPattern(`;\s*([^\s;=]+)\s*=\s*("(?:[^"\\]|\\.)*"|[^\s;]*)`)
)

// nextLink returns the target with the relation "next" in the Link headers (RFC 8288).
// Sentry gives one on the last page too, and marks it as having no results.
func nextLink(header http.Header) string {
	for _, link := range linkPattern().FindAllStringSubmatch(strings.Join(header.Values("Link"), ","), -1) {
		if strings.Contains(link[2], `results="false"`) {
			continue
		}
		for _, param := range linkParam().FindAllStringSubmatch(strings.ToLower(link[2]), -1) {
			if param[1] == "rel" && slices.Contains(strings.Fields(strings.Trim(param[2], `"'`)), "next") {
				return link[1]
			}
		}
	}
	return ""
}
