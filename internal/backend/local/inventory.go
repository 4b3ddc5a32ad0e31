package local

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stokefn/stoke/internal/compute/codebase"
	"github.com/stokefn/stoke/runtimes"
)

// An interpreterInventory lists the versions of each interpreter that the machine has, for projects that ask for a version.
// A sandbox's files are fixed when it starts, so the list is made once, and every sandbox of a runtime can read all of them.
type interpreterInventory struct {
	// byRuntime maps a *runtimes.Runtime to its *installations.
	byRuntime sync.Map
}

// installations are the installed interpreters of one runtime. Each function does its work on its first call.
type installations struct {
	paths       func() []string
	neededPaths func() []string
	versions    func() []codebase.Interpreter
}

func (i *interpreterInventory) of(runtime *runtimes.Runtime) *installations {
	if known, ok := i.byRuntime.Load(runtime); ok {
		return known.(*installations)
	}
	found := &installations{paths: sync.OnceValue(func() []string { return findInstallations(runtime) })}
	found.neededPaths = sync.OnceValue(func() []string { return neededPathsOf(found.paths()) })
	found.versions = sync.OnceValue(func() []codebase.Interpreter { return probeVersions(found.paths()) })
	known, _ := i.byRuntime.LoadOrStore(runtime, found)
	return known.(*installations)
}

// neededPaths returns the paths that a sandbox must be able to read in order to run any of a runtime's interpreters.
func (i *interpreterInventory) neededPaths(runtime *runtimes.Runtime) []string {
	return i.of(runtime).neededPaths()
}

// withVersions returns a runtime's interpreters. The first call runs each of them.
func (i *interpreterInventory) withVersions(runtime *runtimes.Runtime) []codebase.Interpreter {
	return i.of(runtime).versions()
}

// findInstallations returns the real path of each of a runtime's interpreters that is on PATH, or that a version manager has installed.
func findInstallations(runtime *runtimes.Runtime) []string {
	var patterns []string
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		for _, name := range runtime.InterpreterNames {
			patterns = append(patterns, filepath.Join(dir, name))
		}
	}
	for _, pattern := range runtime.ManagedInterpreters {
		patterns = append(patterns, os.ExpandEnv(pattern))
	}

	var paths []string
	for _, pattern := range patterns {
		matches, _ := filepath.Glob(pattern) // A directory on PATH whose name is a malformed pattern has no matches.
		for _, match := range matches {
			path := realPath(match)
			// A version manager's shim is a script, or a link to the manager itself.
			isNamedRight := strings.HasPrefix(filepath.Base(path), runtime.Name)
			if isNamedRight && !slices.Contains(paths, path) && !isScript(path) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

func isScript(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, len("#!"))
	_, _ = file.Read(start) // A file that cannot be read does not run either.
	return string(start) == "#!"
}

// neededPathsOf returns the paths that exist among those that some installed programs need.
func neededPathsOf(programs []string) []string {
	var paths []string
	for _, program := range programs {
		paths = append(paths, interpreter{path: program}.neededPaths()...)
	}
	return outermostPaths(slices.DeleteFunc(paths, func(path string) bool { return !exists(path) }))
}

func probeVersions(paths []string) []codebase.Interpreter {
	const timeout = 30 * time.Second
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	var interpreters []codebase.Interpreter
	for _, path := range paths {
		interpreters = append(interpreters, codebase.Interpreter{Path: path, Version: codebase.ProbeVersion(ctx, path)})
	}
	return interpreters
}

// packageManagerPaths returns the paths that a build needs in order to run a runtime's package managers that are on PATH.
func packageManagerPaths(runtime *runtimes.Runtime) []string {
	var programs []string
	for _, name := range runtime.PackageManagers {
		if path, err := exec.LookPath(name); err == nil {
			programs = append(programs, path)
		}
	}
	return neededPathsOf(programs)
}
