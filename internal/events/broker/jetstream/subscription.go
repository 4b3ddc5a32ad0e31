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
	// ackWait is how soon a message comes again after its server was killed.
	ackWait = 10 * time.Second
	// pullWait bounds a request for messages, which a restart of the broker loses.
	pullWait = 3 * time.Second
)

type subscription struct {
	stream      natsjs.Stream
	consumer    natsjs.Consumer
	config      natsjs.ConsumerConfig
	conn        *nats.Conn
	parallelism int
}

func (c *conn) Subscribe(ctx context.Context, s broker.Subscriber) (broker.Subscription, error) {
	stream, err := c.stream(ctx, c.settings.Get("stream"), s.Topic)
	if err != nil {
		return nil, err
	}
	name := c.settings.Get("consumer", "consumerGroup", "fissionConsumer")
	if sum := sha256.Sum256([]byte(s.Name + " " + s.Topic)); name == "" {
		name = fmt.Sprintf("stoke_%.100s_%x", strings.ReplaceAll(s.Name, ".", "_"), sum[:4])
	}
	consumer, err := durable(ctx, stream, natsjs.ConsumerConfig{Durable: name, FilterSubject: s.Topic, AckPolicy: natsjs.AckExplicitPolicy, AckWait: ackWait})
	if err != nil {
		return nil, fmt.Errorf("consumer %s: %w", name, err)
	}
	config := consumer.CachedInfo().Config
	switch filter := cmp.Or(config.FilterSubject, strings.Join(config.FilterSubjects, " and ")); {
	case config.AckPolicy != natsjs.AckExplicitPolicy:
		return nil, fmt.Errorf("consumer %s does not acknowledge each message by itself, so some could be lost; name another", name)
	case config.MaxDeliver > 0:
		return nil, fmt.Errorf("consumer %s drops a message after %d deliveries, even if none was finished; remove its max_deliver, or name another", name, config.MaxDeliver)
	case config.HeadersOnly:
		return nil, fmt.Errorf("consumer %s delivers only headers; name another", name)
	case cmp.Or(filter, s.Topic) != s.Topic:
		return nil, fmt.Errorf("consumer %s reads %s, not %s; name another", name, filter, s.Topic)
	default:
		return &subscription{stream, consumer, config, c.js.Conn(), s.Parallelism}, nil
	}
}

// durable returns a consumer, which it makes if need be. One that pushes cannot be
// asked for just what there is room for, so it is followed by one that begins where it is,
// and that goes on when the first has been deleted.
func durable(ctx context.Context, stream natsjs.Stream, config natsjs.ConsumerConfig) (natsjs.Consumer, error) {
	follower := config.Durable + "_stoke"
	if consumer, err := stream.Consumer(ctx, follower); !errors.Is(err, natsjs.ErrConsumerNotFound) {
		return consumer, err
	}
	consumer, err := stream.Consumer(ctx, config.Durable)
	if errors.Is(err, natsjs.ErrConsumerNotFound) {
		return stream.CreateOrUpdateConsumer(ctx, config)
	} else if !errors.Is(err, natsjs.ErrNotPullConsumer) {
		return consumer, err
	}
	pusher, err := stream.PushConsumer(ctx, config.Durable)
	if err != nil {
		return nil, err
	}
	config.Durable, config.DeliverPolicy = follower, natsjs.DeliverByStartSequencePolicy
	// Until its first acknowledgement, a consumer's floor is 0 wherever it began.
	switch old := pusher.CachedInfo(); {
	case cmp.Or(old.Config.FilterSubject, config.FilterSubject) != config.FilterSubject:
		return nil, fmt.Errorf("it reads %s, not %s; name another", old.Config.FilterSubject, config.FilterSubject)
	case old.NumAckPending == 0:
		config.OptStartSeq = old.Delivered.Stream + 1
	case old.AckFloor.Stream == 0 && old.Config.DeliverPolicy == natsjs.DeliverNewPolicy:
		config.DeliverPolicy, config.OptStartTime = natsjs.DeliverByStartTimePolicy, &old.Created
	default:
		config.OptStartSeq = max(old.AckFloor.Stream+1, old.Config.OptStartSeq)
	}
	return stream.CreateOrUpdateConsumer(ctx, config)
}

func (s *subscription) Lag(ctx context.Context) (int64, error) {
	if !s.conn.IsConnected() {
		return 0, cmp.Or(s.conn.LastError(), nats.ErrDisconnected)
	}
	consumer, err := s.stream.Consumer(ctx, s.config.Durable) // not Info, which writes to the one in use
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
	busy := make(chan struct{}, s.parallelism)
	for {
		select {
		case busy <- struct{}{}:
			<-busy
		case <-ctx.Done():
			return nil
		}
		err := s.pull(ctx, cap(busy)-len(busy), func(msg natsjs.Msg) {
			busy <- struct{}{}
			handlers.Go(func() {
				s.deliver(ctx, msg, handle)
				<-busy
			})
		})
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			if err := s.recover(ctx); err != nil {
				return err
			}
		}
	}
}

// pull asks for no more messages than can be handled at once, so none waits here unseen.
func (s *subscription) pull(ctx context.Context, room int, take func(natsjs.Msg)) error {
	ctx, cancel := context.WithTimeout(ctx, min(pullWait, cmp.Or(s.config.MaxRequestExpires, pullWait)))
	defer cancel()
	batch, err := s.consumer.Fetch(min(room, cmp.Or(s.config.MaxRequestBatch, room)), natsjs.FetchContext(ctx))
	if err != nil {
		return err
	}
	for msg := range batch.Messages() {
		take(msg)
	}
	return batch.Error()
}

// recover pauses after a failed pull, and fails if another would be no use.
func (s *subscription) recover(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 250*time.Millisecond)
	defer cancel()
	if _, err := s.Lag(ctx); s.conn.IsClosed() || errors.Is(err, natsjs.ErrConsumerNotFound) || errors.Is(err, natsjs.ErrStreamNotFound) {
		return err
	}
	<-ctx.Done()
	return nil
}

func (s *subscription) deliver(ctx context.Context, msg natsjs.Msg, handle broker.Handler) {
	m := broker.Message{Topic: msg.Subject(), Header: http.Header(msg.Headers()), Body: msg.Data()}
	if meta, err := msg.Metadata(); err == nil {
		m.ID, m.Time = strconv.FormatUint(meta.Sequence.Stream, 10), meta.Timestamp
	}
	handled := make(chan error)
	go func() { handled <- handle(ctx, m) }()
	// Whichever of these is lost, the message only comes again.
	for tick := time.Tick(cmp.Or(s.config.AckWait, ackWait) / 3); ; {
		select {
		case <-tick:
			_ = msg.InProgress()
		case err := <-handled:
			if err == nil {
				_ = msg.Ack()
			} else {
				_ = msg.Nak()
			}
			return
		}
	}
}
