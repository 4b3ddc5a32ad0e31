package v1_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/stoketest"
)

const (
	// task is a valid Task, apart from its exit.
	task   = "type: Task, function: {name: f}"
	branch = "{startAt: b, states: {b: {type: Succeed}}}"
)

func newWorkflow(t *testing.T, spec string) *v1.Workflow {
	t.Helper()
	workflow := &v1.Workflow{}
	stoketest.Must(t, yaml.UnmarshalStrict([]byte("{metadata: {namespace: ns, name: w}, spec: {"+spec+"}}"), workflow))
	return workflow
}

// oneState returns the spec of a workflow whose only state is named a.
func oneState(fields string) string { return "startAt: a, states: {a: {" + fields + "}}" }

// chain returns the spec of a workflow, or of a branch, that has a number of states in a row.
func chain(count int) string {
	var states strings.Builder
	for i := 1; i < count; i++ {
		fmt.Fprintf(&states, "s%d: {type: Wait, duration: 1s, next: s%d}, ", i, i+1)
	}
	return fmt.Sprintf("startAt: s1, states: {%ss%d: {type: Succeed}}", &states, count)
}

func branches(count int) string { return "branches: [" + strings.Repeat(branch+", ", count) + "]" }

func TestAWorkflowsStatesMustFormAGraphThatCanEnd(t *testing.T) {
	named := func(name string) string { return fmt.Sprintf("startAt: %q, states: {%[1]q: {type: Succeed}}", name) }
	for _, c := range []struct{ spec, want string }{
		{chain(1), ""},
		{chain(100), ""},
		{chain(101), "states"},
		{"startAt: a", "states"},
		{"states: {a: {type: Succeed}}", "startAt"},
		{"startAt: A, states: {a: {type: Succeed}}", "startAt"},
		{named("Az09_-"), ""},
		{named(strings.Repeat("a", 64)), ""},
		{named(strings.Repeat("a", 65)), "states"},
		{named("a.b"), "states"},
		{named("é"), "states"},
		{named("a\n"), "states"},
		{named(""), "states"},

		{"startAt: a, states: {a: {type: Succeed}, b: {type: Fail}}", "states.b"},
		{"startAt: a, states: {a: {type: Succeed}, b: {" + task + ", next: c}, c: {" + task + ", next: b}}", "states.b states.c"},
		{"startAt: a, states: {a: {" + task + ", end: true, catch: [{errorType: E, next: b}]}, b: {type: Fail}}", ""},
		{oneState(task + ", next: a"), "states"},
		{"startAt: a, states: {a: {" + task + ", next: a}, b: {type: Succeed}}", "states.b states"},
		{"startAt: a, states: {a: {" + task + ", next: b}, b: {type: Choice, choices: [{variable: $, isNull: true, next: a}], default: c}, c: {type: Fail}}", ""},
		// A misspelt name is one problem, although it also leaves a state unreachable.
		{"startAt: a, states: {a: {" + task + ", next: B}, b: {type: Succeed}}", "states.a.next"},
	} {
		stoketest.Equal(t, c.spec, invalidFields(newWorkflow(t, c.spec)), c.want)
	}
}

func TestAWorkflowsSettingsHaveRanges(t *testing.T) {
	for settings, want := range map[string]string{
		"timeout: 1ms":                   "",
		"timeout: 0s":                    "timeout",
		"timeout: -1s":                   "timeout",
		"defaultRetry: {}":               "",
		"defaultRetry: {maxAttempts: 1}": "",
		"defaultRetry: {maxAttempts: 10, backoffBase: 1ms, backoffCap: 1h, jitter: false}": "",
		"defaultRetry: {maxAttempts: 11}":                                                  "defaultRetry.maxAttempts",
		"defaultRetry: {maxAttempts: -1}":                                                  "defaultRetry.maxAttempts",
		"defaultRetry: {backoffBase: -1s, backoffCap: 169h}":                               "defaultRetry.backoffBase defaultRetry.backoffCap",
		"historyRetention: {}":                                                             "",
		"historyRetention: {maxCount: 1, maxAge: 1s}":                                      "",
		"historyRetention: {maxCount: 0, maxAge: 0s}":                                      "historyRetention.maxAge historyRetention.maxCount",
	} {
		stoketest.Equal(t, settings, invalidFields(newWorkflow(t, chain(1)+", "+settings)), want)
	}
}

