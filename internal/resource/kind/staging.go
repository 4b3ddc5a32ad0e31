package kind

import (
	"crypto/sha256"
	"fmt"

	v1 "github.com/stokefn/stoke/api/v1"
)

// A release marks the objects that it is still working on. The value of each of these annotations is the release's UID.
const (
	// StagedAnnotation marks an object that a release has created for its builds and trials, and has not put into effect.
	// The object is deleted if it still has the annotation when the release ends.
	StagedAnnotation = "stoke/staged"
	// HeldAnnotation marks a function whose package or environment a release is about to change.
	// The function gets no new version until the annotation is removed.
	HeldAnnotation = "stoke/held"
	// ReleaseAnnotation marks an object that a release has created. A version with this annotation reads the release's staged copy of a
	// Secret or a ConfigMap, for as long as that copy exists.
	ReleaseAnnotation = "stoke/release"
)

// IsStaged reports whether obj has [StagedAnnotation].
func IsStaged(obj v1.Object) bool { return obj.GetAnnotations()[StagedAnnotation] != "" }

// MarkingRelease returns the UID of the release that has staged obj or holds it, or "".
func MarkingRelease(obj v1.Object) string {
	if IsStaged(obj) {
		return obj.GetAnnotations()[StagedAnnotation]
	}
	return obj.GetAnnotations()[HeldAnnotation]
}

// IsOnTrial reports whether a release has created a version, and has neither switched the function to it nor given it up.
func IsOnTrial(fn *v1.Function, version *v1.FunctionVersion) bool {
	isUndecided := len(version.Status.Conditions) == 0 && version.Name != fn.Status.LatestVersion
	return isUndecided && version.Annotations[ReleaseAnnotation] != ""
}

// StagedName returns the name of a release's staged copy of an object.
func StagedName(releaseUID, name string) string {
	return fmt.Sprintf("staged-%.10x", sha256.Sum256([]byte(releaseUID+"/"+name)))
}

// StagedCopyFor returns a reference to the staged copy that a version reads in place of a Secret or a ConfigMap.
// The copy need not exist. ok is false if no release created the version.
func StagedCopyFor(version *v1.FunctionVersion, source Reference) (staged Reference, ok bool) {
	releaseUID := version.Annotations[ReleaseAnnotation]
	if releaseUID == "" {
		return Reference{}, false
	}
	return Reference{source.Kind, StagedName(releaseUID, source.Name)}, true
}
