//go:build !cluster

package observe

import (
	"encoding/hex"
	"net/http"
	"testing"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestSpansJoinTheCallersTraceAndLogsAreExported(t *testing.T) {
	const (
		syncTrace      = "0af7651916cd43dd8448eb211c80319c"
		asyncTrace     = "4bf92f3577b34da6a3ce929d0e0e4736"
		unsampledTrace = "11111111111111111111111111111111"
		callerSpan     = "b7ad6b7169203331"
	)
	collector := harness.NewCollector(t, "127.0.0.1")
	stoke := harness.StartServer(t, "--otlp-endpoint", collector.URL, "--otlp-headers=Api-Key=sesame")
	stoke.Create("f.js", harness.Receiver)
	stoke.Create("broken.js", "throw new Error('broken');")

	answer := stoke.Get("/f", "Traceparent: 00-"+syncTrace+"-"+callerSpan+"-01", "Tracestate: vendor=1")
	stoketest.Equal(t, "the trace's id", answer.Header.Get("X-Stoke-Trace-Id"), syncTrace)
	spans := collector.AwaitTrace(t, syncTrace, 4)
	for _, path := range []string{"f", "f/queue wait", "f/queue wait/cold start", "f/execution"} {
		if span := spans[path]; span == nil || span.EndTimeUnixNano <= span.StartTimeUnixNano || span.EndTimeUnixNano > spans["f"].EndTimeUnixNano {
			t.Fatalf("%s is missing or misplaced in %v", path, spans)
		}
	}
	stoketest.Equal(t, "the call's parent", hex.EncodeToString(spans["f"].ParentSpanId), callerSpan)
	harness.AwaitDeliveries(t, stoke.Platform, "f", 1)[0].ExpectHeaders(t, "traceparent", "00-"+syncTrace+"-"+hex.EncodeToString(spans["f/execution"].SpanId)+"-01", "tracestate", "vendor=1")

	stoketest.Equal(t, "an unsampled call's trace", stoke.Get("/f", "Traceparent: 00-"+unsampledTrace+"-"+callerSpan+"-00").Header.Get("X-Stoke-Trace-Id"), "")
	harness.CallAsync(t, stoke.Platform, "/f", "", "Traceparent: 00-"+asyncTrace+"-"+callerSpan+"-01")
	if spans := collector.AwaitTrace(t, asyncTrace, 3); spans["f/f/execution"] == nil || spans["f/f"].Kind != tracepb.Span_SPAN_KIND_CONSUMER {
		t.Errorf("an asynchronous call's spans are %v", spans)
	}
	stoketest.Equal(t, "the spans of the unsampled call", len(collector.AwaitTrace(t, unsampledTrace, 0)), 0)

	failed := stoke.Get("/broken")
	id := failed.Header.Get("X-Stoke-Trace-Id")
	failed.Expect(t, http.StatusInternalServerError, `"traceId":"`+id+`"`)
	stoketest.Equal(t, "a failure's status", collector.AwaitTrace(t, id, 2)["broken"].GetStatus().GetCode(), tracepb.Status_STATUS_CODE_ERROR)

	stoke.Stop()
	stoketest.Contains(t, collector.LogText(), `key:"faas.version"value:{string_value:"f-v1"}`, "vendor=1",
		`key:"faas.invocation_id"value:{string_value:"`+answer.Header.Get("X-Fission-Request-Id")+`"}`)
}
