package trees

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/cidrwatch/cidrwatch/adapters/feed/internal/reading"
)

// An API gives a long list a page at a time. These are the fields in which the usual
// ones say so, without case and signs.
var (
	nextFields = strings.Fields(`next nextlink nexturl nexturi nextpage nextpageurl nextpageuri nextpagelink
		nextpagetoken nextpageid nextpagecursor nextrecordsurl nexttoken nextcursor nextmarker nextoffset skiptoken
		continue continuationtoken nextcontinuationtoken hasmore hasnext hasnextpage istruncated moreresults
		hasmoreresults hasmoreitems hasmorepages nextkey nextstart nextindex nextidx nextpagenumber lastevaluatedkey`)
	cutFlags      = strings.Fields(`more truncated limitreached exceededtransferlimit incomplete incompleteresults partial partialresults timedout`)
	endFlags      = strings.Fields(`islast islastpage lastpage iscomplete`)
	endWords      = strings.Fields(`last done complete`) // which a user may have too, so they count only in an envelope
	pagingObjects = strings.Fields(`link links view pages page paging pagination pageinfo meta metadata responsemetadata resultinfo cursors`)
	totalFields   = strings.Fields(`total totalcount totalresults totalitems totalelements totalrecords totalsize totalentries totalrows totalhits odatacount numfound
		recordsfiltered numbermatched`)
	countFields  = strings.Fields(`count resultcount recordcount itemcount rowcount numresults`)
	cursorFields = strings.Fields(`cursor offset marker pagetoken`)
	wrappers     = strings.Fields(`data result response`)
	windowFields = strings.Fields(`limit offset perpage pagesize itemsperpage maxresults startat startindex`)
)

// A pageSurvey gathers what a document says about paging.
type pageSurvey struct {
	next    reading.NextPage
	hasNext bool // it has a field for the next page, even an empty one

	pages     string // a field that counts several
	cursor    string // a field with a token, which may be that of this page or of the next
	hasWindow bool   // a field says which part of the list this is

	hasList bool
	totals  []total
}

// A total is the number of items that a field says there are.
type total struct {
	field string
	count int
	scope reading.Node // the nearest object round the field from which something is selected
}

// findNextPage returns what a document says about a page after it. The first page of
// several may show that only by its counts.
func findNextPage(root reading.Node, isFirst bool) reading.NextPage {
	var s pageSurvey
	if root.Kind == reading.KindObject {
		t := s.visit(root, true)
		t.scope = root
		s.totals = append(s.totals, t)
	} else if envelope := findEnvelope(root); envelope.Kind == reading.KindObject {
		s.visit(envelope, true)
	}
	if s.next.Items, _ = countItems(root); root.Kind == reading.KindArray {
		s.next.Items = len(root.Kids)
	}
	s.next.Count = func() int {
		items, _ := countEntries(root)
		return max(items, s.next.Items)
	}
	unmet := slices.IndexFunc(s.totals, s.isUnmet)
	if unmet >= 0 {
		s.next.Unmet = s.totals[unmet].count
	}
	switch {
	case !isFirst || s.hasNext:
	case s.pages != "":
		s.next.Field = cmp.Or(s.next.Field, s.pages)
	case unmet >= 0:
		s.next.Field = cmp.Or(s.next.Field, s.totals[unmet].field)
	case s.hasList && s.next.Total == "":
		s.next.Field = cmp.Or(s.next.Field, s.cursor)
	}
	return s.next
}

// findEnvelope returns the object, at either end of an array, that speaks of paging and is no record.
func findEnvelope(array reading.Node) reading.Node {
	isPaging := func(n reading.Node) bool {
		name := fieldName(n.Key)
		return name != "next" && name != "continue" && slices.Contains(nextFields, name) || name == "pages" || name == "pagination"
	}
	if n := len(array.Kids); n > 1 {
		for _, end := range []reading.Node{array.Kids[n-1], array.Kids[0]} {
			if !isTaken(end) && slices.ContainsFunc(end.Kids, isPaging) {
				return end
			}
		}
	}
	return reading.Node{}
}

// fieldName folds a key, and drops its vocabulary, as in "hydra:next" and "Members@odata.nextLink".
func fieldName(key string) string {
	if _, term, ok := strings.Cut(key, "odata."); ok && term == "count" {
		return "odatacount"
	} else if ok {
		key = term
	}
	return reading.FoldHeading(strings.TrimPrefix(key, "hydra:"))
}

