package mq

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/broker"
	"github.com/stokefn/stoke/internal/events/delivery"
	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/events/queue"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/store"
)

// Publish publishes a message to a topic, and returns once the message is stored.
// A message for an external topic is stored by the server's broker. A message for a built-in topic is queued for each of the topic's triggers.
func (c *Controller) Publish(ctx context.Context, namespace string, topic v1.TopicReference, contentType string, body []byte) (v1.Publication, error) {
	// If the caller disconnects, publishing must still finish. Otherwise only some of the topic's triggers might get the message.
	ctx = context.WithoutCancel(ctx)
	return c.publish(ctx, namespace, topic, newMessage(event.NewID(), contentType, body), nil)
}

// PublishResult publishes the JSON result of the asynchronous call cause to a topic. It has the signature of async.Publisher.
func (c *Controller) PublishResult(ctx context.Context, topic v1.TopicReference, cause *event.Event, id string, body []byte) error {
	if problems := topic.Validate(); len(problems) > 0 {
		return fmt.Errorf("%w: %w", delivery.ErrRefused, problems.ToAggregate())
	}
	_, err := c.publish(ctx, cause.Owner.Namespace, topic, newMessage(id, "application/json", body), cause)
	return err
}

func newMessage(id, contentType string, body []byte) broker.Message {
	message := broker.Message{ID: id, Header: http.Header{}, Body: body}
	if contentType != "" {
		message.Header.Set("Content-Type", contentType)
	}
	return message
}

// publish publishes a message to an external or a built-in topic. cause is the event whose result the message carries, or nil.
func (c *Controller) publish(
	ctx context.Context, namespace string, topic v1.TopicReference, message broker.Message, cause *event.Event,
) (v1.Publication, error) {
	if topic.MessageQueueType != v1.QueueBuiltIn {
		err := c.publishShared(ctx, topic, message)
		return v1.Publication{ID: message.ID}, wrapPublishError(topic.Topic, err)
	}
	subscribers, err := c.publishBuiltIn(ctx, namespace, topic.Topic, message, cause)
	return v1.Publication{ID: message.ID, Triggers: subscribers}, err
}

// wrapPublishError adds the topic's name to an error from publishing to a broker. It returns nil if err is nil.
// If a retry cannot succeed, the result wraps [delivery.ErrRefused].
func wrapPublishError(topic string, err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, broker.ErrRefused) || errors.Is(err, errNoBroker) {
		return fmt.Errorf("%w by %s: %w", delivery.ErrRefused, topic, err)
	}
	return fmt.Errorf("publish to %s: %w", topic, err)
}

// publishBuiltIn queues a copy of a message for each trigger that reads a built-in topic, and returns the number of those triggers.
// cause is the event whose result the message carries, or nil.
func (c *Controller) publishBuiltIn(ctx context.Context, namespace, topic string, message broker.Message, cause *event.Event) (int, error) {
	limitMode := queue.WithinLimits
	depth := 0
	if cause != nil {
		if err := delivery.CheckChainDepth(cause); err != nil {
			return 0, err
		}
		limitMode = queue.UpToTwiceLimits
		depth = cause.Depth + 1
	}
	message.Topic = topic
	message.Time = time.Now()

	var events []*event.Event
	for trigger := range c.view.MessageQueueTriggers.All() {
		if !readsBuiltInTopic(trigger, namespace, topic) {
			continue
		}
		evt := newEvent(trigger, message)
		evt.Depth = depth
		events = append(events, evt)
		c.readers.RefreshLag(store.KeyOf(trigger))
	}
	if err := c.deliverer.Enqueue(ctx, limitMode, events...); err != nil {
		return 0, err
	}

	// The list of a topic's latest messages is only for inspection, so an error here is ignored.
	// If the error were returned, the caller would publish the message a second time.
	_ = c.deliverer.Queue.AddRecentMessage(ctx, namespace, topic, v1.TopicMessage{
		ID:          message.ID,
		Time:        message.Time,
		ContentType: message.Header.Get("Content-Type"),
		Body:        event.TruncateBody(message.Body),
		Size:        len(message.Body),
	})
	return len(events), nil
}

// readsBuiltInTopic reports whether a trigger is valid and reads the given built-in topic.
func readsBuiltInTopic(trigger *v1.MessageQueueTrigger, namespace, topic string) bool {
	isBuiltIn := trigger.Spec.MessageQueueType == v1.QueueBuiltIn
	isSameTopic := trigger.Namespace == namespace && trigger.Spec.Topic == topic
	return isBuiltIn && isSameTopic && condition.Valid(trigger).IsTrue()
}
