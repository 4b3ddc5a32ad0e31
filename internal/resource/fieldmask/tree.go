package fieldmask

import (
	"bytes"
	"encoding/json"
	"slices"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// A tree is a JSON object that has been decoded into maps, slices and scalars.
type tree = map[string]any

// variablesPath is the path of a function's list of variables. In a tree, that list is a map from each name to its entry.
var variablesPath = []string{"spec", "env"}

// treeOf returns the user's fields of an object as a tree.
func treeOf(obj v1.Object) tree {
	data, _ := json.Marshal(kind.UserFields(obj)) // Every resource can be encoded.
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var root tree
	_ = decoder.Decode(&root) // The JSON was encoded just now.

	spec, _ := root["spec"].(tree)
	if list, isList := spec["env"].([]any); isList {
		byName := tree{}
		for _, variable := range list {
			name, _ := variable.(tree)["name"].(string)
			byName[name] = variable
		}
		spec["env"] = byName
	}
	return root
}

// objectOf is the inverse of treeOf. A function's variables keep the order that they have in first, and then in second.
func objectOf[T v1.Object](root tree, first, second T) (T, error) {
	spec, _ := root["spec"].(tree)
	if byName, isMap := spec["env"].(tree); isMap {
		var list []any
		for _, name := range slices.Concat(variableNames(first), variableNames(second)) {
			if variable, isLeft := byName[name]; isLeft {
				list = append(list, variable)
				delete(byName, name)
			}
		}
		spec["env"] = list
	}
	obj := kind.Of(first).New().(T)
	data, err := json.Marshal(root)
	if err != nil {
		return obj, err
	}
	return obj, json.Unmarshal(data, obj)
}

func variableNames(obj v1.Object) []string {
	var names []string
	if fn, isFunction := obj.(*v1.Function); isFunction {
		for _, variable := range fn.Spec.Env {
			names = append(names, variable.Name)
		}
	}
	return names
}
