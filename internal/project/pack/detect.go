package pack

import (
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stokefn/stoke/internal/compute/codebase"
	"github.com/stokefn/stoke/internal/project"
	"github.com/stokefn/stoke/runtimes"
)

// Runtime returns the built-in runtime that a source is written for, or nil if that cannot be told.
// For a directory, it looks at the top-level files, then for a program called main, and then one level deeper.
func (s Source) Runtime() *runtimes.Runtime {
	if s.isWebsite() {
		return runtimes.Named("binary")
	}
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
	if runtime := runtimes.ForFiles(names); runtime != nil || !s.IsServerOrSite() {
		return runtime
	}
	return runtimes.Named("binary")
}

func (s Source) isWebsite() bool { return s.Dir != "" && codebase.IsWebsite(s.Dir) }

// IsServerOrSite reports whether the source has a Procfile, or is a static site.
func (s Source) IsServerOrSite() bool {
	return s.isWebsite() || slices.ContainsFunc(s.Names, func(name string) bool { return strings.EqualFold(name, "Procfile") })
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
	return s.isTypeScript() || (runtime != nil && runtime.Compiled && runtime.HasManifest(s.Names))
}

// isTypeScript reports whether the top of the source has TypeScript, and no JavaScript.
func (s Source) isTypeScript() bool {
	isJavaScript := func(name string) bool { return runtimes.Named("node").Runs(name) && !codebase.IsTypeScript(name) }
	return slices.ContainsFunc(s.Names, codebase.IsTypeScript) && !slices.ContainsFunc(s.Names, isJavaScript)
}

// NeedsBuild reports whether a runtime's builder has anything to do for the source.
// With useInstalled, dependencies that are already installed in the directory are uploaded, and need no build.
func (s Source) NeedsBuild(runtime *runtimes.Runtime, useInstalled bool) (bool, error) {
	isSingleFile := s.Filename != ""
	switch {
	case runtime.Name == "node" && s.Dir != "":
		return s.nodeDirNeedsBuild(useInstalled)
	case runtime.Name == "node" && s.isTypeScript():
		return true, nil
	case !runtime.HasManifest(s.Names), isSingleFile && !runtime.Compiled:
		return false, nil
	}
	return s.Dir != "" || !slices.ContainsFunc(s.Names, isInstalledDependency), nil
}

func (s Source) nodeDirNeedsBuild(useInstalled bool) (bool, error) {
	dir, err := filepath.Abs(s.Dir)
	if err != nil {
		return false, err
	}
	isUploaded := func(file string) bool { return !s.ignore.Matches(codebase.Relative(dir, file), false) }
	if slices.ContainsFunc(codebase.TypeScriptFiles(dir), isUploaded) {
		return true, nil
	}
	if !slices.Contains(s.Names, "package.json") {
		return false, nil
	}
	return codebase.NodeNeedsInstall(dir, useInstalled && slices.Contains(s.Names, nodeModules))
}

// isInstalledDependency reports whether a name at the top of an archive shows that the archive has been built already.
func isInstalledDependency(name string) bool {
	return name == nodeModules || name == codebase.StokeDir || path.Ext(name) == ".dist-info"
}

// UnknownLanguageError returns the error for code that fits no built-in runtime.
func UnknownLanguageError() error {
	var known []string
	for _, runtime := range runtimes.All {
		known = append(known, runtime.Name+" for "+strings.Join(slices.Concat(runtime.Extensions, runtime.Hints), " "))
	}
	return project.Usagef("cannot tell which environment runs this code; name one with --env (built in: %s), or say what to run with --command or --static", strings.Join(known, ", "))
}
