package status_test

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/juju/errors"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/cidrwatch/cidrwatch/adapters/kube/internal/kubetest"
	"github.com/cidrwatch/cidrwatch/adapters/kube/status"
	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/watcher"
	"github.com/cidrwatch/cidrwatch/watcher/watchertest"
)

func TestMain(m *testing.M) { kubetest.Main(m) }

var ingressLinks = schema.GroupVersionResource{Group: "cis.f5.com", Version: "v1", Resource: "ingresslinks"}

func at(ips ...string) (a status.Address) {
	for _, ip := range ips {
		a.IPs = append(a.IPs, netip.MustParseAddr(ip))
	}
	return a
}

func awaitAddress(t *testing.T, w *watcher.Latest[status.Address], want string) {
	t.Helper()
	kubetest.Becomes(t, want, func() string {
		if a, ok := w.Load(); ok {
			return fmt.Sprint(a)
		}
		return "not ready"
	})
}

func TestPrecedenceInEveryOrder(t *testing.T) {
	c := kubetest.Shared(t)
	c.Define(t, ingressLinks, "IngressLink")
	ns := c.Namespace(t)
	c.Apply(t, `
{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %[1]s, name: lb}}
---
{apiVersion: v1, kind: Service, metadata: {namespace: %[1]s, name: lb}, spec: {type: LoadBalancer, ports: [{port: 8443, targetPort: 443}]}}
---
{apiVersion: cis.f5.com/v1, kind: IngressLink, metadata: {namespace: %[1]s, name: lb}}`, ns)
	source := status.Source{Namespace: ns, Name: "lb"}
	w := kubetest.Kept(t, watcher.Hold(status.WatchAddress(status.AddressConfig{
		Client: c.Client, Dynamic: c.Dynamic, ConfigMap: source, Service: source, IngressLink: source,
	})))
	awaitAddress(t, w, "{[] [] []}")

	cm, service, link := c.Object(t, kubetest.Core("configmaps"), ns, "lb"), c.Object(t, kubetest.Core("services"), ns, "lb"), c.Object(t, ingressLinks, ns, "lb")
	sources := []struct {
		set, clear func()
		want       string
	}{{
		func() { cm.Patch(`{"data": {"external-status-address": "192.0.2.1"}}`) },
		func() { cm.Patch(`{"data": {"external-status-address": ""}}`) },
		"{[192.0.2.1] [] [8443]}",
	}, {
		func() { service.Patch(`{"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.2"}]}}}`, "status") },
		func() { service.Patch(`{"status": {"loadBalancer": {"ingress": null}}}`, "status") },
		"{[192.0.2.2] [] [8443]}",
	}, {
		func() { link.Patch(`{"status": {"vsAddress": "192.0.2.3"}}`, "status") },
		func() { link.Patch(`{"status": {"vsAddress": ""}}`, "status") },
		"{[192.0.2.3] [] [80 443]}",
	}}
	for _, order := range [][]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}} {
		var isSet [3]bool
		for _, i := range append(order, order...) { // set them all, then clear them all
			if isSet[i] = !isSet[i]; isSet[i] {
				sources[i].set()
			} else {
				sources[i].clear()
			}
			want := "{[] [] []}"
			if winner := slices.Index(isSet[:], true); winner >= 0 {
				want = sources[winner].want
			}
			awaitAddress(t, w, want)
		}
	}

	for _, s := range sources {
		s.set()
	}
	awaitAddress(t, w, sources[0].want)
	service.Delete()
	awaitAddress(t, w, "{[192.0.2.1] [] [80 443]}")
	cm.Delete()
	awaitAddress(t, w, sources[2].want)
	link.Delete()
	awaitAddress(t, w, "{[] [] []}")
}

func TestWhatAServiceGives(t *testing.T) {
	c := kubetest.Shared(t)
	for _, test := range []struct{ spec, ingress, want string }{
		{`type: ExternalName, externalName: lb.example.com., externalIPs: [192.0.2.9]`, ``, "{[] [lb.example.com] []}"},
		{`externalIPs: [192.0.2.9], ports: [{port: 80}]`, ``, "{[192.0.2.9] [] [80]}"},
		{`type: LoadBalancer, ports: [{port: 80}]`, `{}`, "{[] [] []}"},
		{
			`type: LoadBalancer, externalIPs: [192.0.2.9, 192.0.2.10], ports: [{name: a, port: 443}, {name: b, port: 80},
			  {name: quic, port: 443, protocol: UDP}, {name: c, port: 9113}]`,
			`{"hostname": "b.example.com"}, {"ip": "2001:db8::1"}, {"ip": "192.0.2.10", "hostname": "c.example.com"}, {"hostname": "a.example.com"}`,
			"{[192.0.2.9 192.0.2.10 2001:db8::1] [a.example.com b.example.com] [80 443]}",
		},
		{
			`externalIPs: [192.0.2.9], ports: [{name: a, port: 8443, targetPort: 443}, {name: b, port: 81, targetPort: http},
			  {name: c, port: 444, targetPort: https}, {name: http, port: 80, targetPort: 8080}]`,
			``, "{[192.0.2.9] [] [81 444 8443]}",
		},
	} {
		ns := c.Namespace(t)
		c.Apply(t, `{apiVersion: v1, kind: Service, metadata: {namespace: %s, name: lb}, spec: {%s}}`, ns, test.spec)
		if test.ingress != "" {
			c.Object(t, kubetest.Core("services"), ns, "lb").Patch(`{"status": {"loadBalancer": {"ingress": [`+test.ingress+`]}}}`, "status")
		}
		w := kubetest.Kept(t, status.WatchAddress(status.AddressConfig{Client: c.Client, Service: status.Source{Namespace: ns, Name: "lb"}}))
		require.Equal(t, test.want, fmt.Sprint(watchertest.Next(t, w)))
	}
}

