package v1

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// KubernetesWatchTrigger is a watch, which calls a function whenever an object of a given kind is added, modified
// or deleted.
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

// KubernetesWatchTriggerSpec describes the objects to watch, and the function that handles their changes.
//
// +kubebuilder:pruning:PreserveUnknownFields
type KubernetesWatchTriggerSpec struct {
	FunctionReference FunctionReference `json:"functionref"`
	// Namespace is the namespace to watch. It must be the trigger's own namespace, which is the default.
	Namespace string `json:"namespace,omitempty"`
	// Type is the kind of object to watch, in the singular or the plural, and in any letter case. It may end with an
	// API group, as in deployments.apps.
	Type string `json:"type"`
	// LabelSelector, if set, limits the watch to objects that have all of these labels.
	LabelSelector map[string]string `json:"labelselector,omitempty"`
	// MaxRetries is how many times an event is retried if the function fails. The default is 0. Fission does not have
	// this field.
	MaxRetries int `json:"maxRetries,omitempty"`
}

// GetConditions implements [Object].
func (t *KubernetesWatchTrigger) GetConditions() []metav1.Condition { return t.Status.Conditions }

// Default implements [Object].
func (t *KubernetesWatchTrigger) Default() {
	t.Spec.FunctionReference.setDefaults()
	setDefault(&t.Spec.Namespace, t.Namespace)
	t.Spec.Type = strings.ToLower(t.Spec.Type)
}

// Validate implements [Object].
func (t *KubernetesWatchTrigger) Validate() field.ErrorList {
	p := checkMetadata(&t.ObjectMeta, validateDNSSubdomain)
	spec := &t.Spec
	p.checkSingleFunction(specPath.Child("functionref"), &spec.FunctionReference)
	if spec.Namespace != t.Namespace {
		p.addInvalid(specPath.Child("namespace"), spec.Namespace, "must be the trigger's own namespace, "+t.Namespace)
	}
	p.checkRequired(specPath.Child("type"), spec.Type)
	p = append(p, metavalidation.ValidateLabels(spec.LabelSelector, specPath.Child("labelselector"))...)
	p.checkRange(specPath.Child("maxRetries"), spec.MaxRetries, 0, maxAttempts)
	return field.ErrorList(p)
}
