// Package kafka reads and writes Kafka topics.
package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/broker"
)

type conn struct {
	client   *kgo.Client
	options  []kgo.Opt
	settings broker.Settings
	// batching is shared by messages that may go in one batch, and held by one that must go alone.
	batching sync.RWMutex
}

// Dial is a [broker.Dialer]. The connection mends itself.
func Dial(ctx context.Context, settings broker.Settings, dialer *net.Dialer) (broker.Conn, error) {
	secure, err := settings.TLS()
	if err != nil {
		return nil, err
	}
	dial := dialer.DialContext
	if secure != nil {
		dial = (&tls.Dialer{NetDialer: dialer, Config: secure}).DialContext
	}
	seeds := strings.FieldsFunc(settings.Address(v1.QueueKafka), func(c rune) bool { return c == ',' || c <= ' ' })
	c := &conn{settings: settings, options: []kgo.Opt{kgo.SeedBrokers(seeds...), kgo.ClientID("stoke"), kgo.Dialer(dial)}}
	if mechanism, err := mechanismOf(settings); err != nil {
		return nil, err
	} else if mechanism != nil {
		c.options = append(c.options, kgo.SASL(mechanism))
	}

	// An idempotent write cannot be given up on, and would hold up the server's end. The broker sets the largest message.
	const largest = 64 << 20
	c.client, err = kgo.NewClient(append([]kgo.Opt{kgo.DisableIdempotentWrite(), kgo.ProducerLinger(0), kgo.AllowAutoTopicCreation(), kgo.ProducerBatchMaxBytes(largest)}, c.options...)...)
	if err != nil {
		return nil, err
	}
	if err := c.client.Ping(ctx); err != nil {
		if c.Close(); errors.Is(err, io.EOF) {
			err = fmt.Errorf("the broker hung up, as it may if tls, sasl, username or password is wrong: %w", err)
		}
		return nil, err
	}
	return c, nil
}

func mechanismOf(settings broker.Settings) (sasl.Mechanism, error) {
	user, password := settings.Get("username"), settings.Get("password")
	switch name := settings.Get("sasl"); strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(name)) {
	case "":
		if user+password != "" {
			return nil, errors.New("username and password need sasl: set it to plaintext, scram_sha256 or scram_sha512, or to none to leave them unused")
		}
		return nil, nil
	case "none":
		return nil, nil
	case "plaintext", "plain":
		return plain.Auth{User: user, Pass: password}.AsMechanism(), nil
	case "scramsha256":
		return scram.Auth{User: user, Pass: password}.AsSha256Mechanism(), nil
	case "scramsha512":
		return scram.Auth{User: user, Pass: password}.AsSha512Mechanism(), nil
	default:
		return nil, fmt.Errorf("sasl: want plaintext, scram_sha256, scram_sha512 or none, not %q", name)
	}
}

func (c *conn) Close() { c.client.Close() }

// Check lets a broker that makes topics on first use make this one, as Fission's client does.
func (c *conn) Check(ctx context.Context, topic string) error {
	request := kmsg.NewPtrMetadataRequest()
	request.AllowAutoTopicCreation, request.Topics = true, []kmsg.MetadataRequestTopic{{Topic: &topic}}
	response, err := request.RequestWith(ctx, c.client)
	if err != nil {
		return err
	}
	for _, t := range response.Topics {
		if err := kerr.ErrorForCode(t.ErrorCode); errors.Is(err, kerr.UnknownTopicOrPartition) {
			return fmt.Errorf("topic %s does not exist; create it on the broker", topic)
		} else if err != nil {
			return fmt.Errorf("topic %s: %w", topic, err)
		}
	}
	return nil
}

func (c *conn) Publish(ctx context.Context, topic string, m broker.Message) error {
	err := c.produce(ctx, c.batching.RLocker(), topic, m)
	// The broker's limit is on a batch, and its refusal fails all that wait for the partition.
	if errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge) {
		err = c.produce(ctx, &c.batching, topic, m)
	}
	if refusal, ok := errors.AsType[*kerr.Error](err); ok && (!refusal.Retriable || refusal == kerr.UnknownTopicOrPartition) {
		return fmt.Errorf("%w: %w", broker.ErrRefused, err)
	}
	return err
}

func (c *conn) produce(ctx context.Context, lock sync.Locker, topic string, m broker.Message) error {
	record := &kgo.Record{Topic: topic, Key: m.Key, Value: m.Body}
	for name, values := range m.Header {
		for _, value := range values {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
		}
	}
	lock.Lock()
	defer lock.Unlock()
	return c.client.ProduceSync(ctx, record).FirstErr()
}
