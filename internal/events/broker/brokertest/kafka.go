package brokertest

import (
	"context"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/stokefn/stoke/internal/events/broker"
	"github.com/stokefn/stoke/internal/stoketest"
)

// partitions is the number of partitions in each Kafka topic.
const partitions = 4

// Kafka is a Kafka broker for tests. It is franz-go's in-process fake, unless $STOKE_TEST_KAFKA has the address of a real broker.
type Kafka struct {
	Address string
	Admin   *kadm.Client

	tb       testing.TB
	identity identity
	options  []kfake.Opt
	cluster  *kfake.Cluster
	dial     []kgo.Opt
	client   *kgo.Client
}

// StartKafka starts a fake broker, or connects to the real broker at $STOKE_TEST_KAFKA.
// Options cannot be applied to a real broker, so in that case any option skips the test.
func StartKafka(tb testing.TB, options ...Option) *Kafka {
	tb.Helper()
	k := &Kafka{Address: os.Getenv("STOKE_TEST_KAFKA"), tb: tb}
	if k.Address != "" && len(options) > 0 {
		tb.Skip("this test restarts or reconfigures its broker, so it cannot use STOKE_TEST_KAFKA")
	}
	if slices.Contains(options, Secure) {
		k.identity = newIdentity(tb, loopback)
		k.identity.settings["sasl"] = "scram_sha512"
		k.options = []kfake.Opt{kfake.TLS(k.identity.server), kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-512", User, Password)}
		k.dial = []kgo.Opt{kgo.DialTLSConfig(k.identity.client), kgo.SASL(scram.Auth{User: User, Pass: Password}.AsSha512Mechanism())}
	}
	if k.Address == "" {
		port := stoketest.FreePort(tb, loopback)
		number, _ := strconv.Atoi(port)
		k.Address = net.JoinHostPort(loopback, port)
		k.options = append(k.options, kfake.Ports(number), kfake.DataDir(tb.TempDir()))
		k.Launch()
		tb.Cleanup(k.Kill)
	}
	k.dial = append(k.dial, kgo.SeedBrokers(k.Address), kgo.MetadataMinAge(100*time.Millisecond))
	k.client = k.newClient(tb, kgo.DisableIdempotentWrite(), kgo.ProducerLinger(0))
	k.Admin = kadm.NewClient(k.client)
	return k
}

func (k *Kafka) newClient(tb testing.TB, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, k.dial...)...)
	stoketest.Must(tb, err)
	tb.Cleanup(client.Close)
	return client
}

// Launch implements [Broker].
func (k *Kafka) Launch() {
	stoketest.Eventually(k.tb, k.Address+" is free", func() bool { return stoketest.IsPortFree(k.Address) })
	var err error
	k.cluster, err = kfake.NewCluster(k.options...)
	stoketest.Must(k.tb, err)
}

// Kill implements [Broker]. The fake broker saves its state before it stops.
func (k *Kafka) Kill() { k.cluster.Close() }

// Settings implements [Broker].
func (k *Kafka) Settings() map[string]string {
	settings := map[string]string{"bootstrapServers": k.Address}
	maps.Copy(settings, k.identity.settings)
	return settings
}

// NewTopic implements [Broker].
func (k *Kafka) NewTopic(tb testing.TB, prefix string) string {
	tb.Helper()
	name := uniqueName(prefix)
	_, err := k.Admin.CreateTopic(tb.Context(), partitions, -1, nil, name)
	stoketest.Must(tb, err)
	stoketest.Eventually(tb, "its partitions have leaders", func() bool {
		ends, err := k.Admin.ListEndOffsets(tb.Context(), name)
		return err == nil && ends.Error() == nil && len(ends[name]) == partitions
	})
	tb.Cleanup(func() {
		if k.cluster == nil {
			_, _ = k.Admin.DeleteTopic(context.Background(), name) // A real broker may not allow topics to be deleted.
		}
	})
	return name
}

// Publish implements [Broker].
func (k *Kafka) Publish(topic string, messages ...broker.Message) error {
	var records []*kgo.Record
	for _, m := range messages {
		record := &kgo.Record{Topic: topic, Key: m.Key, Value: m.Body}
		for name := range m.Header {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: name, Value: []byte(m.Header[name][0])})
		}
		records = append(records, record)
	}
	ctx, cancel := context.WithTimeout(context.Background(), broker.RequestTimeout)
	defer cancel()
	return k.client.ProduceSync(ctx, records...).FirstErr()
}

// Take implements [Broker].
func (k *Kafka) Take(tb testing.TB, topic string, count int) (messages []broker.Message) {
	tb.Helper()
	client := k.newClient(tb, kgo.ConsumeTopics(topic))
	ctx, cancel := context.WithTimeout(tb.Context(), takeTimeout)
	defer cancel()
	for len(messages) < count {
		fetches := client.PollRecords(ctx, count-len(messages))
		stoketest.Must(tb, fetches.Err())
		for _, record := range fetches.Records() {
			m := broker.Message{Key: record.Key, Header: http.Header{}, Body: record.Value}
			for _, h := range record.Headers {
				m.Header[h.Key] = []string{string(h.Value)}
			}
			messages = append(messages, m)
		}
	}
	return messages
}
