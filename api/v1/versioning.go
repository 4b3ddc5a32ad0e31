package v1

import "k8s.io/apimachinery/pkg/util/validation/field"

// The values of [Versioning.Mode], which selects the versions that count towards [Versioning.Retain].
const (
	// VersioningAuto counts every version that has served.
	VersioningAuto = "auto"
	// VersioningManual counts only the versions that have been published.
	VersioningManual = "manual"
)

// Versioning sets how a function's new versions are released, and how many old versions are kept.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Versioning struct {
	// Mode selects the versions that retain keeps. With auto (the default), it keeps versions that have served. With
	// manual, it keeps only versions that have been published.
	Mode string `json:"mode,omitempty"`
	// Retain is how many of the newest versions are kept. A version that a trigger, an alias or a canary refers to is
	// kept regardless. The default is 10.
	Retain int `json:"retain,omitempty"`
	// Canary, if set, moves calls to each new version in steps, and moves them back if too many fail. Fission does not
	// have this field.
	Canary *VersionCanary `json:"canary,omitempty"`
}

// VersionCanary configures a canary release between a function's serving version and its next version.
//
// +kubebuilder:pruning:PreserveUnknownFields
type VersionCanary struct {
	CanarySteps `json:",inline"`
	// From, if set, is the name of a version. The canary then applies only to the release that replaces that version.
	From string `json:"from,omitempty"`
}

// VersionCanaryStatus shows the progress of a canary release between two versions of a function.
//
// +kubebuilder:pruning:PreserveUnknownFields
type VersionCanaryStatus struct {
	// Version is the name of the new FunctionVersion.
	Version        string `json:"version"`
	CanaryProgress `json:",inline"`
}

// Default sets each unset field to its default value.
func (v *Versioning) Default() {
	setDefault(&v.Mode, VersioningAuto)
	setDefault(&v.Retain, 10)
	if v.Canary != nil {
		v.Canary.setDefaults()
	}
}

func (p *problems) checkVersioning(path *field.Path, versioning *Versioning) {
	p.checkOneOf(path.Child("mode"), versioning.Mode, VersioningAuto, VersioningManual)
	p.checkRange(path.Child("retain"), versioning.Retain, 1, 1000)
	if versioning.Canary != nil {
		p.checkCanarySteps(path.Child("canary"), &versioning.Canary.CanarySteps)
	}
}
