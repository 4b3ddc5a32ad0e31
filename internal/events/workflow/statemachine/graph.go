package statemachine

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
)

// classStyles has a style for each status of a step.
var classStyles = map[string]string{
	v1.StepSucceeded: "fill:#c8e6c9",
	v1.StepFailed:    "fill:#ffcdd2",
	v1.StepRunning:   "fill:#bbdefb",
	v1.StepWaiting:   "fill:#fff9c4",
	v1.StepAbandoned: "fill:#e0e0e0",
}

// Graph draws a workflow as a Mermaid state diagram. It colours each state that one of a run's steps has visited.
func Graph(spec *v1.WorkflowSpec, steps []v1.RunStep) string {
	g := &graph{statusOf: map[place]string{}, idsByStatus: map[string][]string{}}
	for _, step := range steps {
		g.statusOf[place{step.Name, step.Branch}] = step.Status
		if step.Branch != "" {
			g.statusOf[place{step.Name, anyItem}] = step.Status
		}
	}
	g.addLine("", "stateDiagram-v2")
	g.addStates("    ", "", "", spec)
	for _, status := range slices.Sorted(maps.Keys(g.idsByStatus)) {
		g.addLine("    ", "classDef %s %s,color:#000", status, classStyles[status])
		g.addLine("    ", "class %s %s", strings.Join(g.idsByStatus[status], ","), status)
	}
	return g.text.String()
}

// A place is a state's name and the index of its branch. The index is empty outside a branch, and is anyItem in a Map.
type place struct{ state, branch string }

const anyItem = "*"

type graph struct {
	text        strings.Builder
	statusOf    map[place]string
	idsByStatus map[string][]string
}

func (g *graph) addLine(indent, format string, args ...any) {
	fmt.Fprintf(&g.text, indent+format+"\n", args...)
}

var (
	// mermaidKeywords cannot be the ids of states.
	mermaidKeywords = []string{"state", "note", "class", "classdef", "style", "direction", "default", "click", "scale", "hide", "as"}
	notInLabel      = regexp.MustCompile(`[^\pL\pN ._-]`)
)

// stateID returns an id that Mermaid accepts. prefix keeps the states of different branches apart.
func stateID(prefix, name string) string {
	id := prefix + strings.ReplaceAll(name, "-", "__")
	if slices.Contains(mermaidKeywords, strings.ToLower(id)) {
		return id + "__"
	}
	return id
}

func (g *graph) addStates(indent, prefix, branch string, spec *v1.WorkflowSpec) {
	g.addLine(indent, "[*] --> %s", stateID(prefix, spec.StartAt))
	for _, name := range slices.Sorted(maps.Keys(spec.States)) {
		state := spec.States[name]
		id := stateID(prefix, name)
		if id != name {
			g.addLine(indent, "state %q as %s", name, id)
		}
		g.addBranches(indent, id, &state)
		for _, transition := range state.Transitions() {
			label := strings.TrimSpace(notInLabel.ReplaceAllString(transition.Label, " "))
			g.addLine(indent, "%s", strings.TrimSuffix(id+" --> "+stateID(prefix, transition.To)+": "+label, ": "))
		}
		if state.IsEnding() {
			g.addLine(indent, "%s --> [*]", id)
		}
		if status := g.statusOf[place{name, branch}]; status != "" {
			g.idsByStatus[status] = append(g.idsByStatus[status], id)
		}
	}
}

func (g *graph) addBranches(indent, id string, state *v1.WorkflowState) {
	if len(state.Branches) == 0 {
		return
	}
	g.addLine(indent, "state %s {", id)
	for i, branch := range state.Branches {
		if i > 0 {
			g.addLine(indent, "    --")
		}
		index := strconv.Itoa(i)
		if state.Type == v1.StateMap {
			index = anyItem
		}
		g.addStates(indent+"    ", fmt.Sprintf("%s_%d_", id, i), index, branch.Spec())
	}
	g.addLine(indent, "}")
}
