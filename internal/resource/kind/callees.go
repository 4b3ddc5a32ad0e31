package kind

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
)

// A Callee is a function as a caller names it.
type Callee struct {
	Function string
	// Pin is the name of a version or an alias. If it is empty, the call goes to the version that serves.
	Pin string
}

// ParseCallee parses NAME, NAME:VERSION or NAME:ALIAS.
func ParseCallee(target string) Callee {
	name, pin, _ := strings.Cut(target, ":")
	return Callee{name, VersionName(name, pin)}
}

// SingleCallee returns the callee of a reference that has no weights.
func SingleCallee(ref *v1.FunctionReference) Callee {
	return Callee{ref.Name, VersionName(ref.Name, cmp.Or(ref.Version, ref.Alias))}
}

// Reference returns a reference to the callee. It is the inverse of [SingleCallee].
func (c Callee) Reference() *v1.FunctionReference {
	if c.IsVersion() {
		return &v1.FunctionReference{Name: c.Function, Version: c.Pin}
	}
	return &v1.FunctionReference{Name: c.Function, Alias: c.Pin}
}

// IsVersion reports whether the callee is pinned to a version. An alias cannot have a name of the same form.
func (c Callee) IsVersion() bool {
	number, found := strings.CutPrefix(c.Pin, c.Function+"-v")
	return found && isNumber(number)
}

// Target returns the function reference of a trigger. It returns nil if obj is not a trigger.
func Target(obj v1.Object) *v1.FunctionReference { return Of(obj).accessors.target(obj) }

// Source describes where a trigger's requests or events come from, such as a path, a schedule or a topic.
func Source(trigger v1.Object) string { return Of(trigger).accessors.source(trigger) }

// Callees lists the functions that a trigger, an alias, a workflow or a running canary sends calls to.
func Callees(obj v1.Object) []Callee {
	ref := Target(obj)
	if ref == nil {
		return Of(obj).accessors.callees(obj)
	}
	if ref.Type != v1.ReferenceByWeights {
		return []Callee{SingleCallee(ref)}
	}
	var callees []Callee
	for _, target := range slices.Sorted(maps.Keys(ref.FunctionWeights)) {
		callees = append(callees, ParseCallee(target))
	}
	return callees
}

// Destinations lists the functions that obj sends the results of its asynchronous calls to.
func Destinations(obj v1.Object) []Callee { return Of(obj).accessors.destinations(obj) }

// PinnedVersions lists the versions that obj sends calls or results to by name. Those versions must not be deleted.
func PinnedVersions(obj v1.Object) []string {
	var names []string
	for _, callee := range slices.Concat(Callees(obj), Destinations(obj)) {
		if callee.IsVersion() {
			names = append(names, callee.Pin)
		}
	}
	return names
}

// aliasVersions lists every version that an alias names. It includes the previous version, which a rollback of the alias needs.
func aliasVersions(alias *v1.FunctionAlias) []Reference {
	spec, status := &alias.Spec, &alias.Status
	return referTo(FunctionVersion,
		VersionName(spec.FunctionName, spec.Version), VersionName(spec.FunctionName, spec.SecondaryVersion),
		status.ResolvedVersion, status.SecondaryVersion, status.PreviousVersion)
}

func aliasCallees(alias *v1.FunctionAlias) []Callee {
	callees := []Callee{{Function: alias.Spec.FunctionName}}
	for _, version := range aliasVersions(alias) {
		if callee := (Callee{alias.Spec.FunctionName, version.Name}); callee.IsVersion() {
			callees = append(callees, callee)
		}
	}
	return callees
}

func canaryCallees(canary *v1.CanaryConfig) []Callee {
	if CanaryEnded(canary) {
		return nil
	}
	return []Callee{ParseCallee(canary.Spec.NewFunction), ParseCallee(canary.Spec.OldFunction)}
}

func workflowCallees(workflow *v1.Workflow) []Callee {
	var callees []Callee
	for _, function := range workflow.Spec.Functions() {
		if callee := SingleCallee(function); !slices.Contains(callees, callee) {
			callees = append(callees, callee)
		}
	}
	return callees
}

// CanaryEnded reports whether a canary has succeeded, failed or been aborted.
func CanaryEnded(canary *v1.CanaryConfig) bool {
	status := &canary.Status
	return status.ObservedGeneration == canary.Generation && status.Status != "" && status.Status != v1.CanaryPending
}

// VersionName turns "3" or "v3" into the full name of a function's version. It returns any other text unchanged.
func VersionName(function, version string) string {
	if number := strings.TrimPrefix(version, "v"); isNumber(number) {
		return function + "-v" + number
	}
	return version
}

// NumberedVersionName returns the name of the version of a function that has a sequence number.
func NumberedVersionName(function string, sequence int64) string {
	return VersionName(function, strconv.FormatInt(sequence, 10))
}

func isNumber(text string) bool {
	if text == "" || text[0] > '9' { // the usual case, for which ParseUint would allocate an error
		return false
	}
	_, err := strconv.ParseUint(text, 10, 63)
	return err == nil
}
