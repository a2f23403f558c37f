package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/appmesh/types"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/watcher"
)

// desired returns the spec that the node should have in the named mesh. It has
// each backend once, in the order of their names, with the first policy that was
// given for it.
//
// The target calls it, and not a combinator, because there an error would end the
// watcher. From a target it is trouble, which lasts until the inputs are mended.
func (in inputs) desired(mesh string) (*types.VirtualNodeSpec, error) {
	if !in.meshActive {
		return nil, watcher.NotYet(fmt.Errorf("mesh %s is not active", mesh))
	}
	spec := in.node.spec
	if len(spec.Backends) > 0 {
		return nil, errors.NotValidf("spec with Backends of its own")
	}
	backends := slices.Clone(in.node.backends)
	for _, group := range in.node.groups {
		members, ok := in.groups[group]
		if !ok {
			return nil, errors.NotFoundf("backend group %v", group)
		}
		for _, member := range members {
			backends = append(backends, backend{service: member})
		}
	}

	policies := map[string]*types.ClientPolicy{}
	for _, b := range backends {
		for _, k := range in.expand(b.service) {
			switch s, ok := in.services[k]; {
			case !ok:
				return nil, errors.NotFoundf("backend %v", k)
			case s.mesh != mesh:
				return nil, errors.NotValidf("backend %v, which is in mesh %s and not %s,", k, s.mesh, mesh)
			case policies[s.awsName] == nil:
				policies[s.awsName] = b.policy
			}
		}
	}
	spec.Backends = nil
	for _, name := range slices.Sorted(maps.Keys(policies)) {
		spec.Backends = append(spec.Backends, &types.BackendMemberVirtualService{
			Value: types.VirtualServiceBackend{VirtualServiceName: &name, ClientPolicy: policies[name]},
		})
	}
	return &spec, nil
}

// expand returns the services that k stands for.
func (c catalog) expand(k key) []key {
	if k.name != "*" {
		return []key{k}
	}
	var keys []key
	for other := range c.services {
		if other.namespace == k.namespace {
			keys = append(keys, other)
		}
	}
	slices.SortFunc(keys, func(a, b key) int { return strings.Compare(a.name, b.name) })
	return keys
}

// sameSpec reports whether two specs mean the same. The order of backends, an
// empty list for none, and a default that is spelled out are no difference.
func sameSpec(a, b *types.VirtualNodeSpec) bool {
	return cmp.Equal(a, b,
		cmp.FilterPath(func(p cmp.Path) bool { return p.Last().String() == ".noSmithyDocumentSerde" }, cmp.Ignore()),
		cmpopts.EquateEmpty(),
		cmpopts.SortSlices(func(a, b types.Backend) bool { return backendName(a) < backendName(b) }),
		cmpopts.AcyclicTransformer("enforced", func(tls types.ClientPolicyTls) types.ClientPolicyTls {
			tls.Enforce = new(tls.Enforce == nil || *tls.Enforce)
			return tls
		}),
		cmpopts.AcyclicTransformer("checked", func(l types.Listener) types.Listener {
			if l.HealthCheck != nil && l.HealthCheck.Port == nil && l.PortMapping != nil {
				l.HealthCheck = new(*l.HealthCheck)
				l.HealthCheck.Port = l.PortMapping.Port
			}
			return l
		}),
	)
}

func backendName(b types.Backend) string {
	if s, ok := b.(*types.BackendMemberVirtualService); ok {
		return aws.ToString(s.Value.VirtualServiceName)
	}
	return ""
}
