//go:build !cluster

package events

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/twmb/franz-go/pkg/kadm"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/broker"
	"github.com/stokefn/stoke/internal/events/broker/brokertest"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestKafkaGroups(t *testing.T) {
	testBroker := brokertest.StartKafka(t)
	stoke := harness.StartServer(t, brokerFlags(v1.QueueKafka, testBroker)...)
	numbered := func(n, keys int) (messages []broker.Message) {
		for i := range n {
			messages = append(messages, broker.Message{Key: fmt.Append(nil, i%keys), Body: fmt.Append(nil, i)})
		}
		return messages
	}

	t.Run("a partition's order is kept, even across a retry", func(t *testing.T) {
		const count, keys = 200, 8
		topic := testBroker.NewTopic(t, "in")
		failures := make(chan int, 1)
		failures <- http.StatusInternalServerError
		close(failures)
		function := newBrokerConsumer(t, stoke, "ordered", func(string) int { return max(<-failures, http.StatusOK) })
		function.subscribe(v1.QueueKafka, topic, nil, "maxRetries: 1")
		stoketest.Must(t, testBroker.Publish(topic, numbered(count, keys)...))
		byKey := map[string][]int{}
		for _, call := range function.awaitCalls(count + 1) {
			i, _ := strconv.Atoi(call.Body)
			byKey[call.Headers["x-stoke-message-key"]] = append(byKey[call.Headers["x-stoke-message-key"]], i)
		}
		for key, got := range byKey {
			if !slices.IsSorted(got) || len(slices.Compact(got)) != count/keys {
				t.Errorf("key %s came as %v", key, got)
			}
		}
	})

	for name, want := range map[string][]string{"resumed": {"2", "3", "new"}, "latest": {"new"}, "earliest": {"0", "1", "2", "3", "new"}} {
		t.Run("a group starts at the right offset: "+name, func(t *testing.T) {
			topic := testBroker.NewTopic(t, "in")
			metadata := testBroker.Settings()
			stoketest.Must(t, testBroker.Publish(topic, numbered(4, 1)...))
			metadata["consumerGroup"] = topic
			if name == "resumed" {
				ends, err := testBroker.Admin.ListEndOffsets(t.Context(), topic)
				stoketest.Must(t, err)
				var place kadm.Offsets
				ends.Each(func(end kadm.ListedOffset) { place.AddOffset(topic, end.Partition, end.Offset/2, -1) })
				stoketest.Must(t, testBroker.Admin.CommitAllOffsets(t.Context(), topic, place))
			} else {
				metadata["offsetResetPolicy"] = name
			}
			function := newBrokerConsumer(t, stoke, name, nil)
			function.subscribe(v1.QueueKafka, topic, metadata)
			stoketest.Must(t, testBroker.Publish(topic, broker.Message{Key: []byte("0"), Body: []byte("new")}))
			function.awaitBodies(want...)
		})
	}
}

func TestJetStreamConsumers(t *testing.T) {
	testBroker := brokertest.StartNATS(t, "127.0.0.1")
	stoke := harness.StartServer(t)
	metadata := map[string]string{"natsServer": testBroker.URL, "consumer": "old"}
	conn, err := testBroker.JetStream.Conn().JetStream()
	stoketest.Must(t, err)

	for name, subscribe := range map[string]func(topic string) (*nats.Subscription, error){
		"pull": func(topic string) (*nats.Subscription, error) { return conn.PullSubscribe(topic, "old") },
		"push": func(topic string) (*nats.Subscription, error) { return conn.SubscribeSync(topic, nats.Durable("old")) },
	} {
		t.Run("an existing "+name+" consumer is resumed", func(t *testing.T) {
			in := testBroker.NewTopic(t, "in")
			brokerPublish(t, testBroker, in, "done", "b", "c")
			old, err := subscribe(in)
			stoketest.Must(t, err)
			done := make([]*nats.Msg, 1)
			if name == "pull" {
				done, err = old.Fetch(1)
			} else {
				done[0], err = old.NextMsg(time.Minute)
			}
			stoketest.Must(t, err)
			stoketest.Must(t, done[0].AckSync())
			function := newBrokerConsumer(t, stoke, name, nil)
			function.subscribe(v1.QueueNATS, in, metadata, "parallelism: 1")
			function.awaitBodies("b", "c")
		})
	}

	t.Run("a call that takes longer than AckWait is not repeated", func(t *testing.T) {
		const ackWait = 3 * time.Second
		in := testBroker.NewTopic(t, "in")
		consumer, err := testBroker.JetStream.CreateConsumer(t.Context(), in, jetstream.ConsumerConfig{Durable: "old", AckWait: ackWait})
		stoketest.Must(t, err)
		// The call must outlast ackWait as the broker measures it. A second consumer, which never acknowledges, serves as the clock:
		// when the broker has redelivered the message to that consumer twice, more than ackWait has passed.
		clock, err := conn.SubscribeSync(in, nats.AckWait(ackWait*2/3))
		stoketest.Must(t, err)
		function := newBrokerConsumer(t, stoke, "slow", func(string) int {
			for range 3 {
				if _, err := clock.NextMsgWithContext(t.Context()); err != nil {
					t.Error(err)
				}
			}
			return http.StatusOK
		})
		function.subscribe(v1.QueueNATS, in, metadata)
		brokerPublish(t, testBroker, in, "slow")
		stoketest.Eventually(t, "the message is acknowledged", func() bool {
			info, err := consumer.Info(t.Context())
			return err == nil && info.AckFloor.Stream == 1
		})
		function.awaitBodies("slow")
	})
}
