//go:build !cluster

package test

import (
	"encoding/hex"
	"net/http"
	"testing"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/stokefn/stoke/internal/stoketest"
)

func TestTracesContinueTheCallersAndLogsAreExported(t *testing.T) {
	const first, second, unsampled, caller = "0af7651916cd43dd8448eb211c80319c", "4bf92f3577b34da6a3ce929d0e0e4736", "11111111111111111111111111111111", "b7ad6b7169203331"
	c := newCollector(t, "127.0.0.1")
	s := startServer(t, "--otlp-endpoint", c.URL, "--otlp-headers=Api-Key=sesame")
	s.Create("f.js", receiver)
	s.Create("broken.js", "throw new Error('broken');")

	answer := s.Get("/f", "Traceparent: 00-"+first+"-"+caller+"-01", "Tracestate: vendor=1")
	stoketest.Equal(t, "the trace's id", answer.Header.Get("X-Stoke-Trace-Id"), first)
	spans := c.trace(t, first, 4)
	for _, path := range []string{"f", "f/queue wait", "f/queue wait/cold start", "f/execution"} {
		if span := spans[path]; span == nil || span.EndTimeUnixNano <= span.StartTimeUnixNano || span.EndTimeUnixNano > spans["f"].EndTimeUnixNano {
			t.Fatalf("%s is missing or misplaced in %v", path, spans)
		}
	}
	stoketest.Equal(t, "the call's parent", hex.EncodeToString(spans["f"].ParentSpanId), caller)
	deliveries(t, s.Platform, "f", 1)[0].expect(t, "traceparent", "00-"+first+"-"+hex.EncodeToString(spans["f/execution"].SpanId)+"-01", "tracestate", "vendor=1")

	stoketest.Equal(t, "an unsampled call's trace", s.Get("/f", "Traceparent: 00-"+unsampled+"-"+caller+"-00").Header.Get("X-Stoke-Trace-Id"), "")
	callLater(t, s.Platform, "/f", "", "Traceparent: 00-"+second+"-"+caller+"-01")
	if spans := c.trace(t, second, 3); spans["f/f/execution"] == nil || spans["f/f"].Kind != tracepb.Span_SPAN_KIND_CONSUMER {
		t.Errorf("an asynchronous call's spans are %v", spans)
	}
	stoketest.Equal(t, "the spans of the unsampled call", len(c.trace(t, unsampled, 0)), 0)

	failed := s.Get("/broken")
	id := failed.Header.Get("X-Stoke-Trace-Id")
	failed.Expect(t, http.StatusInternalServerError, `"traceId":"`+id+`"`)
	stoketest.Equal(t, "a failure's status", c.trace(t, id, 2)["broken"].GetStatus().GetCode(), tracepb.Status_STATUS_CODE_ERROR)

	s.Stop()
	stoketest.Contains(t, c.logText(), `key:"faas.version"value:{string_value:"f-v1"}`, "vendor=1",
		`key:"faas.invocation_id"value:{string_value:"`+answer.Header.Get("X-Fission-Request-Id")+`"}`)
}
