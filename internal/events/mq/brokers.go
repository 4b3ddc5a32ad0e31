package mq

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"

	"github.com/dustin/go-humanize/english"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/auth/netguard"
	"github.com/stokefn/stoke/internal/events/broker"
	_ "github.com/stokefn/stoke/internal/events/broker/drivers" // This import registers every driver.
	"github.com/stokefn/stoke/internal/events/delivery"
)

// supportedTypes returns the supported values of messageQueueType as a phrase for an error message, in the form "a, b and c".
func supportedTypes() string {
	return english.WordSeries(append([]string{v1.QueueBuiltIn}, broker.Types()...), "and")
}

var (
	errNoBroker        = errors.New("no broker is named")
	errInternalAddress = errors.New("a token that is limited to one namespace cannot make the server connect to its own or a link-local address")
)

// A connectionConfig describes a connection to a broker.
type connectionConfig struct {
	queueType string
	// settings come from a trigger's metadata and its Secret. They are nil for a connection that no trigger owns.
	settings broker.Settings
	// isLimited is set if the trigger or its Secret was written with a token that is limited to one namespace.
	// Such a connection may not use the server's settings, or reach an internal address.
	isLimited bool
}

// dial connects to a broker.
func (c *Controller) dial(ctx context.Context, config connectionConfig) (broker.Conn, error) {
	settings, err := c.effectiveSettings(config)
	if err != nil {
		return nil, err
	}
	dialer := &net.Dialer{Timeout: broker.RequestTimeout / 2}
	if config.isLimited {
		dialer.Control = netguard.RefuseInternal(errInternalAddress)
	}
	// The lookup cannot fail, because settings have an address only for a type of broker that has a driver.
	driver, _ := broker.Lookup(config.queueType)
	return driver.Dial(ctx, settings, dialer)
}

// effectiveSettings returns the settings with which to connect. If the trigger's settings have an address, they are used alone.
// Otherwise they are applied on top of the server's settings.
// This way the server's credentials are never sent to an address that the author of a trigger chose.
func (c *Controller) effectiveSettings(config connectionConfig) (broker.Settings, error) {
	queueType := config.queueType
	if config.settings.Address(queueType) != "" {
		return config.settings, nil
	}
	addressKey := broker.AddressKey(queueType)
	if config.isLimited {
		err := fmt.Errorf("%w, and a trigger or Secret that was written with a token for one namespace cannot use the server's broker; "+
			"give the trigger the metadata %s", errNoBroker, addressKey)
		return nil, delivery.UnsupportedError{Err: err}
	}
	settings, err := c.defaults.For(queueType)
	if err != nil {
		return nil, err
	}
	if settings.Address(queueType) == "" {
		err := fmt.Errorf("%w; give the server --broker %s.%s=ADDRESS or a trigger the metadata %[3]s, or use the built-in topics (--mqtype statestore)",
			errNoBroker, queueType, addressKey)
		return nil, delivery.UnsupportedError{Err: err}
	}
	maps.Copy(settings, config.settings)
	return settings, nil
}

// publishShared publishes a message through the server's shared connection to the topic's type of broker.
// If publishing fails, it tries once more on a new connection, because the shared connection may have broken while it was idle.
func (c *Controller) publishShared(ctx context.Context, topic v1.TopicReference, message broker.Message) error {
	const maxAttempts = 2
	ctx, cancel := context.WithTimeout(ctx, broker.RequestTimeout)
	defer cancel()
	for attempt := 1; ; attempt++ {
		conn, err := c.sharedConn(ctx, topic.MessageQueueType)
		if err != nil {
			return err
		}
		err = conn.Publish(ctx, topic.Topic, message)
		if err == nil || errors.Is(err, broker.ErrRefused) {
			return err
		}
		c.closeSharedConn(topic.MessageQueueType, conn)
		if attempt == maxAttempts || ctx.Err() != nil {
			return err
		}
	}
}

// sharedConn returns the server's shared connection to a type of broker. It connects first if there is no such connection.
func (c *Controller) sharedConn(ctx context.Context, queueType string) (broker.Conn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if conn := c.sharedConns[queueType]; conn != nil {
		return conn, nil
	}
	conn, err := c.dial(ctx, connectionConfig{queueType: queueType})
	if err != nil {
		return nil, err
	}
	c.sharedConns[queueType] = conn
	return conn, nil
}

// closeSharedConn closes and forgets a shared connection that has failed. It does nothing if another goroutine has already done so.
func (c *Controller) closeSharedConn(queueType string, conn broker.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sharedConns[queueType] == conn {
		delete(c.sharedConns, queueType)
		conn.Close()
	}
}

// Close closes the shared connections that [Controller.Publish] and [Controller.PublishResult] opened.
func (c *Controller) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.sharedConns {
		conn.Close()
	}
	clear(c.sharedConns)
}
