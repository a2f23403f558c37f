package status

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/juju/errors"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/cidrwatch/cidrwatch/adapters/kube/internal/check"
	"github.com/cidrwatch/cidrwatch/adapters/kube/internal/write"
)

// NGINX's resources.
var (
	VirtualServers      = nginx.WithResource("virtualservers")
	VirtualServerRoutes = nginx.WithResource("virtualserverroutes")
	TransportServers    = nginx.WithResource("transportservers")
	Policies            = nginx.WithResource("policies")
)

var nginx = schema.GroupVersion{Group: "k8s.nginx.org", Version: "v1"}

// Ref names an object of any kind that has a status subresource.
type Ref struct {
	Resource        schema.GroupVersionResource
	Namespace, Name string

	// UID, if set, tells the object from another that takes its name.
	UID types.UID
}

// String returns, for example, "virtualservers.k8s.nginx.org shop/cafe".
func (r Ref) String() string {
	return fmt.Sprintf("%s %s", r.Resource.GroupResource(), strings.TrimPrefix(r.Namespace+"/"+r.Name, "/"))
}

// Verdict is what the host has to say of one object. An empty text clears its
// field.
type Verdict struct {
	State, Reason, Message string

	// ReferencedBy lists, as "namespace/name", the VirtualServers that use a
	// VirtualServerRoute. Nil keeps what is stored, and an empty list clears it.
	ReferencedBy []string
}

// Report is the status of some objects.
type Report struct {
	// Address becomes the externalEndpoints of VirtualServers and
	// VirtualServerRoutes.
	Address  Address
	Verdicts map[Ref]Verdict
}

// ResourcesConfig holds the Client, which is required.
type ResourcesConfig struct {
	Client dynamic.Interface
}

// Resources is a target that writes a [Report] to the objects that it names. It
// needs to get them, and to update their status. It leaves alone the other fields
// of a status, and an object that has left the report.
//
// It takes one call at a time, as [watcher.Sync] makes them.
type Resources struct {
	client dynamic.Interface
	done   map[Ref]fields // what each object was last seen to have
}

// NewResources returns a target for [watcher.Sync]. It makes no request.
func NewResources(cfg ResourcesConfig) (*Resources, error) {
	if err := check.Client(cfg.Client != nil); err != nil {
		return nil, err
	}
	return &Resources{client: cfg.Client, done: make(map[Ref]fields)}, nil
}

// Apply visits the objects whose part of the report has changed since it last did.
func (r *Resources) Apply(ctx context.Context, report Report) error {
	return r.apply(ctx, report, false)
}

// Resync visits every object in the report.
func (r *Resources) Resync(ctx context.Context, report Report) error {
	return r.apply(ctx, report, true)
}

func (r *Resources) apply(ctx context.Context, report Report, all bool) error {
	maps.DeleteFunc(r.done, func(ref Ref, _ fields) bool { _, stays := report.Verdicts[ref]; return !stays })
	endpoints := endpointsOf(report.Address)

	// Those that have changed go first, in case time runs out.
	var changed, others []Ref
	for ref, verdict := range report.Verdicts {
		if done, ok := r.done[ref]; !ok || !equality.Semantic.DeepEqual(done, fieldsOf(ref, verdict, endpoints)) {
			changed = append(changed, ref)
		} else if all {
			others = append(others, ref)
		}
	}
	slices.SortFunc(changed, func(a, b Ref) int { return cmp.Compare(a.String(), b.String()) })

	return each(ctx, append(changed, others...), func(ref Ref) error {
		delete(r.done, ref)
		return write.Retry(ref.String(), func() error {
			return write.IgnoreGone(r.mend(ctx, ref, fieldsOf(ref, report.Verdicts[ref], endpoints)))
		})
	})
}

func (r *Resources) mend(ctx context.Context, ref Ref, want fields) error {
	client := r.client.Resource(ref.Resource).Namespace(ref.Namespace)
	object, err := client.Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil || (ref.UID != "" && ref.UID != object.GetUID()) {
		return err
	}
	if want.applyTo(object) {
		_, err = client.UpdateStatus(ctx, object, metav1.UpdateOptions{FieldManager: write.Manager})
		if err != nil && write.IgnoreGone(err) == nil {
			// A kind with no status subresource answers as if the object had gone.
			if _, err = client.Get(ctx, ref.Name, metav1.GetOptions{}); err == nil {
				err = errNoStatus
			}
		}
		if err != nil {
			return err
		}
	}
	r.done[ref] = want
	return nil
}

const errNoStatus = errors.ConstError("its kind has no status subresource")
