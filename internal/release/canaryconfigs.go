package release

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/observe/meter"
	"github.com/stokefn/stoke/internal/observe/metrics"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/reconcile"
	"github.com/stokefn/stoke/internal/resource/store"
)

// Canaries is the controller for CanaryConfigs. It writes each decision to the canary's status
// before it changes the route's weights, so a restart between the two writes does not lose the decision.
type Canaries struct {
	view      *store.View
	evaluator *canaryEvaluator
	loop      *reconcile.Loop
}

// NewCanaries returns a controller, which does nothing until Run is called.
func NewCanaries(view *store.View, aggregator *metrics.Aggregator, log *slog.Logger) *Canaries {
	c := &Canaries{view: view, evaluator: newCanaryEvaluator(aggregator)}
	c.loop = reconcile.NewLoop(log, c.reconcile)
	queueCanariesOf := func(route store.Key) { c.loop.Add(view.Canaries.Using(kind.HTTPTrigger, route)...) }
	view.Canaries.OnChange(store.OnLatest(func(canary *v1.CanaryConfig) {
		c.loop.Add(store.KeyOf(canary))
		queueCanariesOf(store.SameNamespace(canary, canary.Spec.Trigger))
	}))
	view.Routes.OnChange(store.OnLatest(func(route *v1.HTTPTrigger) { queueCanariesOf(store.KeyOf(route)) }))
	reconcile.WatchTargets(view, view.Canaries, c.loop)
	return c
}

// Run reconciles CanaryConfigs until ctx ends.
// It uses a single worker, so that two canaries cannot start on the same route at once.
func (c *Canaries) Run(ctx context.Context) { c.loop.Run(ctx, 1) }

func (c *Canaries) reconcile(ctx context.Context, key store.Key) error {
	canary := c.view.Canaries.Get(key)
	if canary == nil || (kind.CanaryEnded(canary) && condition.Ready(canary).Reason != v1.ReasonProgressing) {
		c.evaluator.forget(key)
		return nil
	}
	route := c.view.Routes.Get(store.SameNamespace(canary, canary.Spec.Trigger))
	progress, ready := c.nextProgress(canary, route)
	weights := routeWeights(canary, progress.Weight)
	mustUpdateRoute := ready.IsTrue() && !maps.Equal(route.Spec.FunctionReference.FunctionWeights, weights)
	if ready.IsTrue() && (mustUpdateRoute || condition.Ready(route).Reason == v1.ReasonProgressing) {
		ready = condition.Progressing("waiting for routers to see the change")
	}

	_, err := reconcile.UpdateStatus(ctx, c.view, canary, func(canary *v1.CanaryConfig) {
		canary.Status.CanaryProgress = progress
		canary.Status.ObservedGeneration = canary.Generation
		condition.Set(&canary.Status.Conditions, canary, v1.ConditionReady, ready)
	})
	if err == nil && mustUpdateRoute {
		route = route.DeepCopy()
		route.Spec.FunctionReference = v1.FunctionReference{Type: v1.ReferenceByWeights, FunctionWeights: weights}
		_, err = store.Write(ctx, c.view, store.Store.Update, route)
	}
	if progress.Status == v1.CanaryPending {
		c.loop.AddAfter(evaluationInterval, key)
	}
	return err
}

// routeWeights returns the route weights that send newWeight percent of calls to a canary's new function.
func routeWeights(canary *v1.CanaryConfig, newWeight int) map[string]int {
	return map[string]int{canary.Spec.NewFunction: newWeight, canary.Spec.OldFunction: 100 - newWeight}
}

