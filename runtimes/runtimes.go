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

//go:embed node/*.js node/package.json python/*.py python/stoke_runtime/*.py go/host/*.go go/pluginhost/*.go
var files embed.FS

// A Runtime is a built-in runtime, and the environment that is named after it.
type Runtime struct {
	Name string
	// Aliases are other names of Fission's that its images go by.
	Aliases []string
	// Tool is looked for on PATH, to build with. With the arguments in Locate it prints
	// its own real path, and then the directories of its libraries, a line each.
	Tool   string
	Locate []string
	// Interpreted is set if the tool is given the runtime's directory to run. The other
	// runtimes are the agent.
	Interpreted bool
	// Forks is set if the runtime can be a fork server.
	Forks bool
	// Code is recognized by Markers, or else by Extensions, or else by Hints, which are
	// extensions that other languages' projects have too.
	Markers, Extensions, Hints []string
	// Manifests are patterns for the files that call for a build, and MainFile names
	// a source that is one file with no name.
	Manifests []string
	MainFile  string
	// RequestsPerPod is how many requests at once suit an instance.
	RequestsPerPod int
	// Memory is set if the runtime must be told its memory limit.
	Memory *MemorySetting
}

// All lists the built-in runtimes.
var All = []*Runtime{
	Node,
	{
		Name:           "python",
		Aliases:        []string{"python-fastapi"},
		Tool:           "python3",
		Locate:         []string{"-c", `import sys; print(sys.executable, sys.base_prefix + "/lib", *sys.path, sep="\n")`},
		Interpreted:    true,
		Forks:          true,
		Markers:        []string{"main.py", "requirements.txt", "pyproject.toml"},
		Extensions:     []string{".py"},
		Manifests:      []string{"requirements.txt", "pyproject.toml"},
		MainFile:       "main.py",
		RequestsPerPod: 8,
	},
	Go,
	{
		Name:           "binary",
		Hints:          []string{".sh", ".bash"},
		Manifests:      []string{"build.sh"},
		MainFile:       "main",
		RequestsPerPod: 8,
	},
}

// Node is the one runtime whose manifest does not always call for a build.
var Node = &Runtime{
	Name:           "node",
	Tool:           "node",
	Locate:         []string{"-p", "process.execPath"},
	Interpreted:    true,
	Markers:        []string{"package.json"},
	Extensions:     []string{".js", ".mjs", ".cjs"},
	Manifests:      []string{"package.json"},
	MainFile:       "index.js",
	Memory:         nodeMemory,
	RequestsPerPod: 100,
}

// Go is the one runtime whose source cannot run as it is.
var Go = &Runtime{
	Name:           "go",
	Tool:           "go",
	Locate:         []string{"list", "-f", "{{context.GOROOT}}/bin/go\n{{context.GOROOT}}", "unsafe"},
	Markers:        []string{"go.mod"},
	Extensions:     []string{".go"},
	Hints:          []string{".so"},
	Manifests:      []string{"go.mod", "*.go"},
	MainFile:       "main.go",
	Memory:         goMemory,
	RequestsPerPod: 100,
}

// Files returns the runtimes' sources, each in a directory of its name.
func Files() fs.FS { return files }

// Image is the image name that stands for the runtime.
func (r *Runtime) Image() string { return r.Name + "-env" }

// BuilderImage is the image name that stands for its builder.
func (r *Runtime) BuilderImage() string { return r.Name + "-builder" }

// Named returns the runtime with a name, or nil.
func Named(name string) *Runtime {
	return find(func(r *Runtime) bool { return r.Name == name })
}

// ForInterpreter returns the runtime that a program of this name runs, or nil.
func ForInterpreter(program string) *Runtime {
	return find(func(r *Runtime) bool { return r.Interpreted && r.Tool == program })
}

// ForImage returns the runtime that an image stands for, whatever its
// registry, version suffix and tag, or nil.
func ForImage(image string) *Runtime { return forImage(image, "-env") }

// ForBuilderImage is ForImage for the image of a builder.
func ForBuilderImage(image string) *Runtime { return forImage(image, "-builder") }

func forImage(image, suffix string) *Runtime {
	name, _, _ := strings.Cut(image, "@")
	name, _, _ = strings.Cut(path.Base(name), ":")
	language, _, found := strings.Cut(name+"-", suffix+"-")
	return find(func(r *Runtime) bool { return found && (r.Name == language || slices.Contains(r.Aliases, language)) })
}

// ForFiles returns the one runtime that files of these names point to, or nil.
func ForFiles(names []string) *Runtime {
	byMarker := func(r *Runtime, name string) bool { return slices.Contains(r.Markers, name) }
	byHint := func(r *Runtime, name string) bool { return slices.Contains(r.Hints, extension(name)) }
	ambiguous := false
	for i, recognizes := range []func(*Runtime, string) bool{byMarker, (*Runtime).Runs, byHint} {
		found := slices.DeleteFunc(slices.Clone(All), func(r *Runtime) bool {
			return !slices.ContainsFunc(names, func(name string) bool { return recognizes(r, name) })
		})
		if len(found) == 1 && (i < 2 || !ambiguous) {
			return found[0]
		}
		ambiguous = ambiguous || len(found) > 1
	}
	return nil
}

// ForProgram returns the binary runtime if a file starts as a script or an executable does, or nil.
func ForProgram(head []byte) *Runtime {
	for _, magic := range []string{"#!", "\xef\xbb\xbf#!", "\x7fELF", "\xcf\xfa\xed\xfe"} {
		if strings.HasPrefix(string(head), magic) {
			return Named("binary")
		}
	}
	return nil
}

// Runs reports whether a file is in the runtime's language.
func (r *Runtime) Runs(name string) bool { return slices.Contains(r.Extensions, extension(name)) }

// Builds reports whether any of the files at the top of some code calls for a build.
func (r *Runtime) Builds(names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		return slices.ContainsFunc(r.Manifests, func(pattern string) bool {
			matched, _ := path.Match(pattern, strings.ToLower(name)) // the patterns are well formed
			return matched
		})
	})
}

func extension(name string) string { return strings.ToLower(path.Ext(name)) }

func find(match func(*Runtime) bool) *Runtime {
	if i := slices.IndexFunc(All, match); i >= 0 {
		return All[i]
	}
	return nil
}
