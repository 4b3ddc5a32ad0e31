// Package mq runs message queue triggers, and publishes to topics.
package mq

import (
	"context"
	"fmt"
	"sync"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/broker"
	"github.com/stokefn/stoke/internal/events/trigger"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/sleep"
)

// lagInterval is how often a broker is asked how far behind a trigger is.
const lagInterval = 2 * time.Second

// A Controller delivers topics' messages.
type Controller struct {
	view     *store.View
	courier  *trigger.Courier
	defaults broker.Defaults
	readers  *trigger.Readers[*v1.MessageQueueTrigger]

	conns sync.Map // a trigger's UID to its broker.Conn, while it has one

	mu     sync.Mutex
	shared map[string]broker.Conn // to the server's brokers, by type
}

// New returns a controller, which must be run and then closed.
func New(view *store.View, courier *trigger.Courier, defaults broker.Defaults) *Controller {
	c := &Controller{view: view, courier: courier, defaults: defaults, shared: map[string]broker.Conn{}}
	c.readers = trigger.NewReaders(view, view.Consumers, courier, c.plan, func(t *v1.MessageQueueTrigger) *v1.ConsumerStatus { return &t.Status })
	courier.Register(kind.QueueTrigger, c.policy)
	return c
}

// Run works until ctx ends, and then waits for the calls in flight.
func (c *Controller) Run(ctx context.Context) { c.readers.Run(ctx) }

func (c *Controller) plan(t *v1.MessageQueueTrigger) trigger.Plan {
	if t.Spec.MessageQueueType == v1.QueueBuiltIn {
		return trigger.Plan{Unfit: condition.True} // its messages are queued as they are published
	} else if dialers[t.Spec.MessageQueueType] == nil {
		return trigger.Plan{Unfit: condition.False(v1.ReasonUnsupported, "Stoke reads %s, and not %q", readable(), t.Spec.MessageQueueType)}
	}
	own, limited := broker.SettingsOf(t.Spec.Metadata), kind.IsLimited(t)
	if t.Spec.Secret != "" {
		secret := c.view.Secrets.Get(store.Beside(t, t.Spec.Secret))
		if secret == nil {
			return trigger.Plan{Unfit: condition.False(v1.ReasonValueNotFound, "secret %s does not exist", t.Spec.Secret)}
		}
		limited = limited || kind.IsLimited(secret)
		for key, value := range secret.Data {
			own.Set(key, string(value))
		}
	}
	return trigger.Plan{Read: func(ctx context.Context, r *trigger.Reader) error {
		if err := c.read(ctx, t, own, limited, r); err != nil {
			return fmt.Errorf("%s: %w", t.Spec.MessageQueueType, err)
		}
		return nil
	}}
}

// read delivers a broker's messages for as long as one connection lasts.
func (c *Controller) read(ctx context.Context, t *v1.MessageQueueTrigger, own broker.Settings, limited bool, r *trigger.Reader) error {
	opening, cancel := context.WithTimeout(ctx, broker.Patience)
	defer cancel()
	conn, err := c.dial(opening, t.Spec.MessageQueueType, own, limited)
	if err != nil {
		return err
	}
	defer conn.Close()
	for _, topic := range []string{t.Spec.ResponseTopic, t.Spec.ErrorTopic} {
		if topic != "" {
			if err := conn.Check(opening, topic); err != nil {
				return err
			}
		}
	}
	subscription, err := conn.Subscribe(opening, broker.Subscriber{Topic: t.Spec.Topic, UID: string(t.UID), Name: t.Namespace + "." + t.Name, Parallelism: t.Spec.Parallelism})
	if err != nil {
		return err
	}
	c.conns.Store(t.UID, conn)
	defer c.conns.Delete(t.UID)
	r.Reading()

	var measuring sync.WaitGroup
	defer measuring.Wait()
	running, stop := context.WithCancel(ctx)
	defer stop()
	measuring.Go(func() { measure(running, subscription, r, t.Spec.MessageQueueType) })
	return subscription.Run(running, func(ctx context.Context, m broker.Message) error {
		_, err := c.courier.Deliver(ctx, eventOf(t, m), func() *trigger.Policy { return c.policyOf(t, &m) })
		return err
	})
}

// measure follows the lag, which also shows whether the broker is there.
func measure(ctx context.Context, s broker.Subscription, r *trigger.Reader, queueType string) {
	for ; ctx.Err() == nil; sleep.For(ctx, lagInterval) {
		asking, cancel := context.WithTimeout(ctx, broker.Patience/2)
		lag, err := s.Lag(asking)
		if cancel(); err == nil {
			r.SetLag(lag)
			r.Reading()
		} else if ctx.Err() == nil {
			r.Failed(fmt.Errorf("%s: %w", queueType, err))
		}
	}
}
