//go:build !cluster

package workflows

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// A language is one way to write a workflow. Its name is also the name of the function that has its scenarios.
type language struct {
	name, file string
	// lacks lists the scenarios that the language cannot express.
	lacks []string
}

var languages = []language{
	{"node", "scenarios.js", []string{"unwinding"}},
	{"typescript", "scenarios.ts", []string{"unwinding"}},
	{"plain", "scenarios_plain.py", []string{"parallel", "wide", "race", "reminders", "lostWait", "racedAgain", "awaitedAgain"}},
	{"async", "scenarios_async.py", nil},
}

// deploy deploys the language's scenarios. Those in TypeScript are made from those in JavaScript.
func (l language) deploy(t *testing.T, stoke *stoketest.Platform, flags ...string) {
	path := "testdata/code/" + l.file
	if l.name == "typescript" {
		code := strings.NewReplacer(
			"const { randomUUID } = require('node:crypto')", "import { randomUUID } from 'node:crypto'",
			"module.exports =", "export default",
			"(step, input)", "(step: Stoke.Step, input: { scenario: keyof typeof scenarios; value: any })",
		).Replace(harness.ReadFile(t, "testdata/code/scenarios.js"))
		path = stoketest.File(t, l.file, code)
	}
	stoke.Run(append([]string{"deploy", path, "--name", l.name}, flags...)...)
}

// startForCode starts a server for Node.js and Python workflows.
func startForCode(t *testing.T) *stoketest.Server {
	stoke := harness.StartServer(t)
	stoketest.Need(t, stoketest.Python)
	stoke.SetPoolSize(1, "python")
	return stoke
}

// scenarioInput is the input of the workflows in testdata/code/scenarios*.
type scenarioInput struct {
	Scenario string `json:"scenario"`
	Value    any    `json:"value,omitempty"`
}

// scenarioCallee responds with its body's echo. If the body has a status, that is the status of as many attempts as failures says.
const scenarioCallee = `module.exports = async ({ request: { body, headers } }) => ({
	status: body.status && headers['x-fission-workflow-attempt'] <= (body.failures ?? Infinity) ? body.status : 200,
	body: body.echo,
});`

// awkwardText has characters that some readers of lines take for the end of a line, and characters that need escapes.
const awkwardText = "a\u2028b\u2029c 🔥 é <&> \"100%\" \\"

type scenarioEvent struct {
	name string
	data any
}

// A scenario is one run. In its value and its output, $WORKFLOW and $RUN stand for the workflow's name and the run's id.
type scenario struct {
	name, value string
	// events are sent once the run is suspended, so they cause a replay.
	events []scenarioEvent
	// A run must succeed with output, or else fail with an error that has each text of failure.
	output  string
	failure []string
	// steps, if set, is what summarizeSteps must return.
	steps string
	check func(runner, v1.Run)
}

var (
	goEvent      = []scenarioEvent{{"go", nil}}
	answerEvent  = []scenarioEvent{{"answer", "yes"}}
	answerThenGo = slices.Concat(answerEvent, goEvent)
)

var scenarios = []scenario{
	{name: "results", events: goEvent, output: `[[0, "", false, null, [1.5, {"a": []}], "$RUN"], true]`},
	{
		name: "text", value: awkwardText, events: []scenarioEvent{{"go", awkwardText}},
		output: fmt.Sprintf("[%q, %[1]q, %[1]q, %[1]q]", awkwardText),
		steps:  awkwardText + ", go, " + awkwardText + ", fail Failed",
	},
	{name: "large", events: goEvent, output: "true"},
	{name: "retries", steps: "flaky x4", check: checkKeysAndPauses},
	{name: "errors", steps: "default x4 Failed, once Failed, final Failed", output: `[
		{"class": "StepError", "step": "default", "type": "DeclinedError", "details": {"code": 51}},
		{"class": "StepError", "step": "once", "type": "DeclinedError", "details": {"code": 51}},
		{"class": "StepError", "step": "final", "type": "FinalError", "details": null}]`},
	{
		name: "compensation", events: goEvent, failure: []string{"DeclinedError: refunded after no stock"}, steps: "charge, ship Failed, go, refund",
		check: func(r runner, run v1.Run) { stoketest.Equal(r.t, "the step to blame", run.Error.FailedStep, 2) },
	},
	{
		name: "throws", failure: []string{"DeclinedError: a bug between steps"},
		check: func(r runner, run v1.Run) { stoketest.Contains(r.t, run.Error.Stack, "scenarios", "throws") },
	},
	{name: "sleep", output: `"awake"`, steps: "text, seconds, past date, long", check: checkSleeps},
	{name: "earlyEvents", events: []scenarioEvent{{"item", 1}, {"item", 2}, {"item", 3}, {"go", nil}}, output: "[1, 2]"},
	{name: "timeout", output: `{"class": "TimeoutError", "step": "never", "type": "Fission.Timeout", "details": null}`},
	{name: "calls", steps: "json, flaky x3, refused Failed, typed Failed", output: `[{"a": 1}, "text",
		{"class": "StepError", "step": "refused", "type": "Fission.PermanentError", "details": {"why": "no"}},
		{"class": "StepError", "step": "typed", "type": "Busy", "details": 7}]`},
	{name: "children", value: "$WORKFLOW", steps: "good, bad Failed", output: `["from the child",
		{"class": "StepError", "step": "bad", "type": "DeclinedError", "details": {"code": 51}}]`},
	{name: "sessions", events: goEvent, output: "[1, 2]"},
	{name: "mismatch", events: goEvent, failure: []string{v1.ErrorReplayMismatch, `step 2 was "original"`, `"changed"`}},
	{name: "resultNotJSON", failure: []string{"result of step", "total", "sum", "not JSON"}, steps: "total Failed"},
	{name: "outputNotJSON", failure: []string{"the workflow's output", "sum", "not JSON"}},
	{name: "nested", failure: []string{"inner", "is inside"}, steps: "outer Failed"},
	{name: "logs", events: goEvent, output: "null", check: checkLogs},
	{name: "startsAndSignals", value: "$WORKFLOW", output: `[["$RUN.started", "$RUN.started"], {"from": "$RUN.started"}]`},
	{name: "unwinding", events: []scenarioEvent{{"go", 7}}, output: "7", steps: "go, finally"},
	{name: "parallel", events: goEvent, output: "[0, 1, 2]"},
	{name: "wide", output: "true"},
	{name: "race", events: goEvent, output: `"fast"`, steps: "slow, fast, go"},
	{name: "reminders", events: answerEvent, output: `[2, "yes"]`},
	{name: "lostWait", events: answerThenGo, output: `"yes"`},
	{name: "racedAgain", events: answerEvent, output: `[2, "yes"]`},
	{name: "awaitedAgain", events: answerThenGo, output: `"yes"`},
}

