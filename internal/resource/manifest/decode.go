// Package manifest reads resources from the YAML and JSON that users write.
// It accepts keys in any letter case, and its errors name the file and the line.
package manifest

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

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
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return nil, &FieldError{
			Field:   withoutEmbeddedNames(mismatch.Field, reflect.TypeOf(obj)),
			Problem: fmt.Sprintf("must be %s, not %s", describeGoType(mismatch.Type), describeJSONType(mismatch.Value)),
		}
	}
	if _, ok := errors.AsType[base64.CorruptInputError](err); ok {
		return nil, locateBase64Error(data, obj, err)
	}
	if err != nil {
		return nil, err
	}
	delete(tree, "status") // only the server writes the status, so its unknown fields need no warning
	return unknownFields(tree, reflect.TypeOf(obj), ""), nil
}

// withoutEmbeddedNames removes the Go names of embedded structs from a field path that encoding/json reported.
func withoutEmbeddedNames(path string, t reflect.Type) string {
	var keys []string
	for key := range strings.SplitSeq(path, ".") {
		for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice || t.Kind() == reflect.Map {
			t = t.Elem()
		}
		if t.Kind() != reflect.Struct {
			break
		}
		if _, fieldType := findField(t, key); fieldType != nil {
			keys = append(keys, key)
			t = fieldType
		}
	}
	return strings.Join(keys, ".")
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