// isUnmet reports whether a total counts more than the page has.
func (s *pageSurvey) isUnmet(t total) bool {
	items, isList := countItems(t.scope)
	return t.count > items && (s.hasWindow || isList && !countsEntries(t.scope, t.count))
}

// countItems returns the length of the longest list in n from which something is selected,
// if there is one. A list is an array or a map, and those in its items do not count.
func countItems(n reading.Node) (items int, isList bool) {
	switch {
	case n.Kind == reading.KindArray && isTaken(n):
		return len(n.Kids), true
	case n.Wildcard:
		for _, kid := range n.Kids {
			isRecord := kid.Kind == reading.KindObject && !slices.Contains(pagingObjects, reading.FoldHeading(kid.Key))
			if isRecord || isTaken(kid) && (len(kid.Kids) > 0 || kid.Text != "") {
				items++
			}
		}
		return items, true
	case n.Kind == reading.KindObject:
		for _, kid := range n.Kids {
			if inner, ok := countItems(kid); ok {
				items, isList = max(items, inner), true
			} else if isTakenMap(kid) {
				items, isList = max(items, len(kid.Kids)), true
			}
		}
	}
	return items, isList
}

func isTaken(n reading.Node) bool { return n.Selected || slices.ContainsFunc(n.Kids, isTaken) }

func isTakenMap(n reading.Node) bool { return n.Wildcard || holdsOnlyObjects(n) && isTaken(n) }

func holdsOnlyObjects(n reading.Node) bool {
	return len(n.Kids) > 0 && !slices.ContainsFunc(n.Kids, func(kid reading.Node) bool { return kid.Kind != reading.KindObject })
}

// countsEntries reports whether a total that is more than the list has is right for all
// of root: it is the number of its items that have entries, or of their addresses.
func countsEntries(root reading.Node, total int) bool {
	items, addresses := countEntries(root)
	return items == total || addresses == float64(total)
}

// countEntries counts an item for its first entry alone, or a gateway beside each would hide a second page.
func countEntries(root reading.Node) (items int, addresses float64) {
	var visit func(n reading.Node, isItem, inItem bool)
	visit = func(n reading.Node, isItem, inItem bool) {
		entry := n
		if i := slices.IndexFunc(n.Kids, isEntry); i >= 0 && n.Kind == reading.KindObject {
			entry = n.Kids[i]
		}
		if isItem && isEntry(entry) {
			items++
			if prefix, ok := reading.ParseCanonical(entry.Text); ok {
				addresses += math.Ldexp(1, prefix.Addr().BitLen()-prefix.Bits())
			}
			return
		}
		inItem = inItem || isItem
		isList := n.Kind == reading.KindArray || !inItem && isMap(n)
		for _, kid := range n.Kids {
			visit(kid, isList, inItem)
		}
	}
	visit(root, false, false)
	return items, addresses
}

func isEntry(n reading.Node) bool { return n.Kind == reading.KindScalar && n.HoldsAddresses() }

// isMap reports whether n is an object that serves as a list: all its fields are entries, or all are objects.
func isMap(n reading.Node) bool {
	return holdsOnlyObjects(n) || !slices.ContainsFunc(n.Kids, func(kid reading.Node) bool { return !isEntry(kid) })
}

