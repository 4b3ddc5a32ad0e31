package spec

import (
	"reflect"
	"strings"

	"github.com/agnivade/levenshtein"
)

// UnknownField words the warning for a path that [Decode] returned for obj.
func UnknownField(obj any, path string) string {
	warning := path + " is not a field that Stoke knows, and is dropped"
	t := reflect.TypeOf(obj)
	for step := range strings.SplitSeq(path, ".") {
		for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
			t = t.Elem()
		}
		if t.Kind() != reflect.Struct {
			break
		}
		key, _, _ := strings.Cut(step, "[")
		if field := fieldType(t, key); field != nil {
			t = field
		} else if meant := nearest(key, keysOf(t)); meant != "" {
			return warning + "; did you mean " + meant + "?"
		} else {
			break
		}
	}
	return warning
}

func keysOf(t reflect.Type) (keys []string) {
	for field := range t.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			keys = append(keys, name)
		} else if field.Anonymous {
			keys = append(keys, keysOf(field.Type)...)
		}
	}
	return keys
}

// nearest returns the one of some words that another is a slip for, or nothing.
func nearest(word string, words []string) (meant string) {
	least := min(len(word)/2+1, 3)
	for _, candidate := range words {
		if d := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(candidate)); d < least {
			meant, least = candidate, d
		}
	}
	return meant
}
