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

type subscription struct {
	conn *conn
	broker.Subscriber
	held atomic.Int64
}

func (c *conn) Subscribe(ctx context.Context, s broker.Subscriber) (broker.Subscription, error) {
	return &subscription{conn: c, Subscriber: s}, c.Check(ctx, s.Topic)
}

func (s *subscription) Lag(context.Context) (int64, error) {
	waiting, err := s.conn.waiting(s.Topic)
	return int64(waiting) + s.held.Load(), err
}

const consumerTag = "stoke"

func (s *subscription) consume() (*amqp.Channel, <-chan amqp.Delivery, error) {
	defer s.conn.bound()()
	channel, err := s.conn.channel()
	if err == nil {
		err = channel.Qos(s.Parallelism, 0, false)
	}
	if err != nil {
		return nil, nil, err
	}
	deliveries, err := channel.Consume(s.Topic, consumerTag, false, false, false, false, nil)
	return channel, deliveries, err
}

func (s *subscription) Run(ctx context.Context, handle broker.Handler) error {
	channel, deliveries, err := s.consume()
	if err != nil {
		return err
	}
	defer func() {
		defer s.conn.bound()()
		if s.conn.blocked.Load() != nil {
			s.conn.Close() // since closing the channel would get no answer
		}
		_ = channel.Close() // which gives back all that was not acknowledged
	}()
	closed := channel.NotifyClose(make(chan *amqp.Error, 1))
	var handlers sync.WaitGroup
	defer handlers.Wait()
	handling, cancel := context.WithCancel(ctx)
	defer cancel()
	for {
		select {
		case <-ctx.Done():
			_ = channel.Cancel(consumerTag, true) // what is sent meanwhile is given back
			return nil
		case d, open := <-deliveries:
			if !open {
				return whyEnded(closed)
			}
			s.held.Add(1)
			handlers.Go(func() {
				defer s.held.Add(-1)
				if handle(handling, messageOf(s.Topic, &d)) == nil {
					_ = d.Ack(false) // if it is lost, the message only comes again
				}
			})
		}
	}
}

func whyEnded(closed <-chan *amqp.Error) error {
	select {
	case why := <-closed:
		if why != nil {
			return why
		}
	default:
	}
	return errors.New("the broker ended the subscription, as it does when the queue is deleted")
}

func messageOf(queue string, d *amqp.Delivery) broker.Message {
	m := broker.Message{ID: d.MessageId, Topic: queue, Time: d.Timestamp, Key: []byte(d.CorrelationId), Header: http.Header{}, Body: d.Body}
	for name, value := range d.Headers {
		switch value := value.(type) {
		case amqp.Table, []any, nil:
		case []byte:
			m.Header[name] = []string{string(value)}
		default:
			m.Header[name] = []string{fmt.Sprint(value)}
		}
	}
	for name, value := range map[string]string{"Content-Type": d.ContentType, "Content-Encoding": d.ContentEncoding} {
		if value != "" {
			m.Header.Set(name, value)
		}
	}
	return m
}
