// Package v1 holds Stoke's resource types, with their defaults and validation.
//
// The resources are Fission's, in the fission.io/v1 group and spelt as Fission
// spells them. What Stoke adds is optional, and marked as an addition.
//
// +kubebuilder:object:generate=true
// +kubebuilder:validation:Optional
// +groupName=fission.io
package v1
