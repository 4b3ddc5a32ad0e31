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
	// maxQueuedBytes limits the total size of the lines that are queued for the collector.
	maxQueuedBytes = 8 << 20
	// maxBatchBytes is the approximate size limit of one request to the collector.
	maxBatchBytes = 1 << 20
	// lineOverhead is the number of bytes that each line counts for in addition to its message.
	lineOverhead = 200
)

// A LogExporter sends the output of functions to the collector.
// It drops lines if the collector is slow, so that logging never blocks.
type LogExporter struct {
	sender *sender

	mu          sync.Mutex
	queue       []line
	queuedBytes int
}

type line struct {
	version *v1.FunctionVersion
	v1.LogEntry
}

// LogExporter returns a new exporter for logs. The caller must call [LogExporter.Run].
func (c *Config) LogExporter(log *slog.Logger) *LogExporter {
	return &LogExporter{sender: c.newSender(Logs, log)}
}

// Add queues a line for export. If the queue is full, it drops the line.
func (e *LogExporter) Add(version *v1.FunctionVersion, entry v1.LogEntry) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.queuedBytes > maxQueuedBytes {
		e.sender.logFailure(errors.New("the export queue is full, because the collector does not keep up"))
		return
	}
	e.queue = append(e.queue, line{version: version, LogEntry: entry})
	e.queuedBytes += len(entry.Message) + lineOverhead
}

// Run sends the queued lines once a second. When ctx ends, it spends up to shutdownTimeout sending the remaining lines, and returns.
func (e *LogExporter) Run(ctx context.Context) {
	sendCtx, cancel := context.WithCancel(context.Background())
	defer cancel()
	context.AfterFunc(ctx, func() { time.AfterFunc(shutdownTimeout, cancel) })
	tick := time.Tick(time.Second)
	for {
		select {
		case <-tick:
			e.flush(sendCtx)
		case <-ctx.Done():
			e.flush(sendCtx)
			return
		}
	}
}

// flush sends batches until the queue is empty or ctx ends.
func (e *LogExporter) flush(ctx context.Context) {
	for {
		batch := e.takeBatch()
		if len(batch) == 0 || ctx.Err() != nil {
			return
		}
		e.sender.send(ctx, encodeLogs(batch))
	}
}

// takeBatch removes about maxBatchBytes of the oldest lines from the queue, and returns them.
func (e *LogExporter) takeBatch() []line {
	e.mu.Lock()
	defer e.mu.Unlock()
	count := 0
	batchBytes := 0
	for count < len(e.queue) && batchBytes < maxBatchBytes {
		batchBytes += len(e.queue[count].Message) + lineOverhead
		count++
	}
	batch := e.queue[:count]
	e.queue = e.queue[count:]
	e.queuedBytes -= batchBytes
	if len(e.queue) == 0 {
		e.queue = nil // let the backing array be freed
	}
	return batch
}

// encodeLogs converts lines to an OTLP message, with one OTLP resource for each function version.
// LogsData has the same wire format as the ExportLogsServiceRequest that the collector expects.
func encodeLogs(batch []line) *logspb.LogsData {
	data := &logspb.LogsData{}
	scopes := map[*v1.FunctionVersion]*logspb.ScopeLogs{}
	for _, line := range batch {
		scope := scopes[line.version]
		if scope == nil {
			scope = &logspb.ScopeLogs{Scope: &commonpb.InstrumentationScope{Name: "stoke"}}
			scopes[line.version] = scope
			data.ResourceLogs = append(data.ResourceLogs, &logspb.ResourceLogs{
				Resource:  resourceOf(line.version),
				ScopeLogs: []*logspb.ScopeLogs{scope},
			})
		}
		scope.LogRecords = append(scope.LogRecords, &logspb.LogRecord{
			TimeUnixNano:         uint64(line.Time.UnixNano()),
			ObservedTimeUnixNano: uint64(line.Time.UnixNano()),
			Body:                 stringValue(line.Message),
			Attributes:           attributes("log.iostream", line.Stream, "faas.instance", line.Instance, "faas.invocation_id", line.RequestID),
		})
	}
	return data
}

func resourceOf(version *v1.FunctionVersion) *resourcepb.Resource {
	return &resourcepb.Resource{Attributes: attributes(
		"service.name", version.Spec.FunctionName,
		"service.namespace", version.Namespace,
		"faas.name", version.Spec.FunctionName,
		"faas.version", version.Name,
	)}
}

// attributes builds OTLP attributes from alternating keys and values. It omits any attribute whose value is empty.
func attributes(pairs ...string) (all []*commonpb.KeyValue) {
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			all = append(all, &commonpb.KeyValue{Key: pairs[i], Value: stringValue(pairs[i+1])})
		}
	}
	return all
}

func stringValue(s string) *commonpb.AnyValue {
	return &commonpb.AnyValue{Value: &commonpb.AnyValue_StringValue{StringValue: strings.ToValidUTF8(s, "\uFFFD")}}
}
