package statemachine_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/workflow/protocol"
	"github.com/stokefn/stoke/internal/events/workflow/statemachine"
	"github.com/stokefn/stoke/internal/stoketest"
)

// task is a Task, apart from its exit.
const task = "type: Task, function: {name: f}"

// newSpec returns a valid spec that starts at the state a. settings are the spec's other fields.
func newSpec(t *testing.T, states string, settings ...string) *v1.WorkflowSpec {
	t.Helper()
	workflow := &v1.Workflow{}
	text := fmt.Sprintf("{metadata: {namespace: ns, name: w}, spec: {startAt: a, states: {%s}, %s}}", states, strings.Join(settings, ", "))
	stoketest.Must(t, yaml.UnmarshalStrict([]byte(text), workflow))
	workflow.Default()
	stoketest.Must(t, workflow.Validate().ToAggregate())
	return &workflow.Spec
}

// A session plays the part of the engine.
type session struct {
	t       *testing.T
	machine *statemachine.Machine
	sent    int
	// replies holds the replies to the latest message, without the closing Idle.
	replies []protocol.Message
}

func start(t *testing.T, input, states string, settings ...string) *session {
	t.Helper()
	s := &session{t: t, machine: statemachine.New(newSpec(t, states, settings...))}
	return s.send(protocol.Message{Type: protocol.Start, Input: json.RawMessage(input)})
}

func (s *session) send(message protocol.Message) *session {
	s.t.Helper()
	s.sent++
	replies := s.machine.Handle([]protocol.Message{message})
	stoketest.Equal(s.t, "the last reply", replies[len(replies)-1], protocol.Message{Type: protocol.Idle, Received: s.sent})
	s.replies = replies[:len(replies)-1]
	return s
}

func (s *session) succeed(step int, output string) *session {
	s.t.Helper()
	return s.send(protocol.Message{Type: protocol.Result, Step: step, Output: json.RawMessage(output)})
}

// fail ends a step with an error whose cause is "why".
func (s *session) fail(step int, errorType string) *session {
	s.t.Helper()
	return s.send(protocol.Message{Type: protocol.Result, Step: step, Error: &v1.RunError{Type: errorType, Cause: json.RawMessage(`"why"`)}})
}

// expect checks the latest replies, each of which it writes as one line.
func (s *session) expect(want ...string) {
	s.t.Helper()
	var got []string
	for _, reply := range s.replies {
		got = append(got, describe(reply))
	}
	stoketest.Equal(s.t, "the replies", got, want)
}

func describe(reply protocol.Message) string {
	switch {
	case reply.Type == protocol.Abandon:
		return fmt.Sprint("abandon ", reply.Step)
	case reply.Error != nil:
		return "error " + reply.Error.Type
	case reply.Type == protocol.End:
		return "output " + string(reply.Output)
	}
	name := strings.TrimSuffix(reply.Name+"/"+reply.Branch, "/")
	return strings.TrimSpace(fmt.Sprintf("%d %s %s %s%s", reply.Step, reply.Kind, name, reply.Input, reply.Duration))
}

func TestTheDocumentPassesFromStateToState(t *testing.T) {
	s := start(t, `{"n": 1}`, "a: {"+task+", next: b}, b: {type: Wait, duration: 90s, next: c}, c: {"+task+", next: d}, d: {type: Succeed}")
	s.expect(`1 call a {"n":1}`)
	s.succeed(1, `"text"`).expect("2 sleep b 1m30s")
	s.succeed(2, "").expect(`3 call c "text"`)
	s.succeed(3, "[2]").expect("output [2]")
}

func TestEachEndingEndsTheRun(t *testing.T) {
	start(t, "7", "a: {type: Succeed}").expect("output 7")
	start(t, "", "a: {type: Succeed}").expect("output null")
	start(t, "7", "a: {type: Fail}").expect("error Fission.Failed")
	start(t, "7", "a: {type: Wait, duration: 1s, end: true}").succeed(1, "").expect("output 7")
}

func TestPathsSelectTheInputAndPlaceTheResult(t *testing.T) {
	const large = "123456789012345678901.10"
	for name, c := range map[string]struct{ document, paths, wantInput, want string }{
		"no paths":                  {`{"a":1}`, "", `{"a":1}`, `output {"r":2}`},
		"no input":                  {``, "", ``, `output {"r":2}`},
		"the whole document":        {`{"a":1}`, "inputPath: $, resultPath: $, outputPath: $", `{"a":1}`, `output {"r":2}`},
		"a missing input":           {`{"a":1}`, "inputPath: $.b", ``, `output {"r":2}`},
		"a false input":             {`{"a":false}`, "inputPath: $.a", `false`, `output {"r":2}`},
		"every match":               {`[{"a":1},{"a":2}]`, "inputPath: '$[*].a'", `[1,2]`, `output {"r":2}`},
		"the document before input": {`{"a":1}`, "inputPath: $.a, resultPath: $.b.c", `1`, `output {"a":1,"b":{"c":{"r":2}}}`},
		"output after result":       {`{"a":1}`, "resultPath: $.b, outputPath: $.b.r", `{"a":1}`, `output 2`},
		"a missing output":          {`{"a":1}`, "outputPath: $.a", `{"a":1}`, `output null`},
		"a result in null":          {``, "resultPath: $.b", ``, `output {"b":{"r":2}}`},
		"a result in a list":        {`[1]`, "resultPath: $.b", `[1]`, `error Fission.InvalidPath`},
		"a result in a string":      {`"a"`, "resultPath: $.b", `"a"`, `error Fission.InvalidPath`},
		"every digit":               {`{"a":` + large + `}`, "inputPath: $.a, resultPath: $.b, outputPath: $.a", large, "output " + large},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, c.document, "a: {"+task+", end: true, "+c.paths+"}")
			s.expect(strings.TrimSpace("1 call a " + c.wantInput))
			s.succeed(1, `{"r": 2}`).expect(c.want)
		})
	}
}

