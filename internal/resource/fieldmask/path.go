package fieldmask

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/manifest"
)

// mapKeys lists the keys whose values are maps. A path puts the key that follows one of these in brackets.
var mapKeys = []string{"labels", "annotations", "data", "binaryData", "env", "limits", "requests"}

// escapeKey escapes the characters that a key in brackets cannot contain.
var escapeKey = strings.NewReplacer("%", "%25", "]", "%5D")

func formatPath(keys []string) string {
	path := keys[0]
	for i, key := range keys[1:] {
		if slices.Contains(mapKeys, keys[i]) || strings.ContainsAny(key, ".[]") {
			path += "[" + escapeKey.Replace(key) + "]"
		} else {
			path += "." + key
		}
	}
	return path
}

// pathStep matches one key of a path, with or without brackets.
var pathStep = regexp.MustCompile(`\[([^]]*)]|([^.[]+)`)

// wholePath matches a well-formed path.
var wholePath = regexp.MustCompile(`^[^.[]+(\.[^.[]+|\[[^]]+])*$`)

func parsePath(path string) []string {
	var keys []string
	for _, match := range pathStep.FindAllStringSubmatch(path, -1) {
		inBrackets, _ := url.PathUnescape(match[1]) // A malformed escape gives an empty key, which Check refuses.
		keys = append(keys, inBrackets+match[2])
	}
	return keys
}

// Check returns an error unless a path names a field that users write in objects like obj.
func Check(obj v1.Object, path string) error {
	keys := parsePath(path)
	inKind := keys
	if _, isFunction := obj.(*v1.Function); isFunction && len(keys) == 3 && slices.Equal(keys[:2], variablesPath) {
		inKind = variablesPath
	}
	isKnown := wholePath.MatchString(path) && !slices.Contains(keys, "") && manifest.HasField(obj, inKind)
	isWrittenByServer := Overlap(path, []string{"status", "metadata"}) && !Overlap(path, []string{"metadata.labels", "metadata.annotations"})
	if !isKnown || isWrittenByServer {
		return fmt.Errorf("%q is not a field that can be set", path)
	}
	return nil
}
