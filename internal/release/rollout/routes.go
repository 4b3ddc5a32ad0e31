package rollout

import (
	"slices"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/serving/router"
)

// This file checks the routes of a plan, and keeps a plan from making a function public by accident.

// keepFunctionsPrivate drops the route that a deploy adds by default, if the route's function was deployed with no route.
// The client may not know that, because the function is new or is being taken over by a project.
func (p *plan) keepFunctionsPrivate() {
	for _, change := range p.request.changes {
		e := p.byID[idOf(change.object)]
		isFromDeploy := change.action == v1.ActionSet || change.action == v1.ActionDeclare
		if !isFromDeploy || kind.Of(change.object) != kind.HTTPTrigger || e.before != nil {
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
			errs = append(errs, fail(forecast.Admitted.Reason, "%s would not be served: %s", e, strings.TrimPrefix(forecast.Admitted.Message, "not served: ")))
		}
		if isServed || e.isChange() {
			signature := written[i].Annotations[kind.RouteSignatureAnnotation]
			e.NewAnnotations = map[string]string{kind.RouteSignatureAnnotation: signature, kind.ReplacesAnnotation: forecast.Replaces}
			p.inheritProtection(e)
		}
	}
	return joinFirstFew(errs)
}

// inheritProtection makes a project's new route require a token if the route that it replaces does, as when a function is renamed.
// It does not if the project itself has declared that field, for either route.
func (p *plan) inheritProtection(e *entry) {
	const field = "spec.requireToken"
	if !p.request.Spec.Prune || e.before != nil || slices.Contains(declaredFields(e.after), field) {
		return
	}
	for _, replaced := range p.replacedBy(e) {
		if replaced.Spec.RequireToken && !slices.Contains(declaredFields(replaced), field) {
			e.after.(*v1.HTTPTrigger).Spec.RequireToken = true
		}
	}
}

// replacedBy returns the old states of the routes whose host and path an entry's route takes over.
func (p *plan) replacedBy(e *entry) []*v1.HTTPTrigger {
	var routes []*v1.HTTPTrigger
	for name := range strings.SplitSeq(e.NewAnnotations[kind.ReplacesAnnotation], ",") {
		replaced := p.byID[objectID{kind.HTTPTrigger, store.Key{Namespace: e.key.Namespace, Name: name}}]
		if replaced != nil && replaced.before != nil {
			routes = append(routes, replaced.before.(*v1.HTTPTrigger))
		}
	}
	return routes
}

// opensRoute reports whether an entry's route is public, where a route required a token before.
func (p *plan) opensRoute(e *entry) bool {
	route, isRoute := e.after.(*v1.HTTPTrigger)
	if !isRoute || route.Spec.RequireToken {
		return false
	}
	earlier := p.replacedBy(e)
	if e.before != nil {
		earlier = append(earlier, e.before.(*v1.HTTPTrigger))
	}
	return slices.ContainsFunc(earlier, func(route *v1.HTTPTrigger) bool { return route.Spec.RequireToken })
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
