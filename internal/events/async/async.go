// Package async implements asynchronous calls, whose clients do not wait for the function's response.
// It stores each call in the queue, and sends the call's result to the destinations that the function names.
package async

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/sync/singleflight"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/delivery"
	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/events/queue"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// A Publisher publishes a JSON body to a topic, as the result of the event cause. id is the ID of the message.
type Publisher func(ctx context.Context, topic v1.TopicReference, cause *event.Event, id string, body []byte) error

// Calls accepts asynchronous calls, and supplies the policy by which they are delivered.
type Calls struct {
	view      *store.View
	deliverer *delivery.Deliverer
	publish   Publisher
	// defaults are the settings for a function that has no settings for asynchronous calls.
	defaults v1.InvocationConfig
	// dedupGroup merges concurrent calls that have the same dedup key, so that only one call is stored.
	dedupGroup singleflight.Group
}

// New returns a Calls, and registers it with the deliverer as the source of policies for events that functions own.
func New(view *store.View, deliverer *delivery.Deliverer, publish Publisher) *Calls {
	c := &Calls{view: view, deliverer: deliverer, publish: publish}
	c.defaults.Default()
	deliverer.Register(kind.Function, c.deliveryPolicy)
	return c
}

// Store writes an asynchronous call to the queue, and returns the call's invocation ID once the call is on disk.
// If a recent call to the function had the same dedupKey, Store writes nothing and returns the ID of that call.
// Any error is a *failure.Error.
func (c *Calls) Store(ctx context.Context, evt *event.Event, dedupKey string) (id string, err error) {
	fn := c.view.Functions.Get(evt.Owner.Key())
	if fn == nil {
		return "", failure.FunctionNotFound.New("function %s does not exist", evt.Function)
	}
	evt.Accepted = time.Now()
	evt.SetCloudEventHeaders("io.fission.invocation", "", evt.Accepted)

	// The write is never canceled, because a canceled write might still have stored the call.
	ctx = context.WithoutCancel(ctx)
	if dedupKey == "" {
		id = evt.ID
		err = c.deliverer.Enqueue(ctx, queue.WithinLimits, evt)
	} else {
		id, err = c.enqueueOnce(ctx, evt, string(fn.UID)+" "+dedupKey)
	}
	if errors.Is(err, queue.ErrFull) {
		return "", failure.QueueFull.New("%v", err)
	}
	if err != nil {
		return "", notStoredError(err)
	}
	return id, nil
}

func notStoredError(cause error) error {
	return failure.QueueUnavailable.New("the call could not be stored").WithDetail(cause.Error())
}

// enqueueOnce queues a call unless its dedup key has been used recently. It returns the ID of the call that has the key.
// It saves the key after it stores the call. A crash between the two writes can therefore repeat a call, but cannot lose a call.
func (c *Calls) enqueueOnce(ctx context.Context, evt *event.Event, key string) (string, error) {
	enqueueIfNew := func() (any, error) {
		earlierID, err := c.deliverer.Queue.LookUpKey(ctx, key)
		if earlierID != "" || err != nil {
			return earlierID, err
		}
		if err := c.deliverer.Enqueue(ctx, queue.WithinLimits, evt); err != nil {
			return "", err
		}
		return evt.ID, c.deliverer.Queue.SaveKey(ctx, key, evt.ID)
	}
	id, err, _ := c.dedupGroup.Do(key, enqueueIfNew)
	return id.(string), err
}

// deliveryPolicy returns the policy for delivering a function's asynchronous calls, or nil if the function does not exist.
func (c *Calls) deliveryPolicy(key store.Key) *delivery.Policy {
	fn := c.view.Functions.Get(key)
	if fn == nil {
		return nil
	}
	settings := cmp.Or(fn.Spec.Invocation, &c.defaults)
	return &delivery.Policy{
		Retry: delivery.Retry{
			MaxAttempts:        settings.Retry.MaxAttempts,
			Base:               settings.Retry.BackoffBase.Duration,
			Cap:                settings.Retry.BackoffCap.Duration,
			Jitter:             *settings.Retry.Jitter,
			ClientErrorIsFinal: true,
		},
		MaxAge:      settings.MaxAge.Duration,
		Parallelism: settings.Parallelism,
		Requeue:     true,
		OnOutcome: func(ctx context.Context, evt *event.Event, outcome delivery.Outcome) (evictable bool, _ error) {
			destination := settings.OnFailure
			if outcome.Succeeded() {
				destination = settings.OnSuccess
			}
			return false, c.sendResult(ctx, destination, evt, outcome)
		},
	}
}
