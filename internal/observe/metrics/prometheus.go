package metrics

import (
	"fmt"
	"net/http"
	"regexp"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/observe/meter"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// These describe the exported Prometheus metrics. Every label value is either the name of a resource
// or taken from a small fixed set, so the callers of a function cannot create new time series.
var (
	requestsDesc      = describe("requests_total", "Finished calls, by HTTP status class.", "function", "code")
	latencyDesc       = describe("request_duration_seconds", "Time until the response began, including any wait for an instance.", "function")
	queueWaitDesc     = describe("queue_wait_seconds", "Time that calls waited for a slot. Calls that did not wait are not counted.", "function")
	coldStartsDesc    = describe("cold_start_seconds", "Time to load an instance that a call waited for.", "function")
	wakeUpsDesc       = describe("wake_up_seconds", "Time to thaw a suspended instance that a call waited for.", "function")
	instancesDesc     = describe("instances", "Instances of a function.", "function", "state")
	readyDesc         = describe("function_ready", "1 if a function's spec is in effect.", "function")
	poolWarmDesc      = describe("pool_warm", "Warm runtimes, which have started but have not loaded a function.", "environment")
	poolSizeDesc      = describe("pool_size", "The number of warm runtimes that an environment is configured to keep.", "environment")
	buildsDesc        = describe("builds", "Builds that are pending or running.", "state")
	buildDurationDesc = describe("build_duration_seconds", "Duration of finished builds.", "result")
	eventsDesc        = describe("events_total", "Events that succeeded or became dead letters.", "function", "source", "result")
	eventsWaitingDesc = describe("events_waiting", "Events that wait or are being delivered, in the queue or in a broker.", "source", "name")
	queueBytesDesc    = prometheus.NewDesc("stoke_queue_bytes", "The size of queued events and dead letters.", nil, nil)
)

// describe returns the descriptor of the metric stoke_NAME. It adds "namespace" as the first label.
func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("stoke_"+name, help, append([]string{"namespace"}, labels...), nil)
}

// buckets lists the upper bounds of the Prometheus histogram buckets. Each bound must also be in meter.Bounds, so that the counts are exact.
var buckets = []time.Duration{
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second,
	10 * time.Second, 25 * time.Second,
	100 * time.Second, 500 * time.Second,
}

// withLiveHeap adds the metric go_gc_heap_live_bytes, which reveals a memory leak. Go's default heap
// metrics do not, because they include garbage, and the server lets more garbage build up while it is busy.
var withLiveHeap = collectors.WithGoCollectorRuntimeMetrics(collectors.GoRuntimeMetricsRule{Matcher: regexp.MustCompile(`^/gc/heap/live:bytes$`)})

