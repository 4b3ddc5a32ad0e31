package stoketest

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

// nodeModules is where npm ci puts the libraries, as seen from a test's directory.
const nodeModules = "../node_modules"

// NeedNodeLibrary needs one of the repository's development dependencies, and copies
// it into a function's directory under a name, with all that it depends on.
func NeedNodeLibrary(tb testing.TB, dir, library, as string) {
	tb.Helper()
	Need(tb, NodeLibraries)
	copyLibrary(tb, filepath.Join(dir, "node_modules"), library, as)
}

func copyLibrary(tb testing.TB, into, library, as string) {
	from, to := filepath.Join(nodeModules, library), filepath.Join(into, as)
	_, missing := os.Stat(from) // one that npm nested has come with its parent
	if _, err := os.Stat(to); err == nil || missing != nil {
		return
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