func TestEachTypeOfStateRefusesTheFieldsOfOthers(t *testing.T) {
	const paths = " inputPath resultPath outputPath "
	samples := map[string]string{
		"function": "{name: f}", "timeout": "1s", "retry": "{}", "catch": "[{errorType: E, next: z}]",
		"choices": "[{variable: $, isNull: true, next: z}]", "default": "z", "duration": "1s",
		"branches": "[" + branch + "]", "itemsPath": "$", "maxConcurrency": "1",
		"inputPath": "$", "resultPath": "$", "outputPath": "$", "next": "z", "end": "true",
	}
	for stateType, allowed := range map[string]string{
		"Task":     " function timeout retry catch next end" + paths,
		"Choice":   " choices default ",
		"Parallel": " branches maxConcurrency catch next end" + paths,
		"Map":      " branches itemsPath maxConcurrency catch next end" + paths,
		"Wait":     " duration next end ",
		"Succeed":  "",
		"Fail":     "",
	} {
		for name, value := range samples {
			workflow := newWorkflow(t, fmt.Sprintf("startAt: a, states: {a: {type: %s, %s: %s}, z: {type: Succeed}}", stateType, name, value))
			message := fmt.Sprint(workflow.Validate())
			isRefused := strings.Contains(message, "spec.states.a."+name+": Forbidden: a "+stateType+" does not have this field")
			stoketest.Equal(t, "whether a "+stateType+" refuses "+name, isRefused, !strings.Contains(allowed, " "+name+" "))
		}
	}
}

func TestValidationNamesTheFieldOfAState(t *testing.T) {
	const (
		lastTask = task + ", end: true, "
		parallel = "type: Parallel, end: true, "
		mapState = "type: Map, end: true, "
	)
	for _, c := range []struct{ state, want string }{
		{"", "a.type"},
		{"type: Pass, end: true", "a.type"},
		{"type: succeed", "a.type"},

		{task, "a"},
		{task + ", end: false", "a"},
		{lastTask + "next: a", "a"},
		{"type: Wait, duration: 1s", "a"},
		{"type: Parallel, " + branches(1), "a"},
		{"type: Map, itemsPath: $, " + branches(1), "a"},

		{"type: Task, end: true", "a.function.name"},
		{"type: Task, end: true, function: {name: f, type: name}", ""},
		{"type: Task, end: true, function: {name: f, alias: prod}", ""},
		{"type: Task, end: true, function: {name: f, version: f-v1}", ""},
		{"type: Task, end: true, function: {name: f, version: f-v1, alias: prod}", "a.function.version"},
		{"type: Task, end: true, function: {name: F}", "a.function.name"},
		{"type: Task, end: true, function: {functionweights: {f: 100}}", "a.function.type"},
		{lastTask + "timeout: 0s", "a.timeout"},
		{lastTask + "timeout: 8784h", ""},
		{lastTask + "timeout: 8785h", "a.timeout"},
		{lastTask + "retry: {maxAttempts: 11}", "a.retry.maxAttempts"},

		{lastTask + `inputPath: "$.a[*].b", resultPath: "$.order-id[0]", outputPath: $..b`, ""},
		{lastTask + "inputPath: a, resultPath: .a, outputPath: $.", "a.inputPath a.resultPath a.outputPath"},
		{lastTask + "resultPath: $.*", "a.resultPath"},

		{lastTask + "catch: [{errorType: E, next: a, resultPath: $.e}, {errorType: Fission.All, next: a}]", ""},
		{lastTask + "catch: [{errorType: E, next: a}, {errorType: E, next: a}]", "a.catch[1].errorType"},
		{lastTask + "catch: [{errorType: Fission.all, next: a}]", "a.catch[0].errorType"},
		{lastTask + "catch: [{}]", "a.catch[0].errorType a.catch[0].next"},
		{lastTask + "catch: [{errorType: E, next: b, resultPath: $..e}]", "a.catch[0].resultPath a.catch[0].next"},

		{"type: Wait, end: true", "a.duration"},
		{"type: Wait, end: true, duration: 0s", "a.duration"},
		{"type: Wait, end: true, duration: 8784h", ""},
		{"type: Wait, end: true, duration: 8785h", "a.duration"},

		{parallel + branches(0), "a.branches"},
		{parallel + branches(10), ""},
		{parallel + branches(11), "a.branches"},
		{parallel + branches(1) + ", maxConcurrency: -1", "a.maxConcurrency"},
		{mapState + branches(1), "a.itemsPath"},
		{mapState + branches(1) + ", itemsPath: items", "a.itemsPath"},
		{mapState + branches(0) + ", itemsPath: $", "a.branches"},
		{mapState + branches(2) + ", itemsPath: $", "a.branches"},

		{parallel + "branches: [{" + chain(20) + "}]", ""},
		{parallel + "branches: [" + branch + ", {" + chain(21) + "}]", "a.branches[1].states"},
		{parallel + "branches: [{}]", "a.branches[0].states"},
		{parallel + "branches: [{startAt: a, states: {b: {type: Succeed}}}]", "a.branches[0].startAt"},
		{parallel + "branches: [{startAt: b, states: {b: {" + task + ", next: a}}}]", "a.branches[0].states.b.next"},
		{parallel + "branches: [{startAt: b, states: {b: {" + task + ", next: b}}}]", "a.branches[0].states"},
		{parallel + "branches: [{startAt: b, states: {b: {type: Fail}, c: {type: Fail}}}]", "a.branches[0].states.c"},
		{parallel + "branches: [{" + oneState("type: Parallel, end: true") + "}]", "a.branches[0].states.a.type"},
		{parallel + "branches: [{" + oneState("type: Map, end: true") + "}]", "a.branches[0].states.a.type"},
	} {
		got := strings.ReplaceAll(" "+invalidFields(newWorkflow(t, oneState(c.state))), " states.", " ")
		stoketest.Equal(t, c.state, strings.TrimSpace(got), c.want)
	}
}

