//go:build cluster

package workflows

import (
	"net/http"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestKubectlRunsAStateMachine(t *testing.T) {
	cluster := harness.StartCluster(t)
	cluster.KubectlApply(harness.Manifest("Workflow", "order", `startAt: large, states: {
  large: {type: Choice, choices: [{variable: $.total, numericGreaterThan: 99.5, next: hold}]},
  hold: {type: Wait, duration: 10ms, end: true}}`) +
		harness.Manifest("WorkflowRun", "order-1", "workflowRef: order, input: {total: 120}"))
	cluster.AwaitKubectl("Succeeded 120", "get", "wfr/order-1", "-o", "jsonpath={.status.phase} {.status.output.total}")
	cluster.AwaitKubectl("True", "get", "wf/order", "-o", `jsonpath={.status.conditions[?(@.type=="Validated")].status}`)

	const input = `{"total":100}`
	stoketest.Equal(t, "the output", cluster.Run("workflow", "run", "order", "--id=order-2", "--input", input, "--wait"), input)
	cluster.Run("route", "create", "order", "--function=order", "--url=/order", "--method=POST")
	cluster.Post("/order", input).Expect(t, http.StatusAccepted, `"id"`)
	stoketest.Equal(t, "the WorkflowRuns", cluster.Kubectl("get", "workflowruns", "-o", "jsonpath={.items[*].metadata.name}"), "order-1")
}
