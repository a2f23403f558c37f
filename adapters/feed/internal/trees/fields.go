package trees

import (
	"cmp"
	"errors"
	"slices"

	"github.com/cidrwatch/cidrwatch/adapters/feed/internal/reading"
)

// ErrMissingField is the fault of a record that lacks its field.
var ErrMissingField = errors.New("the field is missing")

// ReadFields yields the records of a JSON or YAML document that is no vendor's
// feed: a bare list, or the selected fields of anything else.
func ReadFields(in *Text, root reading.Node, out *reading.Collector) error {
	defer func() { out.Next = findNextPage(root, out.Page == 1) }() // once the selectors have marked their fields
	switch {
	case root.IsNull(), root.Kind == reading.KindArray && len(root.Kids) == 0,
		isEmptyPage(in, root) && (out.Page > 1 || findNextPage(root, true).Field != ""):
		out.IgnoreSelectors()
	case len(out.Selectors) > 0:
		for _, s := range out.Selectors {
			if err := readSelected(in, &root, s, out); err != nil {
				return err
			}
		}
		return cmp.Or(checkRangeEnds(out.Selectors), checkPartialReply(root))
	case root.Kind == reading.KindArray && root.Kids[0].Kind != reading.KindObject:
		out.Add(reading.Record{Value: root})
	default:
		// Even a lone field is not taken unasked: it may list who is denied,
		// or be an error message that holds the client's own address.
		if paths := addressPaths(in.Ctx, &root); paths != nil {
			return reading.Invalidf("not a known feed, so select a field; these hold addresses: %s", describePaths(paths))
		}
		return reading.Invalidf("JSON or YAML, but no entries: it starts %s", reading.Excerpt(in.Head))
	}
	return nil
}

// checkPartialReply refuses a reply that has some of its data and an error: a list of
// them beside the data, as in GraphQL, or one in place of the last item of a stream.
func checkPartialReply(root reading.Node) error {
	var failure reading.Node
	if list := root.Get("errors").Kids; len(list) > 0 {
		failure = list[0].Get("message")
	} else if n := len(root.Kids); root.Kind == reading.KindArray && n > 0 && len(root.Kids[n-1].Kids) == 1 {
		failure = root.Kids[n-1].Get("error")
	}
	if says := cmp.Or(failure.Text, failure.Get("message").Text); says != "" {
		return reading.Invalidf("line %d: the reply has an error, so the list may not be whole: it says %s", failure.Line, reading.Excerpt(says))
	}
	return nil
}

func describePaths(paths []string) string {
	if first, last, ok := reading.FindRangeEnds(paths); ok {
		return reading.ListNames(paths, "") + "; for the range between two, select " + reading.ListNames([]string{first + reading.RangeJoiner + last}, "")
	}
	return reading.ListNames(paths, "")
}

// readSelected yields a record for each object that has the selector's field.
func readSelected(in *Text, root *reading.Node, s *reading.Selector, out *reading.Collector) error {
	q, matches, err := findSelected(in, root, s)
	if err != nil {
		return err
	}
	for _, filter := range q.Filters {
		if !slices.ContainsFunc(matches, func(m match) bool { return m.object.Sibling(filter.Kind).Kind != reading.KindAbsent }) {
			return reading.Invalidf("%q matches nothing: there is no field %q beside %q", s.Text, filter.Kind, q.Field)
		}
	}
	s.Use(q, in.AllowEmpty)
	for _, m := range matches {
		if out.Done() {
			break
		}
		r := reading.Record{Selector: s, Value: reading.Node{Kind: reading.KindArray, Kids: m.fields}}
		if q.Joiner == "" {
			r.Value.Kids = slices.DeleteFunc(m.fields, reading.Node.IsNull) // as good as an empty list
		}
		for _, sibling := range m.object.Kids {
			if reading.IsVerdict(sibling.Text) {
				r.Verdicts = append(r.Verdicts, reading.Label{Kind: sibling.Key, Name: sibling.Text})
			}
		}
		findExceptions(&r, m.object)
		if r.Value.HoldsObjects() {
			if inner := addressPaths(in.Ctx, &r.Value); inner != nil {
				return reading.Invalidf("%q holds objects, so select a field of theirs: %s", s.Text, describePaths(inner))
			}
		}
		for _, filter := range q.Filters {
			r.Labels = appendLabels(r.Labels, filter.Kind, m.object.Sibling(filter.Kind))
		}
		if q.Joiner == "" {
			if err := checkEndFields(r.Value.Kids); err != nil {
				return err
			}
			checkLengths(in, &r, m.object, q.Field)
		} else {
			joinFields(&r, q, m.object.Sibling(q.Second))
		}
		out.Add(r)
	}
	return nil
}

// findExceptions sets r's exceptions from the fields that stand beside its entries.
func findExceptions(r *reading.Record, object *reading.Node) {
	if len(object.Kids) < 2 {
		return
	}
	i := slices.IndexFunc(r.Value.Kids, func(n reading.Node) bool { return !reading.NamesExceptions(n.Key, "") })
	if i < 0 {
		return // the exceptions themselves were selected
	}
	field := r.Value.Kids[i].Key
	isException := func(n reading.Node) bool { return reading.NamesExceptions(n.Key, field) }
	r.Value.Kids = slices.DeleteFunc(r.Value.Kids, isException) // a * matches them too
	for _, sibling := range object.Kids {
		if !sibling.IsNull() && isException(sibling) && !reading.IsFlag(sibling.Text) {
			r.Except = reading.Node{Kind: reading.KindArray, Kids: append(r.Except.Kids, sibling)}
		}
	}
}

func findSelected(in *Text, root *reading.Node, s *reading.Selector) (reading.Query, []match, error) {
	for _, q := range s.Queries() {
		if q.Field == "" {
			continue
		}
		if matches, err := findPath(in.Ctx, root, q); err != nil || matches != nil {
			return q, matches, err
		}
	}
	if paths := addressPaths(in.Ctx, root); paths != nil {
		return reading.Query{}, nil, reading.Invalidf("%q matches nothing; these fields hold addresses: %s", s.Text, describePaths(paths))
	}
	return reading.Query{}, nil, reading.Invalidf("%q matches nothing, and no field holds addresses: the input starts %s", s.Text, reading.Excerpt(in.Head))
}

// appendLabels adds a label for a filter's field, or for each of its elements.
func appendLabels(labels []reading.Label, kind string, n reading.Node) []reading.Label {
	switch n.Kind {
	case reading.KindScalar, reading.KindNull:
		labels = append(labels, reading.Label{Kind: kind, Name: reading.Trim(n.Text)})
	case reading.KindArray:
		for _, kid := range n.Kids {
			labels = appendLabels(labels, kind, kid)
		}
	}
	return labels
}

// joinFields makes one entry of r's field and its sibling.
func joinFields(r *reading.Record, q reading.Query, second reading.Node) {
	switch first := r.Value.Kids[0]; {
	case second.Kind == reading.KindAbsent:
		r.Value, r.Fault = reading.Scalar(int(first.Line), q.Second), ErrMissingField
	case len(r.Value.Kids) > 1 || first.Kind != reading.KindScalar || second.Kind != reading.KindScalar:
		r.Value, r.Fault = reading.Scalar(int(first.Line), q.Field+q.Joiner+q.Second), errors.New("each of the two fields must hold one value")
	default:
		r.Value = q.Join(int(first.Line), reading.Trim(first.Text), reading.Trim(second.Text))
	}
}
