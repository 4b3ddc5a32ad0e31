package router

import (
	"context"
	"log/slog"
	"maps"
	"slices"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/admission"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/reconcile"
	"github.com/stokefn/stoke/internal/resource/store"
)

// Admission is the controller that decides which routes are served, and writes the decision in each route's status.
//
// If two routes conflict, the route that was admitted first keeps its requests. Routers could not agree on
// which route was first by themselves, because creation times can be equal, and an old route can be edited into a conflict.
type Admission struct {
	view        *store.View
	syncRouters func(context.Context, store.Mark) error
	loop        *reconcile.Loop
	// The loop has only one worker, so the decisions need no lock.
	*decisions
}

// NewAdmission returns the controller, which must be run.
// syncRouters must wait until the view of every router includes the write at a mark.
func NewAdmission(view *store.View, key admission.RouteKey, syncRouters func(context.Context, store.Mark) error, log *slog.Logger) *Admission {
	a := &Admission{view: view, syncRouters: syncRouters, decisions: newDecisions(key)}
	a.loop = reconcile.NewLoop(log, a.reconcile)
	view.Routes.OnChange(store.OnLatest(func(trigger *v1.HTTPTrigger) { a.loop.Add(store.KeyOf(trigger)) }))
	reconcile.WatchTargets(view, view.Routes, a.loop)
	return a
}

// Run reconciles routes until ctx ends. The view must have synced before the call.
func (a *Admission) Run(ctx context.Context) {
	a.loadExistingRoutes()
	a.loop.Run(ctx, 1)
}

// loadExistingRoutes admits the routes that an earlier leader admitted, and then evaluates the other routes, oldest first.
func (a *Admission) loadExistingRoutes() {
	undecided := a.loadAdmitted(a.view)
	slices.SortFunc(undecided, compareAge)
	for _, trigger := range undecided {
		a.evaluate(trigger)
	}
}

func (a *Admission) reconcile(ctx context.Context, key store.Key) error {
	trigger := a.view.Routes.Get(key)
	before, wasAdmitted := a.admitted[key]
	var decision condition.State
	if trigger == nil {
		a.remove(key)
	} else {
		decision = a.evaluate(trigger)
	}
	// If an admitted route has changed or gone, the routes that it blocked may now be admitted. They are reconciled
	// before this route's status is written, so that their statuses are final as soon as this route's status is.
	if wasAdmitted && a.admitted[key] != before {
		a.reconcileConflicting(ctx, key)
	}
	if trigger == nil {
		return nil
	}
	return a.writeStatus(ctx, trigger, decision)
}

// reconcileConflicting reconciles every route that was refused for a conflict, oldest first, apart from the route named by except.
// A route that fails to reconcile is queued for another attempt.
func (a *Admission) reconcileConflicting(ctx context.Context, except store.Key) {
	for _, trigger := range slices.SortedFunc(maps.Values(a.conflicting), compareAge) {
		key := store.KeyOf(trigger)
		if key == except {
			continue
		}
		if err := a.reconcile(ctx, key); err != nil {
			a.loop.Add(key)
		}
	}
}

// writeStatus writes a route's Admitted and Ready conditions. An admitted route becomes Ready only after every router has seen it.
func (a *Admission) writeStatus(ctx context.Context, trigger *v1.HTTPTrigger, decision condition.State) error {
	write := func(ready condition.State) (err error) {
		trigger, err = reconcile.UpdateStatus(ctx, a.view, trigger, func(updated *v1.HTTPTrigger) {
			condition.Set(&updated.Status.Conditions, updated, v1.ConditionAdmitted, decision)
			condition.Set(&updated.Status.Conditions, updated, v1.ConditionReady, ready)
		})
		return err
	}
	if !decision.IsTrue() {
		return write(decision)
	}

	// Routers serve a route only once its Admitted condition is true, so that condition must be written before the sync.
	if !condition.Of(trigger, v1.ConditionAdmitted).IsTrue() {
		if err := write(condition.Progressing("waiting for routers to see the change")); err != nil {
			return err
		}
	}
	ready := reconcile.TargetsReady(a.view, trigger)
	if ready != condition.Ready(trigger) {
		if err := a.syncRouters(ctx, store.MarkOf(trigger)); err != nil {
			return err
		}
	}
	return write(ready)
}
