//go:build !cluster || disposable

package test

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

// A collector takes OTLP over HTTP. It turns each signal's first batch away, as one that is starting does.
type collector struct {
	URL string

	mu      sync.Mutex
	refused map[string]bool
	spans   []*tracepb.Span
	logs    string
}

func newCollector(t *testing.T, host string) *collector {
	c := &collector{refused: map[string]bool{}}
	c.URL = stoketest.Serve(t, host, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		traces, logs := new(tracepb.TracesData), new(logspb.LogsData)
		c.mu.Lock()
		defer c.mu.Unlock()
		switch {
		case r.Header.Get("Api-Key") != "sesame" || r.Header.Get("Content-Type") != "application/x-protobuf":
			t.Errorf("the collector got the headers %v", r.Header)
		case !c.refused[r.URL.Path]:
			c.refused[r.URL.Path] = true
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.URL.Path == "/v1/traces" && proto.Unmarshal(body, traces) == nil:
			c.spans = append(c.spans, traces.ResourceSpans[0].ScopeSpans[0].Spans...)
		case r.URL.Path == "/v1/logs" && proto.Unmarshal(body, logs) == nil:
			c.logs += prototext.Format(logs)
		default:
			t.Errorf("the collector cannot read %s", r.URL)
		}
	})
	return c
}

// logText returns the logs so far, without white space.
func (c *collector) logText() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return strings.Join(strings.Fields(c.logs), "")
}

// trace waits for n spans of one, and returns them by the names of their ancestors and their own.
func (c *collector) trace(t *testing.T, id string, n int) map[string]*tracepb.Span {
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