func TestATaskTellsTheEngineHowToCall(t *testing.T) {
	const defaultRetry = "defaultRetry: {maxAttempts: 5, backoffBase: 2s, backoffCap: 9s, jitter: false}"
	for _, c := range []struct{ fields, settings, want string }{
		{task, "", "f in 5m0s, 0 retries after 1s to 1m0s, jitter 1"},
		{task + ", timeout: 3s", defaultRetry, "f in 3s, 4 retries after 2s to 9s, jitter 0"},
		{task + ", retry: {maxAttempts: 2}", defaultRetry, "f in 5m0s, 1 retries after 1s to 1m0s, jitter 1"},
		{task + ", retry: {backoffBase: 1h, jitter: true}", "", "f in 5m0s, 0 retries after 1h0m0s to 1h0m0s, jitter 1"},
		{"type: Task, function: {name: f, alias: prod}", "", "f:prod in 5m0s, 0 retries after 1s to 1m0s, jitter 1"},
		{"type: Task, function: {name: f, version: f-v2}", "", "f:f-v2 in 5m0s, 0 retries after 1s to 1m0s, jitter 1"},
	} {
		state := "a: {end: true, " + c.fields + "}"
		for _, states := range []string{state, "a: {type: Parallel, end: true, branches: [{startAt: a, states: {" + state + "}}]}"} {
			call := start(t, "", states, c.settings).replies[0]
			got := fmt.Sprintf("%s in %s, %d retries after %s to %s, jitter %v", call.Target, call.Timeout, *call.Retries, call.Backoff, call.MaxBackoff, *call.Jitter)
			stoketest.Equal(t, states, got, c.want)
		}
	}
}

func TestEachVisitOfALoopIsAStepWithAllOfItsAttempts(t *testing.T) {
	s := start(t, "0", "a: {"+task+", retry: {maxAttempts: 3}, next: b}, "+
		"b: {type: Choice, choices: [{variable: $, numericLessThan: 5, next: a}], default: c}, c: {type: Succeed}")
	for visit := 1; visit <= 5; visit++ {
		s.expect(fmt.Sprintf("%d call a %d", visit, visit-1))
		stoketest.Equal(t, "the retries", *s.replies[0].Retries, 2)
		s.succeed(visit, fmt.Sprint(visit))
	}
	s.expect("output 5")
}

func TestTheFirstCatchThatMatchesApplies(t *testing.T) {
	const handlers = ", b: {" + task + ", next: c}, c: {" + task + ", end: true}"
	for _, c := range []struct{ document, catches, errorType, want string }{
		{`{"n":1}`, "{errorType: E, next: b}, {errorType: Fission.All, next: c}", "E", `2 call b {"cause":"why","errorType":"E"}`},
		{`{"n":1}`, "{errorType: E, next: b}, {errorType: Fission.All, next: c}", "e", `2 call c {"cause":"why","errorType":"e"}`},
		{`{"n":1}`, "{errorType: Fission.All, next: c}, {errorType: E, next: b}", "E", `2 call c {"cause":"why","errorType":"E"}`},
		{`{"n":1}`, "{errorType: E, next: b, resultPath: $.e}", "E", `2 call b {"e":{"cause":"why","errorType":"E"},"n":1}`},
		{`{"n":1}`, "{errorType: Fission.Timeout, next: b}", v1.ErrorFunction, "error Fission.FunctionError"},
		{`[1]`, "{errorType: E, next: b, resultPath: $.e}, {errorType: Fission.All, next: c}", "E", "error Fission.InvalidPath"},
	} {
		// The state's own paths do not apply to an error.
		s := start(t, c.document, "a: {"+task+", inputPath: $.n, outputPath: $.n, next: b, catch: ["+c.catches+"]}"+handlers)
		s.fail(1, c.errorType).expect(c.want)
	}
}

func TestATaskCatchesItsOwnInvalidPath(t *testing.T) {
	s := start(t, "[1]", "a: {"+task+", resultPath: $.r, end: true, catch: [{errorType: Fission.InvalidPath, next: b}]}, b: {type: Succeed}")
	s.succeed(1, "2").expect(`output {"cause":"state a cannot write to $.r: the value that would hold \"r\" is not an object","errorType":"Fission.InvalidPath"}`)
}

func TestAnErrorThatIsNotCaughtNamesItsStep(t *testing.T) {
	s := start(t, "", "a: {"+task+", next: b}, b: {"+task+", end: true}").succeed(1, "").fail(2, "E")
	stoketest.Equal(t, "the error", s.replies[0].Error, &v1.RunError{Type: "E", Cause: json.RawMessage(`"why"`), FailedStep: 2})
}

func TestAReplayInOneBatchGivesTheSameSteps(t *testing.T) {
	states := mapOver("maxConcurrency: 2")
	messages := []protocol.Message{{Type: protocol.Start, Input: json.RawMessage("[1,2,3]")}}
	for _, step := range []int{2, 3, 1, 4} {
		messages = append(messages, protocol.Message{Type: protocol.Result, Step: step, Output: json.RawMessage(fmt.Sprint(step))})
	}
	live := &session{t: t, machine: statemachine.New(newSpec(t, states))}
	var want []protocol.Message
	for _, message := range messages {
		want = append(want, live.send(message).replies...)
	}
	live.expect("output [1,2,3]")
	want = append(want, protocol.Message{Type: protocol.Idle, Received: len(messages)})
	stoketest.Equal(t, "the replay", statemachine.New(newSpec(t, states)).Handle(messages), want)
}