func TestARuleOfAChoiceHasExactlyOneTest(t *testing.T) {
	const test = "{variable: $.a, isNull: true}"
	for rule, want := range map[string]string{
		`variable: $.a, stringEquals: ""`:              "",
		"variable: $.a, booleanEquals: false":          "",
		"variable: $.a, numericEquals: 0":              "",
		"variable: $.a, numericGreaterThan: 0.5":       "",
		`variable: $.a, numericLessThan: "0.5"`:        "",
		"variable: $.a, isPresent: false":              "",
		"variable: $.a, isNull: false":                 "",
		"and: [" + test + ", " + test + "]":            "",
		"or: [" + test + "]":                           "",
		"not: " + test:                                 "",
		"and: []":                                      "rule",
		"variable: $.a":                                "rule",
		"isNull: true":                                 "rule.variable",
		"variable: a, isNull: true":                    "rule.variable",
		"variable: $.a, isNull: true, isPresent: true": "rule",
		"variable: $.a, isNull: true, not: " + test:    "rule",
		"and: [" + test + "], or: [" + test + "]":      "rule",
		"and: [" + test + ", {variable: $.a}]":         "rule.and[1]",
		"or: [{isNull: true}]":                         "rule.or[0].variable",
		"not: {}":                                      "rule.not.variable rule.not",
	} {
		workflow := newWorkflow(t, "startAt: a, states: {a: {type: Choice, choices: [{next: z, "+rule+"}]}, z: {type: Succeed}}")
		stoketest.Equal(t, rule, strings.ReplaceAll(invalidFields(workflow), "states.a.choices[0]", "rule"), want)
	}
	for state, want := range map[string]string{
		"type: Choice, default: a":                                          "states.a.choices",
		"type: Choice, choices: [" + test + "]":                             "states.a.choices[0].next",
		"type: Choice, choices: [{next: a, not: " + test + "}], default: b": "states.a.default",
	} {
		stoketest.Equal(t, state, invalidFields(newWorkflow(t, oneState(state))), want)
	}
}

func TestTheTasksOfBranchesGetDefaultsToo(t *testing.T) {
	workflow := newWorkflow(t, oneState("type: Parallel, end: true, branches: [{"+oneState(task+", end: true")+"}]"))
	workflow.Default()
	stoketest.Equal(t, "the functions", workflow.Spec.Functions(), []*v1.FunctionReference{{Type: v1.ReferenceByName, Name: "f"}})
}

func TestAWorkflowRunNeedsAWorkflowAndASmallInput(t *testing.T) {
	inputOfSize := func(size int) string { return "input: " + strings.Repeat("<", size-len(`""`)) }
	for _, c := range []struct{ spec, want string }{
		{"input: [1, {a: null}], workflowGeneration: 2", ""},
		{"workflowRef: ''", "workflowRef"},
		{"workflowRef: a.b", "workflowRef"},
		{"workflowGeneration: -1", "workflowGeneration"},
		{inputOfSize(256 << 10), ""},
		{inputOfSize(256<<10 + 1), "input"},
	} {
		stoketest.Equal(t, fmt.Sprintf("%.50s", c.spec), invalidFields(newObject(t, kind.WorkflowRun, c.spec)), c.want)
	}
}

func TestEqualInputsOfAWorkflowRunHaveEqualBytes(t *testing.T) {
	for input, want := range map[string]string{
		``:                              ``,
		`null`:                          ``,
		` { "b": 1, "a": "<" } `:        `{"a":"\u003c","b":1}`,
		`[123456789012345678901, 1.10]`: `[123456789012345678901,1.10]`,
	} {
		run := &v1.WorkflowRun{Spec: v1.WorkflowRunSpec{Input: json.RawMessage(input)}}
		run.Default()
		stoketest.Equal(t, input, string(run.Spec.Input), want)
	}
}
