package watcher_test

import (
	"strings"

	"github.com/cidrwatch/cidrwatch/watcher"
)

func ExampleMapRows() {
	owners := watcher.NewTable(map[string]string{"api": "Core"})
	w := watcher.MapRows(owners.Watch(), func(_, team string) (string, error) { return strings.ToLower(team), nil })
	defer w.Kill()
	show(w)
	// Output: {Changed:map[api:core] Removed:[]}
}

func ExampleFilterRows() {
	phases := watcher.NewTable(map[string]string{"web": "running", "job": "done"})
	w := watcher.FilterRows(phases.Watch(), func(_, phase string) bool { return phase == "running" })
	defer w.Kill()

	show(w)
	phases.Set("web", "done")
	show(w)
	// Output:
	// {Changed:map[web:running] Removed:[]}
	// {Changed:map[] Removed:[web]}
}

func ExampleDistinctRows() {
	replicas := watcher.NewTable(map[string]int{"api": 2, "web": 3})
	w := watcher.DistinctRows(replicas.Watch(), func(a, b int) bool { return a == b })
	defer w.Kill()

	show(w)
	replicas.Replace(map[string]int{"api": 2, "web": 4})
	show(w)
	// Output:
	// {Changed:map[api:2 web:3] Removed:[]}
	// {Changed:map[web:4] Removed:[]}
}

func ExampleFold() {
	jobs := watcher.NewTable(map[string]int{"a": 4, "b": 9})
	highest := watcher.Fold(jobs.Watch(), 0, func(highest int, d watcher.Delta[string, int]) (int, error) {
		for _, priority := range d.Changed {
			highest = max(highest, priority)
		}
		return highest, nil
	})
	defer highest.Kill()
	show(highest)
	// Output: 9
}

func ExampleCollect() {
	replicas := watcher.NewTable(map[string]int{"api": 2})
	w := watcher.Collect(replicas.Watch())
	defer w.Kill()

	show(w)
	replicas.Set("web", 3)
	show(w)
	// Output:
	// map[api:2]
	// map[api:2 web:3]
}

func ExampleDiff() {
	listing := watcher.NewValue(map[string]int{"api": 2, "web": 3})
	w := watcher.Diff(listing.Watch(), func(a, b int) bool { return a == b })
	defer w.Kill()

	show(w)
	listing.Set(map[string]int{"api": 2})
	show(w)
	// Output:
	// {Changed:map[api:2 web:3] Removed:[]}
	// {Changed:map[] Removed:[web]}
}

func ExamplePerKey() {
	health := map[string]*watcher.Value[bool]{"db-1": watcher.NewValue(true), "db-2": watcher.NewValue(true)}
	servers := watcher.NewTable(map[string]string{"primary": "db-1", "replica": "db-2"})
	w := watcher.PerKey(servers.Watch(), func(_, host string) (watcher.Watcher[bool], error) {
		return health[host].Watch(), nil
	})
	defer w.Kill()

	show(w)
	health["db-2"].Set(false)
	show(w)
	// Output:
	// {Changed:map[primary:true replica:true] Removed:[]}
	// {Changed:map[replica:false] Removed:[]}
}
