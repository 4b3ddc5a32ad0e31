package dispatch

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

// An observation is what is noted of an exchange for its metrics and its trace.
type observation struct {
	began         time.Time
	wait, latency time.Duration
	status        int // the function's

	// traced holds the call's span. These are unset without a tracer.
	traced      context.Context
	execution   trace.Span
	traceparent string // replaces the caller's
}

func (x *exchange) begin() {
	if x.began = time.Now(); x.opts.Tracer == nil {
		return
	}
	header, spanKind := x.r.Header, trace.SpanKindServer
	if x.event != nil {
		header, spanKind = x.event.Header, trace.SpanKindConsumer
	}
	caller := propagation.TraceContext{}.Extract(context.Background(), propagation.HeaderCarrier(header))
	traced, span := x.opts.Tracer.Start(caller, x.call.Function.Name, trace.WithSpanKind(spanKind))
	if x.traced = traced; span.IsRecording() {
		x.w.Header().Set(failure.TraceIDHeader, span.SpanContext().TraceID().String())
	}
}

func (x *exchange) passOn(span context.Context) {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(span, carrier)
	x.traceparent = carrier["traceparent"]
}

// waited notes a wait in the queue that has just ended, perhaps with an instance's load.
func (x *exchange) waited(since time.Time, loaded time.Duration) {
	waited := time.Since(since)
	if x.wait += waited; x.traced == nil {
		return
	}
	end := trace.WithTimestamp(since.Add(waited))
	waiting, span := x.opts.Tracer.Start(x.traced, "queue wait", trace.WithTimestamp(since))
	if loaded > 0 {
		_, load := x.opts.Tracer.Start(waiting, "cold start", trace.WithTimestamp(since.Add(max(0, waited-loaded))))
		load.End(end)
		trace.SpanFromContext(x.traced).SetAttributes(attribute.Bool("faas.coldstart", true))
	}
	span.End(end)
}

func (x *exchange) executing(instance string) {
	if x.traced != nil {
		var executing context.Context
		executing, x.execution = x.opts.Tracer.Start(x.traced, "execution", trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(attribute.String("faas.instance", instance)))
		x.passOn(executing)
	}
}

func (x *exchange) executed() {
	if x.execution != nil {
		x.execution.End()
	}
}

func (x *exchange) answered(status int) { x.status, x.latency = status, time.Since(x.began) }

// verdict is the status that an exchange counts as having, or 0 if its caller gave up before there was one.
func (x *exchange) verdict(err error) int {
	if f, ok := errors.AsType[*failure.Error](err); ok {
		return f.Status
	} else if err != nil && x.status/100 > 1 && !errors.Is(err, errCallerGone) {
		return http.StatusBadGateway // the answer broke off
	}
	return x.status
}

func (x *exchange) finish(m *meter.Meter, err error) {
	status, key := x.verdict(err), meter.Key{Function: x.call.Function, Pin: x.call.Version, Route: x.call.Route}
	if x.version != nil {
		key.Version = x.version.Name
	} else if key.Route == "" {
		key.Pin = "" // which is any text that a caller likes
	}
	if x.function != nil && status != 0 {
		m.Record(key, status, cmp.Or(x.latency, time.Since(x.began)), x.wait)
	}
	x.endSpan(status, key.Version, err)
}

func (x *exchange) endSpan(status int, version string, err error) {
	if x.traced == nil {
		return
	}
	span := trace.SpanFromContext(x.traced)
	span.SetAttributes(
		attribute.String("faas.name", x.call.Function.Name), attribute.String("faas.version", version), attribute.String("faas.invocation_id", failure.RequestID(x.w)),
		attribute.String("stoke.namespace", x.call.Function.Namespace), attribute.String("stoke.route", x.call.Route),
		attribute.String("http.request.method", x.r.Method), attribute.Int("http.response.status_code", status),
	)
	if f, ok := errors.AsType[*failure.Error](err); ok && status/100 == 5 {
		span.SetStatus(codes.Error, f.Message)
	} else if status/100 == 5 {
		span.SetStatus(codes.Error, "")
	}
	span.End()
}
