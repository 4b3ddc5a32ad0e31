package test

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
)

func scrape(t *testing.T, s *stoketest.Platform, token string) stoketest.Response {
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.API+"/metrics", nil)
	stoketest.Must(t, err)
	req.Header.Set("Authorization", "Bearer "+token)
	return s.Do(req)
}

func TestMetricsCountWhatAllRoutersServed(t *testing.T) {
	s := startWithPool(t)
	s.Create("f.js", receiver, "--concurrency=1", "--async-retry-max-attempts=1")
	for i := range 20 {
		s.Get(fmt.Sprint("/f/", i, "?n=", i), "Connection: close").Expect(t, http.StatusOK, "")
		s.Get(fmt.Sprint("/no-such-route/", i)).Expect(t, http.StatusNotFound, "")
	}
	callLater(t, s, "/f?fail=503", "")
	callLater(t, s, "/f?fail=404", "")
	s.Deploy("built", stoketest.Dir(t, map[string]string{"index.js": answering("built"), "build.sh": "#!/bin/sh\ncp -r \"$SRC_PKG\"/. \"$DEPLOY_PKG\"\n"}), "--buildcmd=sh build.sh")

	_, own := s.NewToken("--read-only", "-n", s.Namespace)
	var text string
	for _, want := range []string{
		`stoke_requests_total{code="2xx",function="f",NS} 20`, `stoke_requests_total{code="4xx",function="f",NS} 1`, `stoke_requests_total{code="5xx",function="f",NS} 1`,
		`stoke_request_duration_seconds_count{function="f",NS} 22`, `stoke_cold_start_seconds_count{function="f",NS} 1`, `stoke_queue_wait_seconds_count{function="f",NS} `,
		`stoke_instances{function="f",NS,state="ready"} 1`, `stoke_pool_warm{environment="node",NS} 3`, `stoke_pool_size{environment="node",NS} 3`,
		`stoke_events_total{function="f",NS,result="http_4xx",source="async"} 1`, `stoke_build_duration_seconds_count{NS,result="succeeded"} 1`,
	} {
		stoketest.Eventually(t, "the metrics have "+want, func() bool {
			text = scrape(t, s, own).Body
			return strings.Contains(text, "\n"+strings.ReplaceAll(want, "NS", `namespace="`+s.Namespace+`"`))
		})
	}
	if problems, err := promlint.New(strings.NewReader(text)).Lint(); err != nil || len(problems) > 0 || strings.Contains(text, "no-such-route") {
		t.Errorf("%v (%v) in:\n%s", problems, err, text)
	}

	_, others := s.NewToken("-n", s.NewNamespace("other"))
	stoketest.Equal(t, "what another namespace sees", scrape(t, s, others).Expect(t, http.StatusOK, "").Body, "")
	scrape(t, s, s.Token).Expect(t, http.StatusOK, "go_goroutines")
	scrape(t, s, "").Expect(t, http.StatusUnauthorized, "")

	for _, window := range []time.Duration{0, 24 * time.Hour} {
		stats, err := s.Client.Stats(t.Context(), s.Namespace, client.StatsOptions{Function: "f", Window: window})
		stoketest.Must(t, err)
		got := stats[0].Total
		if stoketest.Equal(t, "the total", v1.Sample{Requests: got.Requests, Errors: got.Errors, ColdStarts: got.ColdStarts, Instances: got.Instances}, v1.Sample{Requests: 22, Errors: 1, ColdStarts: 1, Instances: 1}); got.P50 <= 0 || got.P99 < got.P50 {
			t.Errorf("the latencies are %+v", got)
		}
	}
	stoketest.Contains(t, strings.Join(strings.Fields(s.Run("fn", "stats")), " "), " f 22 1 ")

	s.Run("fn", "delete", "f")
	stoketest.Eventually(t, "its series have gone", func() bool { return !strings.Contains(scrape(t, s, own).Body, `function="f"`) })
}