// Handler takes a snapshot of one namespace's metrics, and returns a handler that serves it in the Prometheus format.
// If namespace is empty, the handler serves the metrics of all namespaces, and also the metrics of the server process.
func (a *Aggregator) Handler(namespace string) http.Handler {
	snapshot := &scrape{namespace: namespace}
	snapshot.addRecorded(a)
	snapshot.addRuntimes(a)
	snapshot.addUnfinishedBuilds(a)
	snapshot.addWaitingEvents(a)
	snapshot.addWorkflows(a)

	registry := prometheus.NewRegistry()
	registry.MustRegister(snapshot)
	if namespace == "" {
		registry.MustRegister(collectors.NewGoCollector(withLiveHeap), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	}
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

// A scrape is a snapshot of the metrics, taken for one request. It implements prometheus.Collector.
type scrape struct {
	namespace string
	metrics   []prometheus.Metric
}

func (s *scrape) Describe(chan<- *prometheus.Desc) {}

func (s *scrape) Collect(out chan<- prometheus.Metric) {
	for _, m := range s.metrics {
		out <- m
	}
}

func (s *scrape) covers(namespace string) bool { return s.namespace == "" || s.namespace == namespace }

// addValue adds a counter or a gauge. The first label must be the namespace.
// The value is skipped if the scrape does not cover that namespace.
func (s *scrape) addValue(desc *prometheus.Desc, valueType prometheus.ValueType, value int64, labels ...string) {
	if s.covers(labels[0]) {
		s.metrics = append(s.metrics, prometheus.MustNewConstMetric(desc, valueType, float64(value), labels...))
	}
}

// addHistogram adds a histogram. The first label must be the namespace.
// The histogram is skipped if it is empty, or if the scrape does not cover that namespace.
func (s *scrape) addHistogram(desc *prometheus.Desc, histogram *meter.Histogram, labels ...string) {
	if !s.covers(labels[0]) || len(histogram.Bins) == 0 {
		return
	}
	counts := map[float64]uint64{}
	for _, bound := range buckets {
		counts[bound.Seconds()] = uint64(histogram.Within(bound))
	}
	metric := prometheus.MustNewConstHistogram(desc, uint64(histogram.Count()), histogram.Sum.Seconds(), counts, labels...)
	s.metrics = append(s.metrics, metric)
}

// addRecorded adds the totals that the aggregator has recorded: calls, cold starts, wake-ups, delivered events and finished builds.
func (s *scrape) addRecorded(a *Aggregator) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for key, metrics := range a.functions {
		for class, count := range metrics.calls.Classes {
			// The 2xx and 5xx series are exported even at zero, because Prometheus's rate() ignores the first value of a new series.
			if count > 0 || class == 2 || class == 5 {
				s.addValue(requestsDesc, prometheus.CounterValue, count, key.Namespace, key.Name, fmt.Sprint(class, "xx"))
			}
		}
		s.addHistogram(latencyDesc, &metrics.calls.Latency, key.Namespace, key.Name)
		s.addHistogram(queueWaitDesc, &metrics.calls.Wait, key.Namespace, key.Name)
		s.addHistogram(coldStartsDesc, &metrics.coldStarts, key.Namespace, key.Name)
		s.addHistogram(wakeUpsDesc, &metrics.wakeUps, key.Namespace, key.Name)
		for event, count := range metrics.events {
			s.addValue(eventsDesc, prometheus.CounterValue, count, key.Namespace, key.Name, sourceLabel(event.source), event.result)
		}
	}
	for key, durations := range a.builds {
		s.addHistogram(buildDurationDesc, durations, key.namespace, key.result)
	}
}

// sourceLabel returns the value of the "source" label for an event whose owner has the given resource kind.
// The value is the noun for a trigger's kind, or "async" for an asynchronous call.
func sourceLabel(ownerKind string) string {
	if k := kind.Named(ownerKind); k != nil && k != kind.Function {
		return k.Noun
	}
	return "async"
}

// addRuntimes adds the gauges for function readiness, instances and warm pools.
func (s *scrape) addRuntimes(a *Aggregator) {
	loaded := map[[3]string]int64{} // keyed by namespace, function and state
	warm := map[[2]string]int64{}   // keyed by namespace and environment
	for fn := range a.View.Functions.All() {
		loaded[[3]string{fn.Namespace, fn.Name, v1.InstanceReady}] = 0
		var ready int64
		if condition.Ready(fn).IsTrue() {
			ready = 1
		}
		s.addValue(readyDesc, prometheus.GaugeValue, ready, fn.Namespace, fn.Name)
	}
	for _, instance := range a.Instances(s.namespace) {
		if instance.Function != "" {
			loaded[[3]string{instance.Namespace, instance.Function, instance.State}]++
		} else if instance.State == v1.InstanceWarm {
			warm[[2]string{instance.Namespace, instance.Environment}]++
		}
	}
	for labels, n := range loaded {
		s.addValue(instancesDesc, prometheus.GaugeValue, n, labels[:]...)
	}
	for env := range a.View.Environments.All() {
		s.addValue(poolWarmDesc, prometheus.GaugeValue, warm[[2]string{env.Namespace, env.Name}], env.Namespace, env.Name)
		s.addValue(poolSizeDesc, prometheus.GaugeValue, int64(*env.Spec.Poolsize), env.Namespace, env.Name)
	}
}

// addUnfinishedBuilds adds the number of pending builds and running builds in each namespace.
func (s *scrape) addUnfinishedBuilds(a *Aggregator) {
	building := map[[2]string]int64{} // keyed by namespace and state
	for pkg := range a.View.Packages.All() {
		if state := pkg.Status.BuildStatus; state == v1.BuildPending || state == v1.BuildRunning {
			building[[2]string{pkg.Namespace, state}]++
		}
	}
	for labels, n := range building {
		s.addValue(buildsDesc, prometheus.GaugeValue, n, labels[:]...)
	}
}

// addWaitingEvents adds the number of undelivered events for each function and trigger, and the total size of the queue.
func (s *scrape) addWaitingEvents(a *Aggregator) {
	waiting := map[[3]string]int64{} // keyed by namespace, source and name
	backlogs, bytes := a.Queued()
	for _, backlog := range backlogs {
		waiting[[3]string{backlog.Namespace, sourceLabel(backlog.Kind), backlog.Name}] = backlog.Events
	}
	for trigger := range a.View.MessageQueueTriggers.All() {
		// Lag already includes the trigger's events in Stoke's queue, so it replaces the queue depth set above.
		waiting[[3]string{trigger.Namespace, kind.MessageQueueTrigger.Noun, trigger.Name}] = trigger.Status.Lag
	}
	for labels, n := range waiting {
		s.addValue(eventsWaitingDesc, prometheus.GaugeValue, n, labels[:]...)
	}
	if s.namespace == "" {
		s.metrics = append(s.metrics, prometheus.MustNewConstMetric(queueBytesDesc, prometheus.GaugeValue, float64(bytes)))
	}
}