// nextProgress returns a canary's new progress, and the state for its Ready condition.
// The route's weights should be set from the progress only if that state is True. route may be nil.
func (c *Canaries) nextProgress(canary *v1.CanaryConfig, route *v1.HTTPTrigger) (v1.CanaryProgress, condition.State) {
	progress := canary.Status.CanaryProgress
	specChanged := canary.Status.ObservedGeneration != canary.Generation
	canContinue := progress.Status == v1.CanaryPending && routeHasCanaryWeights(canary, route)
	if specChanged && !canContinue {
		progress = v1.CanaryProgress{} // Restart the canary from its first step.
	}

	valid := condition.Valid(canary)
	routeUsable := checkRouteTargets(canary, route)
	targetsReady := reconcile.TargetsReady(c.view, canary)
	switch {
	case progress.Status == "":
		for _, precondition := range []condition.State{valid, routeUsable, targetsReady, c.checkRouteFree(canary)} {
			if !precondition.IsTrue() {
				return progress, precondition
			}
		}
		return firstStep(&canary.Spec.CanarySteps), condition.True
	case !valid.IsTrue():
		return progress, valid
	case progress.Status != v1.CanaryPending:
		return progress, routeUsable
	case !routeUsable.IsTrue():
		return v1.CanaryProgress{Status: v1.CanaryAborted, Message: routeUsable.Message}, routeUsable
	case targetsReady.IsFalse() && !c.resolvesToVersion(canary, canary.Spec.NewFunction):
		return v1.CanaryProgress{Status: v1.CanaryFailed, Message: targetsReady.Message}, condition.True
	}
	compared := comparison{
		id:       fmt.Sprint(canary.UID, " ", canary.Generation),
		newCalls: routeCallsTo(canary, canary.Spec.NewFunction),
		oldCalls: routeCallsTo(canary, canary.Spec.OldFunction),
	}
	return c.evaluator.evaluate(store.KeyOf(canary), compared, &canary.Spec.CanarySteps, progress), condition.True
}

// routeCallsTo selects the calls that reach target through a canary's route.
func routeCallsTo(canary *v1.CanaryConfig, target string) callFilter {
	callee := kind.ParseCallee(target)
	routeName := canary.Spec.Trigger
	return callFilter{
		function: store.SameNamespace(canary, callee.Function),
		matches:  func(key meter.Key) bool { return key.Route == routeName && key.Pin == callee.Pin },
	}
}

// checkRouteTargets returns True if a canary may rewrite a route. The route must exist and must call
// the canary's old function. It must not send calls to anything but the old function and the new function.
func checkRouteTargets(canary *v1.CanaryConfig, route *v1.HTTPTrigger) condition.State {
	if route == nil {
		return condition.False(v1.ReasonRouteNotFound, "route %s does not exist", canary.Spec.Trigger)
	}
	oldCallee := kind.ParseCallee(canary.Spec.OldFunction)
	newCallee := kind.ParseCallee(canary.Spec.NewFunction)
	ref := &route.Spec.FunctionReference
	callsOld := ref.Type != v1.ReferenceByWeights && kind.SingleCallee(ref) == oldCallee
	for target, weight := range ref.FunctionWeights {
		callee := kind.ParseCallee(target)
		if callee == oldCallee {
			callsOld = true
		} else if callee != newCallee && weight > 0 {
			return condition.False(v1.ReasonRouteConflict, "route %s also calls %s", route.Name, target)
		}
	}
	if !callsOld {
		return condition.False(v1.ReasonRouteConflict, "route %s does not call %s", route.Name, canary.Spec.OldFunction)
	}
	return condition.True
}

// routeHasCanaryWeights reports whether a route's weights match the weight in a canary's status.
func routeHasCanaryWeights(canary *v1.CanaryConfig, route *v1.HTTPTrigger) bool {
	return route != nil && maps.Equal(route.Spec.FunctionReference.FunctionWeights, routeWeights(canary, canary.Status.Weight))
}

// checkRouteFree returns True unless another canary is pending on the same route.
func (c *Canaries) checkRouteFree(canary *v1.CanaryConfig) condition.State {
	keys := c.view.Canaries.Using(kind.HTTPTrigger, store.SameNamespace(canary, canary.Spec.Trigger))
	slices.SortFunc(keys, func(a, b store.Key) int { return cmp.Compare(a.Name, b.Name) })
	for _, key := range keys {
		other := c.view.Canaries.Get(key)
		if other != nil && other.UID != canary.UID && other.Status.Status == v1.CanaryPending {
			return condition.False(v1.ReasonRouteConflict, "it waits for canary %s, which is still running on route %s", other.Name, canary.Spec.Trigger)
		}
	}
	return condition.True
}

// resolvesToVersion reports whether a canary's target names an existing function with a version that can take calls.
func (c *Canaries) resolvesToVersion(canary *v1.CanaryConfig, target string) bool {
	callee := kind.ParseCallee(target)
	fn := c.view.Functions.Get(store.SameNamespace(canary, callee.Function))
	return fn != nil && c.view.Resolve(fn, callee.Pin) != nil
}
