package feed_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cidrwatch/cidrwatch/adapters/feed"
	"github.com/cidrwatch/cidrwatch/watcher/watchertest"
)

// pagedConfig serves the replies by the query's "page", which is empty at first.
func pagedConfig(t *testing.T, pages func() map[string]reply, selected ...string) feed.Config {
	cfg := new(vendor).config("")
	cfg.Decoder.Select, cfg.Header = selected, http.Header{"X-Key": {"k"}}
	cfg.Client.Transport = inMemory(func(w http.ResponseWriter, r *http.Request) {
		user, _, _ := r.BasicAuth()
		assert.Equal(t, "vendor.example user k", r.URL.Host+" "+user+" "+r.Header.Get("X-Key"))
		page, ok := pages()[r.URL.Query().Get("page")]
		for key, value := range page.header {
			w.Header().Set(key, value)
		}
		switch {
		case !ok:
			w.WriteHeader(http.StatusBadGateway)
		case page.header["ETag"] != "" && page.header["ETag"] == r.Header.Get("If-None-Match"):
			w.WriteHeader(http.StatusNotModified)
		default:
			fmt.Fprint(w, page.body)
		}
	})
	return cfg
}

func results(more, prefix, status string) reply {
	return reply{body: fmt.Sprintf(`{%s, "results": [{"prefix": %q, "status": %q}]}`, more, prefix, status)}
}

func TestFetchFollowsPages(t *testing.T) {
	last := results(`"next": null`, b, "active")
	linked := results(`"has_more": true`, a, "active")
	linked.header = map[string]string{"Link": `<?page=9,9>; rel=last, <?page=2>; title="a, b"; rel="prefetch NEXT"`}
	for name, pages := range map[string]map[string]reply{
		"next":               {"": results(`"next": "https://vendor.example/ranges?page=2"`, a, "active"), "2": last},
		"HAL":                {"": results(`"_links": {"next": {"href": "/ranges?page=2"}}`, a, "active"), "2": last},
		"rel":                {"": results(`"links": [{"rel": "next", "href": "?page=2"}]`, a, "active"), "2": last},
		"OData":              {"": results(`"@odata.nextLink": "?page=2"`, a, "active"), "2": last},
		"named links":        {"": results(`"results_links": [{"rel": "next", "href": "?page=2"}]`, a, "active"), "2": last},
		"relation":           {"": results(`"link": [{"relation": "next", "url": "?page=2"}]`, a, "active"), "2": last},
		"Hydra":              {"": results(`"hydra:view": {"hydra:next": "?page=2"}`, a, "active"), "2": last},
		"Redfish":            {"": results(`"results@odata.nextLink": "?page=2"`, a, "active"), "2": last},
		"link to no results": {"": linked, "2": {body: last.body, header: map[string]string{"Link": `<?page=3>; rel="next"; results="false"`}}},
		"rate limit":         {"": {body: linked.body, header: map[string]string{"Link": "<?page=2>; rel=next", "X-RateLimit-Total": "100"}}, "2": last},
		"wrapped":            {"": {body: `{"data": ` + results(`"next": "?page=2"`, a, "active").body + `}`}, "2": last},
		"counted": {
			"":  {body: results(`"total": 2, "limit": 1`, a, "active").body, header: linked.header},
			"2": results(`"total": 2, "limit": 1`, b, "active"),
		},
		"counted in a header": {"": {body: `[{"prefix": "192.0.2.0/24", "status": "active"}, {"prefix": "198.51.100.7", "status": "active"}]`, header: map[string]string{"X-Total-Count": "2"}}},
		"header":              {"": linked, "2": last},
		"pages that give nothing": {
			"":  results(`"next": "?page=2"`, c, "old"),
			"2": results(`"next": "?page=3"`, a, "active"),
			"3": results(`"next": "?page=4"`, b, "active"),
			"4": {body: `{"next": null, "results": []}`},
		},
	} {
		got, err := feed.Fetch(t.Context(), pagedConfig(t, func() map[string]reply { return pages }, "prefix+status=active"))
		require.NoError(t, err, name)
		assert.Equal(t, ab, got.String(), name)
	}
}

