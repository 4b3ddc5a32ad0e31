package proxy

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/observe/meter"
)

// An observation holds what is recorded about a request, for its metrics and its trace.
type observation struct {
	began time.Time
	// queueWait is the time spent waiting for slots. latency is the time until the response began.
	queueWait, latency time.Duration
	// status is the status that the function answered, or 0.
	status int

	// These fields are set only if the proxy has a tracer. traceContext holds the span of the whole request.
	traceContext  context.Context
	executionSpan trace.Span
	traceparent   string // replaces the caller's Traceparent header
}

// begin starts the request's clock and its span. It returns the trace id if the span is recorded, and otherwise "".
func (inv *invocation) begin(header http.Header, spanKind trace.SpanKind) string {
	inv.began = time.Now()
	if inv.proxy.Tracer == nil {
		return ""
	}
	parent := propagation.TraceContext{}.Extract(context.Background(), propagation.HeaderCarrier(header))
	var span trace.Span
	inv.traceContext, span = inv.proxy.Tracer.Start(parent, inv.call.Function.Name, trace.WithSpanKind(spanKind))
	if !span.IsRecording() {
		return ""
	}
	return span.SpanContext().TraceID().String()
}

// setTraceparent makes the span in a context the parent of the function's own spans.
func (inv *invocation) setTraceparent(spanContext context.Context) {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(spanContext, carrier)
	inv.traceparent = carrier["traceparent"]
}

// recordWait records the wait for the slot that was just acquired, and any cold start within that wait.
func (inv *invocation) recordWait() {
	inv.queueWait += inv.slot.Waited
	if inv.slot.Waited == 0 || inv.traceContext == nil {
		return
	}
	end := time.Now()
	tracer := inv.proxy.Tracer
	waitContext, waitSpan := tracer.Start(inv.traceContext, "queue wait", trace.WithTimestamp(end.Add(-inv.slot.Waited)))
	if inv.slot.LoadTime > 0 {
		loadBegan := end.Add(-min(inv.slot.LoadTime, inv.slot.Waited))
		_, loadSpan := tracer.Start(waitContext, "cold start", trace.WithTimestamp(loadBegan))
		loadSpan.End(trace.WithTimestamp(end))
		trace.SpanFromContext(inv.traceContext).SetAttributes(attribute.Bool("faas.coldstart", true))
	}
	waitSpan.End(trace.WithTimestamp(end))
}

func (inv *invocation) startExecutionSpan() {
	if inv.traceContext == nil {
		return
	}
	var spanContext context.Context
	spanContext, inv.executionSpan = inv.proxy.Tracer.Start(inv.traceContext, "execution",
		trace.WithSpanKind(trace.SpanKindClient),
		trace.WithAttributes(attribute.String("faas.instance", inv.slot.Instance())))
	inv.setTraceparent(spanContext)
}

func (inv *invocation) endExecutionSpan() {
	if inv.executionSpan != nil {
		inv.executionSpan.End()
	}
}

func (inv *invocation) recordAnswer(status int) {
	inv.status = status
	inv.latency = time.Since(inv.began)
}

// recordedStatus returns the status under which a finished request is counted.
// It returns 0 if the caller gave up before there was a status.
func (inv *invocation) recordedStatus(err error) int {
	if failed, ok := errors.AsType[*failure.Error](err); ok {
		return failed.Status
	}
	responseBrokeOff := err != nil && inv.status >= http.StatusOK && !errors.Is(err, errCallerGone)
	if responseBrokeOff {
		return http.StatusBadGateway
	}
	return inv.status
}

// finish counts the request, and ends its span.
func (inv *invocation) finish(err error) {
	status := inv.recordedStatus(err)
	key := meter.Key{Function: inv.call.Function, Pin: inv.call.Pin, Route: inv.call.Route}
	if inv.target.Version != nil {
		key.Version = inv.target.Version.Name
	} else if key.Route == "" {
		key.Pin = "" // a pin that names no version is any text that a caller chose, and would create unlimited keys
	}
	if inv.target.Function != nil && status != 0 {
		inv.proxy.Meter.Record(key, status, cmp.Or(inv.latency, time.Since(inv.began)), inv.queueWait)
	}
	inv.endSpan(status, key.Version, err)
}

func (inv *invocation) endSpan(status int, version string, err error) {
	if inv.traceContext == nil {
		return
	}
	span := trace.SpanFromContext(inv.traceContext)
	span.SetAttributes(
		attribute.String("faas.name", inv.call.Function.Name),
		attribute.String("faas.version", version),
		attribute.String("faas.invocation_id", inv.requestID),
		attribute.String("stoke.namespace", inv.call.Function.Namespace),
		attribute.String("stoke.route", inv.call.Route),
		attribute.String("http.request.method", inv.method),
		attribute.Int("http.response.status_code", status),
	)
	if status/100 == 5 {
		var description string
		if failed, ok := errors.AsType[*failure.Error](err); ok {
			description = failed.Message
		}
		span.SetStatus(codes.Error, description)
	}
	span.End()
}
