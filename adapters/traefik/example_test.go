package traefik_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/cidrwatch/cidrwatch/adapters/traefik"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

func ExampleNewTarget() {
	folder, err := os.MkdirTemp("", "traefik")
	if err != nil {
		log.Panic(err)
	}
	defer func() { _ = os.RemoveAll(folder) }()
	path := filepath.Join(folder, "partners.yaml")

	target, err := traefik.NewTarget(traefik.TargetConfig{Path: path, Name: "partners"})
	if err != nil {
		log.Panic(err)
	}
	partners := watcher.NewValue(setutil.MustParse("192.0.2.10", "192.0.2.11", "2001:db8::/32"))
	sync := watcher.Sync(partners.Watch(), target, watcher.SyncOptions{})
	defer sync.Kill()
	if err := sync.WaitReady(context.Background()); err != nil {
		log.Panic(err)
	}

	content, _ := os.ReadFile(path)
	fmt.Printf("%s", content)
	// Output:
	// # Written by cidrwatch, which undoes any edit.
	// http:
	//   middlewares:
	//     "partners":
	//       ipAllowList:
	//         sourceRange:
	//           - "192.0.2.10/31"
	//           - "2001:db8::/32"
}
