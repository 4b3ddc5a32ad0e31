//go:build !cluster

package workflows

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// These are the states of workflows that call no function.
const (
	succeedingStates = "a: {type: Succeed}"
	failingStates    = "a: {type: Fail}"
	sleepingStates   = "a: {type: Wait, duration: 1h, end: true}"
)

// machineYAML returns a Workflow that starts at the state a. settings are the other fields of its spec.
func machineYAML(name, states string, settings ...string) string {
	return harness.Manifest("Workflow", name, "startAt: a, states: {"+states+"}, "+strings.Join(settings, ", "))
}

// runToEnd starts a run through the API, and returns the run with its steps once it has ended.
func runToEnd(t *testing.T, stoke *stoketest.Platform, workflow, id, input string) v1.Run {
	t.Helper()
	_, err := stoke.Client.Runs(stoke.Namespace).Start(t.Context(), v1.RunRequest{Workflow: workflow, ID: id, Input: json.RawMessage(input)}, 0)
	stoketest.Must(t, err)
	return awaitEndedRun(t, stoke, id)
}

// awaitEndedRun returns a run with its steps, once it exists and has ended.
func awaitEndedRun(t *testing.T, stoke *stoketest.Platform, id string) (run v1.Run) {
	t.Helper()
	stoketest.Eventually(t, "run "+id+" has ended", func() bool {
		var err error
		run, err = stoke.Client.Runs(stoke.Namespace).Get(t.Context(), id)
		return err == nil && run.HasEnded()
	})
	return run
}

// endingOf returns a run's phase, followed by its output or by the type of its error.
func endingOf(run v1.Run) string {
	if run.Error != nil {
		return run.Phase + " " + run.Error.Type
	}
	return run.Phase + " " + string(run.Output)
}

// taskWorker is a function that responds with its request's body and headers. These fields of the body change that:
// status and reply are its response to the attempts up to failures, or to all attempts, and hang makes it never respond.
const taskWorker = `module.exports = async ({ request: { method, headers, body } }) => {
	if (body?.hang) await new Promise(() => {});
	if (body?.status && headers['x-fission-workflow-attempt'] <= (body.failures ?? Infinity)) return { status: body.status, body: body.reply ?? '' };
	return { body: { body, method, headers } };
};`

// A taskRequest is a response of [taskWorker].
type taskRequest struct {
	Body    json.RawMessage
	Method  string
	Headers map[string]string
}

func TestAStateMachineCallsRealFunctions(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Create("worker.js", taskWorker, "--requestsperpod=10")
	const (
		call  = "type: Task, function: {name: worker}"
		retry = "defaultRetry: {maxAttempts: 3, backoffBase: 1ms}"
		calls = "{startAt: call, states: {call: {" + call + ", end: true}}}"
	)
	stoke.Apply(machineYAML("order", `
		a: {`+call+`, inputPath: $.flaky, resultPath: $.retried, next: pay},
		pay: {`+call+`, inputPath: $.card, end: true, catch: [{errorType: Declined, resultPath: $.caught, next: decide}]},
		decide: {type: Choice, choices: [{variable: $.caught.cause.code, numericEquals: 51, next: pause}]},
		pause: {type: Wait, duration: 10ms, next: both},
		both: {type: Parallel, inputPath: $.items, resultPath: $.both, next: each, branches: [`+calls+`, `+calls+`]},
		each: {type: Map, itemsPath: $.items, maxConcurrency: 2, resultPath: $.each, end: true, branches: [`+calls+`]}`, retry) +
		machineYAML("single", "a: {"+call+", end: true}", retry) +
		machineYAML("impatient", "a: {"+call+", timeout: 20ms, end: true}", retry) +
		machineYAML("short", sleepingStates, "timeout: 20ms") +
		machineYAML("parent", "a: {type: Task, function: {name: single}, outputPath: $.body, end: true}"))

	t.Run("every type of state", func(t *testing.T) {
		run := runToEnd(t, stoke, "order", "order-1", `{"items": [[1], [2], [3]], "flaky": {"status": 503, "failures": 2},
			"card": {"status": 402, "reply": {"errorType": "Declined", "cause": {"code": 51}}}}`)
		if run.Error != nil {
			t.Fatal(run.Error.Summary())
		}
		var output struct {
			Retried    taskRequest
			Both, Each []taskRequest
		}
		stoketest.Must(t, json.Unmarshal(run.Output, &output))
		events, err := stoke.Client.Runs(stoke.Namespace).History(t.Context(), run.ID, false)
		stoketest.Must(t, err)

		stoketest.Equal(t, "the method", output.Retried.Method, "POST")
		for name, want := range map[string]string{
			"content-type":               "application/json",
			"x-stoke-run-id":             "order-1",
			"x-stoke-step":               "a",
			"x-fission-workflow-run":     events[0].UID,
			"x-fission-workflow-attempt": "3",
			"x-fission-workflow-branch":  "",
		} {
			stoketest.Equal(t, name, output.Retried.Headers[name], want)
		}
		var branches []string
		keys := map[string]bool{}
		for _, request := range append(output.Both, output.Each...) {
			branches = append(branches, fmt.Sprintf("%s %s", request.Headers["x-fission-workflow-branch"], request.Body))
			keys[request.Headers["x-stoke-step-key"]] = true
		}
		stoketest.Equal(t, "the branches", branches, []string{"0 [[1],[2],[3]]", "1 [[1],[2],[3]]", "0 [1]", "1 [2]", "2 [3]"})
		stoketest.Equal(t, "the number of idempotency keys", len(keys), len(branches))
	})

	t.Run("responses", func(t *testing.T) {
		for i, c := range []struct {
			input, want string
			attempts    int
		}{
			{`{"status": 204}`, "Succeeded null", 1},
			{`{"status": 201, "reply": "not JSON"}`, `Succeeded "not JSON"`, 1},
			{`{"status": 200, "reply": "12345678901234567890"}`, "Succeeded 12345678901234567890", 1},
			{`{"status": 404}`, "Failed Fission.PermanentError", 1},
			{`{"status": 429}`, "Failed Fission.FunctionError", 3},
			{`{"status": 500}`, "Failed Fission.FunctionError", 3},
			{`{"status": 500, "reply": {"errorType": "Busy"}}`, "Failed Busy", 3},
		} {
			run := runToEnd(t, stoke, "single", fmt.Sprint("single-", i), c.input)
			stoketest.Equal(t, c.input, endingOf(run), c.want)
			stoketest.Equal(t, "the attempts for "+c.input, run.Steps[0].Attempts, c.attempts)
		}
	})

	t.Run("another workflow", func(t *testing.T) {
		run := runToEnd(t, stoke, "parent", "parent-1", "[7]")
		stoketest.Equal(t, "the parent", endingOf(run), "Succeeded [7]")
		stoketest.Equal(t, "the child's parent", awaitEndedRun(t, stoke, run.Steps[0].Child).Parent, "parent-1")
	})

	t.Run("timeouts", func(t *testing.T) {
		run := runToEnd(t, stoke, "impatient", "impatient-1", `{"hang": true}`)
		stoketest.Equal(t, "a slow Task", endingOf(run), "Failed Fission.Timeout")
		stoketest.Equal(t, "its attempts", run.Steps[0].Attempts, 3)
		stoketest.Equal(t, "a slow run", endingOf(runToEnd(t, stoke, "short", "short-1", "")), "TimedOut Fission.Timeout")
	})
}

