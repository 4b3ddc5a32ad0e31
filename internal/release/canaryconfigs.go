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

// Canaries runs CanaryConfigs. Each decision is written in the canary's status before
// its route is changed to match, so a restart between the two loses neither.
type Canaries struct {
	view *store.View
	jury *jury
	loop *reconcile.Loop
}

// NewCanaries returns a controller, which must be run.
func NewCanaries(view *store.View, ledger *metrics.Ledger, log *slog.Logger) *Canaries {
	c := &Canaries{view: view, jury: newJury(ledger)}
	c.loop = reconcile.NewLoop(log, c.reconcile)
	ofRoute := func(route store.Key) { c.loop.Add(view.Canaries.Using(kind.HTTPTrigger, route)...) }
	view.Canaries.OnChange(store.Either(func(canary *v1.CanaryConfig) {
		c.loop.Add(store.KeyOf(canary))
		ofRoute(store.Beside(canary, canary.Spec.Trigger))
	}))
	view.Routes.OnChange(store.Either(func(t *v1.HTTPTrigger) { ofRoute(store.KeyOf(t)) }))
	reconcile.OnTargets(view, view.Canaries, c.loop)
	return c
}

// Run works until ctx ends. It has one worker, so two canaries cannot both take a route.
func (c *Canaries) Run(ctx context.Context) { c.loop.Run(ctx, 1) }

func (c *Canaries) reconcile(ctx context.Context, key store.Key) error {
	canary := c.view.Canaries.Get(key)
	if canary == nil || (kind.HasEnded(canary) && condition.Ready(canary).Reason != v1.ReasonProgressing) {
		c.jury.dismiss(key)
		return nil
	}
	route := c.view.Routes.Get(store.Beside(canary, canary.Spec.Trigger))
	progress, state := c.decide(canary, route)
	moves := state.IsTrue() && !maps.Equal(route.Spec.FunctionReference.FunctionWeights, weights(canary, progress.Weight))
	if state.IsTrue() && (moves || condition.Ready(route).Reason == v1.ReasonProgressing) {
		state = condition.Progressing("telling routers")
	}

	_, err := reconcile.Status(ctx, c.view, canary, func(canary *v1.CanaryConfig) {
		canary.Status.CanaryProgress, canary.Status.ObservedGeneration = progress, canary.Generation
		condition.Set(&canary.Status.Conditions, canary, v1.ConditionReady, state)
	})
	if err == nil && moves {
		route = route.DeepCopy()
		route.Spec.FunctionReference = v1.FunctionReference{Type: v1.ReferenceByWeights, FunctionWeights: weights(canary, progress.Weight)}
		_, err = store.Write(ctx, c.view, store.Store.Update, route)
	}
	if progress.Status == v1.CanaryPending {
		c.loop.AddAfter(reviewPause, key)
	}
	return err
}

func weights(canary *v1.CanaryConfig, weight int) map[string]int {
	return map[string]int{canary.Spec.NewFunction: weight, canary.Spec.OldFunction: 100 - weight}
}

// decide returns how a canary stands now, and True if its route is to follow that.
func (c *Canaries) decide(canary *v1.CanaryConfig, route *v1.HTTPTrigger) (v1.CanaryProgress, condition.State) {
	progress, fits := canary.Status.CanaryProgress, fits(canary, route)
	if canary.Status.ObservedGeneration != canary.Generation && (progress.Status != v1.CanaryPending || !isSplit(canary, route)) {
		progress = v1.CanaryProgress{} // it begins anew
	}
	switch targets := reconcile.Targets(c.view, canary); {
	case progress.Status == "":
		for _, state := range []condition.State{condition.Valid(canary), fits, targets, c.isFree(canary)} {
			if !state.IsTrue() {
				return progress, state
			}
		}
		return firstStep(&canary.Spec.CanarySteps), condition.True
	case !condition.Valid(canary).IsTrue():
		return progress, condition.Valid(canary)
	case progress.Status != v1.CanaryPending:
		return progress, fits
	case !fits.IsTrue():
		return v1.CanaryProgress{Status: v1.CanaryAborted, Message: fits.Message}, fits
	case targets.IsFalse() && !c.canAnswer(canary, canary.Spec.NewFunction):
		return v1.CanaryProgress{Status: v1.CanaryFailed, Message: targets.Message}, condition.True
	}
	callsTo := func(target string) selection {
		callee, routeName := kind.CalleeOf(target), route.Name
		return selection{store.Beside(canary, callee.Function), func(k meter.Key) bool { return k.Route == routeName && k.Pin == callee.Pin }}
	}
	calls := candidate{fmt.Sprint(canary.UID, " ", canary.Generation), callsTo(canary.Spec.NewFunction), callsTo(canary.Spec.OldFunction)}
	return c.jury.review(store.KeyOf(canary), calls, &canary.Spec.CanarySteps, progress), condition.True
}

// fits says why a canary may not rewrite a route: it must call the old function, and no third.
func fits(canary *v1.CanaryConfig, route *v1.HTTPTrigger) condition.State {
	if route == nil {
		return condition.False(v1.ReasonRouteNotFound, "route %s does not exist", canary.Spec.Trigger)
	}
	before, after := kind.CalleeOf(canary.Spec.OldFunction), kind.CalleeOf(canary.Spec.NewFunction)
	ref := &route.Spec.FunctionReference
	fit := ref.Type != v1.ReferenceByWeights && kind.Sole(ref) == before
	for target, weight := range ref.FunctionWeights {
		if callee := kind.CalleeOf(target); callee == before {
			fit = true
		} else if callee != after && weight > 0 {
			return condition.False(v1.ReasonRouteConflict, "route %s also calls %s", route.Name, target)
		}
	}
	if !fit {
		return condition.False(v1.ReasonRouteConflict, "route %s does not call %s", route.Name, canary.Spec.OldFunction)
	}
	return condition.True
}

// isSplit reports whether a route is as a canary has left it.
func isSplit(canary *v1.CanaryConfig, route *v1.HTTPTrigger) bool {
	return route != nil && maps.Equal(route.Spec.FunctionReference.FunctionWeights, weights(canary, canary.Status.Weight))
}

// isFree says which other canary has a canary's route.
func (c *Canaries) isFree(canary *v1.CanaryConfig) condition.State {
	others := c.view.Canaries.Using(kind.HTTPTrigger, store.Beside(canary, canary.Spec.Trigger))
	slices.SortFunc(others, func(a, b store.Key) int { return cmp.Compare(a.Name, b.Name) })
	for _, key := range others {
		if other := c.view.Canaries.Get(key); other != nil && other.UID != canary.UID && other.Status.Status == v1.CanaryPending {
			return condition.False(v1.ReasonRouteConflict, "it waits for canary %s, which has route %s", other.Name, canary.Spec.Trigger)
		}
	}
	return condition.True
}

func (c *Canaries) canAnswer(canary *v1.CanaryConfig, target string) bool {
	callee := kind.CalleeOf(target)
	fn := c.view.Functions.Get(store.Beside(canary, callee.Function))
	return fn != nil && c.view.Resolve(fn, callee.Pin) != nil
}
