// Package readyz serves the report of a running tree as a readiness probe. It is
// apart from package watcher so that only its users link net/http.
package readyz

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/cidrwatch/cidrwatch/catacomb"
)

// Handler answers 200 while root is ready and 503 otherwise. Trouble does not
// make a tree unready, as the last good value is still in force.
//
// The body is the tree's report: JSON if the request accepts application/json or
// has the query ?format=json, and otherwise text. It holds names and errors, so
// serve it to operators only.
func Handler(root catacomb.Worker) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		report := catacomb.Inspect(root)
		status := http.StatusOK
		if root == nil || !report.Ready {
			status = http.StatusServiceUnavailable
		}
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")

		if r.URL.Query().Get("format") == "json" || strings.Contains(r.Header.Get("Accept"), "application/json") {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			_ = json.NewEncoder(w).Encode(report) // it fails only if the client has gone
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.WriteHeader(status)
		fmt.Fprintln(w, report)
	})
}
