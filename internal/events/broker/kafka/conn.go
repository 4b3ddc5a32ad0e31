// Package kafka is the broker driver for Apache Kafka.
package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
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

// maxBatchBytes is the client's limit on the size of a batch.
// It is set high, so that the broker's own limit decides which messages are too large.
const maxBatchBytes = 64 << 20

type conn struct {
	client *kgo.Client
	// options are the connection options, which the clients of subscriptions also use.
	options  []kgo.Opt
	settings broker.Settings
	// batching is read-locked to publish a message that may share a batch with other messages.
	// It is write-locked to publish a message in a batch by itself.
	batching sync.RWMutex
}

func init() {
	broker.Register(broker.Driver{
		Type:        v1.QueueKafka,
		AddressKeys: []string{"bootstrapServers", "brokerList"},
		OtherKeys:   []string{"consumerGroup", "offsetResetPolicy", "sasl"},
		Dial:        Dial,
	})
}

// Dial implements [broker.Driver.Dial]. The connection reconnects automatically.
func Dial(ctx context.Context, settings broker.Settings, dialer *net.Dialer) (broker.Conn, error) {
	options, err := connectionOptions(settings, dialer)
	if err != nil {
		return nil, err
	}
	producerOptions := []kgo.Opt{
		// An idempotent write cannot be cancelled, so it could block the server's shutdown.
		kgo.DisableIdempotentWrite(),
		kgo.ProducerLinger(0),
		kgo.AllowAutoTopicCreation(),
		kgo.ProducerBatchMaxBytes(maxBatchBytes),
	}
	client, err := kgo.NewClient(slices.Concat(producerOptions, options)...)
	if err != nil {
		return nil, err
	}
	if err := client.Ping(ctx); err != nil {
		client.Close()
		if errors.Is(err, io.EOF) {
			return nil, fmt.Errorf("the broker hung up, as it may if tls, sasl, username or password is wrong: %w", err)
		}
		return nil, err
	}
	return &conn{client: client, options: options, settings: settings}, nil
}

// connectionOptions returns the client options for the addresses, TLS configuration and credentials in settings.
func connectionOptions(settings broker.Settings, dialer *net.Dialer) ([]kgo.Opt, error) {
	tlsConfig, err := settings.TLS()
	if err != nil {
		return nil, err
	}
	dial := dialer.DialContext
	if tlsConfig != nil {
		dial = (&tls.Dialer{NetDialer: dialer, Config: tlsConfig}).DialContext
	}
	seeds := strings.FieldsFunc(settings.Address(v1.QueueKafka), func(c rune) bool { return c == ',' || c <= ' ' })
	options := []kgo.Opt{kgo.SeedBrokers(seeds...), kgo.ClientID("stoke"), kgo.Dialer(dial)}

	mechanism, err := saslMechanism(settings)
	if err != nil {
		return nil, err
	}
	if mechanism != nil {
		options = append(options, kgo.SASL(mechanism))
	}
	return options, nil
}

// saslMechanism returns the SASL mechanism that the settings select, or nil if they select none.
func saslMechanism(settings broker.Settings) (sasl.Mechanism, error) {
	user := settings.Get("username")
	password := settings.Get("password")
	name := settings.Get("sasl")
	switch strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(name)) {
	case "":
		if user != "" || password != "" {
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

// Check returns an error if a topic does not exist. If the broker is configured to create topics on first use,
// Check lets it create the topic, as Fission's client does.
func (c *conn) Check(ctx context.Context, topic string) error {
	request := kmsg.NewPtrMetadataRequest()
	request.AllowAutoTopicCreation = true
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	response, err := request.RequestWith(ctx, c.client)
	if err != nil {
		return err
	}
	for _, metadata := range response.Topics {
		err := kerr.ErrorForCode(metadata.ErrorCode)
		if errors.Is(err, kerr.UnknownTopicOrPartition) {
			return fmt.Errorf("topic %s does not exist; create it on the broker", topic)
		}
		if err != nil {
			return fmt.Errorf("topic %s: %w", topic, err)
		}
	}
	return nil
}

func (c *conn) Publish(ctx context.Context, topic string, message broker.Message) error {
	err := c.produce(ctx, c.batching.RLocker(), topic, message)
	// The broker's size limit applies to a whole batch, and a rejected batch fails every message that is waiting for the partition.
	// So this message may not be too large itself. Publish it again in a batch by itself to find out.
	if errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge) {
		err = c.produce(ctx, &c.batching, topic, message)
	}
	kafkaErr, ok := errors.AsType[*kerr.Error](err)
	if ok && (!kafkaErr.Retriable || kafkaErr == kerr.UnknownTopicOrPartition) {
		return fmt.Errorf("%w: %w", broker.ErrRefused, err)
	}
	return err
}

// produce sends a message and waits for the broker's response, while it holds lock.
func (c *conn) produce(ctx context.Context, lock sync.Locker, topic string, message broker.Message) error {
	record := &kgo.Record{Topic: topic, Key: message.Key, Value: message.Body}
	for name, values := range message.Header {
		for _, value := range values {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
		}
	}
	lock.Lock()
	defer lock.Unlock()
	return c.client.ProduceSync(ctx, record).FirstErr()
}
