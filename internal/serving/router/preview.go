package router

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/admission"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/store"
)

// A Forecast is what the admission controller would decide about one route of a release.
type Forecast struct {
	Admitted condition.State
	// Replaces is the value that the route needs for [kind.ReplacesAnnotation].
	Replaces string
}

// Preview returns a forecast for each of some routes, if they were written in order and some other routes were deleted.
// It changes nothing.
func Preview(view *store.View, key admission.RouteKey, written []*v1.HTTPTrigger, deleted []store.Key) []Forecast {
	d := newDecisions(key)
	d.loadAdmitted(view)
	// leaving holds the routes that have yet to be written or deleted, and so may give up their host and path.
	leaving := sets.New(deleted...)
	for _, trigger := range written {
		leaving.Insert(store.KeyOf(trigger))
	}
	var forecasts []Forecast
	for _, trigger := range written {
		leaving.Delete(store.KeyOf(trigger))
		forecasts = append(forecasts, d.forecast(asIfWritten(view, trigger), leaving))
	}
	return forecasts
}

// asIfWritten returns a copy of a route with the UID and the creation time that it would have in the store.
func asIfWritten(view *store.View, trigger *v1.HTTPTrigger) *v1.HTTPTrigger {
	trigger = trigger.DeepCopy()
	trigger.CreationTimestamp = metav1.Now()
	if stored := view.Routes.Get(store.KeyOf(trigger)); stored != nil {
		trigger.UID = stored.UID
		trigger.CreationTimestamp = stored.CreationTimestamp
	}
	return trigger
}

func (d *decisions) forecast(trigger *v1.HTTPTrigger, leaving sets.Set[store.Key]) Forecast {
	rt, err := compileRoute(trigger)
	if err != nil {
		return Forecast{Admitted: condition.False(v1.ReasonInvalid, "%v", err)}
	}
	previous := d.admittedForm(trigger)
	d.remove(rt.key)
	var replaced []string
	for _, other := range d.findConflicts(trigger, rt, previous) {
		if !leaving.Has(other.key) {
			return Forecast{Admitted: conflictCondition(rt, other)}
		}
		if other.key.Namespace == rt.key.Namespace {
			replaced = append(replaced, other.key.Name)
		}
	}
	d.admit(rt, trigger)
	return Forecast{Admitted: condition.True, Replaces: strings.Join(replaced, ",")}
}

// An AgeKeeper tells when a series of new routes needs a pause, so that each route counts as younger than the routes before it.
//
// Creation times are in whole seconds. Of two routes from the same second, the route whose name sorts first counts as older.
// The zero value is ready to use.
type AgeKeeper struct {
	thisSecond []*route
	hostUses   map[hostUse]bool
}

type hostUse struct{ host, namespace string }

// NeedsLaterSecond is called with each route before it is created. It reports whether the route would wrongly count as older than
// an earlier route, in a way that makes a difference. The caller must then wait for a second.
func (k *AgeKeeper) NeedsLaterSecond(trigger *v1.HTTPTrigger) bool {
	next, err := compileRoute(trigger)
	if err != nil {
		return false
	}
	// On Kubernetes, the namespace with the oldest route for a host gets that host's Ingress.
	use := hostUse{next.spec.Host, next.key.Namespace}
	claimsHost := use.host != "" && !k.hostUses[use]
	if k.hostUses == nil {
		k.hostUses = map[hostUse]bool{}
	}
	k.hostUses[use] = true

	needsPause := slices.ContainsFunc(k.thisSecond, func(earlier *route) bool {
		competes := earlier.spec.Host == next.spec.Host && (claimsHost || next.pattern.TiesWith(earlier.pattern))
		return competes && next.compareNames(earlier) < 0
	})
	if needsPause {
		k.thisSecond = nil
	}
	k.thisSecond = append(k.thisSecond, next)
	return needsPause
}
