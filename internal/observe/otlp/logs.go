package otlp

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	logspb "go.opentelemetry.io/proto/otlp/logs/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"

	v1 "github.com/stokefn/stoke/api/v1"
)

const (
	// mostWaiting bounds the bytes that wait for the collector, and mostSent those of one request.
	mostWaiting, mostSent = 8 << 20, 1 << 20
	lineOverhead          = 200
)

// A LogExporter sends functions' output. It never makes a writer wait.
type LogExporter struct {
	sender *sender

	mu      sync.Mutex
	waiting []line
	size    int
}

type line struct {
	version *v1.FunctionVersion
	v1.LogEntry
}

// LogExporter returns one, which must be run.
func (c *Config) LogExporter(log *slog.Logger) *LogExporter {
	return &LogExporter{sender: c.sender(Logs, log)}
}

// Add queues a line, unless too much is waiting.
func (e *LogExporter) Add(version *v1.FunctionVersion, entry v1.LogEntry) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.size > mostWaiting {
		e.sender.complain(errors.New("the collector does not keep up"))
		return
	}
	e.waiting, e.size = append(e.waiting, line{version, entry}), e.size+len(entry.Message)+lineOverhead
}

// Run sends what is added until ctx ends, and then what remains.
func (e *LogExporter) Run(ctx context.Context) {
	sending, cancel := context.WithCancel(context.Background())
	defer cancel()
	context.AfterFunc(ctx, func() { time.AfterFunc(lastWords, cancel) })
	for tick, last := time.Tick(time.Second), false; !last; {
		select {
		case <-tick:
		case <-ctx.Done():
			last = true
		}
		for batch := e.take(); len(batch) > 0 && sending.Err() == nil; batch = e.take() {
			e.sender.send(sending, encode(batch))
		}
	}
}

func (e *LogExporter) take() []line {
	e.mu.Lock()
	defer e.mu.Unlock()
	n := 0
	for until := e.size - mostSent; n < len(e.waiting) && e.size > until; n++ {
		e.size -= len(e.waiting[n].Message) + lineOverhead
	}
	batch := e.waiting[:n]
	if e.waiting = e.waiting[n:]; len(e.waiting) == 0 {
		e.waiting = nil
	}
	return batch
}

// encode makes each version a resource. LogsData is the same on the wire as the collector's request.
func encode(batch []line) *logspb.LogsData {
	data, scopes := &logspb.LogsData{}, map[*v1.FunctionVersion]*logspb.ScopeLogs{}
	for _, l := range batch {
		scope := scopes[l.version]
		if v := l.version; scope == nil {
			scope = &logspb.ScopeLogs{Scope: &commonpb.InstrumentationScope{Name: "stoke"}}
			resource := &resourcepb.Resource{Attributes: attributes("service.name", v.Spec.FunctionName, "service.namespace", v.Namespace, "faas.name", v.Spec.FunctionName, "faas.version", v.Name)}
			scopes[v], data.ResourceLogs = scope, append(data.ResourceLogs, &logspb.ResourceLogs{Resource: resource, ScopeLogs: []*logspb.ScopeLogs{scope}})
		}
		scope.LogRecords = append(scope.LogRecords, &logspb.LogRecord{
			TimeUnixNano: uint64(l.Time.UnixNano()), ObservedTimeUnixNano: uint64(l.Time.UnixNano()), Body: text(l.Message),
			Attributes: attributes("log.iostream", l.Stream, "faas.instance", l.Instance, "faas.invocation_id", l.RequestID),
		})
	}
	return data
}

// attributes takes keys and values in turn, and leaves out what is empty.
func attributes(pairs ...string) (all []*commonpb.KeyValue) {
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			all = append(all, &commonpb.KeyValue{Key: pairs[i], Value: text(pairs[i+1])})
		}
	}
	return all
}

func text(s string) *commonpb.AnyValue {
	return &commonpb.AnyValue{Value: &commonpb.AnyValue_StringValue{StringValue: strings.ToValidUTF8(s, "\uFFFD")}}
}
