package stoketest

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

// findNodeModules returns the directory in which `npm ci` installs the repository's libraries.
// That directory is beside go.mod, which may be any number of levels above a test's working directory.
func findNodeModules(tb testing.TB) string {
	dir, err := os.Getwd()
	Must(tb, err)
	for dir != filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return filepath.Join(dir, "node_modules")
		}
		dir = filepath.Dir(dir)
	}
	tb.Fatal("there is no go.mod above the working directory")
	return ""
}

// NeedNodeLibrary copies one of the repository's npm development dependencies, and all that the library depends on,
// into dir/node_modules. The copy is named as. The test is skipped, as by [Need], if the libraries are not installed.
func NeedNodeLibrary(tb testing.TB, dir, library, as string) {
	tb.Helper()
	Need(tb, NodeLibraries)
	copyLibrary(tb, filepath.Join(dir, "node_modules"), library, as)
}

// copyLibrary copies a library to the directory into/as, and then copies its dependencies beside it.
func copyLibrary(tb testing.TB, into, library, as string) {
	from := filepath.Join(findNodeModules(tb), library)
	to := filepath.Join(into, as)
	if _, err := os.Stat(from); err != nil {
		return // npm nested this library inside another, so it was copied with that library
	}
	if _, err := os.Stat(to); err == nil {
		return // already copied
	}
	files := os.DirFS(from)
	Must(tb, os.CopyFS(to, files))
	nested, err := fs.Glob(files, "node_modules/*/package.json")
	Must(tb, err)
	for _, name := range append(nested, "package.json") {
		text, err := fs.ReadFile(files, name)
		Must(tb, err)
		var manifest struct{ Dependencies map[string]string }
		Must(tb, json.Unmarshal(text, &manifest))
		for dependency := range manifest.Dependencies {
			copyLibrary(tb, into, dependency, dependency)
		}
	}
}
