package traefik_test

import (
	"context"
	"fmt"
	"log"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/dynamic/fake"

	"github.com/cidrwatch/cidrwatch/adapters/kube/traefik"
	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

func ExampleAllowList() {
	ctx, client := context.Background(), fake.NewSimpleDynamicClient(runtime.NewScheme())
	list, err := traefik.NewAllowList(traefik.AllowListConfig{Client: client, Namespace: "shop", Name: "partners"})
	if err != nil {
		log.Fatal(err)
	}
	syncer := watcher.Sync(watcher.Const(setutil.MustParse("192.0.2.0/24")), list, watcher.SyncOptions{})
	if err := syncer.WaitReady(ctx); err != nil {
		log.Fatal(err)
	}

	middlewares := schema.GroupVersionResource{Group: "traefik.io", Version: "v1alpha1", Resource: "middlewares"}
	stored, err := client.Resource(middlewares).Namespace("shop").Get(ctx, "partners", metav1.GetOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(stored.Object["spec"], catacomb.Stop(syncer))
	// Output: map[ipAllowList:map[sourceRange:[192.0.2.0/24]]] <nil>
}

func ExampleCanary() {
	ctx := context.Background()
	canary, err := traefik.NewCanary(traefik.CanaryConfig{
		Client: fake.NewSimpleDynamicClient(runtime.NewScheme()), Namespace: "shop", Name: "checkout",
		Primary: traefik.Backend{Name: "checkout-stable", Port: intstr.FromInt32(80)},
		Canary:  traefik.Backend{Name: "checkout-next", Port: intstr.FromInt32(80)},
	})
	if err != nil {
		log.Fatal(err)
	}
	show := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(canary.Get(ctx))
	}
	show(canary.Reconcile(ctx))
	show(canary.Set(ctx, traefik.Weights{Primary: 90, Canary: 10}))
	show(canary.Finalize(ctx))
	// Output:
	// {100 0} <nil>
	// {90 10} <nil>
	// {100 0} <nil>
}
