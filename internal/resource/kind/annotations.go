package kind

import (
	"fmt"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
)

// LimitedAnnotation marks an object that was written with a token limited to one namespace.
// For such an object, the server does not read its own files or connect to internal addresses.
const LimitedAnnotation = "stoke/limited"

// IsLimited reports whether obj has [LimitedAnnotation].
func IsLimited(obj v1.Object) bool { return obj.GetAnnotations()[LimitedAnnotation] != "" }

// RestoringAnnotation marks a function whose versions are being restored from a dump. Its value names the version that is to serve.
// While a function has the annotation, clients may create its versions, and the server creates no version.
const RestoringAnnotation = "stoke/restoring"

// RollbackAnnotation has the value "VERSION GENERATION". While the function's spec is at that generation,
// the server serves that existing version, and creates no new version for the spec.
const RollbackAnnotation = "stoke/rollback"

// LastRollback reads a function's [RollbackAnnotation]. isCurrent is false if the function's spec has changed since the rollback.
func LastRollback(fn *v1.Function) (version string, isCurrent bool) {
	version, generation, _ := strings.Cut(fn.Annotations[RollbackAnnotation], " ")
	return version, generation == fmt.Sprint(fn.Generation)
}

// AutomaticAnnotation marks a built-in environment that the server created when a function first used it.
const AutomaticAnnotation = "stoke/automatic"

// IsAutomatic reports whether the server created obj and nobody has changed it since.
// A user's own object with the same name may replace it.
func IsAutomatic(obj v1.Object) bool {
	return obj.GetAnnotations()[AutomaticAnnotation] != "" && obj.GetGeneration() == 1
}
