package v1

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/stokefn/stoke/internal/resource/docpath"
)

// CancelAnnotation cancels a WorkflowRun, if its value is not empty.
const CancelAnnotation = "fission.io/cancel-requested"

// WorkflowRun asks for one run of a workflow, and shows how the run is doing. The run's id is the object's name.
// Runs that are started in any other way have no such object.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=stoke,shortName=wfr
// +kubebuilder:printcolumn:name=Workflow,type=string,JSONPath=`.spec.workflowRef`
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Error,type=string,JSONPath=`.status.errorType`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type WorkflowRun struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   WorkflowRunSpec   `json:"spec"`
	Status WorkflowRunStatus `json:"status,omitzero"`
}

// WorkflowRunSpec names a workflow and its input. It cannot change.
//
// +kubebuilder:pruning:PreserveUnknownFields
type WorkflowRunSpec struct {
	// WorkflowRef is the name of a Workflow, or of a function whose code is a workflow.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="a run cannot change; create another run"
	WorkflowRef string `json:"workflowRef"`
	// WorkflowGeneration, if set, is the generation that the Workflow must have. Otherwise the run fails without starting.
	WorkflowGeneration int64 `json:"workflowGeneration,omitempty"`
	// Input is any JSON of up to 256 KiB.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	Input json.RawMessage `json:"input,omitempty"`
}

// WorkflowRunStatus shows how a run is doing.
//
// +kubebuilder:pruning:PreserveUnknownFields
type WorkflowRunStatus struct {
	// Phase is Pending, Running, Succeeded, Failed, Cancelled or TimedOut.
	Phase string `json:"phase,omitempty"`
	// ActiveStates lists the states, or the steps, that have begun and have not ended.
	ActiveStates []string    `json:"activeStates,omitempty"`
	StartedAt    metav1.Time `json:"startedAt,omitzero"`
	FinishedAt   metav1.Time `json:"finishedAt,omitzero"`

	// Output is the run's result, unless that is larger than 64 KiB.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	Output json.RawMessage `json:"output,omitempty"`
	// OutputRef is set in place of a larger output. It is the path at which Stoke's API serves the run.
	OutputRef string `json:"outputRef,omitempty"`
	// ErrorType is the type of the error that ended the run.
	ErrorType string `json:"errorType,omitempty"`
	// Cause describes that error as JSON. It is cut off after 1024 bytes.
	Cause string `json:"cause,omitempty"`

	// RecentEvents are the last 20 events of the run's history.
	RecentEvents []RecentRunEvent `json:"recentEvents,omitempty"`
	// ObservedGeneration is the generation of the spec that the status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions are Accepted and Ready. Both are true once the run has started, however it ends.
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// RecentRunEvent is a short form of an event of a run's history.
type RecentRunEvent struct {
	Seq     int         `json:"seq"`
	Type    string      `json:"type"`
	State   string      `json:"state,omitempty"`
	Attempt int         `json:"attempt,omitempty"`
	At      metav1.Time `json:"at"`
	// Note is the type of the event's error, if it has an error.
	Note string `json:"note,omitempty"`
}

const maxRunInputBytes = 256 << 10

// GetConditions implements [Object].
func (r *WorkflowRun) GetConditions() []metav1.Condition { return r.Status.Conditions }

// Default implements [Object]. It gives the input one spelling, so that equal inputs have equal bytes.
// That is the spelling of encoding/json, which escapes '<', '>' and '&' whenever the object is stored or sent.
func (r *WorkflowRun) Default() {
	input := docpath.Decode(r.Spec.Input)
	r.Spec.Input = nil
	if input != nil {
		r.Spec.Input, _ = json.Marshal(input) // A decoded document always encodes.
	}
}

// Validate implements [Object].
func (r *WorkflowRun) Validate() field.ErrorList {
	p := checkMetadata(&r.ObjectMeta, validateDNSSubdomain)
	if len(validateDNSLabel(r.Spec.WorkflowRef, false)) > 0 {
		p.addInvalid(specPath.Child("workflowRef"), r.Spec.WorkflowRef, "must be a workflow's name")
	}
	if r.Spec.WorkflowGeneration < 0 {
		p.addInvalid(specPath.Child("workflowGeneration"), r.Spec.WorkflowGeneration, "must not be negative")
	}
	if withoutEscapes := docpath.Encode(docpath.Decode(r.Spec.Input)); len(withoutEscapes) > maxRunInputBytes {
		p = append(p, field.Forbidden(specPath.Child("input"), "must be at most 256 KiB; pass a reference to larger data"))
	}
	return field.ErrorList(p)
}
