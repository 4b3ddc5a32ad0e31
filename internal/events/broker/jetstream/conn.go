// Package jetstream reads and writes NATS JetStream.
package jetstream

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/broker"
	"github.com/stokefn/stoke/internal/events/queue"
)

// Connect opens a plain NATS connection.
func Connect(settings broker.Settings, options ...nats.Option) (*nats.Conn, error) {
	config, err := settings.TLS()
	if err != nil {
		return nil, err
	} else if config != nil {
		options = append(options, nats.Secure(config))
	}
	switch {
	case settings.Get("creds") != "":
		options = append(options, nats.UserCredentialBytes([]byte(settings.Get("creds")+"\n")))
	case settings.Get("token") != "":
		options = append(options, nats.Token(settings.Get("token")))
	case settings.Get("username") != "":
		options = append(options, nats.UserInfo(settings.Get("username"), settings.Get("password")))
	}
	// By default the library prints errors, such as a refusal of permission, to stderr.
	options = append(options, nats.Name("stoke"), nats.PingInterval(broker.Patience), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	conn, err := nats.Connect(settings.Address(v1.QueueNATS), options...)
	return conn, broker.WithoutURL(err)
}

type conn struct {
	js       natsjs.JetStream
	settings broker.Settings
	checked  sync.Map // the subjects that may be published to
}

// Dial is a [broker.Dialer]. The connection mends itself.
func Dial(_ context.Context, settings broker.Settings, dialer *net.Dialer) (broker.Conn, error) {
	nc, err := Connect(settings, nats.SetCustomDialer(dialer), nats.MaxReconnects(-1), nats.ReconnectWait(250*time.Millisecond))
	if err != nil {
		return nil, err
	}
	js, err := natsjs.New(nc)
	return &conn{js: js, settings: settings}, err
}

func (c *conn) Close() {
	if nc := c.js.Conn(); nc.IsConnected() {
		_ = nc.FlushTimeout(time.Second) // an acknowledgement that is lost only repeats its message
	}
	c.js.Conn().Close()
}

// stream returns the one that is named, or else the one that takes a subject.
func (c *conn) stream(ctx context.Context, name, subject string) (stream natsjs.Stream, err error) {
	if name == "" {
		if name, err = c.js.StreamNameBySubject(ctx, subject); errors.Is(err, natsjs.ErrStreamNotFound) {
			return nil, fmt.Errorf("%w: no stream takes the subject %s", broker.ErrRefused, subject)
		} else if err != nil {
			return nil, err
		}
	}
	if stream, err = c.js.Stream(ctx, name); err != nil {
		return nil, fmt.Errorf("stream %s: %w", name, err)
	} else if queue.IsOwn(stream.CachedInfo().Config) {
		return nil, fmt.Errorf("%w: stream %s is Stoke's own queue", broker.ErrRefused, name)
	}
	return stream, nil
}

func (c *conn) Check(ctx context.Context, subject string) error {
	if strings.ContainsAny(subject, "*>") {
		return fmt.Errorf("%w: nothing can be published to the wildcard %s", broker.ErrRefused, subject)
	}
	_, err := c.stream(ctx, "", subject)
	return err
}

func (c *conn) Publish(ctx context.Context, subject string, m broker.Message) error {
	if _, known := c.checked.Load(subject); !known {
		if err := c.Check(ctx, subject); err != nil {
			return err
		}
		c.checked.Store(subject, true)
	}
	msg := &nats.Msg{Subject: subject, Header: nats.Header{}, Data: m.Body}
	for name, values := range m.Header {
		if !strings.HasPrefix(strings.ToLower(name), "nats-") { // those are orders to the server
			msg.Header[name] = values
		}
	}
	_, err := c.js.PublishMsg(ctx, msg)
	refusal, _ := errors.AsType[*natsjs.APIError](err)
	if errors.Is(err, nats.ErrMaxPayload) || errors.Is(err, nats.ErrBadHeaderMsg) || (refusal != nil && refusal.Code/100 == 4) {
		return fmt.Errorf("%w: %w", broker.ErrRefused, err)
	} else if err != nil {
		c.checked.Delete(subject)
	}
	return err
}
