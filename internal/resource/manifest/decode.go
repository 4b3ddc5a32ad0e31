// Package manifest reads resources from the YAML and JSON that users write.
// It accepts keys in any letter case, and its errors name the file and the line.
package manifest

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
)

// A FieldError reports a field whose value has the wrong type.
type FieldError struct{ Field, Problem string }

func (e *FieldError) Error() string { return e.Field + ": " + e.Problem }

// Decode fills obj from JSON, whose keys may be in any letter case.
// It returns the paths of the fields that the JSON sets and that obj's type does not have.
func Decode(data []byte, obj any) (unknown []string, err error) {
	var tree map[string]any
	if err := json.Unmarshal(data, &tree); err != nil {
		return nil, fmt.Errorf("not a JSON object: %w", err)
	}
	err = json.Unmarshal(data, obj)
	if _, ok := errors.AsType[base64.CorruptInputError](err); ok {
		return nil, locateBase64Error(data, obj, err)
	}
	if err != nil {
		return nil, cmp.Or(locateValueError(member{data: data, goType: reflect.TypeOf(obj)}), err)
	}
	delete(tree, "status") // only the server writes the status, so its unknown fields need no warning
	return unknownFields(tree, reflect.TypeOf(obj), ""), nil
}

// A member is a part of a JSON document, with the type that it decodes into.
type member struct {
	path   string
	data   json.RawMessage
	goType reflect.Type
}

// valueFormats describes the types that parse their own JSON.
var valueFormats = map[reflect.Type]string{
	reflect.TypeFor[metav1.Duration]():   "a duration, such as 90s or 48h",
	reflect.TypeFor[resource.Quantity](): "a number, or a quantity such as 500m or 1Gi",
}

// locateValueError returns a [FieldError] for the innermost value that cannot be decoded, or nil if there is no such value.
// The paths that encoding/json reports will not do: they lack map keys and indexes, and a type that parses its own JSON gets no path.
func locateValueError(m member) error {
	err := json.Unmarshal(m.data, reflect.New(m.goType).Interface())
	if err == nil {
		return nil
	}
	if format := valueFormats[withoutPointers(m.goType)]; format != "" {
		return &FieldError{m.path, fmt.Sprintf("must be %s, not %.100s", format, m.data)}
	}
	for _, child := range m.children() {
		if err := locateValueError(child); err != nil {
			return err
		}
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return &FieldError{m.path, fmt.Sprintf("must be %s, not %s", describeGoType(mismatch.Type), describeJSONType(mismatch.Value))}
	}
	return &FieldError{m.path, err.Error()}
}

// children returns the items of a list, the entries of a map, or the known fields of a struct. JSON of another shape has none.
func (m member) children() []member {
	var children []member
	t := withoutPointers(m.goType)
	var items []json.RawMessage
	if t.Kind() == reflect.Slice && json.Unmarshal(m.data, &items) == nil {
		for i, item := range items {
			children = append(children, member{fmt.Sprintf("%s[%d]", m.path, i), item, t.Elem()})
		}
	}
	var entries map[string]json.RawMessage
	if json.Unmarshal(m.data, &entries) != nil {
		return children
	}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		child := member{path: strings.TrimPrefix(m.path+"."+key, "."), data: entries[key]}
		switch t.Kind() {
		case reflect.Map:
			child.goType = t.Elem()
		case reflect.Struct:
			_, child.goType = findField(t, key)
		}
		if child.goType != nil {
			children = append(children, child)
		}
	}
	return children
}

// locateBase64Error finds the field that is not valid base64, which encoding/json does not name.
func locateBase64Error(data []byte, obj any, cause error) error {
	var decoded struct {
		Spec             struct{ Source, Deployment struct{ Literal string } }
		Data, BinaryData map[string]string
	}
	_ = json.Unmarshal(data, &decoded) // a field that fails to decode here is not the cause
	valuesByPath := map[string]string{
		"spec.source.literal":     decoded.Spec.Source.Literal,
		"spec.deployment.literal": decoded.Spec.Deployment.Literal,
	}
	problem := "a literal archive must be in base64: " + cause.Error()
	switch obj.(type) {
	case *v1.Secret:
		problem = "must be in base64; text can go under stringData"
		for key, value := range decoded.Data {
			valuesByPath["data."+key] = value
		}
	case *v1.ConfigMap:
		problem = "must be in base64; text can go under data"
		for key, value := range decoded.BinaryData {
			valuesByPath["binaryData."+key] = value
		}
	}
	for _, path := range slices.Sorted(maps.Keys(valuesByPath)) {
		if _, err := base64.StdEncoding.DecodeString(valuesByPath[path]); err != nil {
			return &FieldError{path, problem}
		}
	}
	return cause
}

func describeGoType(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "a list"
	case reflect.Map, reflect.Struct:
		return "a mapping"
	}
	return "a whole number"
}

func describeJSONType(jsonType string) string {
	switch jsonType {
	case "array":
		return "a list"
	case "object":
		return "a mapping"
	case "bool":
		return "true or false"
	}
	return "a " + jsonType
}
