// Package fieldmask names single fields of an object, so that a change can be limited to the fields that were asked for.
//
// A path is written as in JSON, such as spec.requireToken. A key of a map goes in brackets, as in metadata.labels[team].
// A function's variables count as a map, as in spec.env[MODE]. Any other list is one field.
package fieldmask

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
)

// indivisible lists the keys whose values make sense only as a whole. Changed does not look inside them.
var indivisible = []string{
	"functionref", "packageref", "environment", "source", "deployment", "onSuccess", "onFailure",
	"canary", "streaming", "corsConfig", "routeConfig", "podspec", "container",
}

// Changed returns the sorted paths of the fields in which two objects of one kind differ.
func Changed(a, b v1.Object) []string { return changedBelow(nil, treeOf(a), treeOf(b)) }

func changedBelow(parent []string, a, b tree) []string {
	keys := slices.Concat(slices.Collect(maps.Keys(a)), slices.Collect(maps.Keys(b)))
	slices.Sort(keys)
	var paths []string
	for _, key := range slices.Compact(keys) {
		if reflect.DeepEqual(a[key], b[key]) {
			continue
		}
		path := append(slices.Clip(parent), key)
		subtreeA, _ := a[key].(tree)
		subtreeB, _ := b[key].(tree)
		isDivisible := !slices.Contains(indivisible, key) && !slices.Equal(parent, variablesPath)
		if isDivisible && len(subtreeA)+len(subtreeB) > 0 {
			paths = append(paths, changedBelow(path, subtreeA, subtreeB)...)
		} else {
			paths = append(paths, formatPath(path))
		}
	}
	return paths
}

// Copy returns the user's fields of target, with the fields at some paths taken from source.
// A field that source lacks is cleared. The result has no defaults filled in.
func Copy[T v1.Object](target, source T, paths []string) (T, error) {
	targetTree := treeOf(target)
	sourceTree := treeOf(source)
	for _, path := range paths {
		copyField(targetTree, sourceTree, parsePath(path))
	}
	return objectOf(targetTree, target, source)
}

// copyField copies the field at a path from one tree to another. It also removes the parents that become empty.
func copyField(target, source tree, path []string) {
	key := path[0]
	value, isInSource := source[key]
	if len(path) > 1 {
		sourceChild, _ := value.(tree)
		targetChild, _ := target[key].(tree)
		if targetChild == nil {
			targetChild = tree{}
		}
		copyField(targetChild, sourceChild, path[1:])
		value = targetChild
		isInSource = isInSource || len(targetChild) > 0
	}
	if isInSource {
		target[key] = value
	} else {
		delete(target, key)
	}
}

// Overlap reports whether a path names the same field as one of some other paths, or a field inside or around it.
func Overlap(path string, others []string) bool {
	return slices.ContainsFunc(others, func(other string) bool { return isWithin(path, other) || isWithin(other, path) })
}

func isWithin(inner, outer string) bool {
	rest, hasPrefix := strings.CutPrefix(inner, outer)
	return hasPrefix && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

// Without returns the paths that do not overlap any of some other paths.
func Without(paths, others []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return Overlap(path, others) })
}

// Union returns the paths of several lists, sorted and without duplicates.
func Union(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}
