package jetstream

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/stokefn/stoke/internal/events/broker"
)

const (
	// ackWait is how long the broker waits for an acknowledgement or a progress report before it redelivers a message.
	// It determines how soon a message is redelivered after the Stoke server that was handling it is killed.
	ackWait = 10 * time.Second
	// pullTimeout is how long one request for messages lasts. It is short because a broker that restarts forgets open requests.
	pullTimeout = 3 * time.Second
	// pullRetryDelay is the pause after a request for messages fails.
	pullRetryDelay = 250 * time.Millisecond
)

// A subscription reads from a durable pull consumer.
type subscription struct {
	stream      natsjs.Stream
	consumer    natsjs.Consumer
	config      natsjs.ConsumerConfig
	conn        *nats.Conn
	parallelism int
}

func (c *conn) Subscribe(ctx context.Context, subscriber broker.Subscriber) (broker.Subscription, error) {
	stream, err := c.findStream(ctx, c.settings.Get("stream"), subscriber.Topic)
	if err != nil {
		return nil, err
	}
	name := c.consumerName(subscriber)
	consumer, err := findOrCreateConsumer(ctx, stream, natsjs.ConsumerConfig{
		Durable:       name,
		FilterSubject: subscriber.Topic,
		AckPolicy:     natsjs.AckExplicitPolicy,
		AckWait:       ackWait,
	})
	if err != nil {
		return nil, fmt.Errorf("consumer %s: %w", name, err)
	}
	config := consumer.CachedInfo().Config
	if err := checkConsumer(name, &config, subscriber.Topic); err != nil {
		return nil, err
	}
	return &subscription{
		stream:      stream,
		consumer:    consumer,
		config:      config,
		conn:        c.js.Conn(),
		parallelism: subscriber.Parallelism,
	}, nil
}

// consumerName returns the consumer name from the settings, or else a name derived from the trigger's name and topic.
func (c *conn) consumerName(subscriber broker.Subscriber) string {
	if name := c.settings.Get("consumer", "consumerGroup", "fissionConsumer"); name != "" {
		return name
	}
	sum := sha256.Sum256([]byte(subscriber.Name + " " + subscriber.Topic))
	return fmt.Sprintf("stoke_%.100s_%x", strings.ReplaceAll(subscriber.Name, ".", "_"), sum[:4])
}

// checkConsumer returns an error if a consumer could lose messages, omits their bodies, or reads a subject other than topic.
func checkConsumer(name string, config *natsjs.ConsumerConfig, topic string) error {
	filter := cmp.Or(config.FilterSubject, strings.Join(config.FilterSubjects, " and "))
	switch {
	case config.AckPolicy != natsjs.AckExplicitPolicy:
		return fmt.Errorf("consumer %s does not acknowledge each message by itself, so some could be lost; name another", name)
	case config.MaxDeliver > 0:
		return fmt.Errorf("consumer %s drops a message after %d deliveries, even if none was finished; "+
			"remove its max_deliver, or name another", name, config.MaxDeliver)
	case config.HeadersOnly:
		return fmt.Errorf("consumer %s delivers only headers; name another", name)
	case filter != "" && filter != topic:
		return fmt.Errorf("consumer %s reads %s, not %s; name another", name, filter, topic)
	}
	return nil
}

// findOrCreateConsumer returns the durable pull consumer that config names, and creates it if it does not exist.
//
// The name may belong to a push consumer, which Stoke cannot use, because it needs to request only as many messages as it can handle.
// In that case a replacement pull consumer is created, named NAME_stoke, which starts at the push consumer's position.
// Once the replacement exists it is always used, even after the push consumer is deleted.
func findOrCreateConsumer(ctx context.Context, stream natsjs.Stream, config natsjs.ConsumerConfig) (natsjs.Consumer, error) {
	replacementName := config.Durable + "_stoke"
	replacement, err := stream.Consumer(ctx, replacementName)
	if !errors.Is(err, natsjs.ErrConsumerNotFound) {
		return replacement, err
	}
	consumer, err := stream.Consumer(ctx, config.Durable)
	switch {
	case errors.Is(err, natsjs.ErrConsumerNotFound):
		return stream.CreateOrUpdateConsumer(ctx, config)
	case errors.Is(err, natsjs.ErrNotPullConsumer):
		return replacePushConsumer(ctx, stream, config, replacementName)
	}
	return consumer, err
}

