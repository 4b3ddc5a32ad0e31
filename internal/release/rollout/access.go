package rollout

import (
	"context"
	"slices"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/serving/router"
)

// This file has a release's rules for routes. Whatever keeps callers out is done before the code changes,
// and whatever lets callers in is done afterwards. So no caller reaches code that was not meant for that caller.

// checkRoutes returns an error for each route that would not be served. It also gives the routes the server's annotations.
// A lenient release may store a new route that is not served, but it may not put a served route out of service.
func (p *plan) checkRoutes() error {
	var checked []*entry
	var written []*v1.HTTPTrigger
	var deleted []store.Key
	for _, e := range p.entriesOf(kind.HTTPTrigger) {
		e.NewAnnotations = nil
		if e.stored != nil {
			e.OldAnnotations = map[string]string{kind.RouteSignatureAnnotation: e.stored.GetAnnotations()[kind.RouteSignatureAnnotation]}
		}
		switch {
		case e.after == nil:
			deleted = append(deleted, e.key)
		case e.isChange() || !e.isServed():
			checked = append(checked, e)
			written = append(written, p.signed(e.after))
		}
	}
	if len(checked) == 0 {
		return nil
	}
	var errs []error
	for i, forecast := range router.Preview(p.View, p.RouteKey, written, deleted) {
		e := checked[i]
		isServed := forecast.Admitted.IsTrue()
		if !isServed && (!p.request.Spec.Lenient || e.isServed()) {
			errs = append(errs, fail(forecast.Admitted.Reason, "%s would be %s", e, forecast.Admitted.Message))
		}
		if isServed || e.isChange() {
			signature := written[i].Annotations[kind.RouteSignatureAnnotation]
			e.NewAnnotations = map[string]string{kind.RouteSignatureAnnotation: signature, kind.ReplacesAnnotation: forecast.Replaces}
		}
	}
	return joinFirstFew(errs)
}

func (e *entry) isServed() bool {
	return e.stored != nil && condition.Of(e.stored, v1.ConditionAdmitted).IsTrue()
}

// signed returns a copy of a route with the signature that the request's token can give it.
// A restore signs nothing, because that would let a route win which the original server had refused.
func (p *plan) signed(route v1.Object) *v1.HTTPTrigger {
	signed := route.(*v1.HTTPTrigger).DeepCopy()
	if !p.request.isRestore() {
		p.RouteKey.Sign(p.request.Caller, signed)
	}
	return signed
}

// A restriction is the state that an existing route has while the code changes.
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
		if e.after == nil && successor == nil && !before.Spec.RequireToken && p.callsNewCode(before) {
			found = append(found, restriction{entry: e})
			continue
		}
		during := before.DeepCopy()
		if after, isKept := e.after.(*v1.HTTPTrigger); isKept {
			during = stricterRoute(before, after, e.NewAnnotations[kind.ReplacesAnnotation] == "")
		}
		if successor != nil && successor.Spec.RequireToken {
			during.Spec.RequireToken = true
		}
		if !areEqual(before, during) {
			found = append(found, restriction{entry: e, during: during})
		}
	}
	return found
}

// callsNewCode reports whether the release changes a function that a route calls.
func (p *plan) callsNewCode(route *v1.HTTPTrigger) bool {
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
func stricterRoute(before, after *v1.HTTPTrigger, mayMove bool) *v1.HTTPTrigger {
	stricter := before.DeepCopy()
	spec := &stricter.Spec
	spec.RequireToken = spec.RequireToken || after.Spec.RequireToken
	if after.Spec.InvocationMode == v1.InvokeSync {
		spec.InvocationMode = v1.InvokeSync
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
		written, err := r.moveObject(ctx, restricted.entry, restricted.during, annotations)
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
