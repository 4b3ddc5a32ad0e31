// Package async implements asynchronous calls, whose clients do not wait for the function's response.
// It stores each call in the queue, and sends the call's result to the destinations that the function names.
package async

import (
	"cmp"
	"context"
	"errors"
	"syscall"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/delivery"
	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/events/queue"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/serving/proxy"
)

// A Publisher sends a JSON body to a topic, as the result of the event cause. id is the ID of the message.
// Its results are those of a [delivery.Forwarder].
type Publisher func(ctx context.Context, topic v1.TopicReference, cause *event.Event, id string, body []byte) ([]queue.Batch, error)

// Calls accepts asynchronous calls, and supplies the policy by which they are delivered.
type Calls struct {
	// StartRun takes the calls that go to a workflow. It must be set before the first such call.
	StartRun func(context.Context, *proxy.AsyncCall) (string, error)

	view      *store.View
	deliverer *delivery.Deliverer
	publish   Publisher
	// defaults are the settings for a function that has no settings for asynchronous calls.
	defaults v1.InvocationConfig
}

// New returns a Calls, and registers it with the deliverer as the source of policies for events that functions own.
func New(view *store.View, deliverer *delivery.Deliverer, publish Publisher) *Calls {
	c := &Calls{view: view, deliverer: deliverer, publish: publish}
	c.defaults.Default()
	deliverer.Register(kind.Function, c.deliveryPolicy)
	deliverer.OnTriggerFailure(c.forwardOutcome)
	return c
}

// Store writes an asynchronous call to the queue, and returns the call's invocation ID once the call is on disk.
// If a recent call to the function had the same caller and dedupKey, Store writes nothing and returns the ID of that call.
// Any error is a *failure.Error.
func (c *Calls) Store(ctx context.Context, evt *event.Event, caller, dedupKey string) (id string, err error) {
	fn := c.view.Functions.Get(evt.Owner.Key())
	if fn == nil {
		return "", failure.FunctionNotFound.New("function %s does not exist", evt.Function)
	}
	now := time.Now()
	evt.Accepted = now
	if evt.NotBefore.After(now) {
		evt.Accepted = evt.NotBefore
	}
	evt.SetCloudEventHeaders("io.fission.invocation", "", evt.Accepted)

	if dedupKey == "" {
		id = evt.ID
		err = c.deliverer.Queue.Put(ctx, queue.One(evt))
	} else {
		key := queue.DedupKey{FunctionUID: fn.UID, Caller: caller, Key: dedupKey, Expires: now.Add(dedupWindow(fn))}
		id, err = c.deliverer.Queue.PutOnce(ctx, evt, key)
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
	if errors.Is(cause, syscall.ENOSPC) {
		return failure.QueueUnavailable.New("the call could not be stored, because the disk is full").WithDetail(cause.Error())
	}
	return failure.QueueUnavailable.New("the call could not be stored").WithDetail(cause.Error())
}

func dedupWindow(fn *v1.Function) time.Duration {
	if settings := fn.Spec.Invocation; settings != nil && settings.DedupWindow != nil {
		return settings.DedupWindow.Duration
	}
	return v1.DefaultDedupWindow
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
			MaxRetryAfter:      settings.MaxAge.Duration,
			ClientErrorIsFinal: true,
		},
		MaxAge:      settings.MaxAge.Duration,
		Parallelism: settings.Parallelism,
		Requeue:     true,
		OnOutcome:   c.forwardOutcome,
	}
}
