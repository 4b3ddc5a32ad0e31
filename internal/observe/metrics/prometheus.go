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

// Every label is the name of a resource or one of a few words, so no caller can add a series.
var (
	requests    = describe("requests_total", "Calls that have ended, by the class of their status.", "function", "code")
	latency     = describe("request_duration_seconds", "Time until an answer began, any wait for an instance included.", "function")
	queueWait   = describe("queue_wait_seconds", "Time that calls waited for a slot, for those that did.", "function")
	coldStarts  = describe("cold_start_seconds", "Time to load an instance that a call waited for.", "function")
	instances   = describe("instances", "Instances of a function.", "function", "state")
	ready       = describe("function_ready", "1 if a function's spec is in effect.", "function")
	poolWarm    = describe("pool_warm", "Runtimes that wait for a function.", "environment")
	poolSize    = describe("pool_size", "Runtimes that an environment is to keep warm.", "environment")
	builds      = describe("builds", "Builds that wait or run.", "state")
	buildTimes  = describe("build_duration_seconds", "Builds that have ended.", "result")
	events      = describe("events_total", "Events that succeeded or became dead letters.", "function", "source", "result")
	eventsLeft  = describe("events_waiting", "Events that wait or are being delivered, in the queue or in a broker.", "source", "name")
	queuedBytes = prometheus.NewDesc("stoke_queue_bytes", "The size of queued events and dead letters.", nil, nil)
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("stoke_"+name, help, append([]string{"namespace"}, labels...), nil)
}

// buckets are some of meter.Bounds.
var buckets = []time.Duration{
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond, 10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond, 100 * time.Millisecond,
	250 * time.Millisecond, 500 * time.Millisecond, time.Second, 2500 * time.Millisecond, 5 * time.Second, 10 * time.Second, 25 * time.Second, 100 * time.Second, 500 * time.Second,
}

// withLiveHeap adds go_gc_heap_live_bytes, which is the figure that shows a leak. Go's default metrics
// of the heap include garbage, and the server lets more garbage gather while it is busy.
var withLiveHeap = collectors.WithGoCollectorRuntimeMetrics(collectors.GoRuntimeMetricsRule{Matcher: regexp.MustCompile(`^/gc/heap/live:bytes$`)})

// Handler serves the metrics of a namespace, or with none all, and the process's own.
func (l *Ledger) Handler(namespace string) http.Handler {
	s, registry := &scrape{namespace: namespace}, prometheus.NewRegistry()
	s.addAccounts(l)
	s.addRuntimes(l)
	s.addWork(l)
	if registry.MustRegister(s); namespace == "" {
		registry.MustRegister(collectors.NewGoCollector(withLiveHeap), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	}
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

// A scrape is the metrics of one moment.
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

// number and histogram take the namespace as the first label.
func (s *scrape) number(d *prometheus.Desc, t prometheus.ValueType, n int64, labels ...string) {
	if s.covers(labels[0]) {
		s.metrics = append(s.metrics, prometheus.MustNewConstMetric(d, t, float64(n), labels...))
	}
}

func (s *scrape) histogram(d *prometheus.Desc, h *meter.Histogram, labels ...string) {
	if !s.covers(labels[0]) || len(h.Bins) == 0 {
		return
	}
	counts := map[float64]uint64{}
	for _, bound := range buckets {
		counts[bound.Seconds()] = uint64(h.Within(bound))
	}
	s.metrics = append(s.metrics, prometheus.MustNewConstHistogram(d, uint64(h.Count()), h.Sum.Seconds(), counts, labels...))
}

func (s *scrape) addAccounts(l *Ledger) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for key, a := range l.accounts {
		for class, n := range a.calls.Classes {
			if n > 0 || class == 2 || class == 5 { // a rate misses what a series begins with
				s.number(requests, prometheus.CounterValue, n, key.Namespace, key.Name, fmt.Sprint(class, "xx"))
			}
		}
		s.histogram(latency, &a.calls.Latency, key.Namespace, key.Name)
		s.histogram(queueWait, &a.calls.Wait, key.Namespace, key.Name)
		s.histogram(coldStarts, &a.coldStarts, key.Namespace, key.Name)
		for e, n := range a.events {
			s.number(events, prometheus.CounterValue, n, key.Namespace, key.Name, sourceOf(e.source), e.result)
		}
	}
	for key, h := range l.builds {
		s.histogram(buildTimes, h, key.namespace, key.result)
	}
}

func sourceOf(ownerKind string) string {
	if k := kind.Named(ownerKind); k != nil && k != kind.Function {
		return k.Noun
	}
	return "async"
}

func (s *scrape) addRuntimes(l *Ledger) {
	loaded, warm := map[[3]string]int64{}, map[[2]string]int64{}
	for fn := range l.View.Functions.All() {
		loaded[[3]string{fn.Namespace, fn.Name, v1.InstanceReady}] = 0
		s.number(ready, prometheus.GaugeValue, map[bool]int64{true: 1}[condition.Ready(fn).IsTrue()], fn.Namespace, fn.Name)
	}
	for _, in := range l.Instances(s.namespace) {
		if in.Function != "" {
			loaded[[3]string{in.Namespace, in.Function, in.State}]++
		} else if in.State == v1.InstanceWarm {
			warm[[2]string{in.Namespace, in.Environment}]++
		}
	}
	for labels, n := range loaded {
		s.number(instances, prometheus.GaugeValue, n, labels[:]...)
	}
	for env := range l.View.Environments.All() {
		s.number(poolWarm, prometheus.GaugeValue, warm[[2]string{env.Namespace, env.Name}], env.Namespace, env.Name)
		s.number(poolSize, prometheus.GaugeValue, int64(*env.Spec.Poolsize), env.Namespace, env.Name)
	}
}

// addWork adds the builds and the events that have not ended.
func (s *scrape) addWork(l *Ledger) {
	building, waiting := map[[2]string]int64{}, map[[3]string]int64{}
	for pkg := range l.View.Packages.All() {
		if state := pkg.Status.BuildStatus; state == v1.BuildPending || state == v1.BuildRunning {
			building[[2]string{pkg.Namespace, state}]++
		}
	}
	for labels, n := range building {
		s.number(builds, prometheus.GaugeValue, n, labels[:]...)
	}

	depths, bytes := l.Queued()
	for owner, n := range depths {
		waiting[[3]string{owner.Namespace, sourceOf(owner.Kind), owner.Name}] = n
	}
	for t := range l.View.Consumers.All() {
		waiting[[3]string{t.Namespace, kind.QueueTrigger.Noun, t.Name}] = t.Status.Lag // which counts the queue's too
	}
	for labels, n := range waiting {
		s.number(eventsLeft, prometheus.GaugeValue, n, labels[:]...)
	}
	if s.namespace == "" {
		s.metrics = append(s.metrics, prometheus.MustNewConstMetric(queuedBytes, prometheus.GaugeValue, float64(bytes)))
	}
}
