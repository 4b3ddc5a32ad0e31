package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/nats-io/nats.go"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/async"
	"github.com/stokefn/stoke/internal/events/broker"
	"github.com/stokefn/stoke/internal/events/broker/jetstream"
	"github.com/stokefn/stoke/internal/events/mq"
	"github.com/stokefn/stoke/internal/events/queue"
	"github.com/stokefn/stoke/internal/events/timer"
	"github.com/stokefn/stoke/internal/events/trigger"
	"github.com/stokefn/stoke/internal/events/watch"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// noQueue is the queue URL of a server that has nowhere durable to keep events.
const noQueue = "none"

const queueDir = "queue"

// EventsConfig is the settings for triggers and asynchronous calls.
type EventsConfig struct {
	// QueueURL is that of a NATS cluster, "none", or empty for the embedded server.
	QueueURL string
	// These are described in queue.Options.
	QueueName     string
	QueueReplicas int

	Brokers broker.Defaults
	// WatchKinds are those that watch triggers may name, or nil for the backend's usual ones.
	WatchKinds []string
}

var queueName = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,62}$`)

func (e *EventsConfig) validate() error {
	if !queueName.MatchString(e.QueueName) {
		return fmt.Errorf("--queue-name: want lower-case letters, digits and '-', not %q", e.QueueName)
	}
	if e.QueueReplicas < 0 || e.QueueReplicas > 5 {
		return errors.New("--queue-replicas: JetStream keeps from 1 to 5")
	}
	_, err := e.Brokers.For(broker.Queue)
	return err
}

// ownKinds returns what watch triggers may name on one machine. By default that leaves
// out Secrets, and watch triggers, whose status would change with each event.
func (e *EventsConfig) ownKinds() (plurals []string, err error) {
	for _, name := range e.WatchKinds {
		if kind.Named(name) == nil {
			return nil, fmt.Errorf("--watch-kinds: one machine has only Stoke's own kinds, and no %s", name)
		}
	}
	for _, k := range kind.All {
		if k != kind.Secret && k != kind.WatchTrigger {
			plurals = append(plurals, k.Plural)
		}
	}
	if e.WatchKinds != nil {
		return e.WatchKinds, nil
	}
	return plurals, nil
}

func (c *Config) newQueue() *queue.Queue {
	e := &c.Events
	opts := queue.Options{Name: e.QueueName, Replicas: e.QueueReplicas, Limits: c.Limits, Log: c.Log}
	switch e.QueueURL {
	case noQueue:
	case "":
		opts.Dir, opts.Name, opts.Replicas = filepath.Join(c.DataDir, queueDir), Defaults().Events.QueueName, 1
	default:
		opts.Dial = func(options ...nats.Option) (*nats.Conn, error) {
			settings, err := e.Brokers.For(broker.Queue)
			if err != nil {
				return nil, err
			}
			settings.Set(broker.AddressKey(v1.QueueNATS), e.QueueURL)
			return jetstream.Connect(settings, options...)
		}
	}
	return queue.New(opts)
}

// events is the part of the control role that calls functions.
type events struct {
	courier *trigger.Courier
	calls   *async.Calls
	timers  *timer.Controller
	topics  *mq.Controller
	watches *watch.Controller
}

func (c *control) newEvents() events {
	e := events{courier: trigger.NewCourier(trigger.Options{Queue: c.newQueue(), Dispatcher: c.dispatcher, Note: c.note, Count: c.ledger.Event, Log: c.Log})}
	e.topics = mq.New(c.view, e.courier, c.Events.Brokers)
	e.calls = async.New(c.view, e.courier, e.topics.PublishResult)
	e.timers = timer.New(c.view, e.courier, c.pool.Load)
	e.watches = watch.New(c.view, e.courier, c.watchable)
	return e
}

// note adds a line about an event to the log of a function, if it has one.
func (c *control) note(function store.Key, eventID, message string) {
	if fn := c.view.Functions.Get(function); fn != nil {
		if version := c.view.Versions.Get(store.Beside(fn, fn.Status.Version)); version != nil {
			c.recorder.NoteRequest(version, eventID, message)
		}
	}
}

// start delivers events until drain is called, which waits for the calls in flight while its context lasts.
func (e events) start() (drain func(context.Context)) {
	stop := start(e.courier.Run, e.timers.Run, e.topics.Run, e.watches.Run)
	return func(deadline context.Context) {
		defer context.AfterFunc(deadline, e.courier.Abandon)()
		stop()
	}
}

// close follows the last request that could store an event.
func (e events) close() {
	e.topics.Close()
	e.courier.Queue.Close()
}

func (c *control) checkQueue(ctx context.Context) v1.Check {
	q := c.events.courier.Queue
	if err := q.Absent(); err != nil {
		return v1.Check{Name: "queue", Healthy: true, Degraded: true, Message: err.Error()}
	} else if q.Unused() {
		return condition.Check("queue", "starts when it is first needed", nil)
	}
	usage, err := q.Usage(ctx)
	report := fmt.Sprintf("%s and %s, in %s of %s", english.Plural(int(usage.Events), "event", ""), english.Plural(int(usage.DeadLetters), "dead letter", ""),
		humanize.IBytes(uint64(usage.Bytes)), &c.Limits.QueueSize)
	if usage.Bytes > c.Limits.QueueSize.Max/10*9 {
		err = cmp.Or(err, errors.New("nearly full: "+report))
	}
	check, embedded := condition.Check("queue", report, err), filepath.Join(c.DataDir, queueDir)
	if _, absent := os.Stat(embedded); absent == nil && c.Events.QueueURL != "" {
		check.Degraded, check.Message = check.Healthy, check.Message+"; what was queued in "+embedded+" is not read: delete that, or run without --queue-url until it has drained"
	}
	return check
}
