package readyz_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/cidrwatch/cidrwatch/watcher"
	"github.com/cidrwatch/cidrwatch/watcher/readyz"
)

func ExampleHandler() {
	var config watcher.Value[string] // never set
	root := watcher.Group("service", watcher.Named("config", config.Watch()))
	defer root.Kill()

	response := httptest.NewRecorder()
	readyz.Handler(root).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/readyz", nil))
	fmt.Print(response.Code, "\n", response.Body)
	// Output:
	// 503
	// service [not ready]
	//   config: value [not ready]
}
