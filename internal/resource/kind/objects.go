package kind

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
)

// Title names an object in a message, as in "function hello".
func Title(obj v1.Object) string { return Of(obj).Noun + " " + obj.GetName() }

// QualifiedTitle is [Title] with the namespace, as in "function default/hello".
func QualifiedTitle(obj v1.Object) string {
	return Of(obj).Noun + " " + obj.GetNamespace() + "/" + obj.GetName()
}

// CopySpec copies the spec from one object to another of the same kind. For a Secret or a ConfigMap it copies the values.
func CopySpec(to, from v1.Object) {
	for field, value := range reflect.ValueOf(from.DeepCopyObject()).Elem().Fields() {
		if !field.Anonymous && field.Name != "Status" {
			reflect.ValueOf(to).Elem().FieldByIndex(field.Index).Set(value)
		}
	}
}

// UserFields returns a copy of obj with only the fields that users write: the name, namespace, labels, annotations and spec.
func UserFields(obj v1.Object) v1.Object {
	copied := Of(obj).New()
	copied.SetNamespace(obj.GetNamespace())
	copied.SetName(obj.GetName())
	copied.SetLabels(maps.Clone(obj.GetLabels()))
	copied.SetAnnotations(maps.Clone(obj.GetAnnotations()))
	CopySpec(copied, obj)
	return copied
}

// SetNamespace sets an object's namespace, and the namespace in each of its references.
func SetNamespace(obj v1.Object, namespace string) {
	obj.SetNamespace(namespace)
	Of(obj).accessors.setNamespace(obj, namespace)
}

// LiveFinalizers returns obj's finalizers without Fission's. Only Fission's controllers would remove those.
func LiveFinalizers(obj v1.Object) []string {
	return slices.DeleteFunc(slices.Clone(obj.GetFinalizers()), func(name string) bool {
		return strings.HasPrefix(name, v1.Group+"/")
	})
}
