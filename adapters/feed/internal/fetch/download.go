// Package fetch downloads the pages of a feed over HTTP. It knows no format.
package fetch

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	stderrors "errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/adapters/feed/internal/reading"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// ErrNotModified says that the feed is still the known edition.
const ErrNotModified = errors.ConstError("not modified")

// maxPages bounds a list whose pages are tiny and never end.
const maxPages = 10_000

// A Downloader makes the requests for one feed.
type Downloader struct {
	request  *http.Request
	client   *http.Client
	maxBytes int64
}

// New returns a downloader for an http or https URL. A nil client stands for
// the default one, with no connection kept open.
func New(address string, header http.Header, client *http.Client, maxBytes int64) (*Downloader, error) {
	request, err := http.NewRequest(http.MethodGet, address, nil)
	if err != nil || request.URL.Host == "" || request.URL.Scheme != "http" && request.URL.Scheme != "https" {
		return nil, reading.Invalidf("the feed's URL is not a valid http or https address")
	}
	for key, values := range header {
		for _, value := range values {
			request.Header.Add(key, value)
		}
	}
	request.Close = client == nil
	return &Downloader{request: request, client: cmp.Or(client, http.DefaultClient), maxBytes: maxBytes}, nil
}

// Name leaves out the URL's user and query, which may be secrets.
func (d *Downloader) Name() string { return "feed " + d.request.URL.Host + d.request.URL.EscapedPath() }

// Identity tells feeds apart, and shows no secret.
func (d *Downloader) Identity() string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(d.request.URL.Host+d.request.URL.RequestURI())))
}

// An Edition is a good download.
type Edition struct {
	Pages [][]byte

	// Validators are zero for several pages, since the first says nothing of the others.
	Validators Validators
}

// Download gives each page of the feed to read, and follows the link to the next: that
// of the Link header, or else the one that read returns. It returns [errNotModified] if
// the feed is still the known edition.
func (d *Downloader) Download(ctx context.Context, known Validators, read func([]byte) (reading.NextPage, error)) (Edition, error) {
	var got Edition
	var items tally
	room, seen := d.maxBytes, make(map[string]bool)
	for address := d.request.URL; address != nil; known = (Validators{}) {
		seen[address.String()] = true
		p, err := d.getPage(ctx, address, known, room)
		var next reading.NextPage
		if err == nil {
			next, err = read(p.body)
		}
		if err == nil {
			address, err = d.nextAddress(p, next, got.Pages == nil)
		}
		if err == nil {
			err = items.add(p.header, next, got.Pages == nil, address == nil)
		}
		switch {
		case err != nil && got.Pages != nil:
			return Edition{}, fmt.Errorf("page %d: %w", len(got.Pages)+1, err)
		case err != nil:
			return Edition{}, err
		case address == nil && got.Pages == nil:
			got.Validators = validatorsOf(p.url.String(), p.header)
		case address != nil && seen[address.String()]:
			return Edition{}, reading.Invalidf("the links between the pages go round in a circle")
		case address != nil && len(seen) == maxPages:
			return Edition{}, reading.TooLargef("more than %d pages", maxPages)
		}
		got.Pages, room = append(got.Pages, p.body), room-int64(len(p.body))
	}
	return got, nil
}

// A page is one good reply.
type page struct {
	url    *url.URL // after redirects
	header http.Header
	body   []byte
}

func (d *Downloader) getPage(ctx context.Context, address *url.URL, known Validators, room int64) (page, error) {
	response, final, err := d.get(ctx, address, known)
	if err != nil {
		return page{}, err
	}
	defer func() { _ = response.Body.Close() }()

	switch {
	case response.StatusCode == http.StatusNotModified && known.applyTo(final.String()):
		if known.contradicts(response.Header) || nextLink(response.Header) != "" {
			return d.getPage(ctx, address, Validators{}, room)
		}
		return page{}, ErrNotModified
	case response.StatusCode != http.StatusOK:
		err := fmt.Errorf("HTTP status %d %s", response.StatusCode, http.StatusText(response.StatusCode))
		return page{}, watcher.RetryAfter(err, retryAfter(response))
	case response.ContentLength > room:
		return page{}, reading.TooLargef("the limit is %d bytes", d.maxBytes)
	}

	body, err := reading.ReadAll(response.Body, room)
	switch {
	case errors.Is(err, setutil.ErrTooLarge):
		return page{}, reading.TooLargef("the limit is %d bytes", d.maxBytes)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return page{}, fmt.Errorf("the body is cut off: %w", err)
	case err == nil && len(body) > 0 && mayBeCutOff(response, body):
		return page{}, reading.Invalidf("the body may be cut off: it was sent without a length, and stops in the middle of a line: it starts %s", reading.Excerpt(string(body[:min(len(body), 400)])))
	}
	return page{final, response.Header, body}, err
}

// get follows the redirects, and returns the last reply with its URL. The client's
// own CheckRedirect has the last word on each that checkRedirect allows.
func (d *Downloader) get(ctx context.Context, address *url.URL, known Validators) (*http.Response, *url.URL, error) {
	last := d.request.Clone(ctx)
	last.URL = address
	known.setConditions(last)
	client := *d.client
	client.CheckRedirect = func(next *http.Request, via []*http.Request) error {
		if err := checkRedirect(next, via); err != nil {
			return err
		}
		known.setConditions(next)
		next.Close, last = d.request.Close, next
		if d.client.CheckRedirect != nil {
			return d.client.CheckRedirect(next, via)
		} else if len(via) >= maxRedirects {
			return fmt.Errorf("stopped after %d redirects", maxRedirects)
		}
		return nil
	}
	response, err := client.Do(last)
	if failed, ok := stderrors.AsType[*url.Error](err); ok {
		err = failed.Err // without the URL
	}
	return response, last.URL, err
}

// mayBeCutOff reports whether only the closing of the connection marked the end
// of a body that does not look finished. Its last entry could be 192.0.2.1 in
// place of 192.0.2.10.
func mayBeCutOff(r *http.Response, body []byte) bool {
	framed := r.ContentLength >= 0 || len(r.TransferEncoding) > 0 || r.ProtoMajor > 1 || r.Uncompressed || reading.IsPacked(body)
	end := bytes.TrimRight(body, "\x00")
	return r.Close && !framed && !bytes.ContainsAny(end[max(len(end)-1, 0):], "\r\n]}")
}
