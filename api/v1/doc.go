// Package v1 holds Stoke's resource types, with their defaults and validation.
//
// The resources are compatible with Fission's. They are in the fission.io/v1 group, and their
// field names are spelt as in Fission. The fields that Stoke adds to a spec are all optional.
//
// +kubebuilder:object:generate=true
// +kubebuilder:validation:Optional
// +groupName=fission.io
package v1
