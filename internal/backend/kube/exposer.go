package kube

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/reconcile"
	"github.com/stokefn/stoke/internal/resource/store"
)

// resyncInterval is how often Ingresses, HTTPRoutes and network policies are applied again,
// to restore any that someone has changed or deleted.
const resyncInterval = time.Minute

// scanKey is a special key in the exposer's queue. Reconciling it lists the existing Ingresses and HTTPRoutes.
var scanKey = store.Key{}

// An Exposer is the controller that keeps each route's Ingress or HTTPRoute in step with the route.
// It reports the outcome in the route's Exposed condition.
type Exposer struct {
	cluster  *Cluster
	view     *store.View
	exposure IngressSettings
	loop     *reconcile.Loop

	// The fields below need no lock, because the loop has a single worker.

	// mayExist is the set of Ingresses and HTTPRoutes that the exposer has applied or found, and not yet deleted.
	mayExist map[ingressKey]bool
	// claims caches the hosts that the cluster's Ingresses and HTTPRoutes use.
	// It holds the hosts listed at claimsListedAt, and the hosts that the exposer has applied since.
	claims         []hostClaim
	claimsListedAt time.Time
}

// An ingressKey identifies the Ingress or the HTTPRoute of a route.
type ingressKey struct {
	route    store.Key
	resource Resource
}

// NewExposer returns an Exposer. The caller must start [Exposer.Run].
func NewExposer(cluster *Cluster, view *store.View, exposure IngressSettings, log *slog.Logger) *Exposer {
	e := &Exposer{cluster: cluster, view: view, exposure: exposure, mayExist: map[ingressKey]bool{}}
	e.loop = reconcile.NewLoop(log, e.reconcile)
	e.loop.Add(scanKey)
	view.Routes.OnChange(store.OnLatest(func(route *v1.HTTPTrigger) { e.loop.Add(store.KeyOf(route)) }))
	return e
}

// Run reconciles routes until ctx ends.
func (e *Exposer) Run(ctx context.Context) { e.loop.Run(ctx, 1) }

func (e *Exposer) reconcile(ctx context.Context, key store.Key) error {
	if key == scanKey {
		e.loop.AddAfter(resyncInterval, scanKey)
		ingressErr := e.scan(ctx, ingresses)
		httpRouteErr := e.scan(ctx, httpRoutes)
		return errors.Join(ingressErr, httpRouteErr)
	}

	route := e.view.Routes.Get(key)
	var result exposeResult
	if route != nil && routeConfigOf(route) != nil {
		admitted := condition.Of(route, v1.ConditionAdmitted)
		if !admitted.IsTrue() && !admitted.IsFalse() {
			return nil // Nothing changes until the router has admitted or rejected the route's latest spec.
		}
		if admitted.IsTrue() {
			var err error
			result, err = e.expose(ctx, route)
			if err != nil {
				return err
			}
		}
	}
	if err := e.deleteUnwanted(ctx, key, result.resource); err != nil {
		return err
	}
	if route == nil {
		return nil
	}
	return e.setExposedCondition(ctx, route, result.state)
}

// An exposeResult is the outcome of exposing a route. The zero value stands for a route that is not to be exposed.
type exposeResult struct {
	// state is the route's Exposed condition.
	state condition.State
	// resource is the kind of object that was applied for the route. It is zero if the route was refused.
	resource Resource
}

// expose applies the Ingress or HTTPRoute of an admitted route,
// unless the route sets a forbidden annotation or uses another namespace's host.
func (e *Exposer) expose(ctx context.Context, route *v1.HTTPTrigger) (exposeResult, error) {
	if forbidden := e.exposure.forbiddenAnnotation(routeConfigOf(route)); forbidden != "" {
		state := condition.False(v1.ReasonUnsupported,
			"a route may not set the annotation %s; the operator lists those that it may in the chart's ingress.annotations", forbidden)
		return exposeResult{state: state}, nil
	}
	key := store.KeyOf(route)
	hosts := exposedHosts(route)
	state, err := e.checkHosts(ctx, route, hosts)
	if err != nil {
		return exposeResult{}, err
	}
	e.loop.AddAfter(resyncInterval, key)
	if !state.IsTrue() {
		return exposeResult{state: state}, nil
	}

	desired := e.exposure.ingressObjectFor(route, e.cluster.Namespace)
	state = e.apply(ctx, key, desired)
	for _, host := range hosts {
		e.claims = append(e.claims, hostClaim{route.Namespace, host})
	}
	return exposeResult{state: state, resource: desired.resource}, nil
}

// apply writes a route's Ingress or HTTPRoute, and returns the outcome as the route's Exposed condition.
func (e *Exposer) apply(ctx context.Context, route store.Key, desired ingressObject) condition.State {
	key := ingressKey{route, desired.resource}
	e.mayExist[key] = true
	err := e.cluster.Apply(ctx, e.pathOf(key), desired.manifest)
	switch {
	case err == nil:
		return condition.True
	case apierrors.IsNotFound(err):
		return condition.False(v1.ReasonUnsupported, "the cluster lacks the Gateway API's CRDs; install them, or use the provider ingress")
	}
	return condition.False(v1.ReasonExposeFailed, "%v", err)
}

// deleteUnwanted deletes a route's Ingress and HTTPRoute, except for the object of the wanted resource.
func (e *Exposer) deleteUnwanted(ctx context.Context, route store.Key, wanted Resource) error {
	for _, resource := range IngressResources {
		key := ingressKey{route, resource}
		if !e.mayExist[key] || resource == wanted {
			continue
		}
		if err := e.cluster.DeleteIfExists(ctx, e.pathOf(key)); err != nil {
			return err
		}
		delete(e.mayExist, key)
	}
	return nil
}

func (e *Exposer) pathOf(key ingressKey) string {
	return key.resource.Path(e.cluster.Namespace, ingressName(key.route))
}

// setExposedCondition writes a route's Exposed condition. A zero state removes the condition.
func (e *Exposer) setExposedCondition(ctx context.Context, route *v1.HTTPTrigger, state condition.State) error {
	_, err := reconcile.UpdateStatus(ctx, e.view, route, func(route *v1.HTTPTrigger) {
		if state == (condition.State{}) {
			meta.RemoveStatusCondition(&route.Status.Conditions, v1.ConditionExposed)
		} else {
			condition.Set(&route.Status.Conditions, route, v1.ConditionExposed, state)
		}
	})
	return err
}

// scan lists the installation's Ingresses or HTTPRoutes, and queues the route of each object that the exposer
// does not know yet. This cleans up after routes that were changed or deleted while no leader was running.
func (e *Exposer) scan(ctx context.Context, resource Resource) error {
	var list metav1.PartialObjectMetadataList
	if err := e.cluster.Get(ctx, resource.Path(e.cluster.Namespace), OwnedSelector(e.cluster.Namespace), &list); err != nil {
		return ignoreNotFound(err)
	}
	for _, item := range list.Items {
		namespace, name, _ := strings.Cut(item.Annotations[routeAnnotation], "/")
		key := ingressKey{store.Key{Namespace: namespace, Name: name}, resource}
		if name != "" && !e.mayExist[key] {
			e.mayExist[key] = true
			e.loop.Add(key.route)
		}
	}
	return nil
}