func TestABadAddressNeverFallsThrough(t *testing.T) {
	c := kubetest.Shared(t)
	ns := c.Namespace(t)
	c.Apply(t, `
{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %[1]s, name: lb}, data: {mine: 192.0.2.0/24}}
---
{apiVersion: v1, kind: Service, metadata: {namespace: %[1]s, name: lb}, spec: {type: ExternalName, externalName: fallback.example.com}}`, ns)
	source := status.Source{Namespace: ns, Name: "lb"}
	w := kubetest.Kept(t, status.WatchAddress(status.AddressConfig{Client: c.Client, ConfigMap: source, Key: "mine", Service: source}))
	kubetest.AwaitTrouble(t, w, `key mine: "192.0.2.0/24" is neither`)

	cm := c.Object(t, kubetest.Core("configmaps"), ns, "lb")
	cm.Patch(`{"data": {"mine": "\ufeff LB.example.com,\r\n2001:DB8::1 192.0.2.1\n"}}`)
	require.Equal(t, "{[192.0.2.1 2001:db8::1] [lb.example.com] []}", fmt.Sprint(watchertest.Next(t, w)))
	for _, bad := range []string{"192.0.2.010", "192.0.2", "fe80::1%eth0", "https://lb.example.com", "lb.example.com:80", "."} {
		cm.Patch(`{"data": {"mine": "` + bad + `"}}`)
		require.ErrorIs(t, kubetest.AwaitTrouble(t, w, `"`+bad+`"`).Err, errors.NotValid)
	}
	cm.Patch(`{"data": {"mine": "192.0.2.2"}}`)
	require.Equal(t, "{[192.0.2.2] [] []}", fmt.Sprint(watchertest.Next(t, w)))
}

func TestAddressConforms(t *testing.T) {
	c := kubetest.Shared(t)
	watchertest.Conform(t, watchertest.Suite[status.Address, status.Address]{
		RealTime: true,
		Want:     func(n int) status.Address { return at(fmt.Sprint("192.0.2.", n)) },
		Start: func(t *testing.T) watchertest.Fixture[status.Address] {
			ns := c.Namespace(t)
			set := func(n int) {
				c.Apply(t, `{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %s, name: lb}, data: {external-status-address: 192.0.2.%d}}`, ns, n)
			}
			set(0)
			w := status.WatchAddress(status.AddressConfig{Client: c.Client, ConfigMap: status.Source{Namespace: ns, Name: "lb"}})
			return watchertest.Fixture[status.Address]{Watcher: w, Set: set}
		},
	})
}

func TestBadConfiguration(t *testing.T) {
	client := kubernetes.NewForConfigOrDie(&rest.Config{Host: "http://127.0.0.1:1"}) // never used
	source, address := status.Source{Namespace: "a", Name: "b"}, watcher.Const(status.Address{})
	for want, w := range map[string]catacomb.Worker{
		"an IngressLink is required":     status.WatchAddress(status.AddressConfig{Client: client}),
		"address: Client is required":    status.WatchAddress(status.AddressConfig{Service: source}),
		"Dynamic is required":            status.WatchAddress(status.AddressConfig{Client: client, IngressLink: source}),
		"Service: Namespace is required": status.WatchAddress(status.AddressConfig{Client: client, Service: status.Source{Name: "b"}}),
		"ingresses: Client is required":  status.SyncIngresses(address, status.IngressesConfig{}),
		`Selector "a in b"`:              status.SyncIngresses(watcher.Const(status.Address{}), status.IngressesConfig{Client: client, Selector: "a in b"}),
	} {
		require.ErrorContains(t, watchertest.Fails(t, w, errors.NotValid), want)
	}
	require.NoError(t, address.Wait(), "it is owned, and so stopped")
	_, err := status.NewResources(status.ResourcesConfig{})
	require.ErrorIs(t, err, errors.NotValid)
}
