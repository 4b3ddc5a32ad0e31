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

// lastWords bounds the export of what is left when the server stops.
const lastWords = 2 * time.Second

// Tracer returns one, or nil if traces are not wanted. stop sends the last spans.
func (c *Config) Tracer(version string, log *slog.Logger) (tracer trace.Tracer, stop func()) {
	if !c.Exports(Traces) {
		return nil, func() {}
	}
	own := resource.NewSchemaless(attribute.String("service.name", "stoke"), attribute.String("service.version", version))
	provider := sdk.NewTracerProvider(
		sdk.WithBatcher(otlptrace.NewUnstarted(spans{c.sender(Traces, log)}), sdk.WithBatchTimeout(time.Second)),
		sdk.WithSampler(sdk.ParentBased(sdk.TraceIDRatioBased(c.Ratio))), sdk.WithResource(own),
	)
	return provider.Tracer("stoke"), func() {
		ctx, cancel := context.WithTimeout(context.Background(), lastWords)
		defer cancel()
		_ = provider.Shutdown(ctx) // the sender has said what it could not send
	}
}

// spans is an otlptrace.Client.
type spans struct{ *sender }

func (spans) Start(context.Context) error { return nil }
func (spans) Stop(context.Context) error  { return nil }

// UploadTraces relies on TracesData being the same on the wire as the collector's request.
func (s spans) UploadTraces(ctx context.Context, batch []*tracepb.ResourceSpans) error {
	s.send(ctx, &tracepb.TracesData{ResourceSpans: batch})
	return nil
}
