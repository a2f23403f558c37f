package feed

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/adapters/feed/internal/reading"
)

// A decoding turns the pages of one list into a set; most lists have one. Each long
// loop beneath it quits when ctx ends, and the partial result is discarded here.
type decoding struct {
	ctx     context.Context
	options reading.Options
	out     *reading.Collector

	// Of the pages so far:
	last   *reading.Input
	reader reader
	size   int64
	total  string
}

func newDecoding(ctx context.Context, o reading.Options) *decoding {
	return &decoding{ctx: ctx, options: o, out: reading.NewCollector(o)}
}

// decodePages decodes pages that are all at hand.
func decodePages(ctx context.Context, o reading.Options, pages ...[]byte) (reading.List, error) {
	d := newDecoding(ctx, o)
	var next reading.NextPage
	for _, page := range pages {
		var err error
		if next, err = d.readPage(page); err != nil {
			return reading.List{}, err
		}
	}
	if next.Field != "" {
		return reading.List{}, reading.OnePageOfSeveral(next)
	}
	return d.finish()
}

// readPage adds a page, and returns what it says about the next.
func (d *decoding) readPage(body []byte) (reading.NextPage, error) {
	if d.options.Served && len(bytes.TrimFunc(body, reading.IsSpace)) == 0 { // even where an empty list is allowed
		return reading.NextPage{}, reading.Invalidf("no entries: the body is empty")
	}
	in, err := reading.NewInput(d.ctx, d.options, body)
	if err != nil {
		return reading.NextPage{}, d.explain(err)
	}
	if d.size += int64(len(in.Text)); d.last != nil && d.size > d.options.MaxBytes {
		return reading.NextPage{}, reading.TooLargef("the limit for all pages is %d bytes", d.options.MaxBytes)
	}
	d.last, d.reader = in, chooseReader(in, cmp.Or(d.reader.format, Format(in.Format)))
	d.out.StartPage(in)
	if err := cmp.Or(d.reader.read(d.out), d.ctx.Err()); err != nil {
		return reading.NextPage{}, d.explain(err)
	}
	next := d.out.Next
	if format := d.reader.format; format == Plain || format == CSV || format == Geofeed {
		next.Count = func() int { return countItems(in, format == Plain) }
	}
	if d.total = cmp.Or(d.total, next.Total); next.Total != "" && next.Total != d.total { // rows have moved between pages
		return reading.NextPage{}, reading.Invalidf("the list changed while its pages were read: its total went from %.20q to %.20q", d.total, next.Total)
	}
	return next, nil
}

// countItems returns the rows of a table from the first that has an address, or the words of a plain list.
func countItems(in *reading.Input, isPlain bool) (items int) {
	for _, line := range reading.Lines(in.Ctx, in.Text) {
		switch {
		case reading.IsBlankOrComment(line):
		case isPlain:
			items += len(strings.FieldsFunc(reading.CutComment(line), func(r rune) bool { return r == ',' || r == ';' || reading.IsSpace(r) }))
		case items > 0 || reading.MentionsAddress(line):
			items++
		}
	}
	return items
}

func (d *decoding) finish() (reading.List, error) {
	l, err := d.out.Finish(d.reader.noun)
	if err == nil && l.Set.IsEmpty() && !d.options.AllowEmpty {
		err = noEntries(d.last.Text)
	}
	if err = cmp.Or(err, d.ctx.Err()); err != nil {
		return reading.List{}, d.explain(err)
	}
	return l, nil
}

// explain returns the error that best names the cause.
func (d *decoding) explain(err error) error {
	if d.last != nil && errors.Is(err, errors.NotValid) {
		err = adviseFormat(d.last, err)
	}
	if d.ctx.Err() != nil {
		return fmt.Errorf("decoding: %w", d.ctx.Err())
	}
	return err
}

func noEntries(text string) error {
	switch {
	case text == "":
		return reading.Invalidf("no entries: the input is empty")
	case text[0] == ';':
		return reading.Invalidf("no entries in %d bytes: a line that starts with ; is a comment, unless a column is selected", len(text))
	}
	return reading.Invalidf("no entries in %d bytes: it starts %s", len(text), reading.Excerpt(text))
}
