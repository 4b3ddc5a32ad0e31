package manifest_test

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/manifest"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/stoketest"
)

// bareSpec has six lines, and ends inside its only state.
const bareSpec = `startAt: Pay
states:
  Pay:
    type: Task
    function: {name: f}
    end: true
`

// wholeWorkflow returns a document that has four lines before those of a spec.
func wholeWorkflow(metadata, spec string) string {
	return "apiVersion: fission.io/v1\nkind: Workflow\nmetadata: {" + metadata + "}\nspec:\n  " + strings.ReplaceAll(spec, "\n", "\n  ")
}

func readWorkflow(text string) (*v1.Workflow, error) {
	return manifest.ReadWorkflow("f", []byte(text), store.Key{}, store.Key{Namespace: "ns", Name: "w"})
}

func TestEverySpellingGivesTheSameWorkflow(t *testing.T) {
	task := v1.BranchState{Type: v1.StateTask, Function: &v1.FunctionReference{Type: v1.ReferenceByName, Name: "f"}, End: true}
	want := v1.WorkflowSpec{StartAt: "Pay", States: map[string]v1.WorkflowState{"Pay": {BranchState: task}}}
	for name, text := range map[string]string{
		"a bare spec":       bareSpec,
		"a resource":        wholeWorkflow("name: w", bareSpec),
		"a stored resource": wholeWorkflow("name: w, uid: u, resourceVersion: '7'", bareSpec) + "\nstatus: {future: 1}",
		"empty documents":   "---\n# An order.\n---\n" + bareSpec + "---\n",
		"CRLF and a BOM":    "\uFEFF" + crlf(bareSpec),
		"UTF-16":            utf16(t, unicode.LittleEndian, crlf(bareSpec)),
		"JSON":              `{"startAt": "Pay", "states": {"Pay": {"type": "Task", "function": {"name": "f"}, "end": true}}}`,
		"other letter case": "{Kind: workflow, SPEC: {StartAt: Pay, States: {Pay: {Type: Task, Function: {Name: f}, END: true}}}}",
	} {
		t.Run(name, func(t *testing.T) {
			workflow, err := readWorkflow(text)
			stoketest.Must(t, err)
			stoketest.Equal(t, "the spec", workflow.Spec, want)
			stoketest.Equal(t, "what the server sets", string(workflow.UID)+workflow.ResourceVersion, "")
		})
	}
}

func TestAWorkflowIsNamedByTheKeyOrElseByItsFile(t *testing.T) {
	named := wholeWorkflow("namespace: own, name: file", bareSpec)
	defaults := store.Key{Namespace: "ns", Name: "w"}
	for _, c := range []struct {
		text string
		key  store.Key
		want string
	}{
		{bareSpec, store.Key{}, "ns/w"},
		{named, store.Key{}, "own/file"},
		{named, store.Key{Name: "flag"}, "own/flag"},
		{named, store.Key{Namespace: "flag"}, "flag/file"},
	} {
		workflow, err := manifest.ReadWorkflow("f", []byte(c.text), c.key, defaults)
		stoketest.Must(t, err)
		stoketest.Equal(t, "the key", store.KeyOf(workflow).String(), c.want)
	}
	_, err := manifest.ReadWorkflow("f", []byte(bareSpec), store.Key{}, store.Key{Namespace: "ns"})
	stoketest.Contains(t, fmt.Sprint(err), "f has no metadata.name", "--name")
}

