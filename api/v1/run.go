package v1

import (
	"cmp"
	"encoding/json"
	"time"
)

// The types in this file are not resources. They describe the runs of workflows, which are kept in the database.

// RunIDHeader carries the id of a run, in the response that accepts the run and in each call that the run makes.
const RunIDHeader = "X-Stoke-Run-Id"

// The phases of a run.
const (
	// RunPending is the phase of a WorkflowRun that has not started. No other run has it.
	RunPending   = "Pending"
	RunRunning   = "Running"
	RunSucceeded = "Succeeded"
	RunFailed    = "Failed"
	RunCancelled = "Cancelled"
	RunTimedOut  = "TimedOut"
)

// RunPhases lists the phases of a run.
var RunPhases = []string{RunPending, RunRunning, RunSucceeded, RunFailed, RunCancelled, RunTimedOut}

// Run is one start of a workflow, with all that follows from it.
//
// +kubebuilder:object:generate=false
type Run struct {
	// ID names the run within its namespace.
	ID        string `json:"id"`
	Namespace string `json:"namespace"`
	Workflow  string `json:"workflow"`
	// Version is the function version that runs the workflow's code. It is empty for a Workflow resource.
	Version    string    `json:"version,omitempty"`
	Phase      string    `json:"phase"`
	StartedAt  time.Time `json:"startedAt"`
	FinishedAt time.Time `json:"finishedAt,omitzero"`
	// Message says what the run waits for, or why it has failed.
	Message string `json:"message,omitempty"`

	// A list of runs leaves out the remaining fields.

	// Parent is the id of the run that started this run as one of its steps.
	Parent string          `json:"parent,omitempty"`
	Input  json.RawMessage `json:"input,omitempty"`
	Output json.RawMessage `json:"output,omitempty"`
	Error  *RunError       `json:"error,omitempty"`
	// TraceID is set if the run is traced.
	TraceID string `json:"traceId,omitempty"`
	// KeptEvents lists the names of the events that have been sent, and that no step has taken yet.
	KeptEvents []string `json:"keptEvents,omitempty"`
	// Steps is set only if the request asks for the steps.
	Steps []RunStep `json:"steps,omitempty"`
}

// HasEnded reports whether the run has finished, in whichever way.
func (r *Run) HasEnded() bool { return r.Phase != RunPending && r.Phase != RunRunning }

// RunList is one page of runs, newest first.
//
// +kubebuilder:object:generate=false
type RunList struct {
	Items []Run `json:"items"`
	// Cursor selects the next page. It is empty on the last page.
	Cursor string `json:"cursor,omitempty"`
}

// The kinds of step.
const (
	StepRun   = "run"
	StepSleep = "sleep"
	StepWait  = "wait"
	StepCall  = "call"
	// StepJoin records the result of a Parallel or a Map.
	StepJoin = "join"
)

// The statuses of a step.
const (
	StepRunning   = "Running"
	StepWaiting   = "Waiting"
	StepSucceeded = "Succeeded"
	StepFailed    = "Failed"
	// StepAbandoned means that the run went on, or ended, without waiting for the step.
	StepAbandoned = "Abandoned"
)

// RunStep is one step of a run.
//
// +kubebuilder:object:generate=false
type RunStep struct {
	// Number counts the steps from 1, in the order in which they began.
	Number int    `json:"number"`
	Name   string `json:"name"`
	Kind   string `json:"kind"`
	// Target is the function or the workflow of a call, or the name of the event of a wait.
	Target string `json:"target,omitempty"`
	// Branch is the index of the branch or the item, for a step inside a Parallel or a Map.
	Branch   string `json:"branch,omitempty"`
	Status   string `json:"status"`
	Attempts int    `json:"attempts,omitempty"`

	StartedAt  time.Time `json:"startedAt"`
	FinishedAt time.Time `json:"finishedAt,omitzero"`
	// Due is when a sleep ends, when a wait times out, or when the next attempt begins.
	Due time.Time `json:"due,omitzero"`

	Input  json.RawMessage `json:"input,omitempty"`
	Output json.RawMessage `json:"output,omitempty"`
	// Error is the error of the latest attempt, unless the step has succeeded.
	Error *RunError `json:"error,omitempty"`
	// Child is the id of the run that the step has started.
	Child string `json:"child,omitempty"`
	// RequestID selects the step's lines in the log of its function.
	RequestID string `json:"requestId,omitempty"`
}

// StepLabel returns a step's name as users see it and give it. For a step in a branch, that is NAME[BRANCH].
func StepLabel(name, branch string) string {
	if branch == "" {
		return name
	}
	return name + "[" + branch + "]"
}

// The types of the errors that Stoke gives to steps and runs. An error from a workflow's code has the name of its class.
const (
	// ErrorAll stands for every type, in a catch.
	ErrorAll = "Fission.All"
	// ErrorFunction is a call's error that is worth retrying, such as status 500.
	ErrorFunction = "Fission.FunctionError"
	// ErrorPermanent is an error that a retry would not change, such as status 400.
	ErrorPermanent       = "Fission.PermanentError"
	ErrorTimeout         = "Fission.Timeout"
	ErrorInvalidPath     = "Fission.InvalidPath"
	ErrorBranchFailed    = "Fission.BranchFailed"
	ErrorNoChoiceMatched = "Fission.NoChoiceMatched"
	// ErrorFailState is the error of a Fail state.
	ErrorFailState = "Fission.Failed"

	ErrorCancelled = "Stoke.Cancelled"
	// ErrorChildCancelled is the error of a step whose child run has been cancelled.
	ErrorChildCancelled = "Stoke.ChildCancelled"
	// ErrorCrashed means that an instance ended, or broke off its call.
	ErrorCrashed = "Stoke.Crashed"
	// ErrorReplayMismatch means that the code took other steps than the run has recorded.
	ErrorReplayMismatch = "Stoke.ReplayMismatch"
	ErrorLimitExceeded  = "Stoke.LimitExceeded"
	// ErrorInvalidStep means that a step's name or options are not valid.
	ErrorInvalidStep = "Stoke.InvalidStep"
	// ErrorCodeMissing means that the run's function or version has been deleted.
	ErrorCodeMissing = "Stoke.CodeMissing"
)

