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

// This file keeps a route's entrance from claiming a host that another namespace had first.

// claimsLife is how long a list of the cluster's Ingresses is used.
const claimsLife = 5 * time.Second

// A claim is a host that a namespace uses. The host may begin with "*.".
type claim struct{ namespace, host string }

// overlaps reports whether some request could be for both hosts.
func overlaps(a, b string) bool {
	covers := func(wildcard, host string) bool {
		suffix, isWildcard := strings.CutPrefix(wildcard, "*")
		return isWildcard && strings.HasSuffix(host, suffix)
	}
	return a == b || covers(a, b) || covers(b, a)
}

// takenHost returns the claim of another namespace that keeps a namespace from some hosts, if there is one.
// A namespace that has an entrance for a host keeps it, whoever else has one.
func takenHost(namespace string, hosts []string, entrances, olderRoutes []claim, shared []string) (claim, bool) {
	for _, host := range hosts {
		if slices.Contains(entrances, claim{namespace, host}) || slices.Contains(shared, host) || slices.Contains(shared, "*") {
			continue
		}
		for _, other := range slices.Concat(entrances, olderRoutes) {
			if other.namespace != namespace && overlaps(other.host, host) {
				return other, true
			}
		}
	}
	return claim{}, false
}

// checkHosts says why a route may not be exposed at its hosts, or returns True.
func (e *Exposer) checkHosts(ctx context.Context, t *v1.HTTPTrigger, hosts []string) (condition.State, error) {
	if len(hosts) > 0 && time.Since(e.claimsAt) > claimsLife {
		claims, err := e.listClaims(ctx)
		if err != nil {
			return condition.State{}, err
		}
		e.claims, e.claimsAt = claims, time.Now()
	}
	var olderRoutes []claim
	for other := range e.view.Routes.All() {
		// Timestamps are in whole seconds, so a tie goes to the namespace that sorts first.
		isOlder := cmp.Or(other.CreationTimestamp.Compare(t.CreationTimestamp.Time), cmp.Compare(other.Namespace, t.Namespace)) < 0
		if host := hostnameOf(other); host != "" && isOlder && condition.Of(other, v1.ConditionAdmitted).IsTrue() {
			olderRoutes = append(olderRoutes, claim{other.Namespace, host})
		}
	}
	if other, taken := takenHost(t.Namespace, hosts, e.claims, olderRoutes, e.exposure.SharedHosts); taken {
		return condition.False(v1.ReasonRouteConflict,
			"namespace %s has the host %s; choose another, or have the operator list it in the chart's ingress.sharedHosts", other.namespace, other.host), nil
	}
	return condition.True, nil
}

// listClaims returns the hosts of the Ingresses and HTTPRoutes in the namespaces that Stoke can see.
func (e *Exposer) listClaims(ctx context.Context) (claims []claim, err error) {
	scopes := store.Scopes(e.exposure.Namespaces)
	if len(e.exposure.Namespaces) > 0 {
		scopes = append(slices.Clone(scopes), e.cluster.Namespace)
	}
	for _, scope := range scopes {
		for _, resource := range Entrances {
			var list struct{ Items []listedEntrance }
			if err := e.cluster.Get(ctx, resource.Path(scope), nil, &list); err != nil && !apierrors.IsNotFound(err) {
				return nil, err
			}
			for _, item := range list.Items {
				claims = append(claims, item.claims(e.cluster.Namespace)...)
			}
		}
	}
	return claims, nil
}

// A listedEntrance is the part of an Ingress or an HTTPRoute that names hosts.
type listedEntrance struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Hostnames []string `json:"hostnames"`
		Rules     []struct {
			Host string `json:"host"`
		} `json:"rules"`
	} `json:"spec"`
}

func (l listedEntrance) claims(installation string) (claims []claim) {
	namespace := l.Metadata.Namespace
	if route := l.Metadata.Annotations[routeAnnotation]; route != "" && namespace == installation {
		namespace, _, _ = strings.Cut(route, "/")
	}
	for _, host := range l.Spec.Hostnames {
		claims = append(claims, claim{namespace, host})
	}
	for _, rule := range l.Spec.Rules {
		if rule.Host != "" {
			claims = append(claims, claim{namespace, rule.Host})
		}
	}
	return claims
}
