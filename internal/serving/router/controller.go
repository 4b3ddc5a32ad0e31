package router

import (
	"context"
	"log/slog"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/stokefn/stoke/api/v1"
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

	// The loop has only one worker, so the following fields need no lock.
	admitted map[store.Key]admittedRoute
	// table holds the admitted routes, so that conflicts can be found by host and path.
	table table
	// conflicting holds the keys of the routes that were refused because they conflict with an admitted route.
	conflicting sets.Set[store.Key]
}

// An admittedRoute is a compiled route, and the HTTPTrigger as it was when the route was admitted.
type admittedRoute struct {
	*route
	trigger *v1.HTTPTrigger
}

// NewAdmission returns the controller, which must be run.
// syncRouters must wait until the view of every router includes the write at a mark.
func NewAdmission(view *store.View, syncRouters func(context.Context, store.Mark) error, log *slog.Logger) *Admission {
	a := &Admission{
		view:        view,
		syncRouters: syncRouters,
		admitted:    map[store.Key]admittedRoute{},
		table:       table{byKey: map[store.Key]*route{}},
		conflicting: sets.New[store.Key](),
	}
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
	var undecided []*v1.HTTPTrigger
	for trigger := range a.view.Routes.All() {
		rt, err := compileRoute(trigger)
		if err == nil && condition.Of(trigger, v1.ConditionAdmitted).IsTrue() {
			a.admit(rt, trigger)
		} else {
			undecided = append(undecided, trigger)
		}
	}
	slices.SortFunc(undecided, func(x, y *v1.HTTPTrigger) int { return x.CreationTimestamp.Compare(y.CreationTimestamp.Time) })
	for _, trigger := range undecided {
		a.evaluate(trigger)
	}
}

func (a *Admission) reconcile(ctx context.Context, key store.Key) error {
	trigger := a.view.Routes.Get(key)
	before, wasAdmitted := a.admitted[key]
	var admission condition.State
	if trigger == nil {
		a.remove(key)
	} else {
		admission = a.evaluate(trigger)
	}
	// If an admitted route has changed or gone, the routes that it blocked may now be admitted. They are reconciled
	// before this route's status is written, so that their statuses are final as soon as this route's status is.
	if wasAdmitted && a.admitted[key] != before {
		a.reconcileConflicting(ctx, key)
	}
	if trigger == nil {
		return nil
	}
	return a.writeStatus(ctx, trigger, admission)
}

// reconcileConflicting reconciles every route that was refused for a conflict, apart from the route named by except.
// A route that fails to reconcile is queued for another attempt.
func (a *Admission) reconcileConflicting(ctx context.Context, except store.Key) {
	for _, key := range a.conflicting.UnsortedList() {
		if key == except {
			continue
		}
		if err := a.reconcile(ctx, key); err != nil {
			a.loop.Add(key)
		}
	}
}

// writeStatus writes a route's Admitted and Ready conditions. An admitted route becomes Ready only after every router has seen it.
func (a *Admission) writeStatus(ctx context.Context, trigger *v1.HTTPTrigger, admission condition.State) error {
	write := func(ready condition.State) (err error) {
		trigger, err = reconcile.UpdateStatus(ctx, a.view, trigger, func(updated *v1.HTTPTrigger) {
			condition.Set(&updated.Status.Conditions, updated, v1.ConditionAdmitted, admission)
			condition.Set(&updated.Status.Conditions, updated, v1.ConditionReady, ready)
		})
		return err
	}
	if !admission.IsTrue() {
		return write(admission)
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

// evaluate admits a route if the route is valid and has no conflict. It returns the route's Admitted condition.
func (a *Admission) evaluate(trigger *v1.HTTPTrigger) condition.State {
	key := store.KeyOf(trigger)
	var previous *route
	if known, ok := a.admitted[key]; ok && known.trigger.UID == trigger.UID {
		if known.trigger.Generation == trigger.Generation {
			return condition.True
		}
		previous = known.route
	}
	a.remove(key)
	if valid := condition.Valid(trigger); !valid.IsTrue() {
		return valid
	}
	rt, err := compileRoute(trigger)
	if err != nil {
		return condition.False(v1.ReasonInvalid, "%v", err)
	}
	if other := a.findConflict(rt, previous); other != nil {
		a.conflicting.Insert(key)
		return conflictCondition(rt, other)
	}
	a.admit(rt, trigger)
	return condition.True
}

func (a *Admission) admit(rt *route, trigger *v1.HTTPTrigger) {
	a.admitted[rt.key] = admittedRoute{route: rt, trigger: trigger}
	a.table.put(rt)
}

// remove deletes the record of a route, whether the route was admitted or refused.
func (a *Admission) remove(key store.Key) {
	delete(a.admitted, key)
	a.table.remove(key)
	a.conflicting.Delete(key)
}

// findConflict returns an admitted route that conflicts with rt, or nil. If several routes conflict, it returns the route whose key sorts first.
// Two routes conflict if they are duplicates, or if rt would take requests from a route of another namespace.
// previous is rt as it was admitted before an edit, or nil.
func (a *Admission) findConflict(rt, previous *route) *route {
	keepsHostAndPath := previous != nil && previous.hasSameHostAndPath(rt)
	takesNewRequestsFrom := func(other *route) bool {
		if other.key.Namespace == rt.key.Namespace || !rt.takesRequestsFrom(other) {
			return false
		}
		// An edit that keeps a route's host and path may keep taking requests from the routes that it took requests from before.
		return !keepsHostAndPath || !previous.takesRequestsFrom(other)
	}
	var first *route
	a.table.visitOverlapping(rt, func(other *route) {
		conflicts := takesNewRequestsFrom(other) || rt.duplicates(other)
		if conflicts && (first == nil || other.key.String() < first.key.String()) {
			first = other
		}
	})
	return first
}

// conflictCondition returns the Admitted condition of a route that is refused because it conflicts with an admitted route.
func conflictCondition(refused, admitted *route) condition.State {
	if admitted.key.Namespace == refused.key.Namespace {
		return condition.False(v1.ReasonRouteConflict, "not served: route %s already has this host, path and method", admitted.key.Name)
	}
	return condition.False(v1.ReasonRouteConflict,
		"not served: it would take requests from the older route %s in namespace %s; choose another path or host",
		admitted.key.Name, admitted.key.Namespace)
}