func TestARunBeyondALimitNamesTheLimitsFlag(t *testing.T) {
	stoke := harness.StartEmptyServer(t, "--max-run-steps=20", "--max-run-value=8Ki", "--max-run-size=32Ki", "--max-namespace-runs=100Ki")
	const doubling = "a: {type: Parallel, next: again, branches: [{startAt: b, states: {b: {type: Succeed}}}, {startAt: b, states: {b: {type: Succeed}}}]"
	const again = "again: {type: Choice, choices: [{variable: $, isPresent: true, next: a}], default: z}, z: {type: Succeed}"
	stoke.Apply(machineYAML("same", succeedingStates) + machineYAML("growing", doubling+"}, "+again) + machineYAML("endless", doubling+", outputPath: '$[0]'}, "+again))
	textOfSize := func(size int) string { return `"` + strings.Repeat("x", size-2) + `"` }

	stoketest.Contains(t, stoke.Fail("workflow", "run", "same", "--id=large", "--input", textOfSize(8<<10+1)), "the input is", "--max-run-value")
	stoketest.Contains(t, stoke.Fail("workflow", "run", "same", "--input", textOfSize(8<<10+1)), "the input is", "--max-run-value")
	refused := awaitRunObject(t, stoke.Platform, runObjectNames(t, stoke.Platform)[0], v1.RunFailed)
	stoketest.Contains(t, refused.Status.Cause, "--max-run-value")
	for _, c := range []struct{ workflow, input, flag string }{
		{"endless", "1", "--max-run-steps"},
		{"growing", textOfSize(3000), "--max-run-value"},
		{"endless", textOfSize(4000), "--max-run-size"},
	} {
		run := runToEnd(t, stoke.Platform, c.workflow, strings.TrimPrefix(c.flag, "--"), c.input)
		stoketest.Equal(t, "the run beyond "+c.flag, endingOf(run), "Failed "+v1.ErrorLimitExceeded)
		stoketest.Contains(t, run.Message, c.flag)
	}

	request := v1.RunRequest{Workflow: "same", Input: json.RawMessage(textOfSize(8 << 10))}
	var err error
	for i := 0; i < 20 && err == nil; i++ {
		_, err = stoke.Client.Runs(stoke.Namespace).Start(t.Context(), request, time.Minute)
	}
	stoketest.Contains(t, fmt.Sprint(err), "--max-namespace-runs", "stoke workflow runs delete")
	stoke.Run("workflow", "runs", "delete", "--status=failed")
	stoketest.Equal(t, "a run after some are deleted", runToEnd(t, stoke.Platform, "same", "fits", string(request.Input)).Phase, v1.RunSucceeded)
}
