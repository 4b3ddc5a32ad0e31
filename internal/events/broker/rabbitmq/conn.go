// Package rabbitmq reads and writes queues over AMQP 0-9-1. A topic is a queue's name.
// It declares none, since a queue that was declared otherwise than its owner does would lock that out.
package rabbitmq

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/broker"
)

type conn struct {
	*amqp.Connection
	socket net.Conn
	// idle are channels that are ready to publish. Each carries one message at a
	// time, so that a return can only be about that one.
	idle chan *publisher
	// blocked is why the broker has stopped reading the connection, or nil.
	blocked atomic.Pointer[error]
}

type publisher struct {
	*amqp.Channel
	returns chan amqp.Return
	closed  chan *amqp.Error
}

// Dial is a [broker.Dialer]. A connection that breaks stays broken.
func Dial(ctx context.Context, settings broker.Settings, dialer *net.Dialer) (broker.Conn, error) {
	uri, err := amqp.ParseURI(settings.Address(v1.QueueRabbitMQ))
	if err != nil {
		return nil, fmt.Errorf("host: %w", broker.WithoutURL(err))
	} else if uri.CertFile+uri.KeyFile+uri.CACertFile != "" {
		return nil, errors.New("host may not name the server's files; give their contents as ca, cert and key")
	}
	secure, err := settings.TLS()
	if err != nil {
		return nil, err
	}
	if secure != nil || uri.Scheme == "amqps" {
		uri.Scheme, secure = "amqps", cmp.Or(secure, &tls.Config{})
		secure.ServerName = cmp.Or(uri.ServerName, uri.Host)
	}
	uri.Username, uri.Password = cmp.Or(settings.Get("username"), uri.Username), cmp.Or(settings.Get("password"), uri.Password)
	uri.Vhost = cmp.Or(settings.Get("vhostName"), uri.Vhost)

	// String drops most of the query, such as auth_mechanism.
	rebuilt, _, _ := strings.Cut(uri.String(), "?")
	_, query, _ := strings.Cut(settings.Address(v1.QueueRabbitMQ), "?")

	c := &conn{idle: make(chan *publisher, 16)}
	c.Connection, err = amqp.DialConfig(rebuilt+"?"+query, amqp.Config{
		TLSClientConfig: secure, Heartbeat: broker.Patience, Properties: amqp.Table{"connection_name": "stoke"},
		Dial: func(network, address string) (_ net.Conn, err error) {
			if c.socket, err = dialer.DialContext(ctx, network, address); err == nil {
				err = c.socket.SetDeadline(time.Now().Add(broker.Patience)) // until the handshake is over
			}
			return c.socket, err
		},
	})
	if err != nil {
		return nil, err
	}
	go c.follow(c.NotifyBlocked(make(chan amqp.Blocking, 1)))
	return c, nil
}

// follow works until the connection ends.
func (c *conn) follow(changes <-chan amqp.Blocking) {
	for change := range changes {
		if why := fmt.Errorf("the broker has blocked publishing, since it is %s", change.Reason); change.Active {
			c.blocked.Store(&why)
		} else {
			c.blocked.Store(nil)
		}
	}
}

// bound ends the connection unless answered is called in time, since the library would wait for ever.
func (c *conn) bound() (answered func() bool) { return time.AfterFunc(broker.Patience, c.Close).Stop }

func (c *conn) channel() (*amqp.Channel, error) {
	if why := c.blocked.Load(); why != nil {
		return nil, *why
	}
	return c.Channel()
}

func (c *conn) Close() {
	deadline := time.Now().Add(time.Second)
	_ = c.socket.SetDeadline(deadline) // once the library has begun to shut down, it sets none, and waits for a write
	_ = c.CloseDeadline(deadline)
}

// waiting counts the messages of a queue that no consumer has been sent.
func (c *conn) waiting(name string) (int, error) {
	defer c.bound()()
	channel, err := c.channel() // of its own, since a refusal closes it
	if err != nil {
		return 0, err
	}
	defer channel.Close()
	q, err := channel.QueueDeclarePassive(name, false, false, false, false, nil)
	if refusal, ok := errors.AsType[*amqp.Error](err); ok && refusal.Code == amqp.NotFound {
		return 0, fmt.Errorf("queue %s does not exist; declare it on the broker", name)
	}
	return q.Messages, err
}

func (c *conn) Check(_ context.Context, queue string) error {
	_, err := c.waiting(queue)
	return err
}

func (c *conn) publisher() (*publisher, error) {
	select {
	case p := <-c.idle:
		return p, nil
	default:
	}
	defer c.bound()()
	channel, err := c.channel()
	if err != nil {
		return nil, err
	}
	return &publisher{channel, channel.NotifyReturn(make(chan amqp.Return, 1)), channel.NotifyClose(make(chan *amqp.Error, 1))}, channel.Confirm(false)
}

func (c *conn) Publish(ctx context.Context, queue string, m broker.Message) error {
	publishing, size := publishingOf(m)
	if most := c.Config.FrameSize; most > 0 && size > most { // the broker would end the connection
		return fmt.Errorf("%w: its headers are over the %d bytes of a frame", broker.ErrRefused, most)
	}
	p, err := c.publisher()
	if err != nil {
		return err
	}
	if err = c.publish(ctx, p, queue, publishing); err == nil {
		select {
		case c.idle <- p:
			return nil
		default:
		}
	}
	go p.Close() // which would wait for a broker that has blocked its publishers
	select {
	case why := <-p.closed:
		if why != nil && (why.Code == amqp.PreconditionFailed || why.Code == amqp.AccessRefused) {
			return fmt.Errorf("%w: %w", broker.ErrRefused, why)
		}
	default:
	}
	return err
}

// publishingOf also returns the most that a message's headers and properties can take.
func publishingOf(m broker.Message) (publishing amqp.Publishing, size int) {
	const longestName, perHeader, properties = 255, 6, 1024
	publishing = amqp.Publishing{DeliveryMode: amqp.Persistent, MessageId: m.ID, Timestamp: time.Now(), CorrelationId: string(m.Key), Headers: amqp.Table{}, Body: m.Body}
	for name, values := range m.Header {
		switch value := strings.Join(values, ", "); {
		case name == "Content-Type" && len(value) <= longestName:
			publishing.ContentType = value
		case len(name) <= longestName && !strings.EqualFold(name, "cc") && !strings.EqualFold(name, "bcc"): // those route it elsewhere
			publishing.Headers[name] = value
			size += len(name) + len(value) + perHeader
		}
	}
	return publishing, size + properties
}

func (c *conn) publish(ctx context.Context, p *publisher, queue string, publishing amqp.Publishing) error {
	written := c.bound() // ctx does not end a write that the broker has stopped reading
	confirmation, err := p.PublishWithDeferredConfirmWithContext(ctx, "", queue, true, false, publishing)
	if written(); err != nil {
		return err
	}
	stored, err := confirmation.WaitContext(ctx)
	switch {
	case err != nil:
		return err
	case !stored:
		return fmt.Errorf("queue %s did not store the message", queue)
	case len(p.returns) > 0: // a return comes before its confirmation
		return fmt.Errorf("%w: queue %s does not exist", broker.ErrRefused, queue)
	}
	return nil
}
