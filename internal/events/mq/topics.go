package mq

import (
	"context"
	"fmt"
	"net/http"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/broker"
	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/events/queue"
	"github.com/stokefn/stoke/internal/events/trigger"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/store"
)

// Publish returns once a message is stored: by one of the server's brokers, or for each trigger of a built-in topic.
func (c *Controller) Publish(ctx context.Context, namespace string, to v1.TopicReference, contentType string, body []byte) (v1.Publication, error) {
	return c.publish(context.WithoutCancel(ctx), namespace, to, event.NewID(), contentType, body, nil) // for all of its triggers, even if the caller goes
}

// PublishResult is an async.Publisher.
func (c *Controller) PublishResult(ctx context.Context, to v1.TopicReference, cause *event.Event, id string, body []byte) error {
	if problems := to.Validate(); len(problems) > 0 {
		return fmt.Errorf("%w: %w", trigger.ErrRefused, problems.ToAggregate())
	}
	_, err := c.publish(ctx, cause.Owner.Namespace, to, id, "application/json", body, cause)
	return err
}

func (c *Controller) publish(ctx context.Context, namespace string, to v1.TopicReference, id, contentType string, body []byte, cause *event.Event) (p v1.Publication, err error) {
	m := broker.Message{ID: id, Header: http.Header{}, Body: body}
	if contentType != "" {
		m.Header.Set("Content-Type", contentType)
	}
	if p.ID = m.ID; to.MessageQueueType != v1.QueueBuiltIn {
		return p, publishError(to.Topic, c.publishShared(ctx, to, m))
	}
	p.Triggers, err = c.fanOut(ctx, namespace, to.Topic, m, cause)
	return p, err
}

// fanOut queues a message for each trigger of a built-in topic, and counts them. cause is the event that led to it, if one did.
func (c *Controller) fanOut(ctx context.Context, namespace, topic string, m broker.Message, cause *event.Event) (int, error) {
	right, depth := queue.Fresh, 0
	if cause != nil {
		if err := trigger.CheckChain(cause); err != nil {
			return 0, err
		}
		right, depth = queue.Derived, cause.Depth+1
	}
	m.Topic, m.Time = topic, time.Now()
	var events []*event.Event
	for t := range c.view.Consumers.All() {
		if t.Namespace == namespace && t.Spec.MessageQueueType == v1.QueueBuiltIn && t.Spec.Topic == topic && condition.Valid(t).IsTrue() {
			events = append(events, eventOf(t, m))
			events[len(events)-1].Depth = depth
			c.readers.Touch(store.KeyOf(t))
		}
	}
	if err := c.courier.Enqueue(ctx, right, events...); err != nil {
		return 0, err
	}
	// The tail is only to look at. Failing for its sake would have the message published twice.
	_ = c.courier.Queue.AddToTail(ctx, namespace, topic, v1.TopicMessage{
		ID: m.ID, Time: m.Time, ContentType: m.Header.Get("Content-Type"), Body: event.Cut(m.Body), Size: len(m.Body),
	})
	return len(events), nil
}
