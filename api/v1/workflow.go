package v1

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Workflow is a state machine whose states call functions. Each run keeps a copy of the workflow from when it started.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=stoke,shortName=wf
// +kubebuilder:printcolumn:name=Start,type=string,JSONPath=`.spec.startAt`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type Workflow struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   WorkflowSpec   `json:"spec"`
	Status WorkflowStatus `json:"status,omitzero"`
}

// WorkflowSpec describes the states of a workflow. A JSON document passes from each state to the next.
//
// +kubebuilder:pruning:PreserveUnknownFields
type WorkflowSpec struct {
	// StartAt is the name of the first state.
	StartAt string `json:"startAt"`
	// States holds 1 to 100 states, by their names. A name is up to 64 letters, digits, '_' and '-'.
	States map[string]WorkflowState `json:"states"`
	// DefaultRetry applies to each Task that has no retry of its own.
	DefaultRetry *WorkflowRetry `json:"defaultRetry,omitempty"`
	// Timeout is how long a run may take. The default is 24h.
	Timeout *metav1.Duration `json:"timeout,omitempty"`
	// HistoryRetention sets which finished runs are kept.
	HistoryRetention *HistoryRetention `json:"historyRetention,omitempty"`
}

// The values of [BranchState.Type].
const (
	StateTask     = "Task"
	StateChoice   = "Choice"
	StateParallel = "Parallel"
	StateMap      = "Map"
	StateWait     = "Wait"
	StateSucceed  = "Succeed"
	StateFail     = "Fail"
)

// WorkflowState is one state of a workflow.
//
// +kubebuilder:pruning:PreserveUnknownFields
type WorkflowState struct {
	BranchState `json:",inline"`

	// Branches are the 1 to 10 branches of a Parallel, or the only branch of a Map.
	Branches []WorkflowBranch `json:"branches,omitempty"`
	// ItemsPath selects the list of up to 100 items for which a Map runs its branch.
	ItemsPath string `json:"itemsPath,omitempty"`
	// MaxConcurrency is how many branches or items run at the same time. The default is 10.
	MaxConcurrency int `json:"maxConcurrency,omitempty"`
}

// WorkflowBranch is a state machine inside a Parallel or a Map.
//
// +kubebuilder:pruning:PreserveUnknownFields
type WorkflowBranch struct {
	// StartAt is the name of the branch's first state.
	StartAt string `json:"startAt"`
	// States holds 1 to 20 states, by their names. None can be a Parallel or a Map.
	States map[string]BranchState `json:"states"`
}

// BranchState is one state of a branch. The states of a workflow have the same fields, and a few more.
//
// +kubebuilder:pruning:PreserveUnknownFields
type BranchState struct {
	// Type is Task, Choice, Parallel, Map, Wait, Succeed or Fail.
	Type string `json:"type"`

	// Function names the function, or the workflow, that a Task calls.
	Function *FunctionReference `json:"function,omitempty"`
	// Timeout is how long each attempt of a Task may take. The default is 5m.
	Timeout *metav1.Duration `json:"timeout,omitempty"`
	// Retry replaces the workflow's defaultRetry for a Task.
	Retry *WorkflowRetry `json:"retry,omitempty"`
	// Catch lists the states to go to after a Task, a Parallel or a Map has failed. The first match applies.
	Catch []WorkflowCatch `json:"catch,omitempty"`

	// Choices are the rules of a Choice. The first rule that matches names the next state.
	Choices []ChoiceRule `json:"choices,omitempty"`
	// Default is the state that follows a Choice if no rule matches.
	Default string `json:"default,omitempty"`

	// Duration is how long a Wait lasts.
	Duration *metav1.Duration `json:"duration,omitempty"`

	// InputPath selects the part of the document that a Task or the branches get.
	InputPath string `json:"inputPath,omitempty"`
	// ResultPath is where the result is put in the document. By default the result replaces the document.
	ResultPath string `json:"resultPath,omitempty"`
	// OutputPath then selects the part of the document that the next state gets.
	OutputPath string `json:"outputPath,omitempty"`

	// Next is the name of the next state.
	Next string `json:"next,omitempty"`
	// End, if true, ends the workflow or the branch after this state.
	End bool `json:"end,omitempty"`
}

// WorkflowRetry sets how many times a Task is attempted, and the pauses between the attempts.
//
// +kubebuilder:pruning:PreserveUnknownFields
type WorkflowRetry struct {
	// MaxAttempts is the number of attempts, from 1 (the default) to 10. Each visit to the state counts its own attempts.
	MaxAttempts int `json:"maxAttempts,omitempty"`
	// BackoffBase is the pause before the first retry. The pause doubles for each later retry. The default is 1s.
	BackoffBase *metav1.Duration `json:"backoffBase,omitempty"`
	// BackoffCap is the longest pause. The default is 1m, or backoffBase if that is longer.
	BackoffCap *metav1.Duration `json:"backoffCap,omitempty"`
	// Jitter, if true, replaces each pause by a random shorter one. The default is true.
	Jitter *bool `json:"jitter,omitempty"`
}

