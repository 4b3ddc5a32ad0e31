package server

import (
	"errors"
	"strings"

	"github.com/spf13/pflag"
	"go.opentelemetry.io/otel/trace"

	"github.com/stokefn/stoke/internal/observe/otlp"
)

// TelemetryConfig holds the settings for exporting traces and logs to an OpenTelemetry collector.
type TelemetryConfig struct{ otlp.Config }

func (t *TelemetryConfig) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&t.Endpoint, "otlp-endpoint", "", "export to the OpenTelemetry collector at this OTLP/HTTP URL, such as http://collector:4318")
	flags.StringSliceVar(&t.Signals, "otlp-signals", []string{otlp.Traces, otlp.Logs}, "what to export to --otlp-endpoint")
	flags.Func("otlp-headers", "headers to send to --otlp-endpoint, as `NAME=VALUE,...`", t.addHeaders)
	flags.Float64Var(&t.Ratio, "trace-ratio", 1, "the fraction of calls to trace, among the calls that arrive with no traceparent header")
}

func (t *TelemetryConfig) addHeaders(list string) error {
	for pair := range strings.SplitSeq(strings.TrimSpace(list), ",") {
		if pair != "" && pairSetter(&t.Headers)(pair) != nil {
			return errors.New("want NAME=VALUE, with commas between several") // without the pair, which may be a secret
		}
	}
	return nil
}

// startTracing returns the tracer, or nil if traces are not exported.
func (c *Config) startTracing(stops *stopStack) trace.Tracer {
	tracer, stop := c.Telemetry.Tracer(Version(), c.Log)
	stops.add(stop)
	return tracer
}
