package kube_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/cidrwatch/cidrwatch/adapters/kube"
	"github.com/cidrwatch/cidrwatch/adapters/kube/internal/kubetest"
	"github.com/cidrwatch/cidrwatch/egress"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
	"github.com/cidrwatch/cidrwatch/watcher/watchertest"
)

func address(n int) string { return fmt.Sprint("192.0.2.", n) }

// withoutScope prints rows, less the part of each key that differs between checks.
func withoutScope[V any](separator string) func(map[string]V) string {
	return func(rows map[string]V) string {
		short := make(map[string]V)
		for key, row := range rows {
			_, name, _ := strings.Cut(key, separator)
			short[name] = row
		}
		return fmt.Sprint(short)
	}
}

func TestPodsConform(t *testing.T) {
	bothWays(t, func(t *testing.T, informer informers) {
		c := kubetest.Shared(t)
		shared := informer(t, c.Client, "pods")
		watchertest.ConformRows(t, watchertest.Suite[watcher.Delta[string, egress.Unit], map[string]egress.Unit]{
			RealTime: true,
			Format:   withoutScope[egress.Unit]("/"),
			Want:     func(n int) map[string]egress.Unit { return map[string]egress.Unit{fmt.Sprint("/p", n): {Machine: "m"}} },
			Start: func(t *testing.T) (f watchertest.Fixture[watcher.Delta[string, egress.Unit]]) {
				ns := c.Namespace(t)
				last := c.Pod(t, ns, "p0", "shop", "m")
				f.Watcher = kube.WatchPods(kube.PodsConfig{Client: c.Client, Informer: shared, Namespace: ns})
				f.Set = func(n int) {
					last.Delete()
					last = c.Pod(t, ns, fmt.Sprint("p", n), "shop", "m")
				}
				return f
			},
		})
	})
}

func TestNodesConform(t *testing.T) {
	bothWays(t, func(t *testing.T, informer informers) {
		c := kubetest.Shared(t)
		shared := informer(t, c.Client, "nodes")
		watchertest.ConformRows(t, watchertest.Suite[watcher.Delta[string, egress.Machine], map[string]egress.Machine]{
			RealTime: true,
			Format:   withoutScope[egress.Machine]("."),
			Want: func(n int) map[string]egress.Machine {
				return map[string]egress.Machine{fmt.Sprint(".n", n/2): {Addresses: []netip.Addr{netip.MustParseAddr(address(n))}}}
			},
			Start: func(t *testing.T) (f watchertest.Fixture[watcher.Delta[string, egress.Machine]]) {
				pool := c.Namespace(t)
				last := c.Node(t, pool, pool+".n0", address(0))
				f.Watcher = kube.WatchNodes(kube.NodesConfig{Client: c.Client, Informer: shared, Selector: "pool=" + pool})
				f.Set = func(n int) {
					if n%2 == 0 {
						last.Delete()
					}
					last = c.Node(t, pool, fmt.Sprint(pool, ".n", n/2), address(n))
				}
				return f
			},
		})
	})
}

func TestConfigMapConforms(t *testing.T) {
	c := kubetest.Shared(t)
	watchertest.Conform(t, watchertest.Suite[setutil.Set, setutil.Set]{
		RealTime: true,
		Late:     true,
		Want:     func(n int) setutil.Set { return setutil.MustParse(address(n)) },
		Start: func(t *testing.T) watchertest.Fixture[setutil.Set] {
			ns := c.Namespace(t)
			return watchertest.Fixture[setutil.Set]{
				Watcher: kube.WatchConfigMap(kube.ConfigMapConfig{Client: c.Client, Namespace: ns, Name: "nat", Key: "cidrs"}),
				Set: func(n int) {
					c.Apply(t, `{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %s, name: nat}, data: {cidrs: %s}}`, ns, address(n))
				},
			}
		},
	})
}
