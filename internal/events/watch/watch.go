// Package watch is the controller for watch triggers. It queues an event for each change to the objects of a kind.
//
// Each trigger has a stored bookmark of the objects that it has reported. After downtime of any length,
// the controller can compare a fresh list with the bookmark to find the objects that were added, modified or deleted.
// Objects that did not change are not reported again.
package watch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/delivery"
	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/reconcile"
	"github.com/stokefn/stoke/internal/resource/store"
)

// A Controller runs a follower for each watch trigger, and writes the triggers' status.
type Controller struct {
	view      *store.View
	deliverer *delivery.Deliverer
	source    Source
	readers   *delivery.Readers[*v1.KubernetesWatchTrigger]
	// sweeper deletes orphaned bookmarks. Each run covers every trigger, so its only key is the zero key.
	sweeper *reconcile.Loop
}

// New returns a controller, which does nothing until Run is called.
func New(view *store.View, deliverer *delivery.Deliverer, source Source) *Controller {
	c := &Controller{view: view, deliverer: deliverer, source: source}
	statusOf := func(trigger *v1.KubernetesWatchTrigger) *v1.ConsumerStatus { return &trigger.Status }
	c.readers = delivery.NewReaders(view, view.Watches, deliverer, c.readPlan, statusOf)
	deliverer.Register(kind.KubernetesWatchTrigger, c.deliveryPolicy)

	c.sweeper = reconcile.NewLoop(deliverer.Log, c.deleteOrphanedBookmarks)
	c.sweeper.Add(store.Key{})
	view.Watches.OnChange(func(_, trigger *v1.KubernetesWatchTrigger) {
		if trigger == nil {
			c.sweeper.AddAfter(time.Minute, store.Key{})
		}
	})
	return c
}

// Run follows the triggers' collections until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	var wg sync.WaitGroup
	wg.Go(func() { c.sweeper.Run(ctx, 1) })
	c.readers.Run(ctx)
	wg.Wait()
}

// deleteOrphanedBookmarks deletes the bookmarks of watch triggers that no longer exist.
func (c *Controller) deleteOrphanedBookmarks(ctx context.Context, _ store.Key) error {
	owners, err := c.deliverer.Queue.BookmarkOwners(ctx)
	errs := []error{err}
	for _, owner := range owners {
		if owner.Kind == kind.KubernetesWatchTrigger.Name && c.view.Watches.Get(owner.Key()) == nil {
			errs = append(errs, c.deliverer.Queue.SaveBookmark(ctx, owner, nil))
		}
	}
	return errors.Join(errs...)
}

// deliveryPolicy returns the policy for delivering a trigger's events, or nil if the trigger does not exist.
// Events are delivered one at a time, to keep their order.
func (c *Controller) deliveryPolicy(key store.Key) *delivery.Policy {
	trigger := c.view.Watches.Get(key)
	if trigger == nil {
		return nil
	}
	c.readers.RefreshLag(key)
	retryPolicy := delivery.TriggerRetry(trigger.Spec.MaxRetries)
	retryPolicy.WaitForLoad = true
	return &delivery.Policy{
		Target:      &trigger.Spec.FunctionReference,
		Retry:       retryPolicy,
		Parallelism: 1,
		OnError:     c.readers.ErrorRecorder(key),
	}
}

// readPlan returns the plan for reading a trigger's events: open the trigger's collection, and run a follower on it.
func (c *Controller) readPlan(trigger *v1.KubernetesWatchTrigger) delivery.Plan {
	return delivery.Plan{Read: func(ctx context.Context, reader *delivery.Reader) error {
		selector := labels.SelectorFromSet(trigger.Spec.LabelSelector)
		objects, err := c.source(ctx, trigger.Spec.Type, trigger.Namespace, selector.String())
		if err != nil {
			return err
		}
		f := &follower{Controller: c, trigger: trigger, reader: reader, objects: objects, selector: selector}
		return f.run(ctx)
	}}
}

// newEvent returns the event for a change to an object. If the object is a Secret, newEvent first removes the values from obj.
func newEvent(trigger *v1.KubernetesWatchTrigger, change watch.EventType, obj Object) (*event.Event, error) {
	if obj.GetAPIVersion() == "v1" && obj.GetKind() == "Secret" {
		delete(obj.Object, "data")
		// kubectl apply stores a copy of the whole Secret, with its values, in this annotation.
		unstructured.RemoveNestedField(obj.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	}
	body, err := json.MarshalIndent(obj.Object, "", "    ")
	if err != nil {
		return nil, err
	}
	verb := strings.ToLower(string(change))
	e := &event.Event{
		ID:       fmt.Sprintf("%s@%s-%s-%s", trigger.Name, obj.GetUID(), obj.GetResourceVersion(), verb),
		Owner:    event.OwnerOf(trigger),
		Function: trigger.Spec.FunctionReference.Name,
		Accepted: time.Now(),
		Request:  event.Post("application/json", body),
	}
	e.Header.Set("X-Kubernetes-Event-Type", string(change))
	e.Header.Set("X-Kubernetes-Object-Type", obj.GetKind())
	e.SetCloudEventHeaders("io.fission.watch."+verb, obj.GetName(), e.Accepted)
	return e, nil
}
