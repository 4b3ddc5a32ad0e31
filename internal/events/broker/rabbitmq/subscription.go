package rabbitmq

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stokefn/stoke/internal/events/broker"
)

const consumerTag = "stoke"

type subscription struct {
	conn *conn
	broker.Subscriber
	// inFlight is the number of messages that are being handled. The broker's count of a queue's messages leaves them out.
	inFlight atomic.Int64
}

func (c *conn) Subscribe(ctx context.Context, subscriber broker.Subscriber) (broker.Subscription, error) {
	return &subscription{conn: c, Subscriber: subscriber}, c.Check(ctx, subscriber.Topic)
}

func (s *subscription) Lag(context.Context) (int64, error) {
	undelivered, err := s.conn.countUndelivered(s.Topic)
	return int64(undelivered) + s.inFlight.Load(), err
}

// startConsuming opens a channel and consumes the queue on it. The broker sends at most Parallelism unacknowledged messages at a time.
func (s *subscription) startConsuming() (*amqp.Channel, <-chan amqp.Delivery, error) {
	watchdog := s.conn.startWatchdog()
	defer watchdog.Stop()
	channel, err := s.conn.openChannel()
	if err != nil {
		return nil, nil, err
	}
	if err := channel.Qos(s.Parallelism, 0, false); err != nil {
		return nil, nil, err
	}
	deliveries, err := channel.Consume(s.Topic, consumerTag, false, false, false, false, nil)
	return channel, deliveries, err
}

// closeChannel closes a consumer's channel, which makes the broker requeue every message that was not acknowledged.
func (s *subscription) closeChannel(channel *amqp.Channel) {
	watchdog := s.conn.startWatchdog()
	defer watchdog.Stop()
	if s.conn.blocked.Load() != nil {
		// A broker that has blocked the connection would not answer a request to close the channel.
		s.conn.Close()
	}
	_ = channel.Close()
}

func (s *subscription) Run(ctx context.Context, handle broker.Handler) error {
	channel, deliveries, err := s.startConsuming()
	if err != nil {
		return err
	}
	defer s.closeChannel(channel)
	closed := channel.NotifyClose(make(chan *amqp.Error, 1))
	var handlers sync.WaitGroup
	defer handlers.Wait()
	handlerCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	for {
		select {
		case <-ctx.Done():
			// Messages that the broker sends before it sees this request are requeued when the channel closes.
			_ = channel.Cancel(consumerTag, true)
			return nil
		case delivery, isOpen := <-deliveries:
			if !isOpen {
				return closeReason(closed)
			}
			s.inFlight.Add(1)
			handlers.Go(func() {
				defer s.inFlight.Add(-1)
				if err := handle(handlerCtx, toMessage(s.Topic, &delivery)); err == nil {
					_ = delivery.Ack(false) // If the acknowledgement is lost, the broker redelivers the message.
				}
			})
		}
	}
}

// closeReason returns an error that explains why the broker stopped sending deliveries.
func closeReason(closed <-chan *amqp.Error) error {
	select {
	case reason := <-closed:
		if reason != nil {
			return reason
		}
	default:
	}
	return errors.New("the broker ended the subscription, as it does when the queue is deleted")
}

func toMessage(queue string, delivery *amqp.Delivery) broker.Message {
	message := broker.Message{
		ID:     delivery.MessageId,
		Topic:  queue,
		Time:   delivery.Timestamp,
		Key:    []byte(delivery.CorrelationId),
		Header: http.Header{},
		Body:   delivery.Body,
	}
	for name, value := range delivery.Headers {
		switch value := value.(type) {
		case amqp.Table, []any, nil:
			// Tables, arrays and null values are dropped, because an HTTP header cannot represent them.
		case []byte:
			message.Header[name] = []string{string(value)}
		default:
			message.Header[name] = []string{fmt.Sprint(value)}
		}
	}
	if delivery.ContentType != "" {
		message.Header.Set("Content-Type", delivery.ContentType)
	}
	if delivery.ContentEncoding != "" {
		message.Header.Set("Content-Encoding", delivery.ContentEncoding)
	}
	return message
}
