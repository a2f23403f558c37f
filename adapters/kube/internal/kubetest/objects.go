package kubetest

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/juju/errors"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// Namespace creates a namespace, and returns its name.
func (c *Cluster) Namespace(tb testing.TB) string {
	ns, err := c.Client.CoreV1().Namespaces().Create(tb.Context(),
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}, metav1.CreateOptions{})
	require.NoError(tb, err)
	return ns.Name
}

// Apply creates or changes the objects of a manifest, which is formatted first.
func (c *Cluster) Apply(tb testing.TB, manifest string, args ...any) {
	tb.Helper()
	for _, object := range Decode(tb, fmt.Sprintf(manifest, args...)) {
		resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
		_, err := c.Dynamic.Resource(resource).Namespace(object.GetNamespace()).Apply(tb.Context(),
			object.GetName(), object, metav1.ApplyOptions{FieldManager: "test", Force: true})
		require.NoError(tb, err)
	}
}

// Decode returns the objects of a YAML manifest.
func Decode(tb testing.TB, manifest string) (objects []*unstructured.Unstructured) {
	tb.Helper()
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifest)); ; {
		object := new(unstructured.Unstructured)
		err := decoder.Decode(object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		require.NoError(tb, err)
		objects = append(objects, object)
	}
}

// Object is one object in a cluster, as its administrator sees it.
type Object struct {
	tb              testing.TB
	cluster         *Cluster
	resource        schema.GroupVersionResource
	namespace, name string
}

// Object returns a handle on an object, which need not exist.
func (c *Cluster) Object(tb testing.TB, resource schema.GroupVersionResource, namespace, name string) Object {
	return Object{tb, c, resource, namespace, name}
}

// Core returns a resource of the core group.
func Core(resource string) schema.GroupVersionResource {
	return corev1.SchemeGroupVersion.WithResource(resource)
}

// Patch merges JSON into the object, or into its subresource.
func (o Object) Patch(patch string, subresource ...string) {
	o.tb.Helper()
	_, err := o.cluster.Dynamic.Resource(o.resource).Namespace(o.namespace).Patch(o.tb.Context(),
		o.name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: "test-patch"}, subresource...)
	require.NoError(o.tb, err)
}

// Touch changes the object's resourceVersion, and nothing that matters.
func (o Object) Touch() {
	o.tb.Helper()
	o.Patch(`{"metadata": {"annotations": {"touched": ` + o.Field("metadata", "resourceVersion") + `}}}`)
}

// Delete deletes the object with no grace.
func (o Object) Delete() {
	o.tb.Helper()
	require.NoError(o.tb, o.cluster.Dynamic.Resource(o.resource).Namespace(o.namespace).Delete(o.tb.Context(),
		o.name, *metav1.NewDeleteOptions(0)))
}

// Field returns a field as compact JSON with sorted keys: "null" if the object
// lacks it, and "gone" if there is no object.
func (o Object) Field(path ...string) string {
	o.tb.Helper()
	object, err := o.cluster.Dynamic.Resource(o.resource).Namespace(o.namespace).Get(o.tb.Context(), o.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "gone"
	}
	require.NoError(o.tb, err)
	value, _, err := unstructured.NestedFieldNoCopy(object.Object, path...)
	require.NoError(o.tb, err)
	text, err := json.Marshal(value)
	require.NoError(o.tb, err)
	return string(text)
}

// Await waits until [Object.Field] gives want.
func (o Object) Await(want string, path ...string) {
	o.tb.Helper()
	Becomes(o.tb, want, func() string { return o.Field(path...) })
}

// Pod creates a pod with the label app, on a node if one is named.
func (c *Cluster) Pod(tb testing.TB, namespace, name, app, node string) Object {
	tb.Helper()
	c.Apply(tb, `{apiVersion: v1, kind: Pod, metadata: {namespace: %q, name: %q, labels: {app: %q}},
  spec: {nodeName: %q, containers: [{name: main, image: none}]}}`, namespace, name, app, node)
	return c.Object(tb, Core("pods"), namespace, name)
}

// Node creates or changes a node with the label pool. An address is an ExternalIP,
// unless it is written like "InternalIP=10.0.0.1".
func (c *Cluster) Node(tb testing.TB, pool, name string, addresses ...string) Object {
	tb.Helper()
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"pool": pool}}}
	for _, address := range addresses {
		kind, rest, typed := strings.Cut(address, "=")
		if !typed {
			kind, rest = "ExternalIP", address
		}
		node.Status.Addresses = append(node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeAddressType(kind), Address: rest})
	}
	_, err := c.Client.CoreV1().Nodes().UpdateStatus(tb.Context(), node, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		_, err = c.Client.CoreV1().Nodes().Create(tb.Context(), node, metav1.CreateOptions{})
	}
	require.NoError(tb, err)
	return c.Object(tb, Core("nodes"), "", name)
}

// Define installs a CRD of any shape with a status, and waits until it is served.
func (c *Cluster) Define(tb testing.TB, resource schema.GroupVersionResource, kind string) {
	tb.Helper()
	c.Apply(tb, `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]s.%[2]s},
  spec: {group: %[2]s, scope: Namespaced, names: {plural: %[1]s, kind: %[4]s},
    versions: [{name: %[3]s, served: true, storage: true, subresources: {status: {}},
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`,
		resource.Resource, resource.Group, resource.Version, kind)
	Eventually(tb, func() error {
		_, err := c.Dynamic.Resource(resource).List(tb.Context(), metav1.ListOptions{})
		return err
	})
}
