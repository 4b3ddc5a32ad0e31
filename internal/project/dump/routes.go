package dump

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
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

	ordered := prerequisitesFirst(served, func(r route) (earlier []route) {
		for _, other := range served {
			if other.mustPrecede(r) {
				earlier = append(earlier, other)
			}
		}
		return earlier
	})
	return append(ordered, refused...)
}

// prerequisitesFirst returns routes in their given order, except that each route's prerequisites are moved ahead of that route.
// If prerequisites form a cycle, the route of the cycle that is reached first comes last.
func prerequisitesFirst(routes []route, prerequisitesOf func(route) []route) []route {
	var ordered []route
	isVisited := map[route]bool{}
	var visit func(route)
	visit = func(r route) {
		if isVisited[r] {
			return
		}
		isVisited[r] = true
		for _, prerequisite := range prerequisitesOf(r) {
			visit(prerequisite)
		}
		ordered = append(ordered, r)
	}
	for _, r := range routes {
		visit(r)
	}
	return ordered
}

// mustPrecede reports whether r would lose some of its requests if it were created after another route.
// A server refuses a new route that would take requests from a route of another namespace.
func (r route) mustPrecede(other route) bool {
	if r.hasSameHost(other) && r.pattern.TiesWith(other.pattern) {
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

func (r route) hasSameHost(other route) bool { return strings.EqualFold(r.Spec.Host, other.Spec.Host) }

// compareAge returns a negative number if r counts as the older route.
func (r route) compareAge(other route) int {
	return cmp.Or(r.CreationTimestamp.Compare(other.CreationTimestamp.Time), r.compareNames(other))
}

func (r route) compareNames(other route) int {
	return cmp.Or(cmp.Compare(r.Namespace, other.Namespace), cmp.Compare(r.Name, other.Name))
}
