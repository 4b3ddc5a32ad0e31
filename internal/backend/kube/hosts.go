package kube

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/store"
)

// This file prevents a route from being exposed at a host that another namespace used first.

// claimsCacheTTL is how long the exposer reuses its list of the hosts in the cluster's Ingresses and HTTPRoutes.
const claimsCacheTTL = 5 * time.Second

// A hostClaim records that a namespace uses a host. The host may be a wildcard that begins with "*.".
type hostClaim struct{ namespace, host string }

// hostsOverlap reports whether a single request could match both hosts, either of which may be a wildcard.
func hostsOverlap(a, b string) bool {
	return a == b || wildcardMatches(a, b) || wildcardMatches(b, a)
}

func wildcardMatches(pattern, host string) bool {
	suffix, isWildcard := strings.CutPrefix(pattern, "*")
	return isWildcard && strings.HasSuffix(host, suffix)
}

// findConflict returns another namespace's claim that prevents a namespace from using one of the hosts.
// A shared host never conflicts. Neither does a host for which the namespace already has an
// Ingress or HTTPRoute, even if other namespaces claim that host too.
func findConflict(namespace string, hosts []string, ingressClaims, olderRouteClaims []hostClaim, sharedHosts []string) (hostClaim, bool) {
	for _, host := range hosts {
		isShared := slices.Contains(sharedHosts, host) || slices.Contains(sharedHosts, "*")
		if isShared || slices.Contains(ingressClaims, hostClaim{namespace, host}) {
			continue
		}
		for _, other := range slices.Concat(ingressClaims, olderRouteClaims) {
			if other.namespace != namespace && hostsOverlap(other.host, host) {
				return other, true
			}
		}
	}
	return hostClaim{}, false
}

// checkHosts returns a True condition if a route may be exposed at the hosts.
// Otherwise it returns a False condition that names the namespace that owns the host.
func (e *Exposer) checkHosts(ctx context.Context, route *v1.HTTPTrigger, hosts []string) (condition.State, error) {
	if len(hosts) > 0 && time.Since(e.claimsListedAt) > claimsCacheTTL {
		claims, err := e.listIngressClaims(ctx)
		if err != nil {
			return condition.State{}, err
		}
		e.claims = claims
		e.claimsListedAt = time.Now()
	}
	conflict, found := findConflict(route.Namespace, hosts, e.claims, e.olderRouteClaims(route), e.exposure.SharedHosts)
	if found {
		return condition.False(v1.ReasonRouteConflict,
			"namespace %s has the host %s; choose another, or have the operator list it in the chart's ingress.sharedHosts",
			conflict.namespace, conflict.host), nil
	}
	return condition.True, nil
}

// olderRouteClaims returns the hosts of the admitted routes that were created before a route.
func (e *Exposer) olderRouteClaims(route *v1.HTTPTrigger) []hostClaim {
	var claims []hostClaim
	for other := range e.view.Routes.All() {
		host := hostnameOf(other)
		if host != "" && isOlder(other, route) && condition.Of(other, v1.ConditionAdmitted).IsTrue() {
			claims = append(claims, hostClaim{other.Namespace, host})
		}
	}
	return claims
}

// isOlder reports whether route a was created before route b. Creation times are
// in whole seconds, so in a tie the route whose namespace sorts first counts as older.
func isOlder(a, b *v1.HTTPTrigger) bool {
	byTime := a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
	return cmp.Or(byTime, cmp.Compare(a.Namespace, b.Namespace)) < 0
}

// listIngressClaims returns the hosts of all Ingresses and HTTPRoutes in the
// namespaces that the installation serves, and in the installation's own namespace.
func (e *Exposer) listIngressClaims(ctx context.Context) ([]hostClaim, error) {
	scopes := store.Scopes(e.exposure.Namespaces)
	if len(e.exposure.Namespaces) > 0 {
		scopes = append(slices.Clone(scopes), e.cluster.Namespace)
	}
	var claims []hostClaim
	for _, scope := range scopes {
		for _, resource := range IngressResources {
			var list struct{ Items []listedIngress }
			err := e.cluster.Get(ctx, resource.Path(scope), nil, &list)
			if err != nil && !apierrors.IsNotFound(err) {
				return nil, err
			}
			for _, item := range list.Items {
				claims = append(claims, item.claims(e.cluster.Namespace)...)
			}
		}
	}
	return claims, nil
}

// A listedIngress holds the metadata and the host fields of an Ingress or an HTTPRoute.
type listedIngress struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Hostnames []string `json:"hostnames"`
		Rules     []struct {
			Host string `json:"host"`
		} `json:"rules"`
	} `json:"spec"`
}

// claims returns the hosts that the object uses. If Stoke created the object for a route,
// the hosts belong to the route's namespace, and not to the installation's namespace.
func (l listedIngress) claims(installation string) []hostClaim {
	namespace := l.Metadata.Namespace
	route := l.Metadata.Annotations[routeAnnotation]
	if route != "" && namespace == installation {
		namespace, _, _ = strings.Cut(route, "/")
	}
	var claims []hostClaim
	for _, host := range l.Spec.Hostnames {
		claims = append(claims, hostClaim{namespace, host})
	}
	for _, rule := range l.Spec.Rules {
		if rule.Host != "" {
			claims = append(claims, hostClaim{namespace, rule.Host})
		}
	}
	return claims
}