func TestFetchRefusesPagesThatItCannotFollow(t *testing.T) {
	first := results(`"count": 2, "previous": null, "next": "?page=2"`, a, "")
	for cause, pages := range map[string]map[string]reply{
		"another origin, https://other.example": {"": results(`"next": "https://other.example/?key=secret"`, a, "")},
		"another origin, http://vendor.example": {"": results(`"next": "http://vendor.example/ranges"`, a, "")},
		"one page of several":                   {"": results(`"NextToken": "secret"`, a, "")},
		"page 2: HTTP status 502":               {"": first},
		"page 2: \"prefix\" matches nothing":    {"": first, "2": {body: `{"errors": ["slow down"], "results": []}`}},
		"Opc-Next-Page":                         {"": {body: results(`"id": 1`, a, "").body, header: map[string]string{"opc-next-page": "secret"}}},
		"X-Total-Pages":                         {"": {body: results(`"id": 1`, a, "").body, header: map[string]string{"X-Total-Pages": "2"}}},
		"X-Total-Count":                         {"": {body: `[{"prefix": "192.0.2.0/24"}]`, header: map[string]string{"X-Total-Count": "2"}}},
		"X-Total-Items":                         {"": {body: results(`"columns": [1, 2, 3]`, a, "").body, header: map[string]string{"X-Total-Items": "2"}}},
		"Content-Range":                         {"": {body: `[{"prefix": "192.0.2.0/24"}]`, header: map[string]string{"Content-Range": "0-0/2"}}},
		"Next-Range":                            {"": {body: results(`"id": 1`, a, "").body, header: map[string]string{"Next-Range": "id ]secret.."}}},
		"X-Pagination":                          {"": {body: results(`"id": 1`, a, "").body, header: map[string]string{"X-Pagination": `{"TotalCount": 2}`}}},
		`"Link"`:                                {"": {body: results(`"id": 1`, a, "").body, header: map[string]string{"Link": "?key=secret; rel=next"}}},
		"circle":                                {"": first, "2": first},
		"changed while":                         {"": first, "2": results(`"count": 1, "previous": "?"`, b, "")},
		"too large":                             {"": first, "2": results(`"next": null`, b, strings.Repeat("x", 900))},
	} {
		cfg := pagedConfig(t, func() map[string]reply { return pages }, "prefix")
		cfg.Decoder.MaxBytes = 1000
		_, err := feed.Fetch(t.Context(), cfg)
		require.ErrorContains(t, err, cause)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestFetchHoldsAllPagesToTheirTotal(t *testing.T) {
	for name, tt := range map[string]struct {
		selected []string
		pages    []string // with N for the total, if the body gives it
	}{
		"field":             {[]string{"ip"}, []string{`{"count": N, "r": [{"ip": "192.0.2.1"}, {"ip": "192.0.2.3"}]}`, `{"count": N, "next": null, "r": [{"ip": "192.0.2.5"}]}`}},
		"on the first only": {[]string{"ip"}, []string{`{"@odata.count": N, "r": [{"ip": "192.0.2.1"}, {"ip": "192.0.2.3"}]}`, `{"r": [{"ip": "192.0.2.5"}]}`}},
		"two lists":         {[]string{"v4", "v6"}, []string{`{"total": N, "v4": ["192.0.2.1"], "v6": ["2001:db8::1"]}`, `{"v4": ["192.0.2.5"], "v6": []}`}},
		"bare lists":        {nil, []string{`["192.0.2.1", "192.0.2.3"]`, `["192.0.2.5"]`}},
		"plain":             {nil, []string{"# two\n192.0.2.3, 192.0.2.1 # here\n", "192.0.2.5\n"}},
		"plain, one page":   {nil, []string{"192.0.2.1\n192.0.2.3\n\n192.0.2.5\n"}},
		"table":             {[]string{"ip"}, []string{"ip,gateway\n192.0.2.1,192.0.2.99\n192.0.2.3,\n", "ip,gateway\n192.0.2.5,\n"}},
	} {
		for _, total := range []string{"3", "4"} {
			pages, key := make(map[string]reply), ""
			for i, body := range tt.pages {
				page := reply{body: strings.ReplaceAll(body, "N", total), header: make(map[string]string)}
				if !strings.Contains(tt.pages[0], "N") {
					page.header["X-Total-Count"] = total
				}
				if i+1 < len(tt.pages) {
					page.header["Link"] = fmt.Sprintf("<?page=%d>; rel=next", i+1)
				}
				pages[key], key = page, fmt.Sprint(i+1)
			}
			got, err := feed.Fetch(t.Context(), pagedConfig(t, func() map[string]reply { return pages }, tt.selected...))
			if total == "4" {
				assert.ErrorContains(t, err, "3 items of 4", name)
			} else if assert.NoError(t, err, name) {
				assert.Equal(t, 3, got.Len(), name)
			}
		}
	}
}

func TestWatchSeesAChangeOnALaterPageAndCachesThemAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pages atomic.Pointer[map[string]reply]
		first := reply{body: a + "\n", header: map[string]string{"ETag": `"same"`, "Link": `<?page=2>; rel="next"`}}
		pages.Store(&map[string]reply{"": first, "2": {body: c}})
		cfg := pagedConfig(t, func() map[string]reply { return *pages.Load() })
		cfg.CacheFile = filepath.Join(t.TempDir(), "cache")
		w := feed.Watch(cfg)
		assert.Equal(t, a+","+c, watchertest.Next(t, w).String())
		pages.Store(&map[string]reply{"": first, "2": {body: b}})
		assert.Equal(t, ab, watchertest.Next(t, w).String())
		watchertest.Stop(t, w)

		pages.Store(new(map[string]reply))
		assert.Equal(t, ab, watchertest.Next(t, start(t, cfg)).String())
	})
}

func TestDownloadWithNoFormatIsNotTakenForATable(t *testing.T) {
	v := &vendor{reply: reply{body: "product,version\nfoo,1.2.3.4\n"}}
	_, err := feed.Fetch(t.Context(), v.config(""))
	require.ErrorContains(t, err, "no column is named as one of addresses")
}
