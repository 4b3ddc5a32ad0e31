package broker_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"
	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/broker"
	"github.com/stokefn/stoke/internal/events/broker/brokertest"
	"github.com/stokefn/stoke/internal/events/broker/kafka"
	"github.com/stokefn/stoke/internal/events/broker/rabbitmq"
	"github.com/stokefn/stoke/internal/stoketest"
)

func TestAPushConsumersReplacementKeepsItsPositionAndOutlivesIt(t *testing.T) {
	t.Parallel()
	b := brokertest.StartNATS(t, "127.0.0.1")
	for _, pushed := range []bool{false, true} {
		f := newFixture(t, v1.QueueNATS, b, "consumer", "old")
		f.publish("before")
		_, err := b.JetStream.CreatePushConsumer(t.Context(), f.topic, natsjs.ConsumerConfig{Durable: "old", DeliverSubject: "to." + f.topic, DeliverPolicy: natsjs.DeliverNewPolicy})
		stoketest.Must(t, err)
		f.publish("after")
		if pushed {
			old, err := b.JetStream.Conn().SubscribeSync("to." + f.topic)
			stoketest.Must(t, err)
			_, err = old.NextMsg(time.Minute)
			stoketest.Must(t, err)
		}
		f.subscribe(1)
		stoketest.Must(t, b.JetStream.DeleteConsumer(t.Context(), f.topic, "old"))
		await, _ := f.run(f.subscribe(1), succeed)
		wantBodies(t, await(1), "after")
	}
}

func TestAConsumerThatWouldLoseOrMistakeMessagesIsRefused(t *testing.T) {
	t.Parallel()
	b := brokertest.StartNATS(t, "127.0.0.1")
	f := newFixture(t, v1.QueueNATS, b, "consumer", "old")
	for want, config := range map[string]natsjs.ConsumerConfig{
		"does not acknowledge each": {AckPolicy: natsjs.AckAllPolicy},
		"reads %s.other":            {FilterSubject: "%s.other"},
		"after 5 deliveries":        {MaxDeliver: 5},
		"it reads %s.other":         {FilterSubject: "%s.other", DeliverSubject: "pushed"},
		"only headers":              {HeadersOnly: true},
	} {
		name := rand.Text()
		_, err := b.JetStream.CreateStream(t.Context(), natsjs.StreamConfig{Name: name, Subjects: []string{name + ".*"}})
		stoketest.Must(t, err)
		config.Durable = "old"
		config.FilterSubject = strings.ReplaceAll(config.FilterSubject, "%s", name)
		_, err = b.JetStream.CreateConsumer(t.Context(), name, config)
		stoketest.Must(t, err)
		_, err = f.Subscribe(t.Context(), broker.Subscriber{Topic: name + ".own"})
		if err == nil || !strings.Contains(err.Error(), strings.ReplaceAll(want, "%s", name)) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAKafkaPartitionThatIsStuckDoesNotDelayOthers(t *testing.T) {
	t.Parallel()
	b := brokertest.StartKafka(t)
	f := newFixture(t, v1.QueueKafka, b)
	s := f.subscribe(2)
	const backlog = 2000 // This is more than the driver buffers for a partition.
	var messages []broker.Message
	for range backlog {
		messages = append(messages, broker.Message{Key: []byte("stuck"), Body: make([]byte, 1000)})
	}
	stoketest.Must(t, b.Publish(f.topic, messages...))
	opened, open := context.WithCancel(t.Context())
	defer open()
	await, _ := f.run(s, func(_ context.Context, m broker.Message) error {
		if string(m.Key) == "stuck" {
			<-opened.Done()
		}
		return nil
	})
	await(1)
	f.publish("a", "b", "c", "d")
	await(2)
	open()
	f.awaitLag(s, 0)
	if len(await(0)) != backlog+4 {
		t.Errorf("%d were handled", len(await(0)))
	}
}

func TestAKafkaUsernameIsUnusedOnlyIfSASLSaysSo(t *testing.T) {
	t.Parallel()
	b := brokertest.StartKafka(t)
	_, err := kafka.Dial(t.Context(), broker.Settings{"brokerlist": b.Address, "username": "shop"}, &net.Dialer{})
	if !strings.Contains(fmt.Sprint(err), "need sasl") {
		t.Errorf("got %v", err)
	}
	newFixture(t, v1.QueueKafka, b, "username", "shop", "sasl", "none").publish("a")
}

func TestKafkaRefusesNoMessageForTheSizeOfOthers(t *testing.T) {
	t.Parallel()
	f := newFixture(t, v1.QueueKafka, brokertest.StartKafka(t))
	var publishers errgroup.Group
	for range 16 {
		m := broker.Message{Key: []byte("one partition"), Body: make([]byte, 400<<10)}
		rand.Read(m.Body) // Random bytes cannot be compressed to fit the broker's limit.
		publishers.Go(func() error { return f.Publish(t.Context(), f.topic, m) })
	}
	stoketest.Must(t, publishers.Wait())
}

func TestARabbitMQThatBlocksPublishersReportsWhyAndDoesNotDelayAStop(t *testing.T) {
	t.Parallel()
	b := brokertest.StartRabbitMQ(t, brokertest.LowOnDisk)
	f := newFixture(t, v1.QueueRabbitMQ, b)
	s := f.subscribe(1)
	_, stop := f.run(s, succeed)
	stoketest.Must(t, b.WithChannel(func(channel *amqp.Channel) error {
		stoketest.Eventually(t, "it has begun", func() bool {
			q, err := channel.QueueDeclarePassive(f.topic, true, false, false, false, nil)
			return err == nil && q.Consumers == 1
		})
		return nil
	}))
	stoketest.Eventually(t, "publishing says why it fails", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		return strings.Contains(fmt.Sprint(f.Publish(ctx, f.topic, broker.Message{})), "low on disk")
	})
	if _, err := s.Lag(t.Context()); !strings.Contains(fmt.Sprint(err), "low on disk") {
		t.Errorf("asking for the lag gave %v", err)
	}
	stop()
}

func TestAWriteThatRabbitMQDoesNotReadTimesOut(t *testing.T) {
	t.Parallel()
	b := brokertest.StartRabbitMQ(t, brokertest.LowOnDisk)
	// The short heartbeat makes the library declare the connection dead before the driver's timeout does.
	f := newFixture(t, v1.QueueRabbitMQ, b, "host", b.Settings()["host"]+"?heartbeat=2")
	ended := make(chan error, 1)
	go func() {
		ended <- f.Publish(t.Context(), f.topic, broker.Message{Body: make([]byte, 64<<20)}) // The body is larger than the sockets' buffers.
	}()
	stoketest.Eventually(t, "publishing has ended", func() bool { return len(ended) > 0 })
}

func TestTheQueryOfARabbitMQAddressCounts(t *testing.T) {
	t.Parallel()
	host := brokertest.StartRabbitMQ(t).Settings()["host"] + "?auth_mechanism=external" // The test broker does not offer this mechanism.
	if _, err := rabbitmq.Dial(t.Context(), broker.Settings{"host": host}, &net.Dialer{}); !errors.Is(err, amqp.ErrSASL) {
		t.Errorf("got %v", err)
	}
}
