package pack

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/stokefn/stoke/internal/compute/codebase"
	"github.com/stokefn/stoke/internal/project"
	"github.com/stokefn/stoke/internal/storage/archive"
)

const (
	// IgnoreFile names the files in a function's directory that are not to be uploaded, in the syntax of .gitignore.
	IgnoreFile  = ".stokeignore"
	nodeModules = "node_modules"
)

// alwaysLeftOut are patterns for version history, caches and editors' temporary files.
var alwaysLeftOut = []string{".git", ".venv", "__pycache__", ".DS_Store", "*.sw[a-px]", "*~", ".#*"}

// IsAlwaysLeftOut reports whether a file or directory is never part of a function's code.
func IsAlwaysLeftOut(name string) bool { return matchesAny(alwaysLeftOut, path.Base(name)) }

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, name) // the patterns are well formed
		return matched
	})
}

// HoldsDependencies reports whether a directory is node_modules or a Python virtual environment. A build creates its own.
func HoldsDependencies(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, "pyvenv.cfg"))
	return err == nil || filepath.Base(dir) == nodeModules
}

// A Source is a function's code as a user names it: a file, a directory or a URL.
type Source struct {
	// Code is complete for a file or a URL. For a directory it has only Names, because
	// what is packed depends on whether the code will be built.
	Code
	// Dir is set if the source is a directory.
	Dir    string
	ignore Ignore
}

// Open reads a file, or lists the top of a directory. It does not download a URL.
func Open(location string) (Source, error) {
	if IsURL(location) {
		return Source{Code: FromURL(location)}, nil
	}
	info, err := os.Stat(location)
	if err != nil {
		return Source{}, project.ReadError(err)
	}
	if !info.IsDir() {
		code, err := FromFile(location, filepath.Base(location))
		return Source{Code: code}, err
	}

	source := Source{Dir: location}
	source.ignore, err = ReadIgnore(filepath.Join(location, IgnoreFile))
	if err != nil {
		return Source{}, project.ReadError(err)
	}
	entries, err := os.ReadDir(location)
	for _, entry := range entries {
		if !source.ignore.Matches(entry.Name(), entry.IsDir()) {
			source.Names = append(source.Names, entry.Name())
		}
	}
	return source, project.ReadError(err)
}

// Options affect which files of a directory are packed.
type Options struct {
	// WillBeBuilt leaves out installed dependencies.
	WillBeBuilt bool
	// LeftOut are the paths of more files to leave out, such as those whose variables go into a Secret.
	LeftOut []string
	// Companions are files and directories outside the source's directory to pack with it. See [Source.Companions].
	Companions []string
}

// Pack returns a directory's files as a zip. It returns a file or a URL as it is.
func (s Source) Pack(opts Options) (Code, error) {
	if s.Dir == "" {
		return s.Code, nil
	}
	c := &collection{Options: opts}
	for _, path := range opts.LeftOut {
		if info, err := os.Stat(path); err == nil {
			c.leftOut = append(c.leftOut, info)
		}
	}
	var err error
	if len(opts.Companions) == 0 {
		err = c.add(s, "")
	} else {
		defer c.removeRecord()
		err = c.addWithCompanions(s)
	}
	if err != nil {
		return Code{}, project.ReadError(err)
	}
	if len(c.files) == 0 {
		return Code{}, fmt.Errorf("%s has no files", s.Dir)
	}
	code, err := FromFiles(c.files)
	code.withheld = c.withheld
	code.howToInclude = "To upload such a file, add the line !/FILE to " + IgnoreFile
	return code, err
}

// A collection gathers the files of one archive.
type collection struct {
	Options
	leftOut []os.FileInfo
	// separateDirs are the directories that are added by themselves, each with its own ignore file.
	separateDirs []string
	// recordDir is a temporary directory for the archive's record, or "".
	recordDir string

	files    []archive.File
	withheld []string
}

// add adds the files of a directory, which has the given name in the archive.
func (c *collection) add(s Source, name string) error {
	// A build installs dependencies only from a manifest. Without one, it needs those that the directory has.
	keepsDependencies := !c.WillBeBuilt || (slices.Contains(s.Names, nodeModules) && !slices.Contains(s.Names, "package.json"))
	isLeftOut := func(file archive.File, isDir bool) bool {
		switch {
		case IsAlwaysLeftOut(file.Name), file.Name == IgnoreFile, s.ignore.Matches(file.Name, isDir):
			return true
		case slices.Contains(c.separateDirs, file.Path):
			return true
		case !keepsDependencies && (HoldsDependencies(file.Path) || c.isRebuilt(s, file.Name)):
			return true
		case s.ignore.Includes(file.Name, isDir):
			return false
		case isSameFileAsAny(file.Path, c.leftOut):
			return true
		case mayHoldSecrets(file.Name, isDir):
			c.withheld = append(c.withheld, path.Join(name, file.Name))
			return true
		}
		return false
	}
	files, err := archive.Collect(s.Dir, "", isLeftOut)
	for _, file := range files {
		file.Name = path.Join(name, file.Name)
		c.files = append(c.files, file)
	}
	return err
}

// buildCaches are the directories in which frameworks keep the results of their development servers and builds.
var buildCaches = []string{".next", ".nuxt", ".svelte-kit", ".turbo"}

// isRebuilt reports whether a directory holds only what the project's build script makes again.
func (c *collection) isRebuilt(s Source, name string) bool {
	if !slices.Contains(buildCaches, name) || s.ignore.Includes(name, true) {
		return false
	}
	pkg, err := codebase.ReadNodePackage(s.Dir)
	return err == nil && pkg.Scripts["build"] != ""
}

// ExcludePatterns returns .gitignore patterns for the files that Pack leaves out of a directory, apart from secrets and dependencies.
// The patterns are for use in a parent directory, from which the source is at dirFromParent.
func (s Source) ExcludePatterns(dirFromParent string) []string {
	return slices.Concat(s.ignore.rebase(dirFromParent), alwaysLeftOut, []string{IgnoreFile})
}

func isSameFileAsAny(path string, others []os.FileInfo) bool {
	if len(others) == 0 {
		return false
	}
	info, err := os.Stat(path)
	return err == nil && slices.ContainsFunc(others, func(other os.FileInfo) bool { return os.SameFile(info, other) })
}
