package spec

import (
	"bytes"
	"fmt"
	"maps"
	"reflect"

	"k8s.io/apimachinery/pkg/util/validation/field"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// CheckChange refuses one to what cannot change.
func CheckChange(stored, obj v1.Object) *field.Error {
	immutable := func(obj v1.Object) bool { return reflect.ValueOf(obj).Elem().FieldByName("Immutable").Bool() }
	if env, ok := obj.(*v1.Environment); ok {
		if was := stored.(*v1.Environment).Spec.Version; env.Spec.Version != was && !kind.IsAutomatic(stored) {
			return field.Invalid(field.NewPath("spec", "version"), env.Spec.Version, fmt.Sprintf("cannot change from %d; create another environment", was))
		}
	} else if kind.Of(obj).IsCore() && immutable(stored) && (!immutable(obj) || !maps.EqualFunc(kind.Values(stored), kind.Values(obj), bytes.Equal)) {
		return field.Forbidden(field.NewPath("data"), "it is immutable; delete it and make it again")
	}
	return nil
}

// Move puts obj in a namespace, with what it refers to.
func Move(obj v1.Object, namespace string) {
	obj.SetNamespace(namespace)
	switch obj := obj.(type) {
	case *v1.Package:
		obj.Spec.Environment.Namespace = namespace
	case *v1.Function:
		moveFunction(&obj.Spec, namespace)
	case *v1.FunctionVersion:
		moveFunction(&obj.Spec.Snapshot, namespace)
	case *v1.KubernetesWatchTrigger:
		obj.Spec.Namespace = namespace
	}
}

func moveFunction(s *v1.FunctionSpec, namespace string) {
	if !kind.IsContainer(s) {
		s.Environment.Namespace, s.Package.PackageRef.Namespace = namespace, namespace
	}
	for _, mounts := range [][]v1.Mount{s.Secrets, s.ConfigMaps} {
		for i := range mounts {
			mounts[i].Namespace = namespace
		}
	}
}

// Written returns a copy of what people write of obj: no status, and of its metadata
// the name, the namespace, the labels and the annotations.
func Written(obj v1.Object) v1.Object {
	written := kind.Of(obj).New()
	written.SetNamespace(obj.GetNamespace())
	written.SetName(obj.GetName())
	written.SetLabels(maps.Clone(obj.GetLabels()))
	written.SetAnnotations(maps.Clone(obj.GetAnnotations()))
	kind.CopySpec(written, obj)
	return written
}
