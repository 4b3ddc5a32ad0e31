// Package async takes calls whose clients do not wait, and passes their results on.
package async

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/sync/singleflight"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/events/queue"
	"github.com/stokefn/stoke/internal/events/trigger"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// A Publisher sends a JSON body to a topic, as the result of an event.
type Publisher func(ctx context.Context, to v1.TopicReference, cause *event.Event, id string, body []byte) error

// Calls accepts asynchronous calls.
type Calls struct {
	view     *store.View
	courier  *trigger.Courier
	publish  Publisher
	defaults v1.InvocationConfig
	keyed    singleflight.Group
}

// New returns the owner of functions' events.
func New(view *store.View, courier *trigger.Courier, publish Publisher) *Calls {
	c := &Calls{view: view, courier: courier, publish: publish}
	c.defaults.Default()
	courier.Register(kind.Function, c.policy)
	return c
}

// Store is a dispatcher's: it returns once a call is on disk, or with a *failure.Error.
func (c *Calls) Store(ctx context.Context, e *event.Event, dedupKey string) (string, error) {
	fn := c.view.Functions.Get(e.Owner.Key())
	if fn == nil {
		return "", failure.FunctionNotFound.New("function %s does not exist", e.Function)
	}
	e.Accepted = time.Now()
	e.Describe("io.fission.invocation", "", e.Accepted)

	ctx = context.WithoutCancel(ctx) // a write that is broken off may have happened all the same
	id, err := e.ID, error(nil)
	if dedupKey == "" {
		err = c.courier.Enqueue(ctx, queue.Fresh, e)
	} else {
		id, err = c.storeOnce(ctx, e, string(fn.UID)+" "+dedupKey)
	}
	if errors.Is(err, queue.ErrFull) {
		return "", failure.QueueFull.New("%v", err)
	} else if err != nil {
		return "", failure.QueueUnavailable.New("the call could not be stored").Because(err.Error())
	}
	return id, nil
}

// storeOnce writes the key after the call: a crash between them may repeat a call, and never loses one.
func (c *Calls) storeOnce(ctx context.Context, e *event.Event, key string) (string, error) {
	id, err, _ := c.keyed.Do(key, func() (any, error) {
		if id, err := c.courier.Queue.Recall(ctx, key); id != "" || err != nil {
			return id, err
		}
		if err := c.courier.Enqueue(ctx, queue.Fresh, e); err != nil {
			return "", err
		}
		return e.ID, c.courier.Queue.Remember(ctx, key, e.ID)
	})
	return id.(string), err
}

func (c *Calls) policy(key store.Key) *trigger.Policy {
	fn := c.view.Functions.Get(key)
	if fn == nil {
		return nil
	}
	i := cmp.Or(fn.Spec.Invocation, &c.defaults)
	return &trigger.Policy{
		Retry:       trigger.Retry{Attempts: i.Retry.MaxAttempts, Base: i.Retry.BackoffBase.Duration, Cap: i.Retry.BackoffCap.Duration, Jitter: *i.Retry.Jitter, Rejects: true},
		MaxAge:      i.MaxAge.Duration,
		Parallelism: i.Parallelism,
		Requeue:     true,
		Conclude: func(ctx context.Context, e *event.Event, o trigger.Outcome) (bool, error) {
			if o.Reason == "" {
				return false, c.pass(ctx, i.OnSuccess, e, o)
			}
			return false, c.pass(ctx, i.OnFailure, e, o)
		},
	}
}
