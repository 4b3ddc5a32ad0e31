package fieldmask

import (
	"reflect"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// SetBy returns the paths of the fields that an edit sets. The edit is called on a copy of obj and on two other objects.
//
// Comparing obj before and after the edit is not enough. The edit may set a field to the value that it has now,
// and that value must still be set if another writer changes the field in the meantime.
// So the edit is also tried on an object whose fields are all zero, and on an object whose fields are all not zero.
func SetBy[T v1.Object](edit func(T) error, obj T) ([]string, error) {
	zero := kind.Of(obj).New().(T)
	zero.SetNamespace(obj.GetNamespace())
	zero.SetName(obj.GetName())
	filled := zero.DeepCopyObject().(T)
	fill(reflect.ValueOf(filled).Elem().FieldByName("Spec"))

	var paths []string
	for _, before := range []T{obj, zero, filled} {
		after := before.DeepCopyObject().(T)
		if err := edit(after); err != nil {
			return nil, err
		}
		paths = Union(paths, Changed(before, after))
	}
	return paths, nil
}

// fill makes a value, and every field of Stoke's own types inside it, differ from zero.
func fill(value reflect.Value) {
	switch value.Kind() {
	case reflect.Bool:
		value.SetBool(true)
	case reflect.Int:
		value.SetInt(1)
	case reflect.String:
		value.SetString("?")
	case reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
	case reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		fill(value.Elem())
	case reflect.Struct:
		if value.Type().PkgPath() == reflect.TypeFor[v1.Function]().PkgPath() {
			for _, field := range value.Fields() {
				fill(field)
			}
		}
	default:
		// A map stays empty, since an edit sets only single keys of a map.
	}
}
