package feed

import (
	"bytes"
	"cmp"
	"context"
	stderrors "errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/watcher"
)

const errNotModified = errors.ConstError("not modified")

// maxRetryAfter keeps one absurd reply from ending the polls for good.
const maxRetryAfter = 24 * time.Hour

// A downloader makes the requests for one feed.
type downloader struct {
	name    string
	request *http.Request
	client  *http.Client
	decoder Decoder
}

// An edition is a good download.
type edition struct {
	list
	body       []byte
	conditions http.Header // for the next request
}

func newDownloader(cfg Config) (*downloader, error) {
	request, err := http.NewRequest(http.MethodGet, cfg.URL, nil)
	if err != nil || request.URL.Host == "" || request.URL.Scheme != "http" && request.URL.Scheme != "https" {
		return nil, invalidf("the feed's URL is not a valid http or https address")
	}
	if p := cfg.Poll; min(p.Interval, p.Timeout, p.Backoff.Min, p.Backoff.Max) < 0 {
		return nil, errors.NotValidf("negative time in Poll")
	}
	if err := cfg.Decoder.validate(); err != nil {
		return nil, err
	}
	for key, values := range cfg.Header {
		for _, value := range values {
			request.Header.Add(key, value)
		}
	}
	request.Close = cfg.Client == nil
	decoder := cfg.Decoder
	decoder.Select = slices.Clone(decoder.Select)
	return &downloader{
		name:    "feed " + request.URL.Host + request.URL.EscapedPath(),
		request: request,
		client:  cmp.Or(cfg.Client, http.DefaultClient),
		decoder: decoder,
	}, nil
}

// download returns the feed, or errNotModified if the conditions hold.
func (d *downloader) download(ctx context.Context, conditions http.Header) (edition, error) {
	request := d.request.Clone(ctx)
	maps.Copy(request.Header, conditions)
	response, err := d.client.Do(request)
	if failed, ok := stderrors.AsType[*url.Error](err); ok {
		return edition{}, failed.Err // without the URL
	} else if err != nil {
		return edition{}, err
	}
	defer func() { _ = response.Body.Close() }()

	switch {
	case request.URL.Scheme == "https" && wentThroughHTTP(response):
		return edition{}, errors.New("redirected from https to plain http")
	case response.StatusCode == http.StatusNotModified && len(conditions) > 0:
		return edition{}, errNotModified
	case response.StatusCode != http.StatusOK:
		err := fmt.Errorf("HTTP status %d %s", response.StatusCode, http.StatusText(response.StatusCode))
		return edition{}, watcher.RetryAfter(err, retryAfter(response.Header))
	case response.ContentLength > d.decoder.maxBytes():
		return edition{}, tooLargef("the limit is %d bytes", d.decoder.maxBytes())
	}

	body, l, err := d.decoder.readServed(response.Body)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF) && !errors.Is(err, errors.NotValid):
		return edition{}, fmt.Errorf("the body is cut off: %w", err)
	case err != nil:
		return edition{}, err
	case mayBeCutOff(response, body):
		return edition{}, invalidf("the body may be cut off: it was sent without a length, and stops in the middle of a line")
	}
	next := make(http.Header)
	if etag := response.Header.Get("ETag"); etag != "" {
		next.Set("If-None-Match", etag)
	}
	if modified := response.Header.Get("Last-Modified"); modified != "" {
		next.Set("If-Modified-Since", modified)
	}
	return edition{list: l, body: body, conditions: next}, nil
}

// readServed reads and decodes a body. A blank one is a failure even where an
// empty list is allowed.
func (d Decoder) readServed(r io.Reader) ([]byte, list, error) {
	body, err := readAll(r, d.maxBytes())
	if err != nil {
		return nil, list{}, err
	}
	if len(bytes.TrimFunc(body, isSpace)) == 0 {
		return nil, list{}, invalidf("no entries: the body is empty")
	}
	l, err := d.decode(body)
	return body, l, err
}

// wentThroughHTTP reports whether any request on the way to r was not https.
func wentThroughHTTP(r *http.Response) bool {
	for ; r != nil && r.Request != nil; r = r.Request.Response {
		if r.Request.URL.Scheme != "https" {
			return true
		}
	}
	return false
}

// mayBeCutOff reports whether only the closing of the connection marked the end
// of a body that does not look finished. Its last entry could be 192.0.2.1 in
// place of 192.0.2.10.
func mayBeCutOff(r *http.Response, body []byte) bool {
	framed := r.ContentLength >= 0 || len(r.TransferEncoding) > 0 || r.ProtoMajor > 1 || r.Uncompressed || isGzip(body)
	end := bytes.TrimRight(body, "\x00")
	return r.Close && !framed && !bytes.ContainsAny(end[max(len(end)-1, 0):], "\r\n]}")
}

// retryAfter returns the wait that a reply asks for, or 0.
func retryAfter(header http.Header) time.Duration {
	text := header.Get("Retry-After")
	if isNumber(text) {
		seconds, _ := strconv.ParseInt(text, 10, 32) // too large a number becomes the largest
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	until, err := http.ParseTime(text)
	if err != nil {
		return 0
	}
	// The server's own clock is the one that the time refers to.
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return min(max(until.Sub(now), 0), maxRetryAfter)
}
