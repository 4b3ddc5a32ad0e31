// Package metrics aggregates the counts that routers and controllers report. It keeps a day of history
// for the console, running totals for Prometheus, and live counts for canaries. All of this data is held only in memory.
package metrics

import (
	"context"
	"sync"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/observe/meter"
	"github.com/stokefn/stoke/internal/resource/store"
)

// instanceSampleInterval is how often each function's number of instances is recorded in its history.
const instanceSampleInterval = 5 * time.Second

// Sources gives an [Aggregator] access to the current state of the system.
type Sources struct {
	View *store.View
	// Instances lists the runtimes in a namespace, warm runtimes included. An empty namespace means all namespaces.
	Instances func(namespace string) []v1.Instance
	// Queued returns the number of queued events for each owner, and the total size of the queue.
	Queued func() (backlogs []Backlog, bytes int64)
	// Workflows, if set, lists the workflows in a namespace.
	Workflows func(namespace string) []v1.WorkflowSummary
}

// A Backlog is the number of queued events of one owner, which is a function or a trigger.
type Backlog struct {
	Kind, Namespace, Name string
	Events                int64
}

// An Aggregator holds the metrics of every function that has been used.
// It discards a function's metrics when the function is deleted.
type Aggregator struct {
	Sources

	mu          sync.Mutex
	functions   map[store.Key]*functionMetrics
	workflows   map[store.Key]*workflowMetrics
	builds      map[buildKey]*meter.Histogram // the durations of finished builds
	buildStarts map[store.Key]time.Time       // the start time of each package's running build
}

// functionMetrics holds everything that has been recorded about one function.
type functionMetrics struct {
	calls      meter.Counts
	coldStarts meter.Histogram
	wakeUps    meter.Histogram
	events     map[eventKey]int64
	history    history
	counters   map[*OutcomeCounter]bool
}

type (
	eventKey struct{ source, result string }
	buildKey struct{ namespace, result string }
)

// NewAggregator returns an aggregator. It registers change handlers, so it must be called before sources.View starts running.
// The caller must call [Aggregator.Run].
func NewAggregator(sources Sources) *Aggregator {
	aggregator := &Aggregator{
		Sources:     sources,
		functions:   map[store.Key]*functionMetrics{},
		workflows:   map[store.Key]*workflowMetrics{},
		builds:      map[buildKey]*meter.Histogram{},
		buildStarts: map[store.Key]time.Time{},
	}
	aggregator.View.Functions.OnChange(aggregator.functionChanged)
	aggregator.View.Packages.OnChange(aggregator.packageChanged)
	aggregator.View.Workflows.OnChange(func(old, current *v1.Workflow) {
		if current == nil {
			aggregator.forgetWorkflow(old)
		}
	})
	return aggregator
}

// functionChanged discards the metrics of a function that has been deleted.
func (a *Aggregator) functionChanged(old, fn *v1.Function) {
	if fn != nil {
		return
	}
	a.forgetWorkflow(old)
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.functions, store.KeyOf(old))
}

// update calls edit with a function's metrics while it holds the lock. It creates the metrics on first use.
// If the function does not exist, update does not call edit.
func (a *Aggregator) update(function store.Key, edit func(*functionMetrics)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	metrics := a.functions[function]
	if metrics == nil {
		if a.View.Functions.Get(function) == nil {
			return
		}
		metrics = &functionMetrics{events: map[eventKey]int64{}, counters: map[*OutcomeCounter]bool{}}
		a.functions[function] = metrics
	}
	edit(metrics)
}

// Add records a batch of call counts from a [meter.Meter].
func (a *Aggregator) Add(batch []meter.KeyedCounts) {
	now := time.Now()
	for _, calls := range batch {
		a.update(calls.Function, func(metrics *functionMetrics) {
			metrics.calls.Add(&calls.Counts)
			metrics.history.add(now, period{errors: calls.Errors(), latency: calls.Latency})
			for counter := range metrics.counters {
				if counter.matches(calls.Key) {
					counter.outcomes.add(&calls.Counts)
				}
			}
		})
	}
}

// RecordColdStart records that calls waited for a new instance of a version, and how long the instance took to load.
func (a *Aggregator) RecordColdStart(version *v1.FunctionVersion, took time.Duration) {
	function := store.SameNamespace(version, version.Spec.FunctionName)
	a.update(function, func(metrics *functionMetrics) {
		metrics.coldStarts.Observe(took)
		metrics.history.add(time.Now(), period{coldStarts: 1, instances: 1})
	})
}

// RecordWakeUp records that calls waited for a suspended instance of a version, and how long the instance took to thaw.
func (a *Aggregator) RecordWakeUp(version *v1.FunctionVersion, took time.Duration) {
	function := store.SameNamespace(version, version.Spec.FunctionName)
	a.update(function, func(metrics *functionMetrics) {
		metrics.wakeUps.Observe(took)
		metrics.history.add(time.Now(), period{wakeUps: 1, instances: 1})
	})
}

// RecordEvent counts an event whose delivery has finished. The result is either success, or the reason why the event became a dead letter.
func (a *Aggregator) RecordEvent(function store.Key, ownerKind, result string) {
	a.update(function, func(metrics *functionMetrics) {
		metrics.events[eventKey{source: ownerKind, result: result}]++
	})
}

// packageChanged measures the duration of builds, from the changes in each package's build status.
func (a *Aggregator) packageChanged(old, pkg *v1.Package) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if pkg == nil {
		delete(a.buildStarts, store.KeyOf(old))
		return
	}
	key := store.KeyOf(pkg)
	status := pkg.Status.BuildStatus
	started, wasBuilding := a.buildStarts[key]
	if status == v1.BuildRunning {
		if !wasBuilding {
			a.buildStarts[key] = time.Now()
		}
		return
	}
	delete(a.buildStarts, key)

	isFinished := status == v1.BuildSucceeded || status == v1.BuildFailed
	if !wasBuilding || !isFinished {
		return
	}
	outcome := buildKey{namespace: key.Namespace, result: status}
	if a.builds[outcome] == nil {
		a.builds[outcome] = new(meter.Histogram)
	}
	a.builds[outcome].Observe(time.Since(started))
}

// Run periodically records each function's number of instances in its history, until ctx ends.
func (a *Aggregator) Run(ctx context.Context) {
	tick := time.Tick(instanceSampleInterval)
	for {
		select {
		case now := <-tick:
			running, _ := a.countInstances("")
			for function, count := range running {
				a.update(function, func(metrics *functionMetrics) { metrics.history.add(now, period{instances: count}) })
			}
		case <-ctx.Done():
			return
		}
	}
}

// countInstances counts the running and the suspended instances of each function in a namespace, or in all namespaces if namespace is empty.
// It does not count instances that are retiring.
func (a *Aggregator) countInstances(namespace string) (running, suspended map[store.Key]int) {
	running = map[store.Key]int{}
	suspended = map[store.Key]int{}
	for _, instance := range a.Instances(namespace) {
		function := store.Key{Namespace: instance.Namespace, Name: instance.Function}
		switch instance.State {
		case v1.InstanceLoading, v1.InstanceReady:
			running[function]++
		case v1.InstanceSuspended:
			suspended[function]++
		}
	}
	return running, suspended
}
