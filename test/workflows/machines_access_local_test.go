//go:build !cluster

package workflows

import (
	"net/http"
	"strings"
	"testing"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// This file tests who can see runs, and what metrics and traces show of them.

func TestATokenReachesOnlyTheRunsAndValuesThatItMay(t *testing.T) {
	stoke := harness.StartNode(t)
	const secret = "hunter2"
	stoke.Create("worker.js", taskWorker)
	stoke.Apply(machineYAML("single", "a: {type: Task, function: {name: worker}, end: true}") +
		runObjectYAML("good", "single", "input: {password: "+secret+"}") +
		runObjectYAML("bad", "single", "input: {status: 400, reply: "+secret+"}"))
	awaitRunObject(t, stoke, "good", v1.RunSucceeded)
	awaitRunObject(t, stoke, "bad", v1.RunFailed)
	const (
		runs    = "/apis/stoke/v1/namespaces/default/runs"
		objects = "/apis/fission.io/v1/namespaces/default/workflowruns"
	)
	call := func(token, methodAndPath string) stoketest.Response {
		method, path, _ := strings.Cut(methodAndPath, " ")
		request, err := http.NewRequestWithContext(t.Context(), method, stoke.API+path, strings.NewReader(`{"workflow": "single"}`))
		stoketest.Must(t, err)
		request.Header.Set("Authorization", "Bearer "+token)
		return stoke.Do(request)
	}
	reads := []string{
		"GET " + runs, "GET " + objects, "GET " + objects + "/good",
		"GET " + runs + "/good?steps=true", "GET " + runs + "/good?wait=1s", "GET " + runs + "/good/history",
		"GET " + runs + "/bad?steps=true", "GET " + runs + "/bad/history",
	}
	needFullAccess := []string{
		"GET " + runs + "/good/history?io=true", "POST " + runs, "DELETE " + runs + "?all=true", "DELETE " + runs + "/good",
		"POST " + runs + "/bad/retry", "POST " + runs + "/bad/cancel", "POST " + runs + "/bad/signal?event=e",
	}

	t.Run("read-only", func(t *testing.T) {
		_, token := stoke.NewToken("--read-only")
		for _, request := range reads {
			if body := call(token, request).Expect(t, http.StatusOK, "").Body; strings.Contains(body, secret) {
				t.Errorf("%s shows a value: %s", request, body)
			}
		}
		for _, request := range needFullAccess {
			call(token, request).Expect(t, http.StatusForbidden, "read-only")
		}
		stoketest.Contains(t, stoke.Run("workflow", "runs", "describe", "bad", "--token", token), "Fission.PermanentError")
	})

	t.Run("another namespace", func(t *testing.T) {
		_, token := stoke.NewToken("-n", "other")
		for _, request := range append(reads, needFullAccess...) {
			call(token, request).Expect(t, http.StatusForbidden, "is for namespace other")
		}
		call(token, "GET /apis/stoke/v1/namespaces/other/runs/good").Expect(t, http.StatusNotFound, "")
		for _, path := range []string{"/apis/stoke/v1/runs", "/apis/stoke/v1/workflows", "/metrics"} {
			if body := call(token, "GET "+path).Expect(t, http.StatusOK, "").Body; strings.Contains(body, "single") {
				t.Errorf("%s shows another namespace's workflow: %s", path, body)
			}
		}
	})
}

func TestRunsHaveMetricsAndSpans(t *testing.T) {
	const traceID = "0af7651916cd43dd8448eb211c80319c"
	collector := harness.NewCollector(t, "127.0.0.1")
	stoke := harness.StartServer(t, "--otlp-endpoint", collector.URL, "--otlp-headers=Api-Key=sesame").Platform
	stoke.Create("worker.js", taskWorker)
	const call = "type: Task, function: {name: worker}, retry: {maxAttempts: 2, backoffBase: 1ms}"
	stoke.Apply(machineYAML("order", "a: {"+call+", inputPath: $.a, resultPath: $.a, next: b}, b: {"+call+", inputPath: $.b, end: true}") +
		machineYAML("sleeping", sleepingStates) + runObjectYAML("sleeping", "sleeping") + harness.RouteYAML("order", "order", "relativeurl: /order, method: POST"))

	response := stoke.Post("/order", `{"b": {"status": 500}}`, "Traceparent: 00-"+traceID+"-b7ad6b7169203331-01")
	stoketest.Equal(t, "the run's trace", awaitEndedRun(t, stoke, acceptedRunID(t, response)).TraceID, traceID)
	runToEnd(t, stoke, "order", "good", `{"a": {"status": 500, "failures": 1}}`)

	for _, line := range []string{
		`stoke_workflow_runs_total{namespace="default",phase="succeeded",workflow="order"} 1`,
		`stoke_workflow_runs_total{namespace="default",phase="failed",workflow="order"} 1`,
		`stoke_workflow_runs_total{namespace="default",phase="cancelled",workflow="order"} 0`,
		`stoke_workflow_attempts_total{namespace="default",result="success",workflow="order"} 3`,
		`stoke_workflow_attempts_total{namespace="default",result="failure",workflow="order"} 3`,
		`stoke_workflow_runs_failed{namespace="default",workflow="order"} 1`,
		`stoke_workflow_runs_running{namespace="default",workflow="order"} 0`,
		`stoke_workflow_runs_running{namespace="default",workflow="sleeping"} 1`,
		`stoke_workflow_run_seconds_total{namespace="default",workflow="order"} `,
	} {
		stoketest.Eventually(t, "the metrics have "+line, func() bool { return strings.Contains(harness.ScrapeMetrics(t, stoke, stoke.Token).Body, line) })
	}

	const start = "order/start order/"
	for path, hasFailed := range map[string]bool{start + "run order": true, start + "step a": false, start + "step b": true, start + "worker": false} {
		var span *tracepb.Span
		stoketest.Eventually(t, "the trace has "+path, func() bool {
			span = collector.AwaitTrace(t, traceID, 1)[path]
			return span != nil
		})
		if !strings.HasSuffix(path, "worker") {
			stoketest.Equal(t, "whether "+path+" has failed", span.GetStatus().GetCode() == tracepb.Status_STATUS_CODE_ERROR, hasFailed)
		}
	}
}
