package status

import (
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

// points is an address as an Ingress has it: IP addresses, then host names.
type points []networkingv1.IngressLoadBalancerIngress

func pointsOf(a Address) (p points) {
	a = a.sorted()
	for _, ip := range a.IPs {
		p = append(p, networkingv1.IngressLoadBalancerIngress{IP: ip.String()})
	}
	for _, host := range a.Hostnames {
		p = append(p, networkingv1.IngressLoadBalancerIngress{Hostname: host})
	}
	return p
}

func (p points) equal(q points) bool {
	return slices.EqualFunc(p, q, func(a, b networkingv1.IngressLoadBalancerIngress) bool {
		return a.IP == b.IP && a.Hostname == b.Hostname &&
			(len(a.Ports)+len(b.Ports) == 0 || equality.Semantic.DeepEqual(a.Ports, b.Ports))
	})
}