// WorkflowCatch sends one type of error to another state.
//
// +kubebuilder:pruning:PreserveUnknownFields
type WorkflowCatch struct {
	// ErrorType is the type of the error, or Fission.All for any type.
	ErrorType string `json:"errorType"`
	// Next is the name of the state to go to.
	Next string `json:"next"`
	// ResultPath is where errorType and cause are put in the document. By default they replace the document.
	ResultPath string `json:"resultPath,omitempty"`
}

// ChoiceRule is one rule of a Choice. It is a test, or it has one of and, or and not.
//
// +kubebuilder:pruning:PreserveUnknownFields
type ChoiceRule struct {
	ChoiceTest `json:",inline"`

	// And matches if all of its tests pass.
	And []ChoiceTest `json:"and,omitempty"`
	// Or matches if any of its tests passes.
	Or []ChoiceTest `json:"or,omitempty"`
	// Not matches if its test fails.
	Not *ChoiceTest `json:"not,omitempty"`
	// Next is the name of the state to go to if the rule matches.
	Next string `json:"next"`
}

// ChoiceTest compares one value of the document. It has a variable and exactly one other field.
//
// +kubebuilder:pruning:PreserveUnknownFields
type ChoiceTest struct {
	// Variable is the path of the value. If it matches several values, the test passes if it passes for any of them.
	Variable string `json:"variable,omitempty"`

	StringEquals  *string `json:"stringEquals,omitempty"`
	BooleanEquals *bool   `json:"booleanEquals,omitempty"`
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	NumericEquals *resource.Quantity `json:"numericEquals,omitempty"`
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	NumericGreaterThan *resource.Quantity `json:"numericGreaterThan,omitempty"`
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	NumericLessThan *resource.Quantity `json:"numericLessThan,omitempty"`
	// IsPresent tests whether the value exists. A null exists.
	IsPresent *bool `json:"isPresent,omitempty"`
	// IsNull tests whether the value is null. A missing value is not null.
	IsNull *bool `json:"isNull,omitempty"`
}

// HistoryRetention sets which of a workflow's finished runs are kept.
//
// +kubebuilder:pruning:PreserveUnknownFields
type HistoryRetention struct {
	// MaxCount, if set, is how many finished runs are kept. The newest are kept.
	MaxCount *int `json:"maxCount,omitempty"`
	// MaxAge, if set, is how long a run is kept after it has finished.
	MaxAge *metav1.Duration `json:"maxAge,omitempty"`
}

// WorkflowStatus shows whether a workflow can run.
//
// +kubebuilder:pruning:PreserveUnknownFields
type WorkflowStatus struct {
	// ObservedGeneration is the generation of the spec that the conditions describe.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions are Validated, which is true if the spec is valid, and Ready, which is true if its functions can be called too.
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// These apply to a workflow that does not set them.
const (
	DefaultWorkflowTimeout = 24 * time.Hour
	DefaultTaskTimeout     = 5 * time.Minute
	DefaultMaxConcurrency  = 10
)

// GetConditions implements [Object].
func (w *Workflow) GetConditions() []metav1.Condition { return w.Status.Conditions }

// Default implements [Object].
func (w *Workflow) Default() {
	for _, function := range w.Spec.Functions() {
		function.setDefaults()
	}
}

// Functions returns the function of each Task, including the Tasks of branches.
func (s *WorkflowSpec) Functions() []*FunctionReference {
	var functions []*FunctionReference
	for _, name := range slices.Sorted(maps.Keys(s.States)) {
		state := s.States[name]
		if state.Function != nil {
			functions = append(functions, state.Function)
		}
		for _, branch := range state.Branches {
			functions = append(functions, branch.Spec().Functions()...)
		}
	}
	return functions
}

// Spec returns the branch as a workflow of its own, so that one piece of code can handle both.
func (b *WorkflowBranch) Spec() *WorkflowSpec {
	spec := &WorkflowSpec{StartAt: b.StartAt, States: map[string]WorkflowState{}}
	for name, state := range b.States {
		spec.States[name] = WorkflowState{BranchState: state}
	}
	return spec
}

// IsEnding reports whether a workflow or a branch can end with the state.
func (s *BranchState) IsEnding() bool { return s.End || s.Type == StateSucceed || s.Type == StateFail }