// replacePushConsumer creates a pull consumer that starts at the first message not acknowledged by the push consumer that config names.
// The push consumer itself is left as it is.
func replacePushConsumer(ctx context.Context, stream natsjs.Stream, config natsjs.ConsumerConfig, replacementName string) (natsjs.Consumer, error) {
	pushConsumer, err := stream.PushConsumer(ctx, config.Durable)
	if err != nil {
		return nil, err
	}
	old := pushConsumer.CachedInfo()
	if old.Config.FilterSubject != "" && old.Config.FilterSubject != config.FilterSubject {
		return nil, fmt.Errorf("it reads %s, not %s; name another", old.Config.FilterSubject, config.FilterSubject)
	}

	config.Durable = replacementName
	config.DeliverPolicy = natsjs.DeliverByStartSequencePolicy
	// A consumer's AckFloor is 0 until its first acknowledgement, wherever in the stream the consumer started.
	// So AckFloor alone does not give the position.
	switch {
	case old.NumAckPending == 0:
		config.OptStartSeq = old.Delivered.Stream + 1
	case old.AckFloor.Stream == 0 && old.Config.DeliverPolicy == natsjs.DeliverNewPolicy:
		config.DeliverPolicy = natsjs.DeliverByStartTimePolicy
		config.OptStartTime = &old.Created
	default:
		config.OptStartSeq = max(old.AckFloor.Stream+1, old.Config.OptStartSeq)
	}
	return stream.CreateOrUpdateConsumer(ctx, config)
}

func (s *subscription) Lag(ctx context.Context) (int64, error) {
	if !s.conn.IsConnected() {
		return 0, cmp.Or(s.conn.LastError(), nats.ErrDisconnected)
	}
	// Get a new handle for the consumer. Calling s.consumer.Info would modify s.consumer while Run is using it.
	consumer, err := s.stream.Consumer(ctx, s.config.Durable)
	if err != nil {
		return 0, err
	}
	info := consumer.CachedInfo()
	return int64(info.NumPending) + int64(info.NumAckPending), nil
}

func (s *subscription) Run(ctx context.Context, handle broker.Handler) error {
	var handlers sync.WaitGroup
	defer handlers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// inFlight is a semaphore with one element for each running handler.
	inFlight := make(chan struct{}, s.parallelism)
	for {
		// Wait until there is room for at least one more handler.
		select {
		case inFlight <- struct{}{}:
			<-inFlight
		case <-ctx.Done():
			return nil
		}
		err := s.pull(ctx, cap(inFlight)-len(inFlight), func(msg natsjs.Msg) {
			inFlight <- struct{}{}
			handlers.Go(func() {
				s.deliver(ctx, msg, handle)
				<-inFlight
			})
		})
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			if err := s.waitToRetryPull(ctx); err != nil {
				return err
			}
		}
	}
}

// pull requests up to maxMessages messages, and calls onMessage for each. The caller should request
// only as many as it can handle at once, because a message that waits in memory sends the broker no progress reports.
func (s *subscription) pull(ctx context.Context, maxMessages int, onMessage func(natsjs.Msg)) error {
	timeout := min(pullTimeout, cmp.Or(s.config.MaxRequestExpires, pullTimeout))
	batchSize := min(maxMessages, cmp.Or(s.config.MaxRequestBatch, maxMessages))
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	batch, err := s.consumer.Fetch(batchSize, natsjs.FetchContext(ctx))
	if err != nil {
		return err
	}
	for msg := range batch.Messages() {
		onMessage(msg)
	}
	return batch.Error()
}

// waitToRetryPull pauses after a failed pull. It returns an error at once if a retry cannot succeed,
// because the connection is closed or the consumer or the stream has been deleted.
func (s *subscription) waitToRetryPull(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, pullRetryDelay)
	defer cancel()
	_, err := s.Lag(ctx)
	if s.conn.IsClosed() || errors.Is(err, natsjs.ErrConsumerNotFound) || errors.Is(err, natsjs.ErrStreamNotFound) {
		return err
	}
	<-ctx.Done()
	return nil
}

// deliver calls handle for a message, and acknowledges the message if handle succeeds.
// While handle runs, deliver sends progress reports so that the broker does not redeliver the message.
func (s *subscription) deliver(ctx context.Context, msg natsjs.Msg, handle broker.Handler) {
	message := broker.Message{Topic: msg.Subject(), Header: http.Header(msg.Headers()), Body: msg.Data()}
	if metadata, err := msg.Metadata(); err == nil {
		message.ID = strconv.FormatUint(metadata.Sequence.Stream, 10)
		message.Time = metadata.Timestamp
	}
	result := make(chan error)
	go func() { result <- handle(ctx, message) }()

	// Errors from InProgress, Ack and Nak are ignored. At worst, the broker redelivers the message.
	progressTicks := time.Tick(cmp.Or(s.config.AckWait, ackWait) / 3)
	for {
		select {
		case <-progressTicks:
			_ = msg.InProgress()
		case err := <-result:
			if err == nil {
				_ = msg.Ack()
			} else {
				_ = msg.Nak()
			}
			return
		}
	}
}
