package runtimes

import (
	"path"
	"slices"
	"strings"

	"github.com/stokefn/stoke/internal/textfile"
)

// ForFiles returns the runtime for a project with these file names.
// It returns nil if the names fit no runtime, or fit several equally well.
func ForFiles(names []string) *Runtime {
	byMarker := recognizing(names, (*Runtime).isMarker)
	byExtension := recognizing(names, (*Runtime).Runs)
	byHint := recognizing(names, (*Runtime).isHint)
	switch {
	case len(byMarker) == 1:
		return byMarker[0]
	case len(byExtension) == 1:
		return byExtension[0]
	case len(byMarker) == 0 && len(byExtension) == 0 && len(byHint) == 1:
		return byHint[0]
	}
	return nil
}

// recognizing returns the runtimes that recognize at least one of the names.
func recognizing(names []string, recognizes func(*Runtime, string) bool) []*Runtime {
	var found []*Runtime
	for _, runtime := range All {
		if slices.ContainsFunc(names, func(name string) bool { return recognizes(runtime, name) }) {
			found = append(found, runtime)
		}
	}
	return found
}

// ForProgram returns the runtime that executes a file with these first bytes, or nil.
func ForProgram(head []byte) *Runtime {
	text := string(textfile.Decode(head))
	return find(func(r *Runtime) bool {
		return slices.ContainsFunc(r.Magic, func(magic string) bool { return strings.HasPrefix(text, magic) })
	})
}

// Runs reports whether a file is in the runtime's language.
func (r *Runtime) Runs(name string) bool { return slices.Contains(r.Extensions, extension(name)) }

// HasManifest reports whether any of a project's top-level file names calls for a build.
func (r *Runtime) HasManifest(names []string) bool {
	return slices.ContainsFunc(names, r.isManifest)
}

func (r *Runtime) isManifest(name string) bool {
	return slices.ContainsFunc(r.Manifests, func(pattern string) bool {
		matched, _ := path.Match(pattern, strings.ToLower(name)) // the patterns are well formed
		return matched
	})
}

func (r *Runtime) isMarker(name string) bool { return slices.Contains(r.Markers, name) }

func (r *Runtime) isHint(name string) bool { return slices.Contains(r.Hints, extension(name)) }

func extension(name string) string { return strings.ToLower(path.Ext(name)) }
