package status_test

import (
	"context"
	"fmt"
	"log"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/cidrwatch/cidrwatch/adapters/kube/status"
	"github.com/cidrwatch/cidrwatch/catacomb"
)

// Tell each Ingress of a class the address of its controller's Service.
func Example() {
	ctx := context.Background()
	client := fake.NewClientset(
		&corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ingress", Name: "controller"},
			Spec:       corev1.ServiceSpec{ExternalIPs: []string{"192.0.2.80"}},
		},
		&networkingv1.Ingress{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"},
			Spec:       networkingv1.IngressSpec{IngressClassName: new("nginx")},
		})

	address := status.WatchAddress(status.AddressConfig{
		Client:    client,
		ConfigMap: status.Source{Namespace: "ingress", Name: "settings"},
		Service:   status.Source{Namespace: "ingress", Name: "controller"},
	})
	syncer := status.SyncIngresses(address, status.IngressesConfig{Client: client, Class: "nginx"})
	if err := syncer.WaitReady(ctx); err != nil {
		log.Fatal(err)
	}

	web, err := client.NetworkingV1().Ingresses("shop").Get(ctx, "web", metav1.GetOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(web.Status.LoadBalancer.Ingress[0].IP, catacomb.Stop(syncer))
	// Output: 192.0.2.80 <nil>
}

// A controller would make its reports with watcher.Combine2, from the address and
// its own verdicts, and give them to watcher.Sync.
func ExampleResources() {
	ctx := context.Background()
	cafe := new(unstructured.Unstructured)
	cafe.SetGroupVersionKind(status.VirtualServers.GroupVersion().WithKind("VirtualServer"))
	cafe.SetNamespace("shop")
	cafe.SetName("cafe")
	client := dynamicfake.NewSimpleDynamicClient(runtime.NewScheme(), cafe)

	resources, err := status.NewResources(status.ResourcesConfig{Client: client})
	if err != nil {
		log.Fatal(err)
	}
	if err := resources.Apply(ctx, status.Report{
		Address: status.Address{IPs: []netip.Addr{netip.MustParseAddr("192.0.2.80")}, Ports: []int32{80, 443}},
		Verdicts: map[status.Ref]status.Verdict{
			{Resource: status.VirtualServers, Namespace: "shop", Name: "cafe"}: {State: "Valid"},
		},
	}); err != nil {
		log.Fatal(err)
	}

	cafe, err = client.Resource(status.VirtualServers).Namespace("shop").Get(ctx, "cafe", metav1.GetOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(cafe.Object["status"])
	// Output: map[externalEndpoints:[map[ip:192.0.2.80 ports:[80,443]]] state:Valid]
}
