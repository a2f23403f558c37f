package status

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/cidrwatch/cidrwatch/adapters/kube"
	"github.com/cidrwatch/cidrwatch/adapters/kube/internal/check"
	"github.com/cidrwatch/cidrwatch/adapters/kube/internal/write"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// IngressesConfig selects Ingresses. Client is required.
type IngressesConfig struct {
	Client kubernetes.Interface

	// Informer, if set, is the host's informer of Ingresses, to share. It must also
	// hold those that are not selected.
	Informer cache.SharedInformer

	// Namespace, Selector (of labels) and Class each narrow the Ingresses, unless
	// empty. The class is the annotation kubernetes.io/ingress.class or, without
	// that, spec.ingressClassName.
	Namespace, Selector, Class string

	Timing kube.Timing
	Sync   watcher.SyncOptions
}

// SyncIngresses keeps status.loadBalancer of each selected Ingress, present or
// future, equal to the address, whose watcher it owns. It needs to get, list and
// watch ingresses, and to update ingresses/status.
//
// An Ingress that stops being selected is cleared, unless another controller has
// written to it since. That holds across a restart with the same Selector and
// Class, as the Ingress's managed fields record who wrote its status.
func SyncIngresses(address watcher.Watcher[Address], cfg IngressesConfig) *watcher.Syncer {
	cfg.Sync.Name = cmp.Or(cfg.Sync.Name, "ingress status")
	selector, err := labels.Parse(cfg.Selector)
	w := &ingressWriter{client: cfg.Client, selector: selector, class: cfg.Class, held: make(map[string]points)}

	var rows watcher.Watcher[watcher.Delta[string, ingress]]
	if err := cmp.Or(
		check.Client(cfg.Client != nil),
		check.That(err == nil, "Selector %q: %v", cfg.Selector, err),
	); err != nil {
		rows = check.Failed[watcher.Delta[string, ingress]]("ingresses", err)
	} else {
		// The name tells apart two controllers in one cluster.
		w.manager = fmt.Sprintf("%s-%08x", write.Manager, crc32.ChecksumIEEE([]byte(cfg.Class+" "+selector.String())))
		rows = kube.WatchObjects(kube.ObjectsConfig[*networkingv1.Ingress, ingress]{
			Resource:  "ingresses",
			Client:    kube.ListWatch(cfg.Client.NetworkingV1().Ingresses(cfg.Namespace)),
			Informer:  cfg.Informer,
			Namespace: cfg.Namespace,
			Row:       func(object *networkingv1.Ingress) (ingress, error) { return w.read(object), nil },
			Equal:     ingress.equal,
			Timing:    cfg.Timing,
		})
	}
	joined := watcher.Combine2(address, watcher.Collect(rows), func(a Address, all map[string]ingress) (ingresses, error) {
		return ingresses{points: pointsOf(a), all: all}, nil
	})
	return watcher.Sync(joined, watcher.TargetFunc(w.apply), cfg.Sync)
}

// ingress is what matters of an Ingress.
type ingress struct {
	selected bool
	written  bool // its status is of our writing
	points   points
}

func (a ingress) equal(b ingress) bool {
	return a.selected == b.selected && a.written == b.written && a.points.equal(b.points)
}

// ingresses is the state that the writer is given.
type ingresses struct {
	points points
	all    map[string]ingress
}

type ingressWriter struct {
	client   kubernetes.Interface
	selector labels.Selector
	class    string
	manager  string

	// held is what each Ingress was last seen to have while selected. It finds those
	// that the managed fields miss: a status that was right already, or an informer
	// that strips them.
	held map[string]points
}

func (w *ingressWriter) read(object *networkingv1.Ingress) ingress {
	class := object.Annotations["kubernetes.io/ingress.class"]
	if class == "" && object.Spec.IngressClassName != nil {
		class = *object.Spec.IngressClassName
	}
	return ingress{
		selected: w.selector.Matches(labels.Set(object.Labels)) && (w.class == "" || w.class == class),
		written:  slices.ContainsFunc(object.ManagedFields, func(f metav1.ManagedFieldsEntry) bool { return f.Manager == w.manager }),
		points:   object.Status.LoadBalancer.Ingress,
	}
}

// want returns the status that an Ingress should have.
func (w *ingressWriter) want(key string, in ingress, address points) points {
	switch {
	case in.selected:
		return address
	case in.written, in.points.equal(w.held[key]):
		return nil
	}
	return in.points
}

func (w *ingressWriter) apply(ctx context.Context, state ingresses) error {
	maps.DeleteFunc(w.held, func(key string, _ points) bool { _, exists := state.all[key]; return !exists })

	var wrong []string
	for key, in := range state.all {
		if in.points.equal(w.want(key, in, state.points)) {
			w.remember(key, in)
		} else {
			wrong = append(wrong, key)
		}
	}
	slices.Sort(wrong)
	return each(ctx, wrong, func(key string) error {
		return write.Retry("ingress "+key, func() error { return write.IgnoreGone(w.mend(ctx, key, state.points)) })
	})
}

func (w *ingressWriter) remember(key string, in ingress) {
	if in.selected {
		w.held[key] = in.points
	} else {
		delete(w.held, key)
	}
}

// mend decides again from a fresh copy, as the row may be behind.
func (w *ingressWriter) mend(ctx context.Context, key string, address points) error {
	namespace, name, _ := strings.Cut(key, "/")
	client := w.client.NetworkingV1().Ingresses(namespace)
	object, err := client.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	in := w.read(object)
	if want := w.want(key, in, address); !want.equal(in.points) {
		object.Status.LoadBalancer.Ingress, in.points = want, want
		if _, err := client.UpdateStatus(ctx, object, metav1.UpdateOptions{FieldManager: w.manager}); err != nil {
			return err
		}
	}
	w.remember(key, in)
	return nil
}
