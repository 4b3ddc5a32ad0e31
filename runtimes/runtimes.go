// Package runtimes embeds the built-in runtimes, and says what the rest of
// Stoke needs to know about each. It is not part of the stable API.
package runtimes

import (
	"embed"
	"io/fs"
	"path"
	"slices"
	"strings"
)

//go:embed node/*.js node/package.json python/*.py python/stoke_runtime/*.py
var files embed.FS

// A Runtime is a built-in runtime, and the environment that is named after it.
type Runtime struct {
	Name string
	// Interpreter is looked for on PATH, and is given the runtime's directory
	// to run. With the arguments in Locate it prints its own real path, and
	// then the directories of its libraries, a line each.
	Interpreter string
	Locate      []string
	// Extensions and Markers are the files by which code is recognized.
	Extensions, Markers []string
	// RequestsPerPod is how many requests at once suit an instance.
	RequestsPerPod int
}

// All lists the built-in runtimes.
var All = []*Runtime{
	{
		Name:           "node",
		Interpreter:    "node",
		Locate:         []string{"-p", "process.execPath"},
		Extensions:     []string{".js", ".mjs", ".cjs"},
		Markers:        []string{"package.json"},
		RequestsPerPod: 100,
	},
	{
		Name:           "python",
		Interpreter:    "python3",
		Locate:         []string{"-c", `import sys; print(sys.executable, sys.base_prefix + "/lib", *sys.path, sep="\n")`},
		Extensions:     []string{".py"},
		Markers:        []string{"main.py", "requirements.txt", "pyproject.toml"},
		RequestsPerPod: 8,
	},
}

// Files returns the runtimes' sources, each in a directory of its name.
func Files() fs.FS { return files }

// Image is the image name that stands for the runtime.
func (r *Runtime) Image() string { return r.Name + "-env" }

// Named returns the runtime with a name, or nil.
func Named(name string) *Runtime {
	return find(func(r *Runtime) bool { return r.Name == name })
}

// ForInterpreter returns the runtime that a program of this name runs, or nil.
func ForInterpreter(program string) *Runtime {
	return find(func(r *Runtime) bool { return r.Interpreter == program })
}

// ForImage returns the runtime that an image stands for, whatever its
// registry, version suffix and tag, or nil.
func ForImage(image string) *Runtime {
	name, _, _ := strings.Cut(image, "@")
	name, _, _ = strings.Cut(path.Base(name), ":")
	return find(func(r *Runtime) bool { return name == r.Image() || strings.HasPrefix(name, r.Image()+"-") })
}

// ForFiles returns the one runtime that files of these names point to, or nil.
// A marker counts for more than an extension.
func ForFiles(names []string) *Runtime {
	byMarker := func(r *Runtime, name string) bool { return slices.Contains(r.Markers, name) }
	for _, recognizes := range []func(*Runtime, string) bool{byMarker, (*Runtime).Runs} {
		found := slices.DeleteFunc(slices.Clone(All), func(r *Runtime) bool {
			return !slices.ContainsFunc(names, func(name string) bool { return recognizes(r, name) })
		})
		if len(found) == 1 {
			return found[0]
		}
	}
	return nil
}

// Runs reports whether a file is in the runtime's language.
func (r *Runtime) Runs(name string) bool {
	return slices.Contains(r.Extensions, strings.ToLower(path.Ext(name)))
}

func find(match func(*Runtime) bool) *Runtime {
	if i := slices.IndexFunc(All, match); i >= 0 {
		return All[i]
	}
	return nil
}
