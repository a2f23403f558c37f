package nginx_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/cidrwatch/cidrwatch/adapters/nginx"
	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func ExampleNewTarget() {
	folder, err := os.MkdirTemp("", "nginx")
	check(err)
	defer func() { check(os.RemoveAll(folder)) }()
	path := filepath.Join(folder, "partners.conf")

	target, err := nginx.NewTarget(nginx.TargetConfig{
		Path: path,
		// Left out, this is "nginx -s reload".
		Reload: func(context.Context) error {
			content, err := os.ReadFile(path)
			fmt.Printf("%s", content)
			return err
		},
	})
	check(err)

	partners := watcher.NewValue(setutil.MustParse("192.0.2.10", "192.0.2.11", "2001:db8::/32"))
	sync := watcher.Sync(partners.Watch(), target, watcher.SyncOptions{})
	check(sync.WaitReady(context.Background()))
	check(catacomb.Stop(sync))
	// Output:
	// # Written by cidrwatch, which undoes any edit.
	// allow 192.0.2.10/31;
	// allow 2001:db8::/32;
	// deny all;
}
