//go:build unix

package agent

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/stokefn/stoke/internal/compute/codebase"
)

// A virtualEnvironment holds a Python project's dependencies.
//
// The function runs at another path than its build, and perhaps with another interpreter's path. So after an install
// the environment loses its interpreter and its absolute paths, and the runtime creates an environment around what is left.
type virtualEnvironment struct {
	*build
	dir string
}

func (v *virtualEnvironment) programDir() string { return filepath.Join(v.dir, "bin") }

// siteDir returns the directory of the installed packages.
func (v *virtualEnvironment) siteDir() string {
	dirs, _ := fs.Glob(os.DirFS(v.dir), "lib/*/site-packages") // The pattern is well formed.
	return filepath.Join(append([]string{v.dir}, dirs[:min(len(dirs), 1)]...)...)
}

// install runs a command with the environment active, and then makes the environment independent of its path.
func (v *virtualEnvironment) install(command []string) error {
	if err := v.execute("python3", v.log, []string{"python3", "-m", "venv", "--without-pip", v.dir}); err != nil {
		return err
	}
	if err := v.runActivated(command); err != nil {
		return err
	}
	err := errors.Join(
		removeMatches(v.dir, "pyvenv.cfg", "lib64", "include", ".gitignore", ".lock", "bin/python", "bin/python[0-9]", "bin/python[0-9].*", "bin/𝜋thon", "bin/[Aa]ctivate*"),
		v.relocateScripts(),
		v.relocateSourcePaths(),
	)
	v.compileBytecode(v.siteDir())
	return err
}

func (v *virtualEnvironment) runActivated(command []string) error {
	original := maps.Clone(v.env)
	defer func() { v.env = original }()
	displayName := command[0]
	v.logCommand(withoutBuildDir(command, v.rootDir+"/"))

	program := []string{v.lookPath(command[0])}
	if command[0] == "pip" {
		pipDir, err := v.isolatePip()
		if err != nil {
			return err
		}
		v.env["PYTHONPATH"] = pipDir
		program = []string{filepath.Join(v.programDir(), "python3"), "-m", "pip"}
	}
	v.env["VIRTUAL_ENV"] = v.dir
	v.env["UV_PROJECT_ENVIRONMENT"] = v.dir
	v.env["UV_PYTHON"] = filepath.Join(v.programDir(), "python3")
	v.env["PATH"] = v.programDir() + ":" + v.env["PATH"]
	return v.execute(displayName, v.log, append(program, command[1:]...))
}

// relocateScripts makes each console script use the python3 on PATH.
func (v *virtualEnvironment) relocateScripts() error {
	interpreter := regexp.QuoteMeta(v.programDir()) + `/python[\d.]*`
	inShebang := regexp.MustCompile(`^#!` + interpreter)
	elsewhere := regexp.MustCompile(interpreter) // If the path is too long for a #! line, pip starts the interpreter from a shell.
	return editFiles(v.programDir(), "*", func(text []byte) []byte {
		if !bytes.HasPrefix(text, []byte("#!")) {
			return text
		}
		return elsewhere.ReplaceAll(inShebang.ReplaceAll(text, []byte("#!/usr/bin/env python3")), []byte("python3"))
	})
}

// relocateSourcePaths makes the editable packages find their source by a relative path.
func (v *virtualEnvironment) relocateSourcePaths() error {
	top := regexp.QuoteMeta(v.topDir)
	// A line of a .pth file is relative to the file's directory.
	pathLine := regexp.MustCompile(`(?m)^` + top)
	pthErr := editFiles(v.siteDir(), "*.pth", func(text []byte) []byte {
		return pathLine.ReplaceAllLiteral(text, []byte(codebase.Relative(v.siteDir(), v.topDir)))
	})
	// Build backends also write modules that hold the path in a string.
	pathString := regexp.MustCompile(`(['"])` + top)
	finderErr := editFiles(v.siteDir(), "_*editable*.py", func(text []byte) []byte {
		return pathString.ReplaceAll(text, []byte(`__file__.rpartition("/`+codebase.PythonDir+`/")[0] + $1`))
	})
	return errors.Join(pthErr, finderErr)
}

// editFiles replaces the content of each regular file in dir that matches a pattern.
func editFiles(dir, pattern string, edit func([]byte) []byte) error {
	names, _ := fs.Glob(os.DirFS(dir), pattern) // The patterns are well formed.
	for _, name := range names {
		if !codebase.IsFile(dir, name) {
			continue
		}
		path := filepath.Join(dir, name)
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if edited := edit(text); !bytes.Equal(edited, text) {
			if err := os.WriteFile(path, edited, 0o755); err != nil {
				return err
			}
		}
	}
	return nil
}

// linkPrograms makes the console scripts available in the project's bin directory too, where Fission's builder puts them.
func (v *virtualEnvironment) linkPrograms() error {
	programs, _ := os.ReadDir(v.programDir()) // The directory may be missing.
	binDir := filepath.Join(v.workDir, "bin")
	if len(programs) == 0 || os.MkdirAll(binDir, 0o755) != nil {
		return nil //nolint:nilerr // The project has a file named bin.
	}
	for _, program := range programs {
		target := codebase.Relative(binDir, filepath.Join(v.programDir(), program.Name()))
		if err := os.Symlink(target, filepath.Join(binDir, program.Name())); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// moveBesideCode puts the packages where a runtime that is not Stoke's looks for them. The project's own files win.
func (v *virtualEnvironment) moveBesideCode() error {
	packages, err := os.ReadDir(v.siteDir())
	if err != nil {
		return err
	}
	for _, entry := range packages {
		name := strings.TrimSuffix(entry.Name(), ".py")
		if !v.hasFile(name) && !v.hasFile(name+".py") {
			err = errors.Join(err, os.Rename(filepath.Join(v.siteDir(), entry.Name()), filepath.Join(v.workDir, entry.Name())))
		}
	}
	if !v.hasFile("bin") {
		err = errors.Join(err, os.Rename(v.programDir(), filepath.Join(v.workDir, "bin")))
	}
	return errors.Join(err, os.RemoveAll(v.dir))
}
