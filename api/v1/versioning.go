package v1

import "k8s.io/apimachinery/pkg/util/validation/field"

// Which versions count as a function's history.
const (
	VersioningAuto = "auto"
	// VersioningManual counts only those that have been published.
	VersioningManual = "manual"
)

// Versioning says how a function's versions are released, and which are kept.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Versioning struct {
	// Mode is auto (the default) or manual.
	Mode string `json:"mode,omitempty"`
	// Retain is how many of the newest versions are kept, beside those that something points at. The default is 10.
	Retain int `json:"retain,omitempty"`
	// Canary has a new version take the calls over in steps. It is Stoke's addition.
	Canary *VersionCanary `json:"canary,omitempty"`
}

// VersionCanary is a canary between the version that serves and the next.
//
// +kubebuilder:pruning:PreserveUnknownFields
type VersionCanary struct {
	CanarySteps `json:",inline"`
	// From, if set, limits it to the release that replaces the version of this name.
	From string `json:"from,omitempty"`
}

// VersionCanaryStatus is how such a canary stands.
//
// +kubebuilder:pruning:PreserveUnknownFields
type VersionCanaryStatus struct {
	// Version names the new one.
	Version        string `json:"version"`
	CanaryProgress `json:",inline"`
}

// Default fills in what the settings leave out.
func (v *Versioning) Default() {
	fill(&v.Mode, VersioningAuto)
	if fill(&v.Retain, 10); v.Canary != nil {
		v.Canary.setDefaults()
	}
}

func (p *problems) versioning(path *field.Path, v *Versioning) {
	p.oneOf(path.Child("mode"), v.Mode, VersioningAuto, VersioningManual)
	if p.between(path.Child("retain"), v.Retain, 1, 1000); v.Canary != nil {
		p.canarySteps(path.Child("canary"), &v.Canary.CanarySteps)
	}
}
