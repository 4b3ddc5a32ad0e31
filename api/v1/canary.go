package v1

import (
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// CanaryConfig moves a route's requests from one function to another in steps, and back if too many fail.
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

// CanaryConfigSpec describes a canary. A change to it starts one that has ended anew.
//
// +kubebuilder:pruning:PreserveUnknownFields
type CanaryConfigSpec struct {
	// Trigger names the route, whose functionref the canary rewrites.
	Trigger string `json:"trigger"`
	// NewFunction and OldFunction are each NAME, NAME:VERSION or NAME:ALIAS.
	NewFunction string `json:"newfunction"`
	OldFunction string `json:"oldfunction"`
	CanarySteps `json:",inline"`
	// FailureType is status-code: a failure is a 5xx, or an answer that broke off.
	FailureType string `json:"failureType,omitempty"`
}

// CanarySteps say how fast a canary goes, and how it is judged.
type CanarySteps struct {
	// WeightIncrement is the percentage of calls that each step moves. The default is 20.
	WeightIncrement int `json:"weightincrement,omitempty"`
	// Duration is the least that a step lasts. The default is 2m.
	Duration *metav1.Duration `json:"duration,omitempty"`
	// FailureThreshold is the percentage of a step's calls that may fail. The default is 10.
	FailureThreshold *int `json:"failurethreshold,omitempty"`
	// MinRequests is how many calls a step waits for. The default is 10. It is Stoke's addition.
	MinRequests int `json:"minrequests,omitempty"`
}

// How a canary stands.
const (
	CanaryPending   = "pending"
	CanarySucceeded = "succeeded"
	// CanaryFailed was rolled back.
	CanaryFailed = "failed"
	// CanaryAborted lost its route, or that was pointed elsewhere.
	CanaryAborted = "aborted"
)

// CanaryProgress is how far a canary has come.
type CanaryProgress struct {
	Status string `json:"status,omitempty"`
	// Weight is the percentage of calls that the new code gets.
	Weight int `json:"weight"`
	// Message gives the counts of the step, or of the one that ended it.
	Message string `json:"message,omitempty"`
}

// CanaryConfigStatus is also the canary's memory, from which a restarted server goes on.
//
// +kubebuilder:pruning:PreserveUnknownFields
type CanaryConfigStatus struct {
	CanaryProgress     `json:",inline"`
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// GetConditions implements [Object].
func (c *CanaryConfig) GetConditions() []metav1.Condition { return c.Status.Conditions }

// Default implements [Object].
func (c *CanaryConfig) Default() {
	c.Spec.setDefaults()
	fill(&c.Spec.FailureType, "status-code")
}

func (s *CanarySteps) setDefaults() {
	fill(&s.WeightIncrement, 20)
	fill(&s.Duration, &metav1.Duration{Duration: 2 * time.Minute})
	fill(&s.FailureThreshold, new(10))
	fill(&s.MinRequests, 10)
}

// Validate implements [Object].
func (c *CanaryConfig) Validate() field.ErrorList {
	p := checkMeta(&c.ObjectMeta, dottedName)
	s := &c.Spec
	p.required(specPath.Child("trigger"), s.Trigger)
	p.target(specPath.Child("newfunction"), s.NewFunction)
	p.target(specPath.Child("oldfunction"), s.OldFunction)
	if s.NewFunction != "" && s.NewFunction == s.OldFunction {
		p.invalid(specPath.Child("oldfunction"), s.OldFunction, "must differ from newfunction")
	}
	p.canarySteps(specPath, &s.CanarySteps)
	p.oneOf(specPath.Child("failureType"), strings.ToLower(s.FailureType), "status-code")
	return field.ErrorList(p)
}

func (p *problems) canarySteps(path *field.Path, s *CanarySteps) {
	p.between(path.Child("weightincrement"), s.WeightIncrement, 1, 100)
	if s.Duration != nil && s.Duration.Duration < time.Second {
		p.invalid(path.Child("duration"), s.Duration.Duration.String(), "must be at least 1s")
	}
	if s.FailureThreshold != nil {
		p.between(path.Child("failurethreshold"), *s.FailureThreshold, 0, 100)
	}
	p.between(path.Child("minrequests"), s.MinRequests, 1, 1_000_000)
}
