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

// Admission keeps the status of routes, and with it decides which are served.
// The route that was admitted first keeps its requests. Routers could not agree
// on that by themselves: creation times tie, and an old route can be edited.
type Admission struct {
	view *store.View
	sync func(context.Context, store.Mark) error
	loop *reconcile.Loop

	// These belong to the loop's one worker.
	admitted map[store.Key]admitted
	places   table // of the same routes
	refused  sets.Set[store.Key]
}

type admitted struct {
	*route
	trigger *v1.HTTPTrigger
}

// NewAdmission returns a controller, which must be run. sync returns once
// every router has reached a mark.
func NewAdmission(view *store.View, sync func(context.Context, store.Mark) error, log *slog.Logger) *Admission {
	a := &Admission{view: view, sync: sync, admitted: map[store.Key]admitted{}, places: table{byKey: map[store.Key]*route{}}, refused: sets.New[store.Key]()}
	a.loop = reconcile.NewLoop(log, a.reconcile)
	view.Routes.OnChange(store.Either(func(t *v1.HTTPTrigger) { a.loop.Add(store.KeyOf(t)) }))
	reconcile.OnTargets(view, view.Routes, a.loop)
	return a
}

// Run works until ctx ends. The view must have synced.
func (a *Admission) Run(ctx context.Context) {
	var undecided []*v1.HTTPTrigger
	for t := range a.view.Routes.All() {
		if rt, err := compile(t); err == nil && condition.Of(t, v1.ConditionAdmitted).IsTrue() {
			a.admit(rt, t)
		} else {
			undecided = append(undecided, t)
		}
	}
	slices.SortFunc(undecided, func(x, y *v1.HTTPTrigger) int { return x.CreationTimestamp.Compare(y.CreationTimestamp.Time) })
	for _, t := range undecided {
		a.judge(t)
	}
	a.loop.Run(ctx, 1)
}

func (a *Admission) reconcile(ctx context.Context, key store.Key) error {
	t := a.view.Routes.Get(key)
	before, wasAdmitted := a.admitted[key]
	var verdict condition.State
	if t == nil {
		a.forget(key)
	} else {
		verdict = a.judge(t)
	}
	// Routes that this one stood in the way of go first, so that once its status
	// is final, theirs is too.
	if wasAdmitted && a.admitted[key] != before {
		for _, other := range a.refused.UnsortedList() {
			if other != key && a.reconcile(ctx, other) != nil {
				a.loop.Add(other)
			}
		}
	}
	if t == nil {
		return nil
	}
	return a.report(ctx, t, verdict)
}

// report writes a route's status. An admitted one is Ready once routers have it.
func (a *Admission) report(ctx context.Context, t *v1.HTTPTrigger, verdict condition.State) error {
	write := func(ready condition.State) (err error) {
		t, err = reconcile.Status(ctx, a.view, t, func(t *v1.HTTPTrigger) {
			condition.Set(&t.Status.Conditions, t, v1.ConditionAdmitted, verdict)
			condition.Set(&t.Status.Conditions, t, v1.ConditionReady, ready)
		})
		return err
	}
	if !verdict.IsTrue() {
		return write(verdict)
	}

	if !condition.Of(t, v1.ConditionAdmitted).IsTrue() {
		if err := write(condition.Progressing("telling routers")); err != nil {
			return err
		}
	}
	ready := reconcile.Targets(a.view, t)
	if ready != condition.Ready(t) {
		if err := a.sync(ctx, store.MarkOf(t)); err != nil {
			return err
		}
	}
	return write(ready)
}

// judge admits a route or says why not.
func (a *Admission) judge(t *v1.HTTPTrigger) condition.State {
	key := store.KeyOf(t)
	var previous *route
	if known, ok := a.admitted[key]; ok && known.trigger.UID == t.UID {
		if known.trigger.Generation == t.Generation {
			return condition.True
		}
		previous = known.route
	}
	a.forget(key)
	if usable := condition.Valid(t); !usable.IsTrue() {
		return usable
	}
	rt, err := compile(t)
	if err != nil {
		return condition.False(v1.ReasonInvalid, "%v", err)
	}
	if verdict := a.conflict(rt, previous); !verdict.IsTrue() {
		a.refused.Insert(key)
		return verdict
	}
	a.admit(rt, t)
	return condition.True
}

func (a *Admission) admit(rt *route, t *v1.HTTPTrigger) {
	a.admitted[rt.key] = admitted{rt, t}
	a.places.put(rt)
}

func (a *Admission) forget(key store.Key) {
	delete(a.admitted, key)
	a.places.remove(key)
	a.refused.Delete(key)
}

// conflict names the first admitted route, by key, that stands in rt's way.
// An edit that keeps a route's host and path may go on taking what it took.
func (a *Admission) conflict(rt, previous *route) condition.State {
	inPlace := previous != nil && previous.samePlace(rt)
	var rival *route
	a.places.around(rt, func(other *route) {
		takes := other.key.Namespace != rt.key.Namespace && rt.takesFrom(other) && (!inPlace || !previous.takesFrom(other))
		if (takes || rt.duplicates(other)) && (rival == nil || other.key.String() < rival.key.String()) {
			rival = other
		}
	})
	switch {
	case rival == nil:
		return condition.True
	case rival.key.Namespace == rt.key.Namespace:
		return condition.False(v1.ReasonRouteConflict, "not served: route %s already has this host, path and method", rival.key.Name)
	}
	return condition.False(v1.ReasonRouteConflict, "not served: it would take requests from the older route %s in namespace %s; choose another path or host",
		rival.key.Name, rival.key.Namespace)
}
