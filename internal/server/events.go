package server

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/spf13/pflag"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/async"
	"github.com/stokefn/stoke/internal/events/broker"
	"github.com/stokefn/stoke/internal/events/broker/jetstream"
	"github.com/stokefn/stoke/internal/events/delivery"
	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/events/mq"
	"github.com/stokefn/stoke/internal/events/queue"
	"github.com/stokefn/stoke/internal/events/timer"
	"github.com/stokefn/stoke/internal/events/watch"
	"github.com/stokefn/stoke/internal/observe/metrics"
	"github.com/stokefn/stoke/internal/resource/store"
)

const (
	// noQueue is the --queue-url of a server that has nowhere durable to keep events.
	noQueue = "none"
	// defaultQueueName begins the names of the queue's streams. The embedded queue always uses it.
	defaultQueueName = "stoke"
)

// EventsConfig holds the settings for triggers and asynchronous calls.
type EventsConfig struct {
	QueueURL      string
	QueueName     string
	QueueReplicas int
	Brokers       broker.Defaults
	// WatchKinds is nil unless its flag is given. Each backend has its own default.
	WatchKinds []string
}

func (e *EventsConfig) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&e.QueueURL, "queue-url", "", "keep events in this NATS cluster, and not in the data directory; the value none refuses all events")
	flags.StringVar(&e.QueueName, "queue-name", defaultQueueName, "the prefix of the names of the queue's streams")
	flags.IntVar(&e.QueueReplicas, "queue-replicas", 0, "how many replicas the queue's new streams have (default 3 in a cluster)")
	flags.Func("broker", "a `TYPE.KEY=VALUE` setting for triggers that name no broker, such as kafka.bootstrapServers=HOST:9092 (repeatable)",
		pairSetter(&e.Brokers.Given))
	flags.StringVar(&e.Brokers.Dir, "broker-dir", "", "a directory with more --broker settings, such as passwords, each in a file named TYPE.KEY")
	flags.StringSliceVar(&e.WatchKinds, "watch-kinds", nil, "the kinds that watch triggers may name, each as PLURAL or PLURAL.GROUP")
}

var validQueueName = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,62}$`)

func (e *EventsConfig) validate() error {
	if !validQueueName.MatchString(e.QueueName) {
		return fmt.Errorf("--queue-name: want lower-case letters, digits and '-', not %q", e.QueueName)
	}
	if e.QueueReplicas < 0 || e.QueueReplicas > 5 {
		return errors.New("--queue-replicas: JetStream keeps from 1 to 5")
	}
	_, err := e.Brokers.For(broker.ServerQueue)
	return err
}

func (c *Config) embeddedQueueDir() string { return filepath.Join(c.DataDir, "queue") }

func (c *Config) newQueue() *queue.Queue {
	opts := queue.Options{Name: c.Events.QueueName, Replicas: c.Events.QueueReplicas, Limits: c.Limits, Log: c.Log}
	switch c.Events.QueueURL {
	case noQueue:
	case "":
		opts.Dir = c.embeddedQueueDir()
		opts.Name = defaultQueueName
		opts.Replicas = 1
	default:
		opts.Dial = c.Events.dialQueue
	}
	return queue.New(opts)
}

func (e *EventsConfig) dialQueue(options ...nats.Option) (*nats.Conn, error) {
	settings, err := e.Brokers.For(broker.ServerQueue)
	if err != nil {
		return nil, err
	}
	settings.Set(broker.AddressKey(v1.QueueNATS), e.QueueURL)
	return jetstream.Connect(settings, options...)
}

// events is the part of the control role that delivers events to functions. It is a [service].
type events struct {
	deliverer *delivery.Deliverer
	calls     *async.Calls
	timers    *timer.Controller
	topics    *mq.Controller
	// tasks run while the service does. A trigger's controller adds its Run method here.
	tasks []func(context.Context)

	draining, drained chan struct{}
	beginDrain        sync.Once
}

func (c *control) newEvents() *events {
	e := &events{draining: make(chan struct{}), drained: make(chan struct{})}
	e.deliverer = delivery.NewDeliverer(delivery.Options{
		Queue:    c.newQueue(),
		Sender:   c.proxy,
		LogLine:  c.logAboutEvent,
		OnResult: c.countEvent,
		Log:      c.Log,
	})
	e.topics = mq.New(c.view, e.deliverer, c.Events.Brokers)
	e.calls = async.New(c.view, e.deliverer, e.topics.PublishResult)
	e.timers = timer.New(c.view, e.deliverer, c.pool.Load)
	watches := watch.New(c.view, e.deliverer, c.watchSource)
	e.tasks = append(e.tasks, e.deliverer.Run, e.timers.Run, e.topics.Run, watches.Run)
	return e
}

// logAboutEvent adds a line to a function's log. It does nothing if no version of the function serves.
func (c *control) logAboutEvent(function store.Key, eventID, message string) {
	fn := c.view.Functions.Get(function)
	if fn == nil {
		return
	}
	if version := c.view.Versions.Get(store.SameNamespace(fn, fn.Status.Version)); version != nil {
		c.recorder.LogPlatformForRequest(version, eventID, message)
	}
}

func (c *control) countEvent(e *event.Event, result string) {
	c.metrics.RecordEvent(store.Key{Namespace: e.Owner.Namespace, Name: e.Function}, e.Owner.Kind, result)
}

// backlogs returns the number of queued events of each owner, and the size of the queue in bytes.
func (e *events) backlogs() ([]metrics.Backlog, int64) {
	depths, bytes := e.deliverer.Queue.Depths()
	var backlogs []metrics.Backlog
	for owner, depth := range depths {
		backlogs = append(backlogs, metrics.Backlog{Kind: owner.Kind, Namespace: owner.Namespace, Name: owner.Name, Events: depth})
	}
	return backlogs, bytes
}

func (e *events) serve() error {
	defer close(e.drained)
	stop := startTasks(e.tasks...)
	<-e.draining
	stop()
	return nil
}

// drain aborts the calls that are still in flight when ctx ends. Their events are delivered again later.
func (e *events) drain(ctx context.Context) {
	cancelAbort := context.AfterFunc(ctx, e.deliverer.Abort)
	defer cancelAbort()
	e.beginDrain.Do(func() { close(e.draining) })
	<-e.drained
}

// awaitCurrentWork is the same as drain, because the queue takes new events even while none is delivered.
func (e *events) awaitCurrentWork(ctx context.Context, _ bool) { e.drain(ctx) }

// close must come after the last request that could store an event.
func (e *events) close() {
	e.topics.Close()
	e.deliverer.Queue.Close()
}
