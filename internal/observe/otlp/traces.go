package otlp

import (
	"context"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
)

// shutdownTimeout limits the time spent exporting the remaining spans and log lines when the server stops.
const shutdownTimeout = 2 * time.Second

// Tracer returns a tracer that exports its spans to the collector, or nil if export of traces is off.
// Calling stop sends any buffered spans and shuts the tracer down.
func (c *Config) Tracer(version string, log *slog.Logger) (tracer trace.Tracer, stop func()) {
	if !c.Exports(Traces) {
		return nil, func() {}
	}
	service := resource.NewSchemaless(attribute.String("service.name", "stoke"), attribute.String("service.version", version))
	provider := sdk.NewTracerProvider(
		sdk.WithBatcher(otlptrace.NewUnstarted(traceClient{c.newSender(Traces, log)}), sdk.WithBatchTimeout(time.Second)),
		sdk.WithSampler(sdk.ParentBased(sdk.TraceIDRatioBased(c.Ratio))),
		sdk.WithResource(service),
	)
	return provider.Tracer("stoke"), func() {
		ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
		defer cancel()
		_ = provider.Shutdown(ctx) // the sender has already logged any failure to export
	}
}

// traceClient adapts a sender to the otlptrace.Client interface.
type traceClient struct{ *sender }

func (traceClient) Start(context.Context) error { return nil }
func (traceClient) Stop(context.Context) error  { return nil }

// UploadTraces sends a batch of spans. TracesData has the same wire format as the ExportTraceServiceRequest that the collector expects.
func (c traceClient) UploadTraces(ctx context.Context, batch []*tracepb.ResourceSpans) error {
	c.send(ctx, &tracepb.TracesData{ResourceSpans: batch})
	return nil
}
