package kind

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/stokefn/stoke/api/v1"
)

// LimitedAnnotation marks an object that was written with a token limited to one namespace.
// For such an object, the server does not read its own files or connect to internal addresses.
const LimitedAnnotation = "stoke/limited"

// IsLimited reports whether obj has [LimitedAnnotation].
func IsLimited(obj v1.Object) bool { return obj.GetAnnotations()[LimitedAnnotation] != "" }

// BuiltAnnotation has the value "BUILD-KEY DIGEST". It offers a source package the output of an earlier build with that key.
const BuiltAnnotation = "stoke/built"

// ParseBuilt splits the value of a [BuiltAnnotation].
func ParseBuilt(value string) (buildKey, digest string) {
	buildKey, digest, _ = strings.Cut(value, " ")
	return buildKey, digest
}

// NoRouteAnnotation records that a function was deployed with no route. Without it, a later deploy would make the function public.
const NoRouteAnnotation = "stoke/no-route"

// WorkflowAnnotation marks a version whose code is a workflow. The server adds it once the version has been loaded.
const WorkflowAnnotation = "stoke/workflow"

// IsWorkflow reports whether a version, which may be nil, has [WorkflowAnnotation].
func IsWorkflow(version *v1.FunctionVersion) bool {
	return version != nil && version.Annotations[WorkflowAnnotation] != ""
}

// DumpedStatusAnnotation marks a WorkflowRun that had started when it was dumped, and so must not start again.
// Its value is the run's status at that time, as JSON.
const DumpedStatusAnnotation = "stoke/dumped-status"

// RouteSignatureAnnotation shows that a token for all namespaces wrote a route. See package admission.
const RouteSignatureAnnotation = "stoke/signature"

// ReplacesAnnotation lists routes of the same namespace, separated by commas, whose host and path a release hands over to this route.
// The route does not conflict with those routes, so no request goes unanswered during the handover.
const ReplacesAnnotation = "stoke/replaces"

// RollbackAnnotation has the value "VERSION GENERATION". While the function's spec is at that generation,
// the server serves that existing version, and creates no new version for the spec.
// The version has no canary, unless the value ends with [CanarySuffix].
const RollbackAnnotation = "stoke/rollback"

// CanarySuffix marks a [RollbackAnnotation] whose version differs from the serving version only in the values that it reads.
const CanarySuffix = " canary"

// LastRollback reads a function's [RollbackAnnotation]. isCurrent is false if the function's spec has changed since the rollback.
func LastRollback(fn *v1.Function) (version string, isCurrent bool) {
	version, generation, _ := strings.Cut(strings.TrimSuffix(fn.Annotations[RollbackAnnotation], CanarySuffix), " ")
	return version, generation == fmt.Sprint(fn.Generation)
}

// serverAnnotations lists the annotations in which the server keeps its own records. They mean nothing on a copy of an object.
var serverAnnotations = []string{
	StagedAnnotation, HeldAnnotation, ReleaseAnnotation, OwnerAnnotation,
	BuiltAnnotation, RouteSignatureAnnotation, ReplacesAnnotation, RollbackAnnotation,
}

// WithoutServerAnnotations returns the [UserFields] of obj, without the annotations in which the server keeps its own records.
func WithoutServerAnnotations[T v1.Object](obj T) T {
	copied := UserFields(obj)
	for _, name := range serverAnnotations {
		delete(copied.GetAnnotations(), name)
	}
	return copied.(T)
}

// CopyServerAnnotations gives one object the server's annotations of another object, in place of its own. from may be nil.
func CopyServerAnnotations(to, from v1.Object) {
	for _, name := range serverAnnotations {
		value := ""
		if from != nil {
			value = from.GetAnnotations()[name]
		}
		SetAnnotation(to, name, value)
	}
	// An object that moves to another function must not be deleted with its former function.
	if from != nil && Owner(to) != Owner(from) {
		SetAnnotation(to, OwnerAnnotation, "")
	}
}

// SetAnnotation sets an annotation of obj. An empty value removes the annotation.
func SetAnnotation(obj v1.Object, name, value string) {
	if value == "" {
		delete(obj.GetAnnotations(), name)
		return
	}
	obj.SetAnnotations(labels.Merge(obj.GetAnnotations(), labels.Set{name: value}))
}

// AutomaticAnnotation marks a built-in environment that the server created when a function first used it.
const AutomaticAnnotation = "stoke/automatic"

// IsAutomatic reports whether the server created obj and nobody has changed it since.
// A user's own object with the same name may replace it.
func IsAutomatic(obj v1.Object) bool {
	return obj.GetAnnotations()[AutomaticAnnotation] != "" && obj.GetGeneration() == 1
}
