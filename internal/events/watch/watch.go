// Package watch runs watch triggers: it queues an event for each change to the objects of a kind.
//
// A trigger remembers the objects that it has told of. So after any absence, however long,
// it can tell from a list what was added, changed and deleted, and repeats nothing else.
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
	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/events/queue"
	"github.com/stokefn/stoke/internal/events/trigger"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/reconcile"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/sleep"
)

// A Controller follows what watch triggers name.
type Controller struct {
	view    *store.View
	courier *trigger.Courier
	source  Source
	readers *trigger.Readers[*v1.KubernetesWatchTrigger]
	sweeper *reconcile.Loop
}

// New returns a controller, which must be run.
func New(view *store.View, courier *trigger.Courier, source Source) *Controller {
	c := &Controller{view: view, courier: courier, source: source}
	c.readers = trigger.NewReaders(view, view.Watches, courier, c.plan, func(t *v1.KubernetesWatchTrigger) *v1.ConsumerStatus { return &t.Status })
	courier.Register(kind.WatchTrigger, c.policy)
	c.sweeper = reconcile.NewLoop(courier.Log, c.sweep)
	c.sweeper.Add(store.Key{})
	view.Watches.OnChange(func(_, t *v1.KubernetesWatchTrigger) {
		if t == nil {
			c.sweeper.AddAfter(time.Minute, store.Key{})
		}
	})
	return c
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	var wg sync.WaitGroup
	wg.Go(func() { c.sweeper.Run(ctx, 1) })
	c.readers.Run(ctx)
	wg.Wait()
}

// sweep deletes what deleted triggers remembered.
func (c *Controller) sweep(ctx context.Context, _ store.Key) error {
	owners, err := c.courier.Queue.Noted(ctx)
	for _, owner := range owners {
		if owner.Kind == kind.WatchTrigger.Name && c.view.Watches.Get(owner.Key()) == nil {
			err = errors.Join(err, c.courier.Queue.SaveNote(ctx, owner, nil))
		}
	}
	return err
}

func (c *Controller) policy(key store.Key) *trigger.Policy {
	t := c.view.Watches.Get(key)
	if t == nil {
		return nil
	}
	c.readers.Touch(key)
	retry := trigger.Retries(t.Spec.MaxRetries)
	retry.Patient = true
	return &trigger.Policy{Target: &t.Spec.FunctionReference, Retry: retry, Parallelism: 1, Trouble: c.readers.Trouble(key)}
}

func (c *Controller) plan(t *v1.KubernetesWatchTrigger) trigger.Plan {
	return trigger.Plan{Read: func(ctx context.Context, r *trigger.Reader) error {
		selector := labels.SelectorFromSet(t.Spec.LabelSelector)
		objects, err := c.source(ctx, t.Spec.Type, t.Namespace, selector.String())
		if err != nil {
			return err
		}
		f := &follower{Controller: c, trigger: t, reader: r, objects: objects, selector: selector}
		return f.run(ctx)
	}}
}

// tell queues an event. While the queue is full it waits, and the source holds the rest.
func (f *follower) tell(ctx context.Context, change watch.EventType, obj Object) error {
	if obj.GetAPIVersion() == "v1" && obj.GetKind() == "Secret" {
		delete(obj.Object, "data")
		unstructured.RemoveNestedField(obj.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation) // kubectl's copy of it
	}
	body, err := json.MarshalIndent(obj.Object, "", "    ")
	if err != nil {
		return err
	}
	t, verb := f.trigger, strings.ToLower(string(change))
	e := &event.Event{
		ID: fmt.Sprintf("%s@%s-%s-%s", t.Name, obj.GetUID(), obj.GetResourceVersion(), verb), Owner: event.OwnerOf(t),
		Function: t.Spec.FunctionReference.Name, Accepted: time.Now(), Request: event.Post("application/json", body),
	}
	e.Header.Set("X-Kubernetes-Event-Type", string(change))
	e.Header.Set("X-Kubernetes-Object-Type", obj.GetKind())
	e.Describe("io.fission.watch."+verb, obj.GetName(), e.Accepted)
	for {
		err := f.courier.Enqueue(f.courier.Finishing(), queue.Fresh, e)
		if !errors.Is(err, queue.ErrFull) || ctx.Err() != nil {
			return err
		}
		f.reader.Trouble(err.Error())
		sleep.For(ctx, time.Second)
	}
}
