package pack

import (
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stokefn/stoke/internal/project"
	"github.com/stokefn/stoke/runtimes"
)

// Runtime returns the built-in runtime that a source is written for, or nil if that cannot be told.
// For a directory, it looks at the top-level files, then for a program called main, and then one level deeper.
func (s Source) Runtime() *runtimes.Runtime {
	if runtime := s.runtimeByTopLevel(); runtime != nil || s.Dir == "" {
		return runtime
	}
	if runtime := runtimeOfProgram(filepath.Join(s.Dir, "main")); runtime != nil {
		return runtime
	}
	names := slices.Clone(s.Names)
	for _, name := range s.Names {
		subdirectory := filepath.Join(s.Dir, name)
		if IsAlwaysLeftOut(name) || mayHoldSecrets(name, true) || HoldsDependencies(subdirectory) {
			continue
		}
		entries, _ := os.ReadDir(subdirectory) // this fails for a file, which adds no names
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
	}
	return runtimes.ForFiles(names)
}

func (s Source) runtimeByTopLevel() *runtimes.Runtime {
	if runtime := runtimes.ForFiles(s.Names); runtime != nil || s.Filename == "" {
		return runtime
	}
	return runtimeOfProgram(s.File)
}

// runtimeOfProgram identifies a script or an executable by its first bytes.
func runtimeOfProgram(path string) *runtimes.Runtime {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, 16)) // a file that cannot be read is no program
	return runtimes.ForProgram(head)
}

// MustBeCompiled reports whether the source cannot run until it is built.
func (s Source) MustBeCompiled() bool {
	runtime := s.runtimeByTopLevel()
	return runtime != nil && runtime.Compiled && runtime.HasManifest(s.Names)
}

// NeedsBuild reports whether a runtime's builder has anything to do for the source.
// With useInstalled, dependencies that are already installed in the directory are uploaded, and need no build.
func (s Source) NeedsBuild(runtime *runtimes.Runtime, useInstalled bool) (bool, error) {
	isSingleFile := s.Filename != ""
	switch {
	case !runtime.HasManifest(s.Names), isSingleFile && !runtime.Compiled:
		return false, nil
	case s.Dir == "":
		return !slices.ContainsFunc(s.Names, isInstalledDependency), nil
	case runtime.NeedsBuild == nil:
		return true, nil
	}
	needed, err := runtime.NeedsBuild(s.Dir, func(name string) bool {
		_, err := os.Stat(filepath.Join(s.Dir, name))
		return useInstalled && err == nil && !s.ignore.Matches(name, true)
	})
	return needed, project.ReadError(err)
}

// isInstalledDependency reports whether a name at the top of an archive shows that the archive has been built already.
func isInstalledDependency(name string) bool {
	return name == nodeModules || path.Ext(name) == ".dist-info"
}

// UnknownLanguageError returns the error for code, with these top-level file names, that fits no built-in runtime.
func UnknownLanguageError(names []string) error {
	if len(names) == 1 && filepath.Ext(names[0]) == ".ts" {
		return errors.New("TypeScript must be compiled: deploy a directory whose package.json has a build script")
	}
	var known []string
	for _, runtime := range runtimes.All {
		known = append(known, runtime.Name+" for "+strings.Join(slices.Concat(runtime.Extensions, runtime.Hints), " "))
	}
	return project.Usagef("cannot tell which environment runs this code; name one with --env (built in: %s)", strings.Join(known, ", "))
}
