package readyz_test

import (
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/watcher"
	"github.com/cidrwatch/cidrwatch/watcher/readyz"
)

func TestHandler(t *testing.T) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	synctest.Test(t, func(t *testing.T) {
		var feed *watcher.Stage[int]
		root := watcher.Group("service", watcher.New("feed", func(s *watcher.Stage[int]) error {
			feed = s
			return nil
		}))
		get := func(target, accept string) *httptest.ResponseRecorder {
			synctest.Wait()
			request, response := httptest.NewRequest(http.MethodGet, target, nil), httptest.NewRecorder()
			request.Header.Set("Accept", accept)
			readyz.Handler(root).ServeHTTP(response, request)
			return response
		}

		response := get("/", "")
		assert.Equal(t, http.StatusServiceUnavailable, response.Code)
		assert.Equal(t, "service [not ready]\n  feed [not ready]\n", response.Body.String())

		feed.Emit(1)
		feed.SetTrouble("", errors.New("the server is down"))
		for _, response := range []*httptest.ResponseRecorder{get("/?format=json", ""), get("/", "application/json")} {
			assert.Equal(t, http.StatusOK, response.Code, "the last good value is in force")
			var report catacomb.Report
			require.NoError(t, json.Unmarshal(response.Body.Bytes(), &report))
			require.Len(t, report.AllTroubles(), 1)
			assert.Equal(t, "service: feed: the server is down", report.AllTroubles()[0].String())
		}

		require.NoError(t, catacomb.Stop(root))
		assert.Equal(t, http.StatusServiceUnavailable, get("/", "").Code)
	})
}
