package v1

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// KubernetesWatchTrigger is a watch: it calls a function with each change to objects of a kind.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=stoke
// +kubebuilder:printcolumn:name=Type,type=string,JSONPath=`.spec.type`
// +kubebuilder:printcolumn:name=Function,type=string,JSONPath=`.spec.functionref.name`
// +kubebuilder:printcolumn:name=Lag,type=integer,JSONPath=`.status.lag`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type KubernetesWatchTrigger struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   KubernetesWatchTriggerSpec `json:"spec"`
	Status ConsumerStatus             `json:"status,omitzero"`
}

// KubernetesWatchTriggerSpec describes a watch.
//
// +kubebuilder:pruning:PreserveUnknownFields
type KubernetesWatchTriggerSpec struct {
	FunctionReference FunctionReference `json:"functionref"`
	// Namespace must be the trigger's own.
	Namespace string `json:"namespace,omitempty"`
	// Type is a kind or its plural, in any letter case, and may end in .GROUP.
	Type string `json:"type"`
	// LabelSelector narrows the watch to objects that have all of these labels.
	LabelSelector map[string]string `json:"labelselector,omitempty"`
	// MaxRetries is how many more times an event that fails is tried. It is Stoke's addition.
	MaxRetries int `json:"maxRetries,omitempty"`
}

// GetConditions implements [Object].
func (t *KubernetesWatchTrigger) GetConditions() []metav1.Condition { return t.Status.Conditions }

// Default implements [Object].
func (t *KubernetesWatchTrigger) Default() {
	t.Spec.FunctionReference.setDefaults()
	fill(&t.Spec.Namespace, t.Namespace)
	t.Spec.Type = strings.ToLower(t.Spec.Type)
}

// Validate implements [Object].
func (t *KubernetesWatchTrigger) Validate() field.ErrorList {
	p := checkMeta(&t.ObjectMeta, dottedName)
	s := &t.Spec
	p.oneFunction(specPath.Child("functionref"), &s.FunctionReference)
	if s.Namespace != t.Namespace {
		p.invalid(specPath.Child("namespace"), s.Namespace, "must be the trigger's own namespace, "+t.Namespace)
	}
	p.required(specPath.Child("type"), s.Type)
	p = append(p, metavalidation.ValidateLabels(s.LabelSelector, specPath.Child("labelselector"))...)
	p.between(specPath.Child("maxRetries"), s.MaxRetries, 0, mostAttempts)
	return field.ErrorList(p)
}
