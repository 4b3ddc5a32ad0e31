// Package runtimes describes the built-in runtimes, and embeds their sources. It is not part of the stable API.
//
// Each runtime is described in a file of its own, such as node.go, and is registered in [All].
// The rest of Stoke reads the descriptions. What is particular to a language is kept in tables by the runtime's name.
package runtimes

import (
	"embed"
	"path"
	"slices"
	"strings"
)

// A Runtime describes a built-in runtime. Each has a built-in environment of the same name.
type Runtime struct {
	Name string
	// Aliases are other names that Fission's images for this language have.
	Aliases []string
	// Sources holds the runtime's own code, in a directory named after the runtime.
	Sources embed.FS

	// Tool is the interpreter or compiler, which is looked for on PATH.
	Tool string
	// Locate is the arguments that make Tool print its real path and then its library directories, one a line.
	Locate []string
	// InterpreterNames are patterns for the names that other versions of the interpreter have on PATH.
	InterpreterNames []string
	// ManagedInterpreters are patterns for the interpreters that version managers install. They may use environment variables.
	ManagedInterpreters []string
	// PackageManagers are the optional programs that a build uses if they are on PATH.
	PackageManagers []string
	// Interpreted is set if the runtime starts as Tool with the directory of Sources as its argument.
	// Any other runtime starts as the agent.
	Interpreted bool
	// Compiled is set if a function's source cannot run until it is built. A compiled runtime's image has no compiler.
	Compiled bool
	// Forks is set if one process of the runtime can fork the others.
	Forks bool
	// LoadsGoPlugins is set if a function may be a Go plugin, for which a host program must be compiled.
	LoadsGoPlugins bool

	// Markers are file names that identify a project as this runtime's.
	Markers []string
	// Extensions identify source files in the runtime's language. They are used if a project has no marker file.
	Extensions []string
	// Hints are extensions that other languages' projects have too. They are used only if nothing else identifies a project.
	Hints []string
	// Magic lists the bytes with which a file begins if this runtime executes it.
	Magic []string

	// Manifests are patterns for the files that call for a build.
	Manifests []string
	// MainFile is the name given to a source that is a single file with no name.
	MainFile string

	// RequestsPerPod is how many concurrent requests an instance takes by default.
	RequestsPerPod int
	// Memory is set if the runtime must be told its memory limit.
	Memory *MemorySetting
	// Debugger is set if the runtime can open a debugger for `stoke dev --inspect`.
	Debugger *Debugger
}

// All lists the built-in runtimes. In a build, the tool of a later runtime comes earlier on PATH.
var All = []*Runtime{node, python, golang, binary}

// Image returns the image name that stands for the runtime.
func (r *Runtime) Image() string { return r.Name + "-env" }

// BuilderImage returns the image name that stands for the runtime's builder.
func (r *Runtime) BuilderImage() string { return r.Name + "-builder" }

// Named returns the runtime with a name, or nil.
func Named(name string) *Runtime {
	return find(func(r *Runtime) bool { return r.Name == name })
}

// ForInterpreter returns the runtime whose interpreter has a program name, or nil.
func ForInterpreter(program string) *Runtime {
	return find(func(r *Runtime) bool { return r.Interpreted && r.Tool == program })
}

// ForImage returns the runtime that an image stands for, or nil. It ignores the registry, a version suffix and the tag.
func ForImage(image string) *Runtime { return forImage(image, "-env") }

// ForBuilderImage is [ForImage] for the image of a builder.
func ForBuilderImage(image string) *Runtime { return forImage(image, "-builder") }

func forImage(image, suffix string) *Runtime {
	name, _, _ := strings.Cut(image, "@")
	name, _, _ = strings.Cut(path.Base(name), ":")
	language, _, found := strings.Cut(name+"-", suffix+"-")
	if !found {
		return nil
	}
	return find(func(r *Runtime) bool { return r.Name == language || slices.Contains(r.Aliases, language) })
}

func find(match func(*Runtime) bool) *Runtime {
	if i := slices.IndexFunc(All, match); i >= 0 {
		return All[i]
	}
	return nil
}
