package manifest

import (
	"reflect"
	"strings"

	"github.com/agnivade/levenshtein"
)

// ignoredSuffix is the part of the warning about an unknown field that does not apply where such a field is an error.
const ignoredSuffix = ", and is dropped"

// UnknownField returns the warning for a path that [Decode] returned for obj. It suggests a field with a similar name, if there is any.
func UnknownField(obj any, path string) string {
	warning := path + " is not a field that Stoke knows" + ignoredSuffix
	t := reflect.TypeOf(obj)
	for step := range strings.SplitSeq(path, ".") {
		for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
			t = t.Elem()
		}
		if t.Kind() == reflect.Map {
			t = t.Elem()
			continue
		}
		if t.Kind() != reflect.Struct {
			break
		}
		key, _, _ := strings.Cut(step, "[")
		_, fieldType := findField(t, key)
		if fieldType == nil {
			return warning + DidYouMean(key, jsonNames(t))
		}
		t = fieldType
	}
	return warning
}

// DidYouMean returns "; did you mean X?" if a word looks like a typo for a candidate X. Otherwise it returns "".
func DidYouMean(word string, candidates []string) string {
	if meant := closestMatch(word, candidates); meant != "" {
		return "; did you mean " + meant + "?"
	}
	return ""
}

// closestMatch returns the candidate that is the fewest edits away from a word, or "" if none is within two edits.
// It allows fewer edits for a very short word.
func closestMatch(word string, candidates []string) string {
	var best string
	bestDistance := min(len(word)/2+1, 3)
	for _, candidate := range candidates {
		distance := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(candidate))
		if distance < bestDistance {
			best, bestDistance = candidate, distance
		}
	}
	return best
}
