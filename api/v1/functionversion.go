package v1

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// FunctionLabel is the label that names a version's function.
const FunctionLabel = "functionName"

// PublishedAnnotation marks a version that someone has published, and holds their description of it.
const PublishedAnnotation = "stoke/published"

// FunctionVersion is an immutable record of a function's code and settings,
// named FUNCTION-vSEQUENCE. Stoke makes one whenever either changes.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=stoke
// +kubebuilder:printcolumn:name=Function,type=string,JSONPath=`.spec.functionName`
// +kubebuilder:printcolumn:name=Digest,type=string,JSONPath=`.spec.packageDigest`,priority=1
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type FunctionVersion struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   FunctionVersionSpec   `json:"spec"`
	Status FunctionVersionStatus `json:"status,omitzero"`
}

// FunctionVersionSpec is what a version runs.
//
// +kubebuilder:pruning:PreserveUnknownFields
type FunctionVersionSpec struct {
	FunctionName       string    `json:"functionName"`
	FunctionUID        types.UID `json:"functionUID"`
	FunctionGeneration int64     `json:"functionGeneration,omitempty"`
	Sequence           int64     `json:"sequence"`
	// Snapshot is the function's spec when the version was made. Its scaling
	// settings are a record only: the function's own apply.
	Snapshot FunctionSpec `json:"snapshot"`
	// PackageDigest is "sha256:" and the digest of the deployment archive.
	PackageDigest string `json:"packageDigest,omitempty"`
	// Filename is that of the deployment archive. It is Stoke's addition.
	Filename string `json:"filename,omitempty"`
	// Previous names the version that served when this one was made, to which a rollback goes. It is Stoke's addition.
	Previous string `json:"previous,omitempty"`

	EnvRuntimeImage       string      `json:"envRuntimeImage,omitempty"`
	EnvObservedGeneration int64       `json:"envObservedGeneration,omitempty"`
	PublishedAt           metav1.Time `json:"publishedAt,omitzero"`
}

// FunctionVersionStatus says whether a version was released: Ready is true
// once it has served, and False if its trial load or its canary failed.
//
// +kubebuilder:pruning:PreserveUnknownFields
type FunctionVersionStatus struct {
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// GetConditions implements [Object].
func (v *FunctionVersion) GetConditions() []metav1.Condition { return v.Status.Conditions }

// Default implements [Object].
func (v *FunctionVersion) Default() { v.Spec.Snapshot.setDefaults(v.Namespace) }

// Validate implements [Object].
func (v *FunctionVersion) Validate() field.ErrorList {
	p := checkMeta(&v.ObjectMeta, dottedName)
	p.required(specPath.Child("functionName"), v.Spec.FunctionName)
	p.required(specPath.Child("functionUID"), string(v.Spec.FunctionUID))
	if v.Spec.Sequence < 1 {
		p.invalid(specPath.Child("sequence"), v.Spec.Sequence, "must be at least 1")
	}
	p.digest(specPath.Child("packageDigest"), v.Spec.PackageDigest)
	p.functionSpec(specPath.Child("snapshot"), &v.Spec.Snapshot, v.Namespace)
	return field.ErrorList(p)
}

func (p *problems) digest(path *field.Path, digest string) {
	if sum, ok := strings.CutPrefix(digest, "sha256:"); digest != "" && (!ok || !hexSHA256.MatchString(sum)) {
		p.invalid(path, digest, "must be sha256: and 64 hex digits")
	}
}
