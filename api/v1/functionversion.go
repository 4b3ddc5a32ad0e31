package v1

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// FunctionLabel is the key of the label on a FunctionVersion that holds the name of the version's function.
const FunctionLabel = "functionName"

// PublishedAnnotation marks a version that a user has published. Its value is the user's description of the
// version.
const PublishedAnnotation = "stoke/published"

// FunctionVersion is an immutable record of a function's code and settings. Stoke creates a version whenever the
// code or the settings change, and names it FUNCTION-vSEQUENCE.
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

// FunctionVersionSpec records the code and the settings that a version runs with.
//
// +kubebuilder:pruning:PreserveUnknownFields
type FunctionVersionSpec struct {
	// FunctionName is the name of the function that the version belongs to.
	FunctionName string `json:"functionName"`
	// FunctionUID is the UID of the version's function. A function that is deleted and created again has a new UID, so
	// it does not inherit old versions.
	FunctionUID types.UID `json:"functionUID"`
	// FunctionGeneration is the generation that the function had when the version was created.
	FunctionGeneration int64 `json:"functionGeneration,omitempty"`
	// Sequence is the version's number. A function's first version has the number 1.
	Sequence int64 `json:"sequence"`
	// Snapshot is a copy of the function's spec from when the version was created. Its scaling settings are only a
	// record: the function's current scaling settings apply to every version.
	Snapshot FunctionSpec `json:"snapshot"`
	// PackageDigest identifies the version's code. It is "sha256:" followed by the SHA-256 of the deployment archive.
	PackageDigest string `json:"packageDigest,omitempty"`
	// Filename is the original file name of the deployment archive, if the archive is a single file of code. Fission
	// does not have this field.
	Filename string `json:"filename,omitempty"`
	// Previous is the name of the version that was serving when this version was created. A rollback from this version
	// restores that version. Fission does not have this field.
	Previous string `json:"previous,omitempty"`

	// EnvRuntimeImage records the runtime image that the function's environment had when the version was created.
	EnvRuntimeImage string `json:"envRuntimeImage,omitempty"`
	// EnvObservedGeneration records the generation that the function's environment had when the version was created.
	EnvObservedGeneration int64 `json:"envObservedGeneration,omitempty"`
	// PublishedAt is the time at which the version was created.
	PublishedAt metav1.Time `json:"publishedAt,omitzero"`
}

// FunctionVersionStatus shows whether a version has been released.
//
// +kubebuilder:pruning:PreserveUnknownFields
type FunctionVersionStatus struct {
	// Conditions holds the Ready condition. Ready is true once the version has served, and false if the version's
	// trial load or canary failed.
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// GetConditions implements [Object].
func (v *FunctionVersion) GetConditions() []metav1.Condition { return v.Status.Conditions }

// Default implements [Object].
func (v *FunctionVersion) Default() { v.Spec.Snapshot.setDefaults(v.Namespace) }

// Validate implements [Object].
func (v *FunctionVersion) Validate() field.ErrorList {
	p := checkMetadata(&v.ObjectMeta, validateDNSSubdomain)
	p.checkRequired(specPath.Child("functionName"), v.Spec.FunctionName)
	p.checkRequired(specPath.Child("functionUID"), string(v.Spec.FunctionUID))
	if v.Spec.Sequence < 1 {
		p.addInvalid(specPath.Child("sequence"), v.Spec.Sequence, "must be at least 1")
	}
	p.checkDigest(specPath.Child("packageDigest"), v.Spec.PackageDigest)
	p.checkFunctionSpec(specPath.Child("snapshot"), &v.Spec.Snapshot, v.Namespace)
	return field.ErrorList(p)
}

func (p *problems) checkDigest(path *field.Path, digest string) {
	if digest == "" {
		return
	}
	sum, hasPrefix := strings.CutPrefix(digest, "sha256:")
	if !hasPrefix || !hexSHA256.MatchString(sum) {
		p.addInvalid(path, digest, "must be sha256: and 64 hex digits")
	}
}

// VersionHistory lists the versions of one function. It is not a resource.
//
// +kubebuilder:object:generate=false
type VersionHistory struct {
	// Items are the versions, oldest first.
	Items []*FunctionVersion `json:"items"`
	// RollbackTarget names the version that a rollback would restore by default. It is empty if there is no such version.
	RollbackTarget string `json:"rollbackTarget,omitempty"`
	// FailedRelease is the function's last release, if that release has failed.
	FailedRelease *Release `json:"failedRelease,omitempty"`
}
