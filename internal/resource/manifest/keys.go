package manifest

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
)

// findField returns the JSON name and the type of the struct field that a key decodes into. The type is nil if there is no such field.
func findField(t reflect.Type, key string) (string, reflect.Type) {
	for field := range t.Fields() {
		name := jsonName(field)
		if name == "" && field.Anonymous {
			if innerName, innerType := findField(field.Type, key); innerType != nil {
				return innerName, innerType
			}
		} else if strings.EqualFold(name, key) {
			return name, field.Type
		}
	}
	return "", nil
}

// HasField reports whether obj's type has a field at a path. The keys must be in the letter case of the type's JSON names.
func HasField(obj any, path []string) bool {
	t := reflect.TypeOf(obj)
	for _, key := range path {
		for t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		if t.Kind() == reflect.Map {
			t = t.Elem()
			continue
		}
		if t.Kind() != reflect.Struct {
			return false
		}
		name, fieldType := findField(t, key)
		if name != key {
			return false
		}
		t = fieldType
	}
	return true
}

func jsonName(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return name
}

// jsonNames lists the keys that a struct type has in JSON.
func jsonNames(t reflect.Type) []string {
	var names []string
	for field := range t.Fields() {
		if name := jsonName(field); name != "" {
			names = append(names, name)
		} else if field.Anonymous {
			names = append(names, jsonNames(field.Type)...)
		}
	}
	return names
}

func withoutPointers(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

// unknownFields lists the paths of the keys in a decoded JSON value that a Go type has no field for.
// The available strict decoders will not do: they stop at the first unknown field, or they are case-sensitive.
func unknownFields(value any, t reflect.Type, path string) []string {
	t = withoutPointers(t)
	if reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return nil
	}
	var unknown []string
	if items, isList := value.([]any); isList && t.Kind() == reflect.Slice {
		for i, item := range items {
			unknown = append(unknown, unknownFields(item, t.Elem(), fmt.Sprintf("%s[%d]", path, i))...)
		}
	}
	if entries, isObject := value.(map[string]any); isObject && t.Kind() == reflect.Map {
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			unknown = append(unknown, unknownFields(entries[key], t.Elem(), path+"."+key)...)
		}
	}
	if fields, isObject := value.(map[string]any); isObject && t.Kind() == reflect.Struct {
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			fieldPath := strings.TrimPrefix(path+"."+key, ".")
			if _, fieldType := findField(t, key); fieldType != nil {
				unknown = append(unknown, unknownFields(fields[key], fieldType, fieldPath)...)
			} else if fields[key] != nil {
				unknown = append(unknown, fieldPath)
			}
		}
	}
	return unknown
}

// NormalizeKeys changes the keys of a decoded JSON object to the letter case that the fields of like have.
//
// If an object has a key in both spellings, the value under the wrong spelling wins. The user wrote that value.
// The other value is a default that Kubernetes filled in, because it did not recognize the user's key.
func NormalizeKeys(tree map[string]any, like v1.Object) { normalizeKeys(tree, reflect.TypeOf(like)) }

func normalizeKeys(value any, t reflect.Type) {
	t = withoutPointers(t)
	if t.Kind() != reflect.Struct {
		return
	}
	fields, _ := value.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		name, fieldType := findField(t, key)
		if fieldType == nil {
			continue
		}
		normalizeKeys(fields[key], fieldType)
		if name != key {
			fields[name] = fields[key]
			delete(fields, key)
		}
	}
}
