package statemachine_test

import (
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/workflow/statemachine"
	"github.com/stokefn/stoke/internal/stoketest"
)

func TestGraphDrawsEveryTransition(t *testing.T) {
	spec := newSpec(t, `a: {type: Choice, choices: [{variable: $, isNull: true, next: fan-out}], default: note},
		fan-out: {type: Parallel, end: true, catch: [{errorType: "Bad:\n{x}", next: note}], branches: [`+calling+`, `+failing+`]},
		note: {type: Fail}`)
	stoketest.Equal(t, "the diagram", statemachine.Graph(spec, nil), `stateDiagram-v2
    [*] --> a
    a --> fan__out: rule 1
    a --> note__: default
    state "fan-out" as fan__out
    state fan__out {
        [*] --> fan__out_0_b
        state "b" as fan__out_0_b
        fan__out_0_b --> [*]
        --
        [*] --> fan__out_1_b
        state "b" as fan__out_1_b
        fan__out_1_b --> [*]
    }
    fan__out --> note__: Bad   x
    fan__out --> [*]
    state "note" as note__
    note__ --> [*]
`)
}

func TestGraphColoursEachStateByItsLatestStep(t *testing.T) {
	const items = "{startAt: item, states: {item: {" + task + ", end: true}}}"
	spec := newSpec(t, parallel("next: b", calling, calling)+", b: {"+task+", next: c}, c: {type: Map, itemsPath: $, end: true, branches: ["+items+"]}")
	steps := []v1.RunStep{
		{Name: "b", Branch: "0", Status: v1.StepFailed},
		{Name: "b", Branch: "1", Status: v1.StepAbandoned},
		{Name: "b", Branch: "0", Status: v1.StepSucceeded},
		{Name: "item", Branch: "7", Status: v1.StepRunning},
	}
	stoketest.Contains(t, statemachine.Graph(spec, steps), "classDef Succeeded fill:",
		"class a_0_b Succeeded\n", "class a_1_b Abandoned\n", "class c_0_item Running\n")
}
