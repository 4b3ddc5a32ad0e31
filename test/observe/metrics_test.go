package observe

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestMetricsCountWhatAllRoutersServed(t *testing.T) {
	stoke := harness.StartWithPool(t)
	stoke.Create("f.js", harness.Receiver, "--concurrency=1", "--async-retry-max-attempts=1")
	for i := range 20 {
		stoke.Get(fmt.Sprint("/f/", i, "?n=", i), "Connection: close").Expect(t, http.StatusOK, "")
		stoke.Get(fmt.Sprint("/no-such-route/", i)).Expect(t, http.StatusNotFound, "")
	}
	harness.CallAsync(t, stoke, "/f?fail=503", "")
	harness.CallAsync(t, stoke, "/f?fail=404", "")
	stoke.Deploy("built", stoketest.Dir(t, map[string]string{"index.js": harness.Answering("built"), "build.sh": "#!/bin/sh\ncp -r \"$SRC_PKG\"/. \"$DEPLOY_PKG\"\n"}), "--buildcmd=sh build.sh")

	_, ownToken := stoke.NewToken("--read-only", "-n", stoke.Namespace)
	var text string
	for _, want := range []string{
		`stoke_requests_total{code="2xx",function="f",NS} 20`, `stoke_requests_total{code="4xx",function="f",NS} 1`, `stoke_requests_total{code="5xx",function="f",NS} 1`,
		`stoke_request_duration_seconds_count{function="f",NS} 22`, `stoke_cold_start_seconds_count{function="f",NS} 1`, `stoke_queue_wait_seconds_count{function="f",NS} `,
		`stoke_instances{function="f",NS,state="ready"} 1`, `stoke_pool_warm{environment="node",NS} 3`, `stoke_pool_size{environment="node",NS} 3`,
		`stoke_events_total{function="f",NS,result="http_4xx",source="async"} 1`, `stoke_build_duration_seconds_count{NS,result="succeeded"} 1`,
	} {
		stoketest.Eventually(t, "the metrics have "+want, func() bool {
			text = harness.ScrapeMetrics(t, stoke, ownToken).Body
			return strings.Contains(text, "\n"+strings.ReplaceAll(want, "NS", `namespace="`+stoke.Namespace+`"`))
		})
	}
	if problems, err := promlint.New(strings.NewReader(text)).Lint(); err != nil || len(problems) > 0 || strings.Contains(text, "no-such-route") {
		t.Errorf("%v (%v) in:\n%s", problems, err, text)
	}

	_, foreignToken := stoke.NewToken("-n", stoke.NewNamespace("other"))
	stoketest.Equal(t, "what another namespace sees", harness.ScrapeMetrics(t, stoke, foreignToken).Expect(t, http.StatusOK, "").Body, "")
	harness.ScrapeMetrics(t, stoke, stoke.Token).Expect(t, http.StatusOK, "go_goroutines")
	harness.ScrapeMetrics(t, stoke, "").Expect(t, http.StatusUnauthorized, "")

	for _, window := range []time.Duration{0, 24 * time.Hour} {
		stats, err := stoke.Client.Stats(t.Context(), stoke.Namespace, client.StatsOptions{Function: "f", Window: window})
		stoketest.Must(t, err)
		got := stats[0].Total
		counts := v1.Sample{Requests: got.Requests, Errors: got.Errors, ColdStarts: got.ColdStarts, Instances: got.Instances}
		stoketest.Equal(t, "the total", counts, v1.Sample{Requests: 22, Errors: 1, ColdStarts: 1, Instances: 1})
		if got.P50 <= 0 || got.P99 < got.P50 {
			t.Errorf("the latencies are %+v", got)
		}
	}
	stoketest.Contains(t, strings.Join(strings.Fields(stoke.Run("fn", "stats")), " "), " f 22 1 ")

	stoke.Run("fn", "delete", "f")
	stoketest.Eventually(t, "its series have gone", func() bool { return !strings.Contains(harness.ScrapeMetrics(t, stoke, ownToken).Body, `function="f"`) })
}
