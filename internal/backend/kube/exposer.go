package kube

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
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

// resync is how soon an entrance that someone changed or deleted is put right.
const resync = time.Minute

// survey is the key under which the exposer looks at what entrances exist.
var survey = store.Key{}

// An Exposer keeps each route's Ingress or HTTPRoute, and its Exposed condition.
type Exposer struct {
	cluster  *Cluster
	view     *store.View
	exposure Exposure
	loop     *reconcile.Loop
	// made holds the entrances that may exist. It belongs to the loop's one worker.
	made map[placement]bool
	// claims are the hosts of the cluster's entrances, as listed at claimsAt or made since. They are the worker's too.
	claims   []claim
	claimsAt time.Time
}

type placement struct {
	route    store.Key
	resource Resource
}

// NewExposer returns a controller, which must be run.
func NewExposer(cluster *Cluster, view *store.View, exposure Exposure, log *slog.Logger) *Exposer {
	e := &Exposer{cluster: cluster, view: view, exposure: exposure, made: map[placement]bool{}}
	e.loop = reconcile.NewLoop(log, e.reconcile)
	e.loop.Add(survey)
	view.Routes.OnChange(store.Either(func(t *v1.HTTPTrigger) { e.loop.Add(store.KeyOf(t)) }))
	return e
}

// Run works until ctx ends.
func (e *Exposer) Run(ctx context.Context) { e.loop.Run(ctx, 1) }

func (e *Exposer) reconcile(ctx context.Context, key store.Key) error {
	if key == survey {
		e.loop.AddAfter(resync, survey)
		return errors.Join(e.survey(ctx, ingresses), e.survey(ctx, httpRoutes))
	}
	t := e.view.Routes.Get(key)
	var wanted entrance
	var state condition.State
	if t != nil && exposureOf(t) != nil {
		switch admitted, forbidden := condition.Of(t, v1.ConditionAdmitted), e.exposure.forbidden(exposureOf(t)); {
		case admitted.IsFalse():
		case !admitted.IsTrue():
			return nil // the last verdict stands until there is a new one
		case forbidden != "":
			state = condition.False(v1.ReasonUnsupported, "a route may not set the annotation %s; the operator lists those that it may in the chart's ingress.annotations", forbidden)
		default:
			var err error
			if state, err = e.checkHosts(ctx, t, exposedHosts(t)); err != nil {
				return err
			} else if state.IsTrue() {
				wanted = e.exposure.entranceFor(t, exposureOf(t), e.cluster.Namespace)
			}
			e.loop.AddAfter(resync, key)
		}
	}

	if wanted.manifest != nil {
		state = e.apply(ctx, key, wanted)
		for _, host := range exposedHosts(t) {
			e.claims = append(e.claims, claim{t.Namespace, host})
		}
	}
	for _, resource := range Entrances {
		if old := (placement{key, resource}); e.made[old] && resource != wanted.resource {
			if err := ignoreNotFound(e.cluster.Call(ctx, http.MethodDelete, resource.Path(e.cluster.Namespace, entranceName(key)), nil, nil)); err != nil {
				return err
			}
			delete(e.made, old)
		}
	}
	if t == nil {
		return nil
	}
	_, err := reconcile.Status(ctx, e.view, t, func(t *v1.HTTPTrigger) {
		if state == (condition.State{}) {
			meta.RemoveStatusCondition(&t.Status.Conditions, v1.ConditionExposed)
		} else {
			condition.Set(&t.Status.Conditions, t, v1.ConditionExposed, state)
		}
	})
	return err
}

func (e *Exposer) apply(ctx context.Context, route store.Key, wanted entrance) condition.State {
	e.made[placement{route, wanted.resource}] = true
	err := e.cluster.Apply(ctx, wanted.resource.Path(e.cluster.Namespace, entranceName(route)), wanted.manifest)
	switch {
	case err == nil:
		return condition.True
	case apierrors.IsNotFound(err):
		return condition.False(v1.ReasonUnsupported, "the cluster lacks the Gateway API's CRDs; install them, or use the provider ingress")
	}
	return condition.False(v1.ReasonExposeFailed, "%v", err)
}

// survey finds entrances whose routes changed or went while nobody was watching.
func (e *Exposer) survey(ctx context.Context, resource Resource) error {
	var list metav1.PartialObjectMetadataList
	if err := e.cluster.Get(ctx, resource.Path(e.cluster.Namespace), Made(e.cluster.Namespace), &list); err != nil {
		return ignoreNotFound(err)
	}
	for _, item := range list.Items {
		namespace, name, _ := strings.Cut(item.Annotations[routeAnnotation], "/")
		if found := (placement{store.Key{Namespace: namespace, Name: name}, resource}); name != "" && !e.made[found] {
			e.made[found] = true
			e.loop.Add(found.route)
		}
	}
	return nil
}
