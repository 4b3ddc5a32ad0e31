package router

import (
	"cmp"
	"slices"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/admission"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// decisions records which routes have been admitted and refused, and decides on further routes. It is not safe for concurrent use.
type decisions struct {
	routeKey admission.RouteKey
	admitted map[store.Key]admittedRoute
	// table holds the admitted routes, so that conflicts can be found by host and path.
	table table
	// conflicting holds the routes that were refused because they conflict with an admitted route.
	conflicting map[store.Key]*v1.HTTPTrigger
}

// An admittedRoute is a compiled route, and the HTTPTrigger as it was when the route was admitted.
type admittedRoute struct {
	*route
	trigger *v1.HTTPTrigger
}

func newDecisions(key admission.RouteKey) *decisions {
	return &decisions{
		routeKey:    key,
		admitted:    map[store.Key]admittedRoute{},
		table:       table{byKey: map[store.Key]*route{}},
		conflicting: map[store.Key]*v1.HTTPTrigger{},
	}
}

// loadAdmitted admits the routes whose status says that they are admitted, and returns the other routes.
func (d *decisions) loadAdmitted(view *store.View) (others []*v1.HTTPTrigger) {
	for trigger := range view.Routes.All() {
		rt, err := compileRoute(trigger)
		if err == nil && condition.Of(trigger, v1.ConditionAdmitted).IsTrue() {
			d.admit(rt, trigger)
		} else {
			others = append(others, trigger)
		}
	}
	return others
}

// compareAge orders routes from the oldest to the newest. Creation times are in whole seconds, so names break a tie.
func compareAge(a, b *v1.HTTPTrigger) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// evaluate admits a route if the route is valid and has no conflict. It returns the route's Admitted condition.
func (d *decisions) evaluate(trigger *v1.HTTPTrigger) condition.State {
	key := store.KeyOf(trigger)
	known, isKnown := d.admitted[key]
	if isKnown && known.trigger.UID == trigger.UID && known.trigger.Generation == trigger.Generation {
		return condition.True
	}
	previous := d.admittedForm(trigger)
	d.remove(key)
	if valid := condition.Valid(trigger); !valid.IsTrue() {
		return valid
	}
	rt, err := compileRoute(trigger)
	if err != nil {
		return condition.False(v1.ReasonInvalid, "%v", err)
	}
	if others := d.findConflicts(trigger, rt, previous); len(others) > 0 {
		d.conflicting[key] = trigger
		return conflictCondition(rt, others[0])
	}
	d.admit(rt, trigger)
	return condition.True
}

// admittedForm returns a route as it was last admitted, or nil.
func (d *decisions) admittedForm(trigger *v1.HTTPTrigger) *route {
	if known, isKnown := d.admitted[store.KeyOf(trigger)]; isKnown && known.trigger.UID == trigger.UID {
		return known.route
	}
	return nil
}

func (d *decisions) admit(rt *route, trigger *v1.HTTPTrigger) {
	d.admitted[rt.key] = admittedRoute{route: rt, trigger: trigger}
	d.table.put(rt)
}

// remove deletes the record of a route, whether the route was admitted or refused.
func (d *decisions) remove(key store.Key) {
	delete(d.admitted, key)
	delete(d.conflicting, key)
	d.table.remove(key)
}

// findConflicts returns the other admitted routes that conflict with rt, sorted by key. rt is the compiled form of trigger.
// Two routes conflict if they are duplicates, or if rt would take requests from a route of another namespace.
// previous is rt as it was admitted before an edit, or nil.
func (d *decisions) findConflicts(trigger *v1.HTTPTrigger, rt, previous *route) []*route {
	keepsHostAndPath := previous != nil && previous.hasSameHostAndPath(rt)
	winsByHost := rt.spec.Host != "" && d.routeKey.HasSigned(trigger)
	replaced := strings.Split(trigger.Annotations[kind.ReplacesAnnotation], ",")

	conflictsWith := func(other *route) bool {
		switch {
		case other.key.Namespace == rt.key.Namespace:
			return other.key != rt.key && rt.duplicates(other) && !slices.Contains(replaced, other.key.Name)
		case rt.duplicates(other):
			return true
		case winsByHost && other.spec.Host == "":
			return false
		case keepsHostAndPath && previous.takesRequestsFrom(other):
			// An edit that keeps a route's host and path may keep taking the requests that the route took before.
			return false
		}
		return rt.takesRequestsFrom(other)
	}
	var conflicts []*route
	d.table.visitOverlapping(rt, func(other *route) {
		if conflictsWith(other) {
			conflicts = append(conflicts, other)
		}
	})
	slices.SortFunc(conflicts, func(a, b *route) int { return cmp.Compare(a.key.String(), b.key.String()) })
	return slices.Compact(conflicts)
}

// conflictCondition returns the Admitted condition of a route that is refused because it conflicts with an admitted route.
func conflictCondition(refused, admitted *route) condition.State {
	if admitted.key.Namespace == refused.key.Namespace {
		return condition.False(v1.ReasonRouteConflict,
			"not served: route %s already has this host, path and method; change one of the three, or delete that route", admitted.key.Name)
	}
	var remedy string
	switch {
	case admitted.spec.Host != "":
		remedy = "choose another host"
	case refused.spec.Host != "":
		remedy = "write this route with a token for all namespaces, or give that route a host"
	default:
		remedy = "give this route a host and write it with a token for all namespaces, or give that route a host"
	}
	coversEveryPath := admitted.pattern.IsPrefix() && admitted.pattern.Len() == 0
	if !coversEveryPath {
		remedy += ", or choose a path outside " + admitted.path()
	}
	return condition.False(v1.ReasonRouteConflict,
		"not served: it would take requests from the older route %s in namespace %s; %s", admitted.key.Name, admitted.key.Namespace, remedy)
}
