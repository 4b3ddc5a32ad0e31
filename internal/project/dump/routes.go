package dump

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/project/apply"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/pathpattern"
)

// A route is an HTTPTrigger with its parsed path.
type route struct {
	*v1.HTTPTrigger
	pattern *pathpattern.Pattern
}

func parseRoute(trigger *v1.HTTPTrigger) (route, error) {
	pattern, err := pathpattern.PrefixOrTemplate(trigger.Spec.Prefix, trigger.Spec.RelativeURL)
	if err != nil {
		return route{}, fmt.Errorf("%s: %w", kind.QualifiedTitle(trigger), err)
	}
	return route{trigger, pattern}, nil
}

// creationOrder returns routes in the order in which a restore must create them, so that each request goes to the route that gets it now.
//
// Older routes come first, because a route's age decides conflicts. There are two exceptions:
//   - A route that the server refused comes after every served route.
//   - A route comes before the routes that it takes requests from. See [route.mustPrecede].
func creationOrder(routes []route) []route {
	var served, refused []route
	for _, r := range slices.SortedFunc(slices.Values(routes), route.compareAge) {
		if condition.Of(r.HTTPTrigger, v1.ConditionAdmitted).IsFalse() {
			refused = append(refused, r)
		} else {
			served = append(served, r)
		}
	}

	ordered := apply.PrerequisitesFirst(served, func(r route) (earlier []route) {
		for _, other := range served {
			if other.mustPrecede(r) {
				earlier = append(earlier, other)
			}
		}
		return earlier
	})
	return append(ordered, refused...)
}

// splitByRouteAge splits a plan into parts that must be written in different seconds.
//
// Creation times are in whole seconds. Of two routes from the same second, the route whose name sorts first counts as older.
// So a new part begins at each route that would otherwise count as older than an earlier route, where that makes a difference.
func splitByRouteAge(plan apply.Plan) ([]apply.Plan, error) {
	type hostUse struct{ host, namespace string }
	hostUses := sets.New[hostUse]()
	var parts []apply.Plan
	var routesInPart []route
	start := 0
	for i, step := range plan {
		trigger, isRoute := step.Wanted.(*v1.HTTPTrigger)
		if !isRoute || step.Stored != nil {
			continue
		}
		next, err := parseRoute(trigger)
		if err != nil {
			return nil, err
		}
		// On Kubernetes, the namespace with the oldest route for a host gets that host's Ingress.
		use := hostUse{next.Spec.Host, next.Namespace}
		claimsHost := use.host != "" && !hostUses.Has(use)
		hostUses.Insert(use)

		needsLaterSecond := slices.ContainsFunc(routesInPart, func(earlier route) bool {
			competesForHost := claimsHost && next.hasSameHost(earlier)
			return (competesForHost || next.competesForRequests(earlier)) && next.compareNames(earlier) < 0
		})
		if needsLaterSecond {
			parts = append(parts, plan[start:i])
			start = i
			routesInPart = nil
		}
		routesInPart = append(routesInPart, next)
	}
	return append(parts, plan[start:]), nil
}

// mustPrecede reports whether r would lose some of its requests if it were created after another route.
// A server refuses a new route that would take requests from a route of another namespace.
func (r route) mustPrecede(other route) bool {
	if r.competesForRequests(other) {
		return r.compareAge(other) < 0
	}
	if r.Namespace == other.Namespace || !r.pattern.Overlaps(other.pattern) {
		return false
	}
	if r.hasSameHost(other) {
		return r.pattern.Compare(other.pattern) < 0
	}
	// A host with a port has priority over the same host without a port, and any host has priority over no host.
	hostname, _, _ := net.SplitHostPort(r.Spec.Host) // The name is empty if the host has no port.
	return other.Spec.Host == "" || strings.EqualFold(hostname, other.Spec.Host)
}

// competesForRequests reports whether two different paths can match the same request, and are equally specific.
// An example is /users/{id} and /{page}/help. The older route gets such a request.
func (r route) competesForRequests(other route) bool {
	if !r.pattern.Overlaps(other.pattern) || r.pattern.Equal(other.pattern) {
		return false
	}
	return r.hasSameHost(other) && r.pattern.Compare(other.pattern) == 0
}

func (r route) hasSameHost(other route) bool { return strings.EqualFold(r.Spec.Host, other.Spec.Host) }

// compareAge returns a negative number if r counts as the older route.
func (r route) compareAge(other route) int {
	return cmp.Or(r.CreationTimestamp.Compare(other.CreationTimestamp.Time), r.compareNames(other))
}

func (r route) compareNames(other route) int {
	return cmp.Or(cmp.Compare(r.Namespace, other.Namespace), cmp.Compare(r.Name, other.Name))
}