func TestStepsInEachLanguage(t *testing.T) {
	stoke := startForCode(t).Platform
	stoke.Create("callee.js", scenarioCallee)
	// All runs start before any is checked, so that they wait at the same time.
	for _, l := range languages {
		l.deploy(t, stoke)
		for _, s := range l.scenarios() {
			runner{t, stoke, l.name}.start(l.name+"-"+s.name, scenarioInput{s.name, strings.ReplaceAll(s.value, "$WORKFLOW", l.name)})
		}
	}
	for _, l := range languages {
		for _, s := range l.scenarios() {
			t.Run(l.name+"/"+s.name, func(t *testing.T) { s.finish(runner{t, stoke, l.name}, l.name+"-"+s.name) })
		}
		t.Run(l.name+"/cancelling", func(t *testing.T) { checkCancelling(runner{t, stoke, l.name}) })
	}

	start := func(value string) string {
		return stoke.Run("workflow", "run", "node", "--id=twice", "--wait", `--input={"scenario": "echo", "value": `+value+`}`)
	}
	stoketest.Equal(t, "the outputs of two starts with one id", []string{start("1"), start("2")}, []string{"1", "1"})
	stoketest.Contains(t, stoke.Fail("workflow", "run", "plain", "--id=twice"), "twice")
	stoketest.Contains(t, stoke.Fail("workflow", "signal", "twice", "go"), "has already ended")
	stoketest.Contains(t, stoke.Fail("workflow", "signal", "missing", "go"), "missing")
}

func (l language) scenarios() []scenario {
	return slices.DeleteFunc(slices.Clone(scenarios), func(s scenario) bool { return slices.Contains(l.lacks, s.name) })
}

// finish sends the scenario's events to its run, and checks how the run ends.
func (s scenario) finish(r runner, id string) {
	if s.events != nil {
		r.awaitSuspended(id)
	}
	for _, event := range s.events {
		r.signal(id, event.name, event.data)
	}
	var run v1.Run
	switch {
	case s.failure != nil:
		run = r.expectFailure(id, s.failure...)
	case s.output != "":
		run = r.expectOutput(id, strings.ReplaceAll(s.output, "$RUN", id))
	default:
		run = r.awaitEnd(id)
	}
	if s.steps != "" {
		stoketest.Equal(r.t, "the steps", summarizeSteps(run), s.steps)
	}
	if s.check != nil {
		s.check(r, run)
	}
}

