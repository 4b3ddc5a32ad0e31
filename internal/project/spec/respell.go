package spec

import (
	"maps"
	"reflect"
	"slices"

	v1 "github.com/stokefn/stoke/api/v1"
)

// Respell gives the keys of a decoded object the letter case of like's fields.
// A key in another case wins over the proper one beside it, which is then a
// default that Kubernetes filled in because it did not recognize the author's.
func Respell(tree map[string]any, like v1.Object) { respell(tree, reflect.TypeOf(like)) }

func respell(value any, t reflect.Type) {
	tree, _ := value.(map[string]any)
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(tree)) {
		name, field := fieldOf(t, key)
		if field == nil {
			continue
		}
		if respell(tree[key], field); name != key {
			tree[name] = tree[key]
			delete(tree, key)
		}
	}
}
