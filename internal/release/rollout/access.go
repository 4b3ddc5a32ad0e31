package rollout

import (
	"context"
	"math"
	"slices"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// This file orders the changes to routes. Whatever keeps callers out is done before the code changes,
// and whatever lets callers in is done afterwards. So no caller reaches code that was not meant for that caller.

// A restriction is the stricter state that an existing route has while the code changes.
type restriction struct {
	*entry
	// during is nil if the route is deleted before the code changes.
	during v1.Object
}

// restrictions returns the routes that must be made stricter before the code changes.
func (p *plan) restrictions() []restriction {
	routes := p.entriesOf(kind.HTTPTrigger)
	successors := map[store.Key]*v1.HTTPTrigger{}
	for _, e := range routes {
		for name := range strings.SplitSeq(e.NewAnnotations[kind.ReplacesAnnotation], ",") {
			successors[store.Key{Namespace: e.key.Namespace, Name: name}], _ = e.after.(*v1.HTTPTrigger)
		}
	}

	var found []restriction
	for _, e := range routes {
		before, exists := e.before.(*v1.HTTPTrigger)
		if !exists || !e.isChange() {
			continue
		}
		successor := successors[e.key]
		// Deleting a route that requires a token could expose its path through a wider route, so that deletion comes last.
		if e.after == nil && successor == nil && !before.Spec.RequireToken && p.callsChangedFunction(before) {
			found = append(found, restriction{entry: e})
			continue
		}
		during := before.DeepCopy()
		if after, isKept := e.after.(*v1.HTTPTrigger); isKept {
			during = stricterRoute(before, after, e.NewAnnotations[kind.ReplacesAnnotation] == "")
		}
		if (successor != nil && successor.Spec.RequireToken) || p.leavesNewCode(before, e.after) {
			during.Spec.RequireToken = true
		}
		if !areEqual(before, during) {
			found = append(found, restriction{entry: e, during: during})
		}
	}
	return found
}

// leavesNewCode reports whether a route is pointed away from a function that gets a new version.
// The route's callers must not reach that version in the meantime. after may be nil.
func (p *plan) leavesNewCode(before *v1.HTTPTrigger, after v1.Object) bool {
	return after != nil && slices.ContainsFunc(kind.Callees(before), func(callee kind.Callee) bool {
		e := p.byID[objectID{kind.Function, store.SameNamespace(before, callee.Function)}]
		return e != nil && e.Version != e.OldVersion && !kind.Uses(after, kind.Function, callee.Function)
	})
}

// statesDuringSwitch maps the entry of each restricted route to its restriction's state.
func (p *plan) statesDuringSwitch() map[*entry]v1.Object {
	states := map[*entry]v1.Object{}
	for _, restricted := range p.restrictions() {
		states[restricted.entry] = restricted.during
	}
	return states
}

// callsChangedFunction reports whether the release changes a function that a route calls.
func (p *plan) callsChangedFunction(route *v1.HTTPTrigger) bool {
	return slices.ContainsFunc(kind.Callees(route), func(callee kind.Callee) bool {
		e := p.byID[objectID{kind.Function, store.SameNamespace(route, callee.Function)}]
		return e != nil && e.after != nil && e.needsWrite()
	})
}

// restrictsAccess reports whether the plan keeps callers out who would otherwise be let in.
func (p *plan) restrictsAccess() bool {
	isNewAndPrivate := func(e *entry) bool {
		return e.before == nil && e.after != nil && e.after.GetAnnotations()[kind.NoRouteAnnotation] != ""
	}
	return len(p.restrictions()) > 0 ||
		slices.ContainsFunc(p.entriesOf(kind.HTTPTrigger), isNewProtectedRoute) ||
		slices.ContainsFunc(p.entriesOf(kind.Function), isNewAndPrivate)
}

// isNewProtectedRoute reports whether an entry creates a route that requires a token. Such a route may close part of a public route.
func isNewProtectedRoute(e *entry) bool {
	route, exists := e.after.(*v1.HTTPTrigger)
	return exists && e.before == nil && route.Spec.RequireToken
}

// stricterRoute returns before, with each of after's settings that accepts fewer requests.
// If mayMove is set and after differs only by being stricter, the result also has after's narrower host and prefix.
// For example, a route that goes from /api to /api/v2 moves at once, and a route that goes from /api to /v2 moves after the code.
func stricterRoute(before, after *v1.HTTPTrigger, mayMove bool) *v1.HTTPTrigger {
	stricter := before.DeepCopy()
	spec := &stricter.Spec
	spec.RequireToken = spec.RequireToken || after.Spec.RequireToken
	if after.Spec.InvocationMode == v1.InvokeSync {
		spec.InvocationMode = v1.InvokeSync
	}
	if requestsPerHour(after.Spec.RateLimit) < requestsPerHour(spec.RateLimit) {
		spec.RateLimit = after.Spec.RateLimit
	}
	if after.Spec.CORS == nil {
		spec.CORS = nil
	}
	if common := commonMethods(before, after); len(common) > 0 && !slices.Equal(common, methodsOf(before)) {
		spec.Methods = common
		spec.Method = ""
	}

	moved := stricter.DeepCopy()
	moved.ObjectMeta = after.ObjectMeta
	if before.Spec.Host == "" {
		moved.Spec.Host = after.Spec.Host
	}
	if before.Spec.Prefix != "" && strings.HasPrefix(after.Spec.Prefix, strings.TrimSuffix(before.Spec.Prefix, "/")+"/") {
		moved.Spec.Prefix = after.Spec.Prefix
	}
	if mayMove && areEqual(moved, after) {
		return after.DeepCopy()
	}
	return stricter
}

// requestsPerHour returns how many requests a rate limit allows in an hour. The result is infinite if there is no limit.
func requestsPerHour(limit v1.Rate) float64 {
	count, period, err := limit.Parse()
	if err != nil {
		return math.Inf(1)
	}
	return float64(count) / period.Hours()
}

// methodsOf returns the methods that a route lists. An empty list stands for all methods.
func methodsOf(route *v1.HTTPTrigger) []string {
	if route.Spec.Method == "" {
		return route.Spec.Methods
	}
	return append(slices.Clone(route.Spec.Methods), route.Spec.Method)
}

func commonMethods(a, b *v1.HTTPTrigger) []string {
	if len(methodsOf(a)) == 0 {
		return methodsOf(b)
	}
	if len(methodsOf(b)) == 0 {
		return methodsOf(a)
	}
	return slices.DeleteFunc(slices.Clone(methodsOf(a)), func(method string) bool { return !slices.Contains(methodsOf(b), method) })
}

// restrictRoutes makes the existing routes stricter, and waits until every router has seen that.
func (r *run) restrictRoutes(ctx context.Context) error {
	for _, restricted := range r.plan.restrictions() {
		var annotations map[string]string
		if areEqual(restricted.during, restricted.after) {
			annotations = restricted.NewAnnotations
		}
		written, err := r.writeDifference(ctx, restricted.entry, restricted.before, restricted.during, annotations)
		if err != nil {
			return err
		}
		if err := r.awaitRouters(ctx, written); err != nil {
			return err
		}
	}
	return nil
}

// addProtectedRoutes creates the new routes that require a token. A restore skips this step, since it must keep its routes in order.
func (r *run) addProtectedRoutes(ctx context.Context) error {
	for _, e := range r.plan.entriesOf(kind.HTTPTrigger) {
		if !isNewProtectedRoute(e) || r.request.isRestore() {
			continue
		}
		written, err := r.apply(ctx, e)
		if err != nil {
			return err
		}
		if err := r.awaitRouters(ctx, written); err != nil {
			return err
		}
	}
	return nil
}

// awaitRouters waits until a route that was just written or deleted has been decided on, and every router has seen that.
// written may be nil.
func (r *run) awaitRouters(ctx context.Context, written v1.Object) error {
	if written == nil {
		return nil
	}
	err := r.await(ctx, func() bool {
		route := r.View.Routes.Get(store.KeyOf(written))
		if route == nil {
			return true
		}
		written = route
		return condition.Of(route, v1.ConditionAdmitted).Reason != v1.ReasonProgressing
	})
	if err != nil {
		return err
	}
	return r.Pool.Sync(ctx, store.MarkOf(written))
}
