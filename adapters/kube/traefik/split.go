package traefik

import (
	"fmt"

	"github.com/juju/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const errNotWeighted = errors.ConstError("it is not a weighted service")

// The roles, in the order in which they are listed.
const (
	primary = iota
	canary
)

// split holds the stored entry of each role, or nil.
type split [2]map[string]any

// splitOf finds each role's entry by its name. Entries with other names fill the
// roles that are left, in order, so a renamed Service keeps its weight.
func (c *Canary) splitOf(service *unstructured.Unstructured) (s split, err error) {
	weighted, found, err := unstructured.NestedMap(service.Object, "spec", "weighted")
	if err != nil || !found {
		return s, errNotWeighted
	}
	entries, _, err := unstructured.NestedSlice(weighted, "services")
	if err != nil {
		return s, err
	}
	var others []map[string]any
	for i, item := range entries {
		switch entry, ok := item.(map[string]any); {
		case !ok:
			return s, fmt.Errorf("services[%d] is not an object", i)
		case entry["name"] == c.backends[primary].Name:
			s[primary] = entry
		case entry["name"] == c.backends[canary].Name:
			s[canary] = entry
		default:
			others = append(others, entry)
		}
	}
	for role := range s {
		if s[role] == nil && len(others) > 0 {
			s[role], others = others[0], others[1:]
		}
	}
	return s, nil
}

func (s split) weights() (Weights, error) {
	var w [2]int
	for role, entry := range s {
		switch weight := entry["weight"].(type) {
		case int64:
			w[role] = int(weight)
		case nil:
			if entry != nil {
				w[role] = 1
			}
		default:
			return Weights{}, fmt.Errorf("the weight of %v is %#v, which is not a whole number", entry["name"], weight)
		}
	}
	return Weights{Primary: w[primary], Canary: w[canary]}, nil
}

// services returns the list to store.
func (c *Canary) services(s split, w Weights) []any {
	list := []any{c.entry(s[primary], c.backends[primary], w.Primary)}
	if w.Canary > 0 {
		list = append(list, c.entry(s[canary], c.backends[canary], w.Canary))
	}
	return list
}

// entry points a stored entry, if there is one, at a backend.
func (c *Canary) entry(entry map[string]any, b Backend, weight int) map[string]any {
	if entry == nil {
		entry = make(map[string]any)
	}
	entry["name"], entry["port"], entry["weight"] = b.Name, int64(b.Port.IntVal), int64(weight)
	if b.Port.Type == intstr.String {
		entry["port"] = b.Port.StrVal
	}
	if entry["namespace"] != c.namespace {
		delete(entry, "namespace")
	}
	if entry["kind"] != "Service" {
		delete(entry, "kind")
	}
	return entry
}
