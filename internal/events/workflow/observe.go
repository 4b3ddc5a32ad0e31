package workflow

import (
	"context"
	"fmt"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/workflow/history"
	"github.com/stokefn/stoke/internal/events/workflow/runstore"
	"github.com/stokefn/stoke/internal/resource/store"
)

// This file reports runs in logs, metrics and traces.
//
// A span cannot stay open while its run sleeps, or across a restart. So a run has a short span for its start, whose context is stored.
// The spans of its steps, and a span for the whole run, are made as its children when they end.

func contextOf(traceparent string) context.Context {
	return propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{"traceparent": traceparent})
}

func runAttributes(run store.Key, workflow string) trace.SpanStartOption {
	return trace.WithAttributes(
		attribute.String("stoke.namespace", run.Namespace),
		attribute.String("stoke.workflow", workflow),
		attribute.String("stoke.run_id", run.Name),
	)
}

// traceStart makes the span for the start of a run, and returns the trace context for the run's other spans, or "".
func (e *Engine) traceStart(request *StartRequest, workflow string) string {
	if e.Tracer == nil && request.Traceparent == "" {
		return ""
	}
	ctx := contextOf(request.Traceparent)
	if e.Tracer != nil {
		var span trace.Span
		ctx, span = e.Tracer.Start(ctx, "start "+workflow, runAttributes(store.Key{Namespace: request.Namespace, Name: request.ID}, workflow))
		span.End()
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier["traceparent"]
}

// traceStep makes the span of a step that has ended.
func (x *execution) traceStep(step *history.Step) {
	if x.Tracer == nil {
		return
	}
	attributes := trace.WithAttributes(
		attribute.Int("stoke.step.number", step.Number),
		attribute.String("stoke.step.kind", step.Kind),
		attribute.Int("stoke.step.attempts", step.Attempts),
	)
	x.traceEnded("step "+step.Name, step.Error, attributes, trace.WithTimestamp(step.StartedAt))
}

// traceEnded makes a span that ends now.
func (x *execution) traceEnded(name string, failure *v1.RunError, options ...trace.SpanStartOption) {
	options = append(options, runAttributes(x.key, x.workflow.Name))
	_, span := x.Tracer.Start(contextOf(x.history.Start.Traceparent), name, options...)
	if failure != nil {
		span.SetStatus(codes.Error, failure.Type)
	}
	span.End()
}

// observeEnd reports a run whose end has been stored.
func (x *execution) observeEnd(row *runstore.Run) {
	x.Observer.RecordRun(x.workflow, row.Phase, row.Finished.Sub(row.Started))
	x.releaseVersion(row)
	var failure *v1.RunError
	if canBeRetried(row.Phase) {
		failure = &x.history.End.RunError
		x.logLine(row.ID, "run %s has failed: %s", row.ID, failure.Summary())
	}
	if x.Tracer != nil {
		x.traceEnded("run "+row.Workflow, failure, trace.WithAttributes(attribute.String("stoke.run.phase", row.Phase)), trace.WithTimestamp(row.Started))
	}
}

// logLine adds a line to the log of the run's code. A state machine has no log.
func (x *execution) logLine(requestID, format string, args ...any) {
	if version := x.View.Versions.Get(store.Key{Namespace: x.key.Namespace, Name: x.history.Version}); version != nil {
		x.LogLine(version, requestID, fmt.Sprintf(format, args...))
	}
}
