package v1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Environment is a language runtime for functions. Stoke keeps a pool of warm runtimes for each environment. A
// warm runtime has already started, so a function can be loaded into it quickly.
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

// EnvironmentSpec describes an environment's runtime, its builder and its pool.
//
// +kubebuilder:pruning:PreserveUnknownFields
type EnvironmentSpec struct {
	// Version is the version of the protocol that the runtime speaks. Version 1 loads a single file. Versions 2 and 3
	// load archives, and accept an entry point. The default is 3.
	// +kubebuilder:default=3
	Version int     `json:"version,omitempty"`
	Runtime Runtime `json:"runtime"`
	Builder Builder `json:"builder,omitzero"`
	// Poolsize is the number of warm runtimes to keep while any function uses the environment. The default is 3.
	// +kubebuilder:default=3
	Poolsize *int `json:"poolsize,omitempty"`
	// TerminationGracePeriod is how many seconds an instance has to exit after SIGTERM, before it is killed. The
	// default is 90.
	// +kubebuilder:default=90
	TerminationGracePeriod *int `json:"terminationGracePeriod,omitempty"`
	// KeepArchive, if true, passes a zip archive to the runtime without unpacking it.
	KeepArchive bool `json:"keeparchive,omitempty"`

	// Resources are the CPU and memory requests and limits of each runtime. A function can override them.
	Resources corev1.ResourceRequirements `json:"resources,omitzero"`
	// ImagePullSecret is the name of the Secret for pulling the runtime's and the builder's images. It has an effect
	// only on Kubernetes.
	ImagePullSecret string `json:"imagepullsecret,omitempty"`
	// AllowedFunctionsPerContainer is single (the default) or infinite. It is accepted for compatibility with Fission,
	// and has no effect: a runtime always loads a single function.
	AllowedFunctionsPerContainer string `json:"allowedFunctionsPerContainer,omitempty"`
	// AllowAccessToExternalNetwork is a setting for Fission with Istio. Stoke accepts it, but it has no effect.
	AllowAccessToExternalNetwork bool `json:"allowAccessToExternalNetwork,omitempty"`
}

// Runtime is the program that loads a function's code and serves the function's requests.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Runtime struct {
	// Image is the runtime's container image. It is required unless container has a command.
	Image string `json:"image,omitempty"`
	// Container overrides settings of the runtime's container, such as its command, arguments and environment
	// variables.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Container *corev1.Container `json:"container,omitempty"`
	// PodSpec is merged into the pod of each runtime. It has an effect only on Kubernetes.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	PodSpec *corev1.PodSpec `json:"podspec,omitempty"`
}

// Builder is the program that builds source archives into deployment archives.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Builder struct {
	// Image is the container image in which builds run.
	Image string `json:"image,omitempty"`
	// Command is the command that runs a build. A package can override it with buildcmd.
	Command string `json:"command,omitempty"`
	// Container overrides settings of the builder's container. On a single machine, only its environment variables
	// have an effect.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Container *corev1.Container `json:"container,omitempty"`
	// PodSpec is merged into the pod of each build. It has an effect only on Kubernetes.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	PodSpec *corev1.PodSpec `json:"podspec,omitempty"`
}

// EnvironmentStatus shows whether an environment's runtimes can start.
//
// +kubebuilder:pruning:PreserveUnknownFields
type EnvironmentStatus struct {
	// Conditions holds the Ready condition. If runtimes fail to start, Ready is false and its message gives the
	// reason.
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// GetConditions implements [Object].
func (e *Environment) GetConditions() []metav1.Condition { return e.Status.Conditions }

// Default implements [Object].
func (e *Environment) Default() {
	setDefault(&e.Spec.Version, 3)
	setDefault(&e.Spec.Poolsize, new(3))
	setDefault(&e.Spec.TerminationGracePeriod, new(90))
	setDefault(&e.Spec.AllowedFunctionsPerContainer, "single")
}

// Validate implements [Object].
func (e *Environment) Validate() field.ErrorList {
	p := checkMetadata(&e.ObjectMeta, validateDNSLabel)
	spec := &e.Spec
	if spec.Version < 1 || spec.Version > 3 {
		p.addInvalid(specPath.Child("version"), spec.Version, "must be 1, 2 or 3")
	}
	if spec.Runtime.Container == nil || len(spec.Runtime.Container.Command) == 0 {
		p.checkRequired(specPath.Child("runtime", "image"), spec.Runtime.Image)
	}
	if spec.Poolsize != nil {
		p.checkNotNegative(specPath.Child("poolsize"), *spec.Poolsize)
	}
	if spec.TerminationGracePeriod != nil {
		p.checkSeconds(specPath.Child("terminationGracePeriod"), *spec.TerminationGracePeriod)
	}
	p.checkOneOf(specPath.Child("allowedFunctionsPerContainer"), spec.AllowedFunctionsPerContainer, "single", "infinite")
	return field.ErrorList(p)
}
