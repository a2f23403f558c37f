package file_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"

	"github.com/cidrwatch/cidrwatch/adapters/file"
	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// scratch returns the path of a new file, and the function that removes it.
func scratch(content string) (path string, remove func()) {
	folder, err := os.MkdirTemp("", "example")
	check(err)
	path = filepath.Join(folder, "file")
	check(os.WriteFile(path, []byte(content), 0o644))
	return path, func() { check(os.RemoveAll(folder)) }
}

func ExampleWatchList() {
	path, remove := scratch("192.0.2.0/25 # first floor\n")
	defer remove()

	list := file.WatchList(path)
	defer func() { check(catacomb.Stop(list)) }()
	set, err := watcher.Next(context.Background(), list)
	check(err)
	fmt.Println(set)

	check(os.WriteFile(path+".new", []byte("192.0.2.0/25\n192.0.2.128/25\n"), 0o644))
	check(os.Rename(path+".new", path))
	set, err = watcher.Next(context.Background(), list)
	check(err)
	fmt.Println(set)
	// Output:
	// 192.0.2.0/25
	// 192.0.2.0/24
}

func ExampleWatch() {
	path, remove := scratch(`{"partners": ["198.51.100.7", "2001:db8::/32"]}`)
	defer remove()

	type settings struct{ Partners setutil.Set }
	w := file.Watch(file.Config[settings]{
		Path:   path,
		Decode: func(r io.Reader) (s settings, err error) { err = json.NewDecoder(r).Decode(&s); return s, err },
	})
	defer func() { check(catacomb.Stop(w)) }()
	s, err := watcher.Next(context.Background(), w)
	check(err)
	fmt.Println(s.Partners)
	// Output: 198.51.100.7/32,2001:db8::/32
}

func ExampleNewTarget() {
	path, remove := scratch("")
	defer remove()

	target, err := file.NewTarget(file.TargetConfig[setutil.Set]{
		Path:   path,
		Render: file.RenderList,
		Reload: func(context.Context) error { // or file.Command("systemctl", "reload", "app")
			content, err := os.ReadFile(path)
			fmt.Printf("reloading with %q\n", content)
			return err
		},
	})
	check(err)

	sets := watcher.NewValue(setutil.MustParse("192.0.2.10", "192.0.2.11"))
	sync := watcher.Sync(sets.Watch(), target, watcher.SyncOptions{})
	check(sync.WaitReady(context.Background()))
	check(catacomb.Stop(sync))
	// Output: reloading with "192.0.2.10/31\n"
}
