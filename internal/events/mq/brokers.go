package mq

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"

	"github.com/dustin/go-humanize/english"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/auth/outward"
	"github.com/stokefn/stoke/internal/events/broker"
	"github.com/stokefn/stoke/internal/events/broker/jetstream"
	"github.com/stokefn/stoke/internal/events/broker/kafka"
	"github.com/stokefn/stoke/internal/events/broker/rabbitmq"
	"github.com/stokefn/stoke/internal/events/trigger"
)

var dialers = map[string]broker.Dialer{v1.QueueKafka: kafka.Dial, v1.QueueNATS: jetstream.Dial, v1.QueueRabbitMQ: rabbitmq.Dial}

// readable lists the types of queue, for a message.
func readable() string {
	return english.WordSeries(append([]string{v1.QueueBuiltIn}, slices.Sorted(maps.Keys(dialers))...), "and")
}

var (
	errNoBroker = errors.New("no broker is named")
	errInward   = errors.New("a namespace's token cannot have the server connect to its own or a link-local address")
)

// dial connects by a trigger's own settings. Only if they name no address do the server's
// fill in, so its credentials never go to an address that someone else chose.
func (c *Controller) dial(ctx context.Context, queueType string, own broker.Settings, limited bool) (broker.Conn, error) {
	settings, key := own, broker.AddressKey(queueType)
	dialer := &net.Dialer{Timeout: broker.Patience / 2}
	if limited {
		dialer.Control = outward.Control(errInward)
	}
	if own.Address(queueType) == "" {
		if limited {
			return nil, trigger.Unsupported{Err: fmt.Errorf("%w, and what a namespace's token wrote cannot use the server's; give the trigger the metadata %s", errNoBroker, key)}
		}
		var err error
		if settings, err = c.defaults.For(queueType); err != nil {
			return nil, err
		} else if settings.Address(queueType) == "" {
			return nil, trigger.Unsupported{Err: fmt.Errorf("%w; give the server --broker %s.%s=ADDRESS or a trigger the metadata %[3]s, or use the built-in topics (--mqtype statestore)", errNoBroker, queueType, key)}
		}
		maps.Copy(settings, own)
	}
	return dialers[queueType](ctx, settings, dialer)
}

// publishShared publishes through the server's own connection to a type of broker.
// It tries a second, since the first may have broken while it was idle.
func (c *Controller) publishShared(ctx context.Context, to v1.TopicReference, m broker.Message) error {
	ctx, cancel := context.WithTimeout(ctx, broker.Patience)
	defer cancel()
	for again := true; ; again = false {
		conn, err := c.sharedConn(ctx, to.MessageQueueType)
		if err != nil {
			return err
		}
		if err = conn.Publish(ctx, to.Topic, m); err == nil || errors.Is(err, broker.ErrRefused) {
			return err
		}
		if c.dropShared(to.MessageQueueType, conn); !again || ctx.Err() != nil {
			return err
		}
	}
}

func (c *Controller) dropShared(queueType string, conn broker.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.shared[queueType] == conn {
		delete(c.shared, queueType)
		conn.Close()
	}
}

func (c *Controller) sharedConn(ctx context.Context, queueType string) (conn broker.Conn, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if conn = c.shared[queueType]; conn == nil {
		if conn, err = c.dial(ctx, queueType, nil, false); err == nil {
			c.shared[queueType] = conn
		}
	}
	return conn, err
}

// Close ends the connections that [Controller.Publish] made.
func (c *Controller) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.shared {
		conn.Close()
	}
	clear(c.shared)
}