// RunError is the error of a step or of a run.
//
// +kubebuilder:object:generate=false
type RunError struct {
	Type    string `json:"errorType,omitempty"`
	Message string `json:"message,omitempty"`
	// Cause holds any details, such as the body of a function's response.
	Cause json.RawMessage `json:"cause,omitempty"`
	Stack string          `json:"stack,omitempty"`
	// FailedStep is the number of the step whose failure has made a run fail, or 0.
	FailedStep int `json:"failedStep,omitempty"`
}

// Summary returns the error's type and message in one text.
func (e *RunError) Summary() string {
	return e.Type + ": " + cmp.Or(e.Message, string(e.Cause), "no details")
}

// The types of the events in a run's history.
const (
	EventRunStarted = "RunStarted"
	// EventStepScheduled begins a step, or a later attempt of it.
	EventStepScheduled = "StepScheduled"
	EventStepSucceeded = "StepSucceeded"
	// EventStepFailed ends an attempt. If the event has a Due, another attempt begins at that time.
	EventStepFailed    = "StepFailed"
	EventStepAbandoned = "StepAbandoned"
	// EventTimerFired ends a sleep, or the pause before an attempt.
	EventTimerFired      = "TimerFired"
	EventBranchesJoined  = "BranchesJoined"
	EventChildStarted    = "ChildStarted"
	EventChildEnded      = "ChildEnded"
	EventSignalled       = "RunSignalled"
	EventCancelRequested = "CancelRequested"
	EventRunRetried      = "RunRetried"
	EventRunSucceeded    = "RunSucceeded"
	EventRunFailed       = "RunFailed"
	EventRunCancelled    = "RunCancelled"
	EventRunTimedOut     = "RunTimedOut"
)

// RunEvent is one entry of a run's history. Its JSON is a stored format.
//
// +kubebuilder:object:generate=false
type RunEvent struct {
	// Seq counts the events of a run from 1.
	Seq  int       `json:"seq,omitempty"`
	At   time.Time `json:"at"`
	Type string    `json:"type"`

	// Step is the number of the step that the event is about, and State is the name of that step.
	Step    int    `json:"step,omitempty"`
	State   string `json:"state,omitempty"`
	Attempt int    `json:"attempt,omitempty"`
	Kind    string `json:"kind,omitempty"`
	// After is set in a step's first event. It is the number of results that the workflow had been given when it reached the step.
	After int `json:"after,omitempty"`
	// Target is the function or the workflow of a call, or the name of the event of a wait or a signal.
	Target string `json:"target,omitempty"`
	// Branch is the index of the step's branch. Region names that visit to the Parallel or the Map, as STATE@NUMBER.
	Branch string    `json:"branch,omitempty"`
	Region string    `json:"region,omitempty"`
	Due    time.Time `json:"due,omitzero"`
	Child  string    `json:"child,omitempty"`
	// IsReused marks a step that takes the result which it had before the run was retried.
	IsReused bool `json:"reused,omitempty"`
	// IsForced marks a request to cancel that lets no code clean up.
	IsForced bool `json:"forced,omitempty"`

	Input  json.RawMessage `json:"input,omitempty"`
	Output json.RawMessage `json:"output,omitempty"`
	RunError

	// When a run starts, or is retried on newer code, its event has either Spec, or Version and Digest.
	Spec    *WorkflowSpec `json:"spec,omitempty"`
	Version string        `json:"version,omitempty"`
	Digest  string        `json:"digest,omitempty"`
	// The first event also has the run's UID, which no other run has had, and the W3C trace context of its spans.
	UID         string `json:"uid,omitempty"`
	Traceparent string `json:"traceparent,omitempty"`
	// Parent is the id of the run that started this run. Depth is the number of such runs above it.
	Parent string `json:"parent,omitempty"`
	Depth  int    `json:"depth,omitempty"`
}

// RunRequest asks for a run to be started.
//
// +kubebuilder:object:generate=false
type RunRequest struct {
	// Workflow names a Workflow, or a function as NAME, NAME:VERSION or NAME:ALIAS.
	Workflow string `json:"workflow"`
	// ID is the run's id. If a run has it already, no other run is started. By default the id is random.
	ID    string          `json:"id,omitempty"`
	Input json.RawMessage `json:"input,omitempty"`
}

// WorkflowSummary describes a workflow of either form.
//
// +kubebuilder:object:generate=false
type WorkflowSummary struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Version is the serving version of a workflow that is written in code. It is empty for a Workflow resource.
	Version string `json:"version,omitempty"`
	// Running and Failed count the workflow's runs. Failed includes those that have timed out.
	Running int64 `json:"running"`
	Failed  int64 `json:"failed"`
}
