package status_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/cidrwatch/cidrwatch/adapters/kube/internal/kubetest"
	"github.com/cidrwatch/cidrwatch/adapters/kube/status"
)

var (
	widgets = schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "widgets"}
	valid   = status.Verdict{State: "Valid", Reason: "AddedOrUpdated", Message: `it is "fine"`}
)

const validFields = `"state": "Valid", "reason": "AddedOrUpdated", "message": "it is \"fine\""`

func newResources(t *testing.T) (*status.Resources, *kubetest.Link) {
	link := kubetest.Shared(t).Link("")
	target, err := status.NewResources(status.ResourcesConfig{Client: link.Dynamic})
	require.NoError(t, err)
	return target, link
}

func create(t *testing.T, resource schema.GroupVersionResource, kind string) (status.Ref, kubetest.Object) {
	c := kubetest.Shared(t)
	c.Define(t, resource, kind)
	ref := status.Ref{Resource: resource, Namespace: c.Namespace(t), Name: "cafe"}
	c.Apply(t, `{apiVersion: %s, kind: %s, metadata: {namespace: %s, name: cafe}}`, resource.GroupVersion(), kind, ref.Namespace)
	return ref, c.Object(t, resource, ref.Namespace, ref.Name)
}

func TestEachKindGetsItsFields(t *testing.T) {
	const endpoints = `, "externalEndpoints": [{"ip": "192.0.2.1", "ports": "[80,443]"}, {"hostname": "lb.example.com", "ports": "[80,443]"}]`
	address := at("192.0.2.1")
	address.Hostnames, address.Ports = []string{"lb.example.com"}, []int32{443, 80}
	verdict := valid
	verdict.ReferencedBy = []string{"b/tea", "a/cafe"}

	for kind, test := range map[string]struct {
		resource schema.GroupVersionResource
		more     string
	}{
		"VirtualServer":      {status.VirtualServers, endpoints},
		"VirtualServerRoute": {status.VirtualServerRoutes, endpoints + `, "referencedBy": "a/cafe, b/tea"`},
		"TransportServer":    {status.TransportServers, ""},
		"Policy":             {status.Policies, ""},
		"Widget":             {widgets, ""},
	} {
		t.Run(kind, func(t *testing.T) {
			target, link := newResources(t)
			ref, object := create(t, test.resource, kind)
			report := status.Report{Address: address, Verdicts: map[status.Ref]status.Verdict{ref: verdict}}
			require.NoError(t, target.Apply(t.Context(), report))
			require.JSONEq(t, "{"+validFields+test.more+"}", object.Field("status"))

			require.NoError(t, target.Apply(t.Context(), report))
			require.EqualValues(t, 1, link.Reads.Load())
			require.NoError(t, target.Resync(t.Context(), report))
			require.EqualValues(t, 2, link.Reads.Load())
			require.EqualValues(t, 1, link.Writes.Load())
		})
	}
}

func TestRouteStatus(t *testing.T) {
	target, link := newResources(t)
	ref, route := create(t, status.VirtualServerRoutes, "VirtualServerRoute")
	step := func(a status.Address, v status.Verdict, want string) {
		t.Helper()
		require.NoError(t, target.Resync(t.Context(), status.Report{Address: a, Verdicts: map[status.Ref]status.Verdict{ref: v}}))
		require.JSONEq(t, want, route.Field("status"))
	}
	address := at("192.0.2.1")
	address.Ports = []int32{8443}
	step(address, status.Verdict{State: "Valid", Message: "m", ReferencedBy: []string{"a/cafe"}},
		`{"state": "Valid", "message": "m", "referencedBy": "a/cafe", "externalEndpoints": [{"ip": "192.0.2.1", "ports": "[8443]"}]}`)

	link.Race(func() { route.Patch(`{"status": {"referencedBy": "b/tea", "theirs": 1}}`, "status") })
	step(status.Address{}, status.Verdict{State: "Invalid"}, `{"state": "Invalid", "referencedBy": "b/tea", "theirs": 1}`)
	require.EqualValues(t, 1, link.Conflicts.Load())

	route.Patch(`{"status": {"state": "Drifted"}}`, "status")
	step(status.Address{}, status.Verdict{State: "Invalid"}, `{"state": "Invalid", "referencedBy": "b/tea", "theirs": 1}`)
	step(status.Address{}, status.Verdict{ReferencedBy: []string{}}, `{"theirs": 1}`)

	link.Race(route.Delete)
	for range 2 { // as it goes, and when it has gone
		require.NoError(t, target.Apply(t.Context(), status.Report{Verdicts: map[status.Ref]status.Verdict{ref: valid}}))
	}
}

func TestOneResourceDoesNotStopTheOthers(t *testing.T) {
	c := kubetest.Shared(t)
	target, _ := newResources(t)
	good, server := create(t, status.VirtualServers, "VirtualServer")
	replaced, policy := create(t, status.Policies, "Policy")
	replaced.UID = "of-an-earlier-one"
	c.Apply(t, `{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %s, name: plain}}`, good.Namespace)
	noStatus := status.Ref{Resource: kubetest.Core("configmaps"), Namespace: good.Namespace, Name: "plain"}
	noCRD := status.Ref{Resource: schema.GroupVersionResource{Group: "example.org", Version: "v1", Resource: "gadgets"}, Namespace: "a", Name: "b"}
	report := status.Report{Verdicts: map[status.Ref]status.Verdict{good: valid, replaced: valid, noStatus: valid, noCRD: valid}}

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorContains(t, target.Apply(cancelled, report), "4 of 4 objects are left")

	for range 2 { // a failure is not remembered as done
		err := target.Apply(t.Context(), report)
		require.ErrorContains(t, err, "configmaps "+good.Namespace+"/plain: its kind has no status subresource")
		require.ErrorContains(t, err, "gadgets.example.org a/b: ")
	}
	require.JSONEq(t, "{"+validFields+"}", server.Field("status"))
	require.Equal(t, "null", policy.Field("status"))
}
