// Package spec reads resources from the YAML and JSON that people write.
package spec

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
)

// A FieldError is a value of the wrong type.
type FieldError struct{ Field, Problem string }

func (e *FieldError) Error() string { return e.Field + ": " + e.Problem }

// Decode fills obj from JSON, whose keys may be in any letter case, and returns
// the paths of the fields that are set but that obj has no place for.
func Decode(data []byte, obj any) (unknown []string, err error) {
	var tree map[string]any
	if err := json.Unmarshal(data, &tree); err != nil {
		return nil, fmt.Errorf("not a JSON object: %w", err)
	}
	if err := json.Unmarshal(data, obj); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return nil, &FieldError{asWritten(wrong.Field, reflect.TypeOf(obj)), fmt.Sprintf("must be %s, not %s", describe(wrong.Type), describeValue(wrong.Value))}
		}
		if _, ok := errors.AsType[base64.CorruptInputError](err); ok {
			return nil, notBase64(data, obj, err)
		}
		return nil, err
	}
	delete(tree, "status") // the server's own, and not read
	return unknownFields(tree, reflect.TypeOf(obj), ""), nil
}

// asWritten takes the names of embedded structs out of a path from encoding/json.
func asWritten(path string, t reflect.Type) string {
	var keys []string
	for key := range strings.SplitSeq(path, ".") {
		for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice || t.Kind() == reflect.Map {
			t = t.Elem()
		}
		if t.Kind() != reflect.Struct {
			break
		}
		if field := fieldType(t, key); field != nil {
			keys, t = append(keys, key), field
		}
	}
	return strings.Join(keys, ".")
}

// notBase64 finds the field that encoding/json does not name.
func notBase64(data []byte, obj any, err error) error {
	var parts struct {
		Spec             struct{ Source, Deployment struct{ Literal string } }
		Data, BinaryData map[string]string
	}
	_ = json.Unmarshal(data, &parts) // what it cannot read is not the cause
	texts := map[string]string{"spec.source.literal": parts.Spec.Source.Literal, "spec.deployment.literal": parts.Spec.Deployment.Literal}
	field, values, what := "binaryData.", parts.BinaryData, "a literal archive must be in base64: "+err.Error()
	switch obj.(type) {
	case *v1.Secret:
		field, values, what = "data.", parts.Data, "must be in base64; text can go under stringData"
	case *v1.ConfigMap:
		what = "must be in base64; text can go under data"
	}
	for key, value := range values {
		texts[field+key] = value
	}
	for _, path := range slices.Sorted(maps.Keys(texts)) {
		if _, err := base64.StdEncoding.DecodeString(texts[path]); err != nil {
			return &FieldError{path, what}
		}
	}
	return err
}

func describe(t reflect.Type) string {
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

func describeValue(jsonType string) string {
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

var unmarshaler = reflect.TypeFor[json.Unmarshaler]()

// unknownFields walks a decoded value beside its type. The strict decoders at
// hand either stop at the first such field or insist on letter case.
func unknownFields(value any, t reflect.Type, path string) (unknown []string) {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if reflect.PointerTo(t).Implements(unmarshaler) {
		return nil
	}
	switch value := value.(type) {
	case []any:
		if t.Kind() == reflect.Slice {
			for i, item := range value {
				unknown = append(unknown, unknownFields(item, t.Elem(), path+"["+strconv.Itoa(i)+"]")...)
			}
		}
	case map[string]any:
		if t.Kind() != reflect.Struct {
			return nil
		}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			child := strings.TrimPrefix(path+"."+key, ".")
			if field := fieldType(t, key); field != nil {
				unknown = append(unknown, unknownFields(value[key], field, child)...)
			} else if value[key] != nil {
				unknown = append(unknown, child)
			}
		}
	}
	return unknown
}

// fieldType returns the type of the field of t that a key decodes into, or nil.
func fieldType(t reflect.Type, key string) reflect.Type {
	_, found := fieldOf(t, key)
	return found
}

// fieldOf is fieldType, with the field's proper name.
func fieldOf(t reflect.Type, key string) (string, reflect.Type) {
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" && field.Anonymous {
			if name, inner := fieldOf(field.Type, key); inner != nil {
				return name, inner
			}
		} else if strings.EqualFold(name, key) {
			return name, field.Type
		}
	}
	return "", nil
}
