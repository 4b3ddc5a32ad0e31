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

// keepFunctionsPrivate drops the route that a deploy adds by default, if the route's function was deployed with no route.
// The client may not know that, because the function is new or is being taken over by a project.
func (p *plan) keepFunctionsPrivate() {
	for _, change := range p.request.changes {
		e := p.byID[idOf(change.object)]
		isFromDeploy := change.action == v1.ActionSet || change.action == v1.ActionDeclare
		if !isFromDeploy || e.kind != kind.HTTPTrigger || e.before != nil {
			continue
		}
		fn := p.result(idFor(e.after, kind.Reference{Kind: kind.Function, Name: kind.Owner(e.after)}))
		if fn != nil && fn.GetAnnotations()[kind.NoRouteAnnotation] != "" {
			e.after = nil
			p.skippedChanges = append(p.skippedChanges, kind.Title(fn)+" was deployed with no route, so it gets none; give it a url to make it public")
		}
	}
}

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
