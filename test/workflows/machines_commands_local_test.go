//go:build !cluster

package workflows

import (
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// withSingleSpaces returns a command's output with its columns and lines separated by single spaces.
func withSingleSpaces(output string) string { return strings.Join(strings.Fields(output), " ") }

func TestCommandsManageAWorkflowResource(t *testing.T) {
	stoke := harness.StartEmptyServer(t)
	bare := stoketest.File(t, "bare.yaml", "startAt: a\nstates:\n  a: {type: Wait, duration: 1h, next: b}\n  b: {type: Succeed}\n")
	calling := stoketest.File(t, "calling.yaml", machineYAML("calling", "a: {type: Task, function: {name: absent}, end: true}"))
	misspelt := stoketest.File(t, "misspelt.yaml", "startAt: a\nstates:\n  a:\n    type: Wait\n    duraton: 1h\n")

	noServer := "--server=" + stoketest.Serve(t, "127.0.0.1", func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("a command that needs no server has requested %s", r.URL)
	})
	stoketest.Equal(t, "validation with no server", stoke.Run("workflow", "validate", "-f", calling, "--offline", noServer), "the workflow is valid")
	stoketest.Contains(t, stoke.Run("workflow", "graph", "-f", bare, noServer), "stateDiagram-v2", "a --> b")
	stdout, stderr, _ := stoke.Try("workflow", "validate", "-f", calling)
	stoketest.Contains(t, stdout+stderr, "the workflow is valid", "function absent does not exist")
	stoketest.Contains(t, stoke.Fail("workflow", "validate", "-f", misspelt), "misspelt.yaml:5: ", "did you mean duration?")

	stoketest.Contains(t, stoke.Fail("workflow", "create", "-f", bare), "--name")
	stoketest.Contains(t, stoke.Run("workflow", "create", "-f", bare, "--name=order", "--dry"), "kind: Workflow", "name: order")
	stoke.Run("wf", "create", "-f", bare, "--name=order")
	stoketest.Contains(t, stoke.Fail("workflow", "create", "order", "-f", bare), "already exists")
	stoke.Run("workflow", "wait", "order")
	stoke.Run("workflow", "validate", "--name=order")
	stoketest.Contains(t, stoke.Run("workflow", "get", "order", "-o", "yaml"), "startAt: a", "type: Validated")
	stoketest.Contains(t, stoke.Run("workflow", "graph", "--name=order"), "a --> b")

	// A run keeps the spec that it started with, even after its workflow has been deleted.
	stoke.Run("workflow", "run", "order", "--id=old")
	stoke.Run("workflow", "update", "-f", stoketest.File(t, "order.yaml", machineYAML("order", succeedingStates)))
	stoketest.Equal(t, "a new run's output", stoke.Run("workflow", "run", "order", "--id=new", "--wait"), "null")
	stoketest.Contains(t, withSingleSpaces(stoke.Run("workflow", "list", "-A")), "default order a Workflow resource 1 0")
	stoke.Run("workflow", "delete", "--name=order")
	stoke.AwaitOutput("class a Waiting", "workflow", "runs", "graph", "old")

	stoketest.Contains(t, stoke.Fail("workflow", "run", "order"), "workflow order does not exist")
	stoketest.Contains(t, stoke.Fail("workflow", "update", "order", "-f", bare), "does not exist")
	stoke.Run("workflow", "delete", "--name=order", "--ignorenotfound")
}

func TestCommandsStartAndControlTheRunsOfAStateMachine(t *testing.T) {
	stoke := harness.StartEmptyServer(t)
	const pause = "a: {type: Wait, duration: 1ms, next: b}, "
	stoke.Apply(machineYAML("same", succeedingStates) + machineYAML("sleeping", sleepingStates) + machineYAML("broken", pause+"b: {type: Fail}"))

	const large = `{"n":123456789012345678901}`
	input := stoketest.File(t, "input.json", "\uFEFF"+large+"\r\n")
	stoketest.Equal(t, "the output", stoke.Run("workflow", "run", "--name=same", "--input=@"+input, "--wait"), large)
	stoketest.Contains(t, stoke.Fail("workflow", "run", "same", "--input={\n'a'"), "--input is not JSON: line 2")
	stoketest.Contains(t, stoke.Fail("workflow", "run", "same", "--id="), "--id is empty")

	id := stoke.Run("workflow", "run", "sleeping")
	if !regexp.MustCompile(`^sleeping-\w{5}$`).MatchString(id) {
		t.Errorf("the run's id is %q", id)
	}
	stoketest.Contains(t, stoke.Fail("workflow", "signal", id, "go"), "no way to wait for an event")
	stoketest.Contains(t, stoke.Fail("workflow", "runs", "delete", id), "cancel it first")
	stoketest.Contains(t, stoke.Fail("workflow", "runs", "retry", id), "only a run that has failed")
	stoke.Run("workflow", "runs", "cancel", "--name", id)
	awaitRunObject(t, stoke.Platform, id, v1.RunCancelled)

	stoketest.Contains(t, stoke.Fail("workflow", "run", "broken", "--id=b1", "--input=[7]", "--wait"), "run b1 has ended as Failed: Fission.Failed")
	stoketest.Contains(t, withSingleSpaces(stoke.Run("workflow", "runs", "describe", "b1")), "Input: [7]", "the run has reached state b", "1 a sleep Succeeded")
	stoketest.Contains(t, stoke.Run("workflow", "runs", "history", "b1", "--io"), "RunStarted", "[7]", "TimerFired", "RunFailed")

	var page v1.RunList
	stoketest.Must(t, json.Unmarshal([]byte(stoke.Run("workflow", "runs", "list", "--limit=1", "-o", "json")), &page))
	stoketest.Equal(t, "the newest run", page.Items[0].ID, "b1")
	stoketest.Contains(t, withSingleSpaces(stoke.Run("workflow", "runs", "list", "--limit=1", "--cursor", page.Cursor)), id+" sleeping Cancelled")
	for _, filter := range []string{"--workflow=broken", "--status=failed"} {
		_, rows, _ := strings.Cut(stoke.Run("workflow", "runs", "list", filter, "--since=1h", "-A"), "\n")
		if strings.Contains(rows, "\n") || !strings.Contains(rows, "b1") {
			t.Errorf("%s lists:\n%s", filter, rows)
		}
	}

	stoke.Apply(machineYAML("broken", pause+"b: {type: Succeed}"))
	stoketest.Contains(t, stoke.Fail("workflow", "runs", "retry", "b1", "--wait"), "would only reach its Fail state again")
	stoketest.Equal(t, "the output on the new spec", stoke.Run("workflow", "runs", "retry", "b1", "--latest", "--wait"), "[7]")

	stoketest.Contains(t, stoke.Fail("workflow", "runs", "delete"), "either a run's id, or flags")
	_, stderr, _ := stoke.Try("workflow", "runs", "delete", "--status=succeeded")
	stoketest.Contains(t, stderr, "2 runs deleted")
	stoke.Run("workflow", "runs", "delete", id)
	stoketest.Contains(t, stoke.Fail("workflow", "runs", "describe", id), "does not exist")
	stoketest.Equal(t, "the WorkflowRuns", runObjectNames(t, stoke.Platform), nil)
}
