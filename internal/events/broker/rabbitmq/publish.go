package rabbitmq

import (
	"context"
	"fmt"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stokefn/stoke/internal/events/broker"
)

// A publisher is an AMQP channel in confirm mode. It publishes one message at a time,
// so if the broker returns a message as unroutable, it must be the message that was just published.
type publisher struct {
	*amqp.Channel
	returns chan amqp.Return
	closed  chan *amqp.Error
}

// takePublisher returns an idle publisher from the pool, or opens a new publisher if the pool is empty.
func (c *conn) takePublisher() (*publisher, error) {
	select {
	case idle := <-c.idlePublishers:
		return idle, nil
	default:
	}
	watchdog := c.startWatchdog()
	defer watchdog.Stop()
	channel, err := c.openChannel()
	if err != nil {
		return nil, err
	}
	pub := &publisher{
		Channel: channel,
		returns: channel.NotifyReturn(make(chan amqp.Return, 1)),
		closed:  channel.NotifyClose(make(chan *amqp.Error, 1)),
	}
	return pub, channel.Confirm(false)
}

func (c *conn) Publish(ctx context.Context, queue string, message broker.Message) error {
	publishing, headerSize := toPublishing(message)
	// Headers must fit in one frame. If they do not, the broker closes the whole connection.
	if frameSize := c.Config.FrameSize; frameSize > 0 && headerSize > frameSize {
		return fmt.Errorf("%w: its headers are over the %d bytes of a frame", broker.ErrRefused, frameSize)
	}
	pub, err := c.takePublisher()
	if err != nil {
		return err
	}
	err = c.publishAndConfirm(ctx, pub, queue, publishing)
	if err == nil {
		select {
		case c.idlePublishers <- pub:
			return nil
		default: // The pool is full, so close this publisher.
		}
	}
	// Close the channel in the background, because Close waits while the broker is blocking publishers.
	go pub.Close()
	select {
	case reason := <-pub.closed:
		if reason != nil && (reason.Code == amqp.PreconditionFailed || reason.Code == amqp.AccessRefused) {
			return fmt.Errorf("%w: %w", broker.ErrRefused, reason)
		}
	default:
	}
	return err
}

// toPublishing converts a message to AMQP's form. headerSize is an upper bound on the encoded size of its headers and properties.
func toPublishing(message broker.Message) (publishing amqp.Publishing, headerSize int) {
	const (
		maxShortString    = 255 // AMQP's limit on the length of a header's name, and of the content type.
		overheadPerHeader = 6
		maxPropertiesSize = 1024
	)
	publishing = amqp.Publishing{
		DeliveryMode:  amqp.Persistent,
		MessageId:     message.ID,
		Timestamp:     time.Now(),
		CorrelationId: string(message.Key),
		Headers:       amqp.Table{},
		Body:          message.Body,
	}
	headerSize = maxPropertiesSize
	for name, values := range message.Header {
		value := strings.Join(values, ", ")
		// The CC and BCC headers are dropped, because RabbitMQ would also send the message to the queues that they name.
		isRoutingHeader := strings.EqualFold(name, "cc") || strings.EqualFold(name, "bcc")
		switch {
		case name == "Content-Type" && len(value) <= maxShortString:
			publishing.ContentType = value
		case len(name) <= maxShortString && !isRoutingHeader:
			publishing.Headers[name] = value
			headerSize += len(name) + len(value) + overheadPerHeader
		}
	}
	return publishing, headerSize
}

// publishAndConfirm publishes a message to a queue, and waits for the broker to confirm that it has stored the message.
func (c *conn) publishAndConfirm(ctx context.Context, pub *publisher, queue string, publishing amqp.Publishing) error {
	// The write needs a watchdog, because ctx does not interrupt a write that the broker has stopped reading.
	watchdog := c.startWatchdog()
	confirmation, err := pub.PublishWithDeferredConfirmWithContext(ctx, "", queue, true, false, publishing)
	watchdog.Stop()
	if err != nil {
		return err
	}
	isStored, err := confirmation.WaitContext(ctx)
	switch {
	case err != nil:
		return err
	case !isStored:
		return fmt.Errorf("queue %s did not store the message", queue)
	case len(pub.returns) > 0: // The broker returns an unroutable message before it sends the confirmation.
		return fmt.Errorf("%w: queue %s does not exist", broker.ErrRefused, queue)
	}
	return nil
}
