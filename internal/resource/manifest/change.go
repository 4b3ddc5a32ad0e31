package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"

	"k8s.io/apimachinery/pkg/util/validation/field"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// CheckChange returns an error if an update alters an immutable field.
func CheckChange(stored, updated v1.Object) *field.Error {
	if env, ok := updated.(*v1.Environment); ok {
		return checkEnvironmentChange(stored.(*v1.Environment), env)
	}
	if run, ok := updated.(*v1.WorkflowRun); ok && !isSameRun(stored.(*v1.WorkflowRun).Spec, run.Spec) {
		return field.Forbidden(field.NewPath("spec"), "a run cannot change; create another run")
	}
	if !kind.Of(updated).IsCore() || !isImmutable(stored) {
		return nil
	}
	if !isImmutable(updated) || !maps.EqualFunc(kind.Values(stored), kind.Values(updated), bytes.Equal) {
		return field.Forbidden(field.NewPath("data"), "it is immutable; delete it and make it again")
	}
	return nil
}

// isSameRun compares the numbers in two inputs as floats, since Kubernetes stores 1.10 as 1.1.
func isSameRun(stored, updated v1.WorkflowRunSpec) bool {
	var storedInput, updatedInput any
	// The inputs are valid JSON, or are empty.
	_ = json.Unmarshal(stored.Input, &storedInput)
	_ = json.Unmarshal(updated.Input, &updatedInput)
	stored.Input, updated.Input = nil, nil
	return reflect.DeepEqual(stored, updated) && reflect.DeepEqual(storedInput, updatedInput)
}

func checkEnvironmentChange(stored, updated *v1.Environment) *field.Error {
	if updated.Spec.Version == stored.Spec.Version || kind.IsAutomatic(stored) {
		return nil
	}
	advice := fmt.Sprintf("cannot change from %d; create another environment", stored.Spec.Version)
	return field.Invalid(field.NewPath("spec", "version"), updated.Spec.Version, advice)
}

// isImmutable reads the field of that name from a Secret or a ConfigMap.
func isImmutable(obj v1.Object) bool {
	return reflect.ValueOf(obj).Elem().FieldByName("Immutable").Bool()
}
