// Package workflow is the engine that executes durable workflows.
//
// A workflow is a program: a function's code, or the state machine of a Workflow resource. A run is one execution of a program.
// The program announces each step that it reaches. The engine stores the step's result in the run's history, and only then
// gives the result to the program. If the program only waits, the engine ends their session, and the run is just rows in the database.
// The next session starts the program again, and gives it the stored results in the same order. That is the replay.
//
// Each run that has something to do has one goroutine, its execution. Only the execution changes the run's steps.
// Anyone else adds an event to the history, such as a signal, and wakes the run.
//
// Read execution.go first. The subpackages are:
//
//   - protocol, the messages of a session.
//   - history, which computes a run's state from its events.
//   - runstore, which has all the SQL.
//   - statemachine, the program for a Workflow resource.
//   - controller, which acts on Workflow and WorkflowRun resources.
package workflow

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/serving/proxy"
	"github.com/stokefn/stoke/internal/storage/database"
)

// Functions sends requests to functions. [proxy.Proxy] implements it.
type Functions interface {
	Send(ctx, waiting context.Context, call proxy.Call, requestID string, request *proxy.Request) (*proxy.Response, error)
	OpenStream(ctx, waiting context.Context, call proxy.Call, requestID string, request *proxy.Request, use func(proxy.Stream) error) error
}

// An Observer counts what happens to runs. Its methods must not block.
type Observer interface {
	// RecordAttempt is called when an attempt of a step has ended.
	RecordAttempt(workflow store.Key, hasSucceeded bool)
	// RecordRun is called when a run has ended.
	RecordRun(workflow store.Key, phase string, took time.Duration)
}

// Options are the dependencies of an [Engine].
type Options struct {
	DB        *database.DB
	View      *store.View
	Functions Functions
	// IsWorkflow reports whether a version's code is a workflow. It may have to load the version. Its error is a *failure.Error.
	IsWorkflow func(context.Context, *v1.FunctionVersion) (bool, error)
	// OnVersionUnneeded is called when a function has a version that no run needs any longer. It must not block.
	OnVersionUnneeded func(function store.Key)
	// LogLine adds a line about a run to a version's log. It must not block.
	LogLine  func(version *v1.FunctionVersion, requestID, message string)
	Observer Observer
	// Tracer may be nil.
	Tracer trace.Tracer
	Limits limit.Set
	// Retention is how long a run is kept after it has ended, unless its workflow says otherwise. Zero keeps it for ever.
	Retention time.Duration
	Log       *slog.Logger
}

// An Engine starts, executes and keeps runs. Every refusal of its methods is a *failure.Error.
//
// When the context of [Engine.Run] ends, no further attempt begins. Those in progress go on, and their results are stored,
// unless [Engine.Abort] is called. So a server that drains repeats no step.
type Engine struct {
	Options
	// onResourceChange is called with the key of a run that has a WorkflowRun, after each commit for that run.
	onResourceChange func(store.Key)

	// inFlightCtx is the context of calls that have begun, and of the writes that store their results. abort cancels it.
	inFlightCtx context.Context
	abort       context.CancelFunc
	// logLimiter limits the rate of warnings, since an outage of the database stops every run.
	logLimiter rate.Sometimes
	// workers counts the goroutines of executions, sessions and calls.
	workers sync.WaitGroup
	// scheduleChanged and workflowDeleted each hold a signal for a goroutine of Run.
	scheduleChanged, workflowDeleted chan struct{}

	mu sync.Mutex
	// runCtx is the context of Run. It is nil before Run starts, and after Run begins to stop.
	runCtx context.Context
	// schedules has an entry for each workflow whose runs are executing or have a due time.
	schedules map[store.Key]*schedule
	// executions and waiters are indexed by a run's namespace and id.
	executions map[store.Key]*execution
	waiters    map[store.Key][]chan<- v1.Run
}

// New returns an engine. It registers handlers with the view, so it must be called before the view runs.
func New(opts Options) *Engine {
	opts.Limits = opts.Limits.WithDerived()
	e := &Engine{
		Options:          opts,
		onResourceChange: func(store.Key) {},
		logLimiter:       rate.Sometimes{Interval: 10 * time.Second},
		scheduleChanged:  make(chan struct{}, 1),
		workflowDeleted:  make(chan struct{}, 1),
		schedules:        map[store.Key]*schedule{},
		executions:       map[store.Key]*execution{},
		waiters:          map[store.Key][]chan<- v1.Run{},
	}
	e.inFlightCtx, e.abort = context.WithCancel(context.Background())
	opts.View.Versions.OnChange(func(old, current *v1.FunctionVersion) {
		if current == nil && e.NeedsVersion(old) {
			notify(e.workflowDeleted)
		}
	})
	return e
}

// OnResourceChange sets the function to call when a run that has a WorkflowRun has changed. Call it before Run. changed must not block.
func (e *Engine) OnResourceChange(changed func(run store.Key)) { e.onResourceChange = changed }

// Run executes runs until ctx ends. It then waits for the attempts that are in progress.
func (e *Engine) Run(ctx context.Context) {
	e.setRunContext(ctx)
	e.workers.Go(func() { e.sweepPeriodically(ctx) })
	e.runScheduler(ctx)
	e.setRunContext(nil) //nolint:staticcheck // nil marks an engine that is not running
	e.workers.Wait()
}

func (e *Engine) setRunContext(ctx context.Context) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.runCtx = ctx
}

// Abort breaks off the attempts that are in progress. They are made again after the next start.
func (e *Engine) Abort() { e.abort() }

// warn logs an error that the engine recovers from by trying again later.
func (e *Engine) warn(ctx context.Context, message string, err error) {
	if ctx.Err() == nil {
		e.logLimiter.Do(func() { e.Log.Warn(message, "error", err) })
	}
}

// notify puts a signal in a channel that has room for one, unless a signal is there already.
func notify(signals chan<- struct{}) {
	select {
	case signals <- struct{}{}:
	default:
	}
}