func TestAnErrorInAWorkflowNamesItsLine(t *testing.T) {
	const fanOut = "startAt: a\nstates:\n  a:\n    type: Parallel\n    end: true\n    branches:\n    - startAt: b\n      states:\n        b:\n          type: Succeed\n"
	for _, c := range []struct{ text, want string }{
		{bareSpec + "    resultPth: $.a\n", "f:7: spec.states.Pay.resultPth is not a field"},
		{bareSpec + "    resultPth: $.a\n", "resultPath?"},
		{"\uFEFF" + crlf(bareSpec+"    resultPth: $.a\n"), "f:7: spec.states.Pay.resultPth"},
		{wholeWorkflow("", bareSpec+"    resultPth: $.a\n"), "f:11: spec.states.Pay.resultPth"},
		{bareSpec + "    one: 1\ntwo: 2\n", "\nf:8: spec.two"},
		{fanOut + "          branches: []\n", "f:11: spec.states.a.branches[0].states.b.branches"},
		{bareSpec + "    choices:\n    - not: {not: {}}\n", "f:8: spec.states.Pay.choices[0].not.not"},

		{bareSpec + "    resultPath: a\n", "f:7: spec.states.Pay.resultPath: Invalid value"},
		{bareSpec + "  pay:\n    type: Pass\n", "f:8: spec.states.pay.type"},
		{bareSpec + "    retry: {maxAttempts: many}\n", "f:7: spec.states.Pay.retry.maxAttempts: must be a whole number"},
		{fanOut + "          end: yes please\n", "f:11: spec.states.a.branches[0].states.b.end: must be true or false"},
		{bareSpec + "    timeout: 30\n", "f:7: spec.states.Pay.timeout: must be a duration"},
		{bareSpec + "    timeout: 7d\n", "f:7: spec.states.Pay.timeout: must be a duration"},
		{bareSpec + "    choices:\n    - numericEquals: many\n", "f:8: spec.states.Pay.choices[0].numericEquals: must be a number"},
		{bareSpec + "  Pay: {type: Fail}\n", "f:7: "},
		{bareSpec + "\tnext: a\n", "f:7: invalid YAML"},

		{environment, "f:1: the kind is Environment, not Workflow"},
		{"", "f must have one Workflow"},
		{"[a]", "f must have one Workflow"},
		{bareSpec + "---\n" + bareSpec, "use 'stoke apply'"},
	} {
		_, err := readWorkflow(c.text)
		stoketest.Contains(t, fmt.Sprint(err), c.want)
		if strings.Contains(fmt.Sprint(err), "ignored") {
			t.Errorf("an error says that a field is ignored: %v", err)
		}
	}
}

func TestTheInputOfAWorkflowRunKeepsItsDigits(t *testing.T) {
	const numbers = "[9007199254740993,123456789012345678901234567890,0.1234567890123456789012,1.10,1e3]"
	for text, want := range map[string]string{
		"{kind: WorkflowRun, metadata: {name: r}, spec: {workflowRef: w, input: " + numbers + "}}":                      numbers,
		`{"kind": "WorkflowRun", "metadata": {"name": "r"}, "Spec": {"workflowRef": "w", "Input": ` + numbers + "}}":    numbers,
		"{kind: WorkflowRun, metadata: {name: r}, spec: {workflowRef: w, input: {a: &price 1.10, A: 2.50, b: *price}}}": `{"A":2.50,"a":1.10,"b":1.10}`,
		"{kind: WorkflowRun, metadata: {name: r}, spec: {workflowRef: w, input: [.5, +1.5, 0x10, '1.10', null, 1.0]}}":  `[0.5,1.5,16,"1.10",null,1.0]`,
	} {
		set, err := read(text)
		stoketest.Must(t, err)
		stoketest.Equal(t, text, string(set.Objects()[0].(*v1.WorkflowRun).Spec.Input), want)
	}
}

func TestOnlyTheSpellingOfAWorkflowRunCanChange(t *testing.T) {
	newRun := func(spec string) v1.Object {
		set, err := read("{kind: WorkflowRun, metadata: {name: r}, spec: {" + spec + "}}")
		stoketest.Must(t, err)
		return set.Objects()[0]
	}
	stored := newRun("workflowRef: w, input: {a: 1.1, b: 2}")
	for spec, isAllowed := range map[string]bool{
		"workflowRef: w, input: {b: 2, a: 1.10}":                       true,
		"workflowRef: w, input: {a: 1.2, b: 2}":                        false,
		"workflowRef: w":                                               false,
		"workflowRef: v, input: {a: 1.1, b: 2}":                        false,
		"workflowRef: w, input: {a: 1.1, b: 2}, workflowGeneration: 1": false,
	} {
		stoketest.Equal(t, spec, manifest.CheckChange(stored, newRun(spec)) == nil, isAllowed)
	}
}
