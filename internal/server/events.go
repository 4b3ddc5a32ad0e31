package server

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/spf13/pflag"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/async"
	"github.com/stokefn/stoke/internal/events/broker"
	"github.com/stokefn/stoke/internal/events/delivery"
	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/events/mq"
	"github.com/stokefn/stoke/internal/events/queue"
	"github.com/stokefn/stoke/internal/events/timer"
	"github.com/stokefn/stoke/internal/events/watch"
	"github.com/stokefn/stoke/internal/events/workflow"
	"github.com/stokefn/stoke/internal/events/workflow/controller"
	"github.com/stokefn/stoke/internal/observe/metrics"
	"github.com/stokefn/stoke/internal/resource/store"
)

// EventsConfig holds the settings for triggers, asynchronous calls and workflows.
type EventsConfig struct {
	DeadLetterRetention time.Duration
	RunRetention        time.Duration
	Brokers             broker.Defaults
	// WatchKinds is nil unless its flag is given. Each backend has its own default.
	WatchKinds []string
}

func (e *EventsConfig) addFlags(flags *pflag.FlagSet) {
	flags.DurationVar(&e.DeadLetterRetention, "dead-letter-retention", 0, "how long a dead letter is kept; 0 keeps it until it is redriven or purged")
	flags.DurationVar(&e.RunRetention, "run-retention", 7*24*time.Hour, "how long a workflow run is kept after it has ended; 0 keeps it for ever")
	flags.Func("broker", "a `TYPE.KEY=VALUE` setting for triggers that name no broker, such as kafka.bootstrapServers=HOST:9092 (repeatable)",
		pairSetter(&e.Brokers.Given))
	flags.StringVar(&e.Brokers.Dir, "broker-dir", "", "a directory with more --broker settings, such as passwords, each in a file named TYPE.KEY")
	flags.StringSliceVar(&e.WatchKinds, "watch-kinds", nil, "the kinds that watch triggers may name, each as PLURAL or PLURAL.GROUP")
}

func (e *EventsConfig) validate() error {
	if e.DeadLetterRetention < 0 || e.RunRetention < 0 {
		return errors.New("--dead-letter-retention and --run-retention must not be negative")
	}
	_, err := e.Brokers.For(broker.ServerQueue)
	return err
}

// events is the part of the control role that delivers events to functions. It is a [service].
type events struct {
	deliverer *delivery.Deliverer
	calls     *async.Calls
	timers    *timer.Controller
	topics    *mq.Controller
	workflows *workflow.Engine
	// tasks run while the service does. A trigger's controller adds its Run method here.
	tasks []func(context.Context)

	draining, drained chan struct{}
	beginDrain        sync.Once
}

func (c *control) newEvents() *events {
	e := &events{draining: make(chan struct{}), drained: make(chan struct{})}
	e.deliverer = delivery.NewDeliverer(delivery.Options{
		Queue: queue.New(queue.Options{
			DB:                  c.database,
			Limits:              c.Limits,
			DeadLetterRetention: c.Events.DeadLetterRetention,
			OnHeldChange:        func(function store.Key) { c.functions.HeldEventsChanged(function) },
			Log:                 c.Log,
		}),
		Sender:   c.proxy,
		LogLine:  c.logAboutEvent,
		OnResult: c.countEvent,
		Log:      c.Log,
	})
	e.topics = mq.New(c.view, e.deliverer, c.Events.Brokers, c.pool.Load)
	e.calls = async.New(c.view, e.deliverer, e.topics.PublishResult)
	e.timers = timer.New(c.view, e.deliverer, c.pool.Load)
	watches := watch.New(c.view, e.deliverer, c.watchSource)
	e.tasks = append(e.tasks, e.deliverer.Run, e.timers.Run, e.topics.Run, watches.Run)

	e.workflows = c.newWorkflowEngine()
	e.calls.StartRun = e.workflows.Accept
	e.tasks = append(e.tasks, e.workflows.Run, controller.New(c.view, e.workflows, c.Log).Run)
	return e
}

func (c *control) newWorkflowEngine() *workflow.Engine {
	return workflow.New(workflow.Options{
		DB:        c.database,
		View:      c.view,
		Functions: c.proxy,
		IsWorkflow: func(ctx context.Context, version *v1.FunctionVersion) (bool, error) {
			return c.functions.IsWorkflow(ctx, version)
		},
		OnVersionUnneeded: func(function store.Key) { c.functions.VersionUnneeded(function) },
		LogLine:           c.recorder.LogPlatformForRequest,
		Observer:          c.metrics,
		Tracer:            c.tracer,
		Limits:            c.Limits,
		Retention:         c.Events.RunRetention,
		Log:               c.Log,
	})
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
	c.metrics.RecordEvent(e.FunctionKey(), e.Owner.Kind, result)
}

// backlogs returns the number of queued events of each owner, and the size of the queue in bytes.
func (e *events) backlogs() ([]metrics.Backlog, int64) {
	var backlogs []metrics.Backlog
	for owner, depth := range e.deliverer.Queue.Depths() {
		backlogs = append(backlogs, metrics.Backlog{Kind: owner.Kind, Namespace: owner.Namespace, Name: owner.Name, Events: depth})
	}
	usage := e.deliverer.Queue.Usage()
	return backlogs, usage.Events.Bytes + usage.DeadLetters.Bytes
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
	cancelAbort := context.AfterFunc(ctx, func() {
		e.deliverer.Abort()
		e.workflows.Abort()
	})
	defer cancelAbort()
	e.beginDrain.Do(func() { close(e.draining) })
	<-e.drained
}

// awaitCurrentWork is the same as drain, because the queue takes new events even while none is delivered.
func (e *events) awaitCurrentWork(ctx context.Context, _ bool) { e.drain(ctx) }
