// Package broker is the seam between message queue triggers and the brokers that they read.
// A new kind of broker is a package that implements [Conn]; docs/architecture.md says where to list it.
package broker

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"time"
)

// A Message is one that was read, or is to be published.
type Message struct {
	// ID is the same each time that the broker delivers the message, if it has a way to tell.
	ID    string
	Topic string
	Time  time.Time
	// Key is Kafka's, or AMQP's correlation id.
	Key    []byte
	Header http.Header
	Body   []byte
}

// A Dialer connects to a broker, by way of a net.Dialer.
type Dialer func(ctx context.Context, settings Settings, dialer *net.Dialer) (Conn, error)

// A Conn is a connection to a broker. Many goroutines may use it.
type Conn interface {
	// Check says why a topic cannot be published to.
	Check(ctx context.Context, topic string) error
	// Publish returns once the broker has stored a message.
	Publish(ctx context.Context, topic string, m Message) error
	// Subscribe returns once no message that is published later can be missed.
	Subscribe(ctx context.Context, s Subscriber) (Subscription, error)
	Close()
}

// ErrRefused marks a message that it is no use to publish again.
var ErrRefused = errors.New("the broker refused it")

// A Subscriber is a trigger that reads a topic.
type Subscriber struct {
	Topic string
	// UID and Name (NAMESPACE.NAME) make a consumer group, if the settings name none.
	UID, Name   string
	Parallelism int
}

// A Handler deals with a message, which is acknowledged unless it fails. It fails only after ctx has ended.
type Handler func(ctx context.Context, m Message) error

// A Subscription is a place in a topic.
type Subscription interface {
	// Run handles messages until ctx ends or the connection is lost for good. It returns when
	// its handlers have, and their acknowledgements have been sent.
	Run(ctx context.Context, handle Handler) error
	// Lag counts the messages that have not been acknowledged. It fails while the broker is away.
	Lag(ctx context.Context) (int64, error)
}

// Patience bounds one request to a broker.
const Patience = 10 * time.Second

// WithoutURL takes out of an error the URL that could not be parsed, since it may hold a password.
func WithoutURL(err error) error {
	if errors.As(err, new(*url.Error)) {
		return errors.New("the address is not a URL; a password in it must be percent-encoded")
	}
	return err
}