// checkKeysAndPauses checks a step that fails three times with its key as the message, and then returns its key.
func checkKeysAndPauses(r runner, run v1.Run) {
	var key string
	stoketest.Must(r.t, json.Unmarshal(run.Output, &key))
	stoketest.Equal(r.t, "the key's length", len(key), 32)
	pauses := []time.Duration{40 * time.Millisecond, 80 * time.Millisecond, 80 * time.Millisecond}
	var scheduled, failed v1.RunEvent
	for _, event := range r.history(run.ID) {
		switch event.Type {
		case v1.EventStepScheduled:
			scheduled = event
			if event.At.Before(failed.Due) {
				r.t.Errorf("attempt %d began at %v, before it was due at %v", event.Attempt, event.At, failed.Due)
			}
		case v1.EventStepFailed:
			failed = event
			stoketest.Equal(r.t, "the key of a failed attempt", event.Message, key)
			// The pause is chosen between the two events, and jitter shortens it by up to a quarter.
			want := pauses[scheduled.Attempt-1]
			if event.Due.Sub(event.At) > want || event.Due.Sub(scheduled.At) < want*3/4 {
				r.t.Errorf("the pause after attempt %d is %v, want about %v", scheduled.Attempt, event.Due.Sub(event.At), want)
			}
		}
	}

	other := run.ID + "-other"
	r.start(other, scenarioInput{Scenario: "retries"})
	if string(r.awaitEnd(other).Output) == string(run.Output) {
		r.t.Errorf("two runs have the key %s", key)
	}
}

func checkSleeps(r runner, run v1.Run) {
	previousEnd := run.StartedAt
	for i, length := range []time.Duration{50 * time.Millisecond, 50 * time.Millisecond, 0, 1200 * time.Millisecond} {
		step := run.Steps[i]
		if took := step.FinishedAt.Sub(previousEnd); took < length {
			r.t.Errorf("the sleep %q took %v, want at least %v", step.Name, took, length)
		}
		previousEnd = step.FinishedAt
	}
}

func checkLogs(r runner, run v1.Run) {
	for requestID, want := range map[string][]string{
		run.ID:        {"outside", "in first", "in second", "outside", "in third"},
		run.ID + "/2": {"in second"},
		run.ID + "/4": {"in third"},
	} {
		var lines []string
		for _, entry := range harness.AwaitLog(r.t, r.stoke, r.workflow, client.LogOptions{RequestID: requestID}, len(want)) {
			lines = append(lines, entry.Message)
		}
		// The two sessions may be on two instances, whose lines can be stored in either order.
		stoketest.Equal(r.t, "the lines of "+requestID, slices.Sorted(slices.Values(lines)), slices.Sorted(slices.Values(want)))
	}
}

func checkCancelling(r runner) {
	expect := func(id, phase, steps string) {
		r.t.Helper()
		run := r.awaitEnd(id)
		stoketest.Equal(r.t, "the phase of run "+id, run.Phase, phase)
		stoketest.Equal(r.t, "the steps of run "+id, summarizeSteps(run), steps)
	}

	parent := r.workflow + "-cancelled"
	r.start(parent, scenarioInput{"cleansUp", r.workflow})
	var child string
	stoketest.Eventually(r.t, "the child has started", func() bool {
		if steps := r.get(parent).Steps; len(steps) > 0 {
			child = steps[0].Child
		}
		return child != ""
	})
	r.awaitSuspended(child)
	r.stoke.Run("workflow", "runs", "cancel", parent)
	expect(parent, v1.RunCancelled, "child Failed, clean up")
	expect(child, v1.RunCancelled, "never Failed, clean up")

	forced := r.workflow + "-forced"
	r.start(forced, scenarioInput{Scenario: "cleansUp"})
	r.awaitSuspended(forced)
	r.stoke.Run("workflow", "runs", "cancel", forced, "--force")
	expect(forced, v1.RunCancelled, "never Abandoned")

	failing := r.workflow + "-failing"
	r.start(failing, scenarioInput{Scenario: "cleanUpFails"})
	r.awaitSuspended(failing)
	stoketest.Must(r.t, r.runs().Cancel(r.t.Context(), failing, false))
	r.expectFailure(failing, "cannot clean up")
}

func TestAStepThatKillsItsInstanceOrHangs(t *testing.T) {
	stoke := startForCode(t).Platform
	runtimes := slices.DeleteFunc(slices.Clone(languages), func(l language) bool { return l.name == "typescript" })

	// The step has no retries, but an attempt that is lost with its instance does not count as one.
	for _, l := range runtimes {
		l.deploy(t, stoke)
		r := runner{t, stoke, l.name}
		r.start(l.name+"-crashes", scenarioInput{Scenario: "crashes"})
		run := r.expectOutput(l.name+"-crashes", "2")
		stoketest.Equal(t, "the steps of "+run.ID, summarizeSteps(run), "before, crash x2")
		isCrash := func(event v1.RunEvent) bool { return event.RunError.Type == v1.ErrorCrashed }
		stoketest.Equal(t, "whether the history has the crash", slices.ContainsFunc(r.history(run.ID), isCrash), true)
	}

	for _, l := range runtimes {
		l.deploy(t, stoke, "--fntimeout=1")
		runner{t, stoke, l.name}.start(l.name+"-hangs", scenarioInput{Scenario: "hangs"})
	}
	for _, l := range runtimes {
		const timeout = `{"class": "TimeoutError", "step": "hang", "type": "Fission.Timeout", "details": null}`
		run := runner{t, stoke, l.name}.expectOutput(l.name+"-hangs", timeout)
		stoketest.Contains(t, summarizeSteps(run), "hang x2 Failed, after")
	}
}
