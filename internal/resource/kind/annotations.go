package kind

import v1 "github.com/stokefn/stoke/api/v1"

// LimitedAnnotation marks an object that a token of one namespace wrote. The server
// does not use its own reach, of files or addresses, on behalf of such a one.
const LimitedAnnotation = "stoke/limited"

// IsLimited reports whether obj has [LimitedAnnotation].
func IsLimited(obj v1.Object) bool { return obj.GetAnnotations()[LimitedAnnotation] != "" }

// RestoringAnnotation marks a function whose versions are being restored, and names the one that is
// to serve. While a function has it, the API takes versions of it, and the server makes none.
const RestoringAnnotation = "stoke/restoring"

// RollbackAnnotation says, as VERSION GENERATION, that a function's spec of that generation
// is to be served by a version that it has had, and not by a new one.
const RollbackAnnotation = "stoke/rollback"

// AutomaticAnnotation marks a built-in environment that the server made on its first use.
const AutomaticAnnotation = "stoke/automatic"

// IsAutomatic reports whether obj is one that nobody has changed, and so gives way to a namesake that someone wrote.
func IsAutomatic(obj v1.Object) bool {
	return obj.GetAnnotations()[AutomaticAnnotation] != "" && obj.GetGeneration() == 1
}
