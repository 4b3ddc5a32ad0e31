package kind

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
)

// A Callee is a function, and the name of the version or alias that its caller is pinned to, if any.
type Callee struct{ Function, Pin string }

// CalleeOf reads NAME, NAME:VERSION or NAME:ALIAS.
func CalleeOf(target string) Callee {
	name, pin, _ := strings.Cut(target, ":")
	return Callee{name, VersionName(name, pin)}
}

// Sole returns the callee of a reference that has no weights.
func Sole(ref *v1.FunctionReference) Callee {
	return Callee{ref.Name, VersionName(ref.Name, cmp.Or(ref.Version, ref.Alias))}
}

// IsVersion reports whether the pin has the form of a version's name, which no alias has.
func (c Callee) IsVersion() bool {
	number, found := strings.CutPrefix(c.Pin, c.Function+"-v")
	return found && isNumber(number)
}

// Callees lists what a trigger calls, or a canary that has not ended chooses between.
func Callees(obj v1.Object) (callees []Callee) {
	var targets []string
	if c, ok := obj.(*v1.CanaryConfig); ok && !HasEnded(c) {
		targets = []string{c.Spec.NewFunction, c.Spec.OldFunction}
	} else if ref := Target(obj); ref != nil && ref.Type == v1.ReferenceByWeights {
		targets = slices.Sorted(maps.Keys(ref.FunctionWeights))
	} else if ref != nil {
		callees = append(callees, Sole(ref))
	}
	for _, target := range targets {
		callees = append(callees, CalleeOf(target))
	}
	return callees
}

// HasEnded reports whether a canary has nothing left to judge.
func HasEnded(c *v1.CanaryConfig) bool {
	return c.Status.ObservedGeneration == c.Generation && c.Status.Status != "" && c.Status.Status != v1.CanaryPending
}

// Target returns what a trigger calls, or nil if obj is not one.
func Target(obj v1.Object) *v1.FunctionReference {
	switch obj := obj.(type) {
	case *v1.HTTPTrigger:
		return &obj.Spec.FunctionReference
	case *v1.TimeTrigger:
		return &obj.Spec.FunctionReference
	case *v1.MessageQueueTrigger:
		return &obj.Spec.FunctionReference
	case *v1.KubernetesWatchTrigger:
		return &obj.Spec.FunctionReference
	}
	return nil
}

// VersionName returns the name of a function's version, given as that name, as v3 or as 3.
func VersionName(function, version string) string {
	if number := strings.TrimPrefix(version, "v"); isNumber(number) {
		return function + "-v" + number
	}
	return version
}

func isNumber(text string) bool {
	if text == "" || text[0] > '9' { // the usual case, which is spared the making of an error
		return false
	}
	_, err := strconv.ParseUint(text, 10, 63)
	return err == nil
}
