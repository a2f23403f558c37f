// Pipeline keeps a load balancer's pool equal to the servers that are enabled and
// healthy, with a sorry page for when there are none. It shows that package
// watcher is general: no address type appears, and no select loop.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"slices"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// pool returns a watcher of the names that should take traffic. It runs one health
// watcher for each server that is enabled.
func pool(enabled watcher.Watcher[watcher.Delta[string, bool]], health func(server string) watcher.Watcher[bool]) watcher.Watcher[[]string] {
	yes := func(_ string, is bool) bool { return is }
	checked := watcher.PerKey(watcher.FilterRows(enabled, yes), func(server string, _ bool) (watcher.Watcher[bool], error) {
		return health(server), nil
	})
	names := watcher.Map(watcher.Collect(watcher.FilterRows(checked, yes)), func(healthy map[string]bool) ([]string, error) {
		return slices.Sorted(maps.Keys(healthy)), nil
	})
	withFallback := watcher.FirstSet(func(names []string) bool { return len(names) > 0 }, names, watcher.Const([]string{"sorry-page"}))
	return watcher.Distinct(withFallback, slices.Equal)
}

func run(ctx context.Context, out io.Writer) error {
	enabled := watcher.NewTable(map[string]bool{"alpha": true, "beta": true, "gamma": false})
	health := map[string]*watcher.Value[bool]{
		"alpha": watcher.NewValue(true),
		"beta":  watcher.NewValue(true),
		"gamma": watcher.NewValue(true),
	}

	// A Value stands in for the load balancer, so that the story can see it change.
	var balancer watcher.Value[[]string]
	syncer := watcher.Sync(
		pool(enabled.Watch(), func(server string) watcher.Watcher[bool] { return health[server].Watch() }),
		watcher.TargetFunc(func(_ context.Context, names []string) error {
			balancer.Set(names)
			return nil
		}),
		watcher.SyncOptions{Name: "balancer"})
	configured := balancer.Watch()
	root := watcher.Group("pipeline", configured, syncer)
	defer root.Kill()

	for _, step := range []struct {
		cause string
		do    func()
	}{
		{"start", func() {}},
		{"beta fails its check", func() { health["beta"].Set(false) }},
		{"gamma is enabled", func() { enabled.Set("gamma", true) }},
		{"alpha is removed", func() { enabled.Delete("alpha") }},
		{"gamma fails its check", func() { health["gamma"].Set(false) }},
		{"beta recovers", func() { health["beta"].Set(true) }},
	} {
		step.do()
		names, err := watcher.Next(ctx, configured)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%-22s %v\n", step.cause, names)
	}
	return catacomb.Stop(root)
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}
