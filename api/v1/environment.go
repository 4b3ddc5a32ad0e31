package v1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Environment is a language runtime, and the pool of started runtimes that its
// functions are loaded into.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=stoke
// +kubebuilder:printcolumn:name=Image,type=string,JSONPath=`.spec.runtime.image`
// +kubebuilder:printcolumn:name=Poolsize,type=integer,JSONPath=`.spec.poolsize`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type Environment struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   EnvironmentSpec   `json:"spec"`
	Status EnvironmentStatus `json:"status,omitzero"`
}

// EnvironmentSpec describes a runtime and its pool.
//
// +kubebuilder:pruning:PreserveUnknownFields
type EnvironmentSpec struct {
	// Version of the runtime protocol: 1 loads one file, 2 and 3 load archives
	// and take an entry point. The default is 3.
	// +kubebuilder:default=3
	Version int     `json:"version,omitempty"`
	Runtime Runtime `json:"runtime"`
	Builder Builder `json:"builder,omitzero"`
	// Poolsize is the number of warm runtimes kept while a function uses the
	// environment. The default is 3.
	// +kubebuilder:default=3
	Poolsize *int `json:"poolsize,omitempty"`
	// TerminationGracePeriod is how many seconds an instance gets to finish.
	// The default is 90.
	// +kubebuilder:default=90
	TerminationGracePeriod *int `json:"terminationGracePeriod,omitempty"`
	// KeepArchive hands a zip archive to the runtime without unpacking it.
	KeepArchive bool `json:"keeparchive,omitempty"`

	Resources                    corev1.ResourceRequirements `json:"resources,omitzero"`
	ImagePullSecret              string                      `json:"imagepullsecret,omitempty"`
	AllowedFunctionsPerContainer string                      `json:"allowedFunctionsPerContainer,omitempty"`
	AllowAccessToExternalNetwork bool                        `json:"allowAccessToExternalNetwork,omitempty"`
}

// Runtime is the program that loads and serves functions.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Runtime struct {
	Image string `json:"image,omitempty"`
	// Container gives the runtime's command, arguments and variables.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Container *corev1.Container `json:"container,omitempty"`
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	PodSpec *corev1.PodSpec `json:"podspec,omitempty"`
}

// Builder is the program that turns source archives into deployment archives.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Builder struct {
	Image   string `json:"image,omitempty"`
	Command string `json:"command,omitempty"`
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Container *corev1.Container `json:"container,omitempty"`
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	PodSpec *corev1.PodSpec `json:"podspec,omitempty"`
}

// EnvironmentStatus says whether the environment's runtimes start.
//
// +kubebuilder:pruning:PreserveUnknownFields
type EnvironmentStatus struct {
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// GetConditions implements [Object].
func (e *Environment) GetConditions() []metav1.Condition { return e.Status.Conditions }

// Default implements [Object].
func (e *Environment) Default() {
	fill(&e.Spec.Version, 3)
	fill(&e.Spec.Poolsize, new(3))
	fill(&e.Spec.TerminationGracePeriod, new(90))
	fill(&e.Spec.AllowedFunctionsPerContainer, "single")
}

// Validate implements [Object].
func (e *Environment) Validate() field.ErrorList {
	p := checkMeta(&e.ObjectMeta, shortName)
	s := &e.Spec
	if s.Version < 1 || s.Version > 3 {
		p.invalid(specPath.Child("version"), s.Version, "must be 1, 2 or 3")
	}
	if s.Runtime.Container == nil || len(s.Runtime.Container.Command) == 0 {
		p.required(specPath.Child("runtime", "image"), s.Runtime.Image)
	}
	if s.Poolsize != nil {
		p.notNegative(specPath.Child("poolsize"), *s.Poolsize)
	}
	if s.TerminationGracePeriod != nil {
		p.seconds(specPath.Child("terminationGracePeriod"), *s.TerminationGracePeriod)
	}
	p.oneOf(specPath.Child("allowedFunctionsPerContainer"), s.AllowedFunctionsPerContainer, "single", "infinite")
	return field.ErrorList(p)
}
