package v1

import (
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// CanaryConfig is a canary release on one route. It moves the route's requests from an old function to a new
// function in steps. If too many calls to the new function fail, it moves all requests back.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=stoke
// +kubebuilder:printcolumn:name=Route,type=string,JSONPath=`.spec.trigger`
// +kubebuilder:printcolumn:name=New,type=string,JSONPath=`.spec.newfunction`
// +kubebuilder:printcolumn:name=Weight,type=integer,JSONPath=`.status.weight`
// +kubebuilder:printcolumn:name=Status,type=string,JSONPath=`.status.status`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type CanaryConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   CanaryConfigSpec   `json:"spec"`
	Status CanaryConfigStatus `json:"status,omitzero"`
}

// CanaryConfigSpec describes a canary release. Changing the spec of a canary that has ended starts the canary
// again.
//
// +kubebuilder:pruning:PreserveUnknownFields
type CanaryConfigSpec struct {
	// Trigger is the name of the route (an HTTPTrigger). The canary rewrites the route's functionref at each step.
	Trigger string `json:"trigger"`
	// NewFunction is the function that requests are moved to, written as NAME, NAME:VERSION or NAME:ALIAS.
	NewFunction string `json:"newfunction"`
	// OldFunction is the function that the route calls now, written as NAME, NAME:VERSION or NAME:ALIAS.
	OldFunction string `json:"oldfunction"`
	CanarySteps `json:",inline"`
	// FailureType must be status-code, which is the default. A call fails if its response is a 5xx or is cut off. A
	// 4xx counts as a failure only if the new function returns 4xx more often than the old function.
	FailureType string `json:"failureType,omitempty"`
}

// CanarySteps sets how fast a canary release proceeds, and when it fails.
type CanarySteps struct {
	// WeightIncrement is the percentage of all calls that each step moves to the new code. The default is 20.
	WeightIncrement int `json:"weightincrement,omitempty"`
	// Duration is the minimum length of each step. The default is 2m.
	Duration *metav1.Duration `json:"duration,omitempty"`
	// FailureThreshold is the percentage of calls to the new code that may fail during a step. If more fail, the
	// canary is rolled back. The default is 10.
	FailureThreshold *int `json:"failurethreshold,omitempty"`
	// MinRequests is how many calls the new code must get before a step can end. The default is 10. Fission does not
	// have this field.
	MinRequests int `json:"minrequests,omitempty"`
}

// The values of [CanaryProgress.Status].
const (
	CanaryPending   = "pending"
	CanarySucceeded = "succeeded"
	// CanaryFailed means that the new code failed, and all calls went back to the old code.
	CanaryFailed = "failed"
	// CanaryAborted means that the canary's route was deleted, or was changed to call a different function.
	CanaryAborted = "aborted"
)

// CanaryProgress is the current state of a canary release.
type CanaryProgress struct {
	// Status is pending while the canary runs, and then succeeded, failed or aborted.
	Status string `json:"status,omitempty"`
	// Weight is the percentage of calls that the new code gets.
	Weight int `json:"weight"`
	// Message gives the counts of calls and failures in the current step. After the canary has ended, it gives the
	// counts of the last step, or the reason why the canary stopped.
	Message string `json:"message,omitempty"`
}

// CanaryConfigStatus shows the progress of a canary release. A restarted server resumes the canary from this
// status.
//
// +kubebuilder:pruning:PreserveUnknownFields
type CanaryConfigStatus struct {
	CanaryProgress `json:",inline"`
	// ObservedGeneration is the generation of the spec that this status is based on.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions holds the Ready condition, which is true when the route's weights match this status.
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// GetConditions implements [Object].
func (c *CanaryConfig) GetConditions() []metav1.Condition { return c.Status.Conditions }

// Default implements [Object].
func (c *CanaryConfig) Default() {
	c.Spec.setDefaults()
	setDefault(&c.Spec.FailureType, "status-code")
}

func (s *CanarySteps) setDefaults() {
	setDefault(&s.WeightIncrement, 20)
	setDefault(&s.Duration, &metav1.Duration{Duration: 2 * time.Minute})
	setDefault(&s.FailureThreshold, new(10))
	setDefault(&s.MinRequests, 10)
}

// Validate implements [Object].
func (c *CanaryConfig) Validate() field.ErrorList {
	p := checkMetadata(&c.ObjectMeta, validateDNSSubdomain)
	spec := &c.Spec
	p.checkRequired(specPath.Child("trigger"), spec.Trigger)
	p.checkTarget(specPath.Child("newfunction"), spec.NewFunction)
	p.checkTarget(specPath.Child("oldfunction"), spec.OldFunction)
	if spec.NewFunction != "" && spec.NewFunction == spec.OldFunction {
		p.addInvalid(specPath.Child("oldfunction"), spec.OldFunction, "must differ from newfunction")
	}
	p.checkCanarySteps(specPath, &spec.CanarySteps)
	p.checkOneOf(specPath.Child("failureType"), strings.ToLower(spec.FailureType), "status-code")
	return field.ErrorList(p)
}

func (p *problems) checkCanarySteps(path *field.Path, steps *CanarySteps) {
	p.checkRange(path.Child("weightincrement"), steps.WeightIncrement, 1, 100)
	if steps.Duration != nil && steps.Duration.Duration < time.Second {
		p.addInvalid(path.Child("duration"), steps.Duration.Duration.String(), "must be at least 1s")
	}
	if steps.FailureThreshold != nil {
		p.checkRange(path.Child("failurethreshold"), *steps.FailureThreshold, 0, 100)
	}
	p.checkRange(path.Child("minrequests"), steps.MinRequests, 1, 1_000_000)
}
