package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/project/spec"
	"github.com/stokefn/stoke/internal/storage/archive"
	"github.com/stokefn/stoke/runtimes"
)

const (
	ignoreFile  = ".stokeignore"
	nodeModules = "node_modules"
)

// leftOut are the files in a function's directory that are not its code:
// history, caches, and what editors leave behind.
var leftOut = []string{".git", ".venv", "__pycache__", ".DS_Store", "*.sw[a-px]", "*~", ".#*"}

func isLeftOut(name string) bool {
	return slices.ContainsFunc(leftOut, func(pattern string) bool {
		matched, _ := path.Match(pattern, path.Base(name))
		return matched
	})
}

// isInstalled reports whether a directory is what a build makes for itself.
func isInstalled(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, "pyvenv.cfg"))
	return err == nil || filepath.Base(dir) == nodeModules
}

// A project is what deploy and --code are given: a file, a directory or a URL.
type project struct {
	// A directory is packed once it is known whether it will be built, and has only names till then.
	code
	dir    string
	ignore spec.Ignore
}

func openProject(location string) (p project, err error) {
	if isURL(location) {
		return project{code: codeAtURL(location)}, nil
	}
	if info, err := os.Stat(location); err != nil {
		return p, pathError(err)
	} else if !info.IsDir() {
		p.code, err = codeOfFile(location, filepath.Base(location))
		return p, err
	}
	p.dir = location
	if p.ignore, err = spec.ReadIgnore(filepath.Join(location, ignoreFile)); err != nil {
		return p, pathError(err)
	}
	entries, err := os.ReadDir(location)
	for _, entry := range entries {
		if !p.ignore.Matches(entry.Name(), entry.IsDir()) {
			p.names = append(p.names, entry.Name())
		}
	}
	return p, pathError(err)
}

// runtime returns the built-in one that the code's files point to, or nil.
func (c code) runtime() *runtimes.Runtime {
	if rt := runtimes.ForFiles(c.names); rt != nil || c.Filename == "" {
		return rt
	}
	f, err := os.Open(c.file)
	if err != nil {
		return nil
	}
	defer f.Close()
	head, _ := io.ReadAll(io.LimitReader(f, 16)) // it has just been read
	return runtimes.ForProgram(head)
}

// runtime also knows a directory by a program called main, or by the files in its folders.
func (p project) runtime() *runtimes.Runtime {
	if rt := p.code.runtime(); rt != nil || p.dir == "" {
		return rt
	}
	names := slices.Clone(p.names)
	for _, name := range p.names {
		if folder := filepath.Join(p.dir, name); !isLeftOut(name) && !spec.MayHoldSecrets(name, true) && !isInstalled(folder) {
			entries, _ := os.ReadDir(folder) // most are files
			for _, entry := range entries {
				names = append(names, entry.Name())
			}
		}
	}
	return cmp.Or(code{Archive: v1.Archive{Filename: "main"}, file: filepath.Join(p.dir, "main")}.runtime(), runtimes.ForFiles(names))
}

// isGoSource reports whether the code cannot run unless it is built.
func (c code) isGoSource() bool { return c.runtime() == runtimes.Go && runtimes.Go.Builds(c.names) }

// needsBuild reports whether a runtime's builder has anything to do. With local, what is installed counts.
func (p project) needsBuild(rt *runtimes.Runtime, local bool) (bool, error) {
	switch {
	case !rt.Builds(p.names), p.Filename != "" && rt != runtimes.Go:
		return false, nil
	case p.dir == "":
		return !slices.ContainsFunc(p.names, func(name string) bool { return name == nodeModules || path.Ext(name) == ".dist-info" }), nil
	case rt != runtimes.Node:
		return true, nil
	}
	text, err := os.ReadFile(filepath.Join(p.dir, "package.json"))
	if err != nil {
		return false, pathError(err)
	}
	manifest, err := runtimes.ParseNodeProject(text)
	if _, absent := os.Stat(filepath.Join(p.dir, nodeModules)); local && absent == nil && !p.ignore.Matches(nodeModules, true) {
		return manifest.Scripts["build"] != "", err
	}
	return manifest.NeedsBuild(), err
}

// isAmong reports whether a file is one of some others, under whatever name.
func isAmong(path string, others []string) bool {
	return slices.ContainsFunc(others, func(other string) bool {
		a, errA := os.Stat(path)
		b, errB := os.Stat(other)
		return errA == nil && errB == nil && os.SameFile(a, b)
	})
}

// pack returns a file as it is, or a directory's contents as a zip, without the files of the function's variables.
func (p project) pack(building bool, envFiles []string) (code, error) {
	if p.dir == "" {
		return p.code, nil
	}
	var withheld []string
	files, err := archive.Collect(p.dir, "", func(f archive.File, isDir bool) bool {
		switch {
		case isLeftOut(f.Name), f.Name == ignoreFile, p.ignore.Matches(f.Name, isDir), building && isInstalled(f.Path):
		case p.ignore.Names(f.Name, isDir):
			return false
		case isAmong(f.Path, envFiles):
		case spec.MayHoldSecrets(f.Name, isDir):
			withheld = append(withheld, f.Name)
		default:
			return false
		}
		return true
	})
	if err != nil {
		return code{}, pathError(err)
	} else if len(files) == 0 {
		return code{}, fmt.Errorf("%s has no files", p.dir)
	}
	c, err := codeOfFiles(files)
	c.withheld = withheld
	return c, err
}
