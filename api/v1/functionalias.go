package v1

import (
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// FunctionAlias is a name for one of a function's versions, or for a split between two.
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

// FunctionAliasSpec says what an alias stands for.
//
// +kubebuilder:pruning:PreserveUnknownFields
type FunctionAliasSpec struct {
	FunctionName string `json:"functionName"`
	// Version names a FunctionVersion. PackageDigest stands for the newest that has this code.
	Version       string `json:"version,omitempty"`
	PackageDigest string `json:"packageDigest,omitempty"`
	// Weight is that version's share of the calls, in percent: by default 100. SecondaryVersion gets the rest.
	Weight           *int   `json:"weight,omitempty"`
	SecondaryVersion string `json:"secondaryVersion,omitempty"`
}

// FunctionAliasStatus is what is in effect. A spec that cannot be met leaves it as it was.
//
// +kubebuilder:pruning:PreserveUnknownFields
type FunctionAliasStatus struct {
	ResolvedVersion  string `json:"resolvedVersion,omitempty"`
	Weight           int    `json:"weight"`
	SecondaryVersion string `json:"secondaryVersion,omitempty"`
	// PreviousVersion is what ResolvedVersion was before, and where a rollback goes.
	PreviousVersion string `json:"previousVersion,omitempty"`

	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// GetConditions implements [Object].
func (a *FunctionAlias) GetConditions() []metav1.Condition { return a.Status.Conditions }

// Default implements [Object].
func (a *FunctionAlias) Default() { fill(&a.Spec.Weight, new(100)) }

var versionNumber = regexp.MustCompile(`^v?[0-9]+$`)

// Validate implements [Object].
func (a *FunctionAlias) Validate() field.ErrorList {
	p := checkMeta(&a.ObjectMeta, dottedName)
	s := &a.Spec
	if versionNumber.MatchString(strings.TrimPrefix(a.Name, s.FunctionName+"-")) {
		p = append(p, field.Forbidden(field.NewPath("metadata"), "the name "+a.Name+" would be taken for a version's"))
	}
	p.required(specPath.Child("functionName"), s.FunctionName)
	if (s.Version == "") == (s.PackageDigest == "") {
		p.invalid(specPath.Child("version"), s.Version, "give either a version or a packageDigest")
	}
	p.digest(specPath.Child("packageDigest"), s.PackageDigest)
	if s.Weight != nil {
		if p.between(specPath.Child("weight"), *s.Weight, 0, 100); *s.Weight < 100 {
			p.required(specPath.Child("secondaryVersion"), s.SecondaryVersion)
		}
	}
	return field.ErrorList(p)
}