// visit searches an object and those in it, but not the items of a list. The fields that
// count are those of an envelope, which is the root or an object named for paging, and
// those beside a list. It returns the largest total that is about something outside the object.
func (s *pageSurvey) visit(object reading.Node, isEnvelope bool) (most total) {
	hasList := object.Wildcard || slices.ContainsFunc(object.Kids, func(n reading.Node) bool { return n.Kind == reading.KindArray || isTakenMap(n) })
	counts := isEnvelope || hasList
	s.hasList = s.hasList || hasList
	note := func(t total) {
		if t.count > most.count {
			most = t
		}
	}
	var page, pages int
	for _, field := range object.Kids {
		switch name := fieldName(field.Key); {
		case len(field.Kids) > 0 && (slices.Contains(pagingObjects, name) || strings.HasSuffix(name, "links")):
			note(s.visit(field, true))
		case !isEnvelope && (name == "next" || name == "continue") && !isLink(field.Text): // as likely a word of the user's own
		case counts && saysCut(name, field.Text, isEnvelope):
			s.next.Field = cmp.Or(s.next.Field, field.Key)
		case counts && (cmp.Or(field.Get("rel").Text, field.Get("relation").Text) == "next" || slices.Contains(nextFields, name) || name == "after" && object.Key == "cursors"):
			s.hasNext = true
			noteNext(&s.next, field)
		case name == "total" && field.Kind == reading.KindObject && len(object.Get("hits").Kids) > 0: // Elasticsearch
			note(newTotal(field.Key, field.Get("value").Text))
		case field.Kind == reading.KindObject && object.Kind == reading.KindObject:
			note(s.visit(field, false))
		case !counts:
		case name == "page" || name == "currentpage":
			page, _ = strconv.Atoi(field.Text)
		case name == "totalpages":
			if pages, _ = strconv.Atoi(field.Text); pages > 1 {
				s.pages = field.Key
			}
		case name == "lastpage" || name == "pages":
			pages, _ = strconv.Atoi(field.Text)
		case slices.Contains(windowFields, name) && reading.IsNumber(field.Text):
			s.hasWindow = true
		case (slices.Contains(cursorFields, name) || name == "after" && object.Key == "pagination") && isEnvelope && isToken(field.Text):
			s.cursor = field.Key
		case slices.Contains(totalFields, name), name == "count" && object.Get("previous").Kind != reading.KindAbsent:
			s.next.Total = field.Text
			note(newTotal(field.Key, field.Text))
		case slices.Contains(countFields, name) && (isEnvelope || slices.Contains(wrappers, reading.FoldHeading(object.Key))): // of all pages, or of this one
			note(newTotal(field.Key, field.Text))
		}
	}
	if 0 < page && page < pages {
		s.next.Field = cmp.Or(s.next.Field, "page")
	}
	if most.count > 0 && isTaken(object) {
		most.scope = object
		s.totals = append(s.totals, most)
	} else if isEnvelope || !hasList {
		return most
	}
	return total{} // it is about a list in this object
}

// saysCut reports whether a field is a flag which says that the list is not whole.
func saysCut(name, text string, isEnvelope bool) bool {
	if strings.EqualFold(text, "true") {
		return slices.Contains(cutFlags, name)
	}
	return strings.EqualFold(text, "false") && (slices.Contains(endFlags, name) || isEnvelope && slices.Contains(endWords, name))
}

func newTotal(field, text string) total {
	count, _ := strconv.Atoi(text)
	return total{field: field, count: count}
}

func isToken(text string) bool {
	return text != "" && text != "0" && !strings.EqualFold(text, "false") && !reading.HoldsAddresses(text)
}

func isLink(text string) bool {
	return slices.ContainsFunc([]string{"/", "?", "http://", "https://"}, func(start string) bool { return strings.HasPrefix(text, start) })
}

// noteNext takes a link or a token from a field that is named for one.
func noteNext(next *reading.NextPage, field reading.Node) {
	text := cmp.Or(field.Text, field.Get("href").Text, field.Get("link").Text, field.Get("url").Text, field.Get("uri").Text, field.Get("after").Text)
	switch {
	case !isToken(text) && (fieldName(field.Key) != "lastevaluatedkey" || len(field.Kids) == 0): // DynamoDB's token is an object
	case isLink(text):
		next.Field, next.Link = cmp.Or(field.Key, "links"), text
	case next.Link == "":
		next.Field = cmp.Or(field.Key, "links")
	}
}

// isEmptyPage reports whether a page has an empty list in place of its items, and is
// no error reply.
func isEmptyPage(in *Text, root reading.Node) bool {
	isError := func(n reading.Node) bool { return strings.HasPrefix(reading.FoldHeading(n.Key), "error") }
	isEmptyList := func(n reading.Node) bool { return n.Kind == reading.KindArray && len(n.Kids) == 0 && !isError(n) }
	hasError := func(n reading.Node) bool { return isError(n) && (n.Text != "" && n.Text != "false" || len(n.Kids) > 0) }
	return slices.ContainsFunc(root.Kids, isEmptyList) && !slices.ContainsFunc(root.Kids, hasError) && addressPaths(in.Ctx, &root) == nil
}
