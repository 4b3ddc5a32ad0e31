//go:build !cluster

package test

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
)

func TestKafkaGroups(t *testing.T) {
	b := brokertest.StartKafka(t)
	s := startServer(t, brokerFlags(v1.QueueKafka, b)...)
	numbered := func(n, keys int) (messages []broker.Message) {
		for i := range n {
			messages = append(messages, broker.Message{Key: fmt.Append(nil, i%keys), Body: fmt.Append(nil, i)})
		}
		return messages
	}

	t.Run("keep a partition's order, even past a retry", func(t *testing.T) {
		const count, keys = 200, 8
		in, failures := b.NewTopic(t, "in"), make(chan int, 1)
		failures <- http.StatusInternalServerError
		close(failures)
		r := newBrokerReader(t, s, "ordered", func(string) int { return max(<-failures, http.StatusOK) })
		r.read(v1.QueueKafka, in, nil, "maxRetries: 1")
		stoketest.Must(t, b.Publish(in, numbered(count, keys)...))
		byKey := map[string][]int{}
		for _, call := range r.await(count + 1) {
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
		t.Run("begin where they should: "+name, func(t *testing.T) {
			in, metadata := b.NewTopic(t, "in"), b.Settings()
			stoketest.Must(t, b.Publish(in, numbered(4, 1)...))
			if metadata["consumerGroup"] = in; name == "resumed" {
				ends, err := b.Admin.ListEndOffsets(t.Context(), in)
				stoketest.Must(t, err)
				var place kadm.Offsets
				ends.Each(func(end kadm.ListedOffset) { place.AddOffset(in, end.Partition, end.Offset/2, -1) })
				stoketest.Must(t, b.Admin.CommitAllOffsets(t.Context(), in, place))
			} else {
				metadata["offsetResetPolicy"] = name
			}
			r := newBrokerReader(t, s, name, nil)
			r.read(v1.QueueKafka, in, metadata)
			stoketest.Must(t, b.Publish(in, broker.Message{Key: []byte("0"), Body: []byte("new")}))
			r.awaitBodies(want...)
		})
	}
}

func TestJetStreamConsumers(t *testing.T) {
	b := brokertest.StartNATS(t, "127.0.0.1")
	s := startServer(t)
	metadata := map[string]string{"natsServer": b.URL, "consumer": "old"}
	conn, err := b.JetStream.Conn().JetStream()
	stoketest.Must(t, err)

	for name, subscribe := range map[string]func(topic string) (*nats.Subscription, error){
		"pull": func(topic string) (*nats.Subscription, error) { return conn.PullSubscribe(topic, "old") },
		"push": func(topic string) (*nats.Subscription, error) { return conn.SubscribeSync(topic, nats.Durable("old")) },
	} {
		t.Run("that "+name+" are resumed", func(t *testing.T) {
			in := b.NewTopic(t, "in")
			brokerPublish(t, b, in, "done", "b", "c")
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
			r := newBrokerReader(t, s, name, nil)
			r.read(v1.QueueNATS, in, metadata, "parallelism: 1")
			r.awaitBodies("b", "c")
		})
	}

	t.Run("do not repeat a call that outlasts their wait for an acknowledgement", func(t *testing.T) {
		const ackWait = 3 * time.Second
		in := b.NewTopic(t, "in")
		consumer, err := b.JetStream.CreateConsumer(t.Context(), in, jetstream.ConsumerConfig{Durable: "old", AckWait: ackWait})
		stoketest.Must(t, err)
		// The broker's own clock shows the time to be up: it sends a message twice more to a consumer that never answers.
		clock, err := conn.SubscribeSync(in, nats.AckWait(ackWait*2/3))
		stoketest.Must(t, err)
		r := newBrokerReader(t, s, "slow", func(string) int {
			for range 3 {
				if _, err := clock.NextMsgWithContext(t.Context()); err != nil {
					t.Error(err)
				}
			}
			return http.StatusOK
		})
		r.read(v1.QueueNATS, in, metadata)
		brokerPublish(t, b, in, "slow")
		stoketest.Eventually(t, "it is acknowledged", func() bool {
			info, err := consumer.Info(t.Context())
			return err == nil && info.AckFloor.Stream == 1
		})
		r.awaitBodies("slow")
	})
}
