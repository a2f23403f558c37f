package kube_test

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/cidrwatch/cidrwatch/adapters/kube"
	"github.com/cidrwatch/cidrwatch/adapters/kube/internal/kubetest"
)

// sighting is when an observer learnt of an address.
type sighting struct {
	at  time.Time
	has func(netip.Addr) bool
}

// BenchmarkNodeChange times a Node's change of address, from the start of the
// request that makes it, with 5,000 pods on 500 nodes. The clock stops in the
// handler of a bare informer, and at the reader of the whole coalesced set.
//
// All the observers see every change, each on a connection of its own, so that
// noise falls on them alike. Times are medians, and a ratio is the median of the
// ratios for each change. A second bare informer shows how far the method is off.
func BenchmarkNodeChange(b *testing.B) {
	nodes, pods := 500, 5000
	if testing.Short() {
		nodes, pods = 5, 50
	}
	c := kubetest.Start(b)
	ns := c.Namespace(b)
	name := func(i int) string { return fmt.Sprint("node-", i%nodes) }
	addr := func(i int) netip.Addr { return netip.AddrFrom4([4]byte{10, byte(i >> 15), byte(i >> 7), byte(i << 1)}) }
	for i := range nodes {
		c.Node(b, "bench", name(i), addr(i).String())
	}
	var wg sync.WaitGroup
	for first := range 8 {
		wg.Go(func() {
			for i := first; i < pods; i += 8 {
				if _, err := c.Client.CoreV1().Pods(ns).Create(b.Context(), &corev1.Pod{
					ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("pod-", i)},
					Spec:       corev1.PodSpec{NodeName: name(i), Containers: []corev1.Container{{Name: "main", Image: "none"}}},
				}, metav1.CreateOptions{}); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()

	names := []string{"bare", "control", "own", "shared"}
	observers := []<-chan sighting{bare(b, c), bare(b, c), ours(b, c, false, nodes), ours(b, c, true, nodes)}
	times := make([][]float64, len(observers))
	for i := nodes; b.Loop(); i++ {
		start := time.Now()
		c.Node(b, "bench", name(i), addr(i).String())
		for o, sightings := range observers {
			seen := <-sightings
			require.True(b, seen.has(addr(i)) && !seen.has(addr(i-nodes)), names[o])
			times[o] = append(times[o], float64(seen.at.Sub(start)))
		}
	}

	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	b.ReportMetric(0, "ns/op")
	for o, name := range names {
		b.ReportMetric(median(times[o])/1000, name+"-µs")
		if o > 0 {
			ratios := make([]float64, len(times[o]))
			for i := range ratios {
				ratios[i] = times[o][i] / times[0][i]
			}
			b.ReportMetric(median(ratios), name+"/bare")
		}
	}
}

// typedInformer goes through a typed client, and so asks for protobuf, as one from
// an informer factory does.
func typedInformer(b *testing.B, client cache.ListerWatcherWithContext, kind runtime.Object) cache.SharedInformer {
	informer := cache.NewSharedInformer(client.(*cache.ListWatch), kind, 0)
	ctx, cancel := context.WithCancel(context.Background())
	b.Cleanup(cancel)
	go informer.RunWithContext(ctx)
	require.True(b, cache.WaitForCacheSync(b.Context().Done(), informer.HasSynced))
	return informer
}

func bare(b *testing.B, c *kubetest.Cluster) <-chan sighting {
	sightings := make(chan sighting, 1)
	informer := typedInformer(b, kube.ListWatch(c.Link("").Client.CoreV1().Nodes()), &corev1.Node{})
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: func(_, node any) {
		sightings <- sighting{time.Now(), func(a netip.Addr) bool { return node.(*corev1.Node).Status.Addresses[0].Address == a.String() }}
	}})
	require.NoError(b, err)
	return sightings
}

func ours(b *testing.B, c *kubetest.Cluster, share bool, want int) <-chan sighting {
	client := c.Link("").Client
	pods, nodes := kube.PodsConfig{Client: client}, kube.NodesConfig{Client: client}
	if share {
		pods.Informer = typedInformer(b, kube.ListWatch(client.CoreV1().Pods("")), &corev1.Pod{})
		nodes.Informer = typedInformer(b, kube.ListWatch(client.CoreV1().Nodes()), &corev1.Node{})
	}
	w := kubetest.Kept(b, join(b, pods, nodes))
	require.Equal(b, want, next(b, w).Len())
	sightings := make(chan sighting, 1)
	go func() {
		for set := range w.Changes() {
			sightings <- sighting{time.Now(), set.Contains}
		}
	}()
	return sightings
}
