package v1

import (
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// FunctionAlias is a name, such as prod, that points to one version of a function. An alias can also split calls
// between two versions.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:path=functionaliases,categories=stoke
// +kubebuilder:printcolumn:name=Function,type=string,JSONPath=`.spec.functionName`
// +kubebuilder:printcolumn:name=Version,type=string,JSONPath=`.status.resolvedVersion`
// +kubebuilder:printcolumn:name=Weight,type=integer,JSONPath=`.status.weight`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type FunctionAlias struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   FunctionAliasSpec   `json:"spec"`
	Status FunctionAliasStatus `json:"status,omitzero"`
}

// FunctionAliasSpec selects the versions that an alias points to.
//
// +kubebuilder:pruning:PreserveUnknownFields
type FunctionAliasSpec struct {
	// FunctionName is the name of the function, which must be in the alias's namespace.
	FunctionName string `json:"functionName"`
	// Version is the name or the number of the FunctionVersion that the alias points to. Set either version or
	// packageDigest.
	Version string `json:"version,omitempty"`
	// PackageDigest selects the newest released version whose code has this digest. Set either version or
	// packageDigest.
	PackageDigest string `json:"packageDigest,omitempty"`
	// Weight is the percentage of calls that go to the version selected by version or packageDigest. The remaining
	// calls go to secondaryVersion. The default is 100.
	Weight *int `json:"weight,omitempty"`
	// SecondaryVersion is the name or the number of the FunctionVersion that gets the remaining calls. It is required
	// if weight is less than 100.
	SecondaryVersion string `json:"secondaryVersion,omitempty"`
}

// FunctionAliasStatus shows where an alias sends calls now. If the spec names a version that cannot take calls,
// the alias keeps the versions and the weight that it had.
//
// +kubebuilder:pruning:PreserveUnknownFields
type FunctionAliasStatus struct {
	// ResolvedVersion is the name of the FunctionVersion that the alias points to.
	ResolvedVersion string `json:"resolvedVersion,omitempty"`
	// Weight is the percentage of calls that go to resolvedVersion.
	Weight int `json:"weight"`
	// SecondaryVersion is the name of the FunctionVersion that gets the remaining calls.
	SecondaryVersion string `json:"secondaryVersion,omitempty"`
	// PreviousVersion is the version that a rollback of the alias restores. It is normally the version that the alias
	// pointed to before resolvedVersion.
	PreviousVersion string `json:"previousVersion,omitempty"`

	// Conditions holds the Ready condition, which is true when the current spec is in effect.
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// GetConditions implements [Object].
func (a *FunctionAlias) GetConditions() []metav1.Condition { return a.Status.Conditions }

// Default implements [Object].
func (a *FunctionAlias) Default() { setDefault(&a.Spec.Weight, new(100)) }

var versionNumber = regexp.MustCompile(`^v?[0-9]+$`)

// Validate implements [Object].
func (a *FunctionAlias) Validate() field.ErrorList {
	p := checkMetadata(&a.ObjectMeta, validateDNSSubdomain)
	spec := &a.Spec
	if versionNumber.MatchString(strings.TrimPrefix(a.Name, spec.FunctionName+"-")) {
		p = append(p, field.Forbidden(field.NewPath("metadata"), "the name "+a.Name+" would be taken for a version's; choose a name that is not a number, such as prod"))
	}
	p.checkRequired(specPath.Child("functionName"), spec.FunctionName)
	if (spec.Version == "") == (spec.PackageDigest == "") {
		p.addInvalid(specPath.Child("version"), spec.Version, "give either a version or a packageDigest")
	}
	p.checkDigest(specPath.Child("packageDigest"), spec.PackageDigest)
	if spec.Weight != nil {
		p.checkRange(specPath.Child("weight"), *spec.Weight, 0, 100)
		if *spec.Weight < 100 {
			p.checkRequired(specPath.Child("secondaryVersion"), spec.SecondaryVersion)
		}
	}
	return field.ErrorList(p)
}
