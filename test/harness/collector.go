//go:build !cluster || disposable

package harness

import (
	"encoding/hex"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	logspb "go.opentelemetry.io/proto/otlp/logs/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/stokefn/stoke/internal/stoketest"
)

// A Collector receives traces and logs as OTLP over HTTP. It requires the header "Api-Key: sesame".
// It refuses the first batch of each signal with 503, like a collector that is still starting.
type Collector struct {
	URL string

	mu      sync.Mutex
	refused map[string]bool
	spans   []*tracepb.Span
	logs    string
}

// NewCollector starts a collector on host, which must be an address of this machine. It runs until the test ends.
func NewCollector(t *testing.T, host string) *Collector {
	collector := &Collector{refused: map[string]bool{}}
	collector.URL = stoketest.Serve(t, host, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		traces := new(tracepb.TracesData)
		logs := new(logspb.LogsData)
		collector.mu.Lock()
		defer collector.mu.Unlock()
		switch {
		case r.Header.Get("Api-Key") != "sesame" || r.Header.Get("Content-Type") != "application/x-protobuf":
			t.Errorf("the collector got the headers %v", r.Header)
		case !collector.refused[r.URL.Path]:
			collector.refused[r.URL.Path] = true
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.URL.Path == "/v1/traces" && proto.Unmarshal(body, traces) == nil:
			collector.spans = append(collector.spans, traces.ResourceSpans[0].ScopeSpans[0].Spans...)
		case r.URL.Path == "/v1/logs" && proto.Unmarshal(body, logs) == nil:
			collector.logs += prototext.Format(logs)
		default:
			t.Errorf("the collector cannot read %s", r.URL)
		}
	})
	return collector
}

// LogText returns the logs received so far in protobuf text format, with all white space removed.
func (c *Collector) LogText() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return strings.Join(strings.Fields(c.logs), "")
}

// AwaitTrace waits until a trace has at least n spans, and returns the spans by path.
// A span's path is the names of its ancestors and of the span itself, joined by "/".
func (c *Collector) AwaitTrace(t *testing.T, id string, n int) map[string]*tracepb.Span {
	t.Helper()
	var spans []*tracepb.Span
	stoketest.Eventually(t, "the collector has trace "+id, func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		spans = slices.DeleteFunc(slices.Clone(c.spans), func(s *tracepb.Span) bool { return hex.EncodeToString(s.TraceId) != id })
		return len(spans) >= n
	})
	var pathOf func(*tracepb.Span) string
	pathOf = func(s *tracepb.Span) string {
		if i := slices.IndexFunc(spans, func(parent *tracepb.Span) bool { return slices.Equal(parent.SpanId, s.ParentSpanId) }); i >= 0 {
			return pathOf(spans[i]) + "/" + s.Name
		}
		return s.Name
	}
	byPath := map[string]*tracepb.Span{}
	for _, s := range spans {
		byPath[pathOf(s)] = s
	}
	return byPath
}
