package pack

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/stokefn/stoke/internal/project"
	"github.com/stokefn/stoke/internal/storage/archive"
)

// Globs select the files for an archive in Fission's way: each match goes at the top of the archive, under its own name.
type Globs struct {
	// Root is the directory that Include and Exclude are relative to.
	Root string `json:"rootdir,omitempty"`
	// Include holds globs. Exclude holds patterns in the syntax of .gitignore.
	Include []string `json:"include"`
	Exclude []string `json:"exclude,omitempty"`
}

// FromArchiveFlag returns the code for the values of --deployarchive or --sourcearchive.
// A single URL, zip or tar.gz is used as it is. Any other matches are zipped.
func FromArchiveFlag(patterns []string) (Code, error) {
	if len(patterns) == 1 && IsURL(patterns[0]) {
		return FromURL(patterns[0]), nil
	}
	globs := Globs{Root: ".", Include: patterns}
	return globs.pack(IsArchiveFile)
}

// Pack returns the code for an ArchiveUploadSpec. A single matching file is used as it is. Any other matches are zipped.
func (g *Globs) Pack() (Code, error) {
	return g.pack(func(string) bool { return true })
}

// pack zips the matches, unless the only match is a file for which isUsedAsItIs is true.
func (g *Globs) pack(isUsedAsItIs func(path string) bool) (Code, error) {
	found, err := g.match()
	if err != nil {
		return Code{}, project.ReadError(err)
	}
	var code Code
	if first := found.files[0].Path; found.isSingleFile && isUsedAsItIs(first) {
		code, err = FromFile(first, filepath.Base(first))
	} else {
		code, err = FromFiles(found.files)
	}
	code.withheld = found.withheld
	code.howToInclude = "To upload such a file, name it without a wildcard"
	return code, err
}

type matches struct {
	files []archive.File
	// isSingleFile is set if there was one match, and it was a file.
	isSingleFile bool
	// withheld lists the paths that were left out because they may hold secrets.
	withheld []string
}

// match lists the selected files. It fails if a glob matches nothing, or if no file is left.
func (g *Globs) match() (matches, error) {
	var found matches
	exclude := parseIgnore(g.Exclude)
	isLeftOut := func(file archive.File, isDir bool) bool {
		relative, err := filepath.Rel(g.Root, file.Path)
		if err != nil {
			relative = file.Name
		}
		if exclude.Matches(relative, isDir) {
			return true
		}
		isWithheld := mayHoldSecrets(file.Name, isDir) && !g.namesExactly(file.Path) && !exclude.Includes(relative, isDir)
		if isWithheld {
			found.withheld = append(found.withheld, file.Path)
		}
		return isWithheld
	}

	for _, pattern := range g.Include {
		paths := g.expand(pattern)
		if len(paths) == 0 {
			return found, fmt.Errorf("no file matches %s", g.resolve(pattern))
		}
		for _, path := range paths {
			top := archive.File{Name: filepath.Base(path), Path: path}
			if IsDotPath(pattern) {
				top.Name = "" // the directory's contents go at the top of the archive
			}
			info, err := os.Stat(path)
			if top.Name != "" && isLeftOut(top, err == nil && info.IsDir()) {
				continue
			}
			files, err := archive.Collect(path, top.Name, isLeftOut)
			if err != nil {
				return found, err
			}
			found.isSingleFile = len(found.files) == 0 && len(files) == 1 && files[0] == top
			found.files = append(found.files, files...)
		}
	}
	if len(found.files) == 0 {
		return found, fmt.Errorf("there are no files in %s", g.Include)
	}
	return found, nil
}

// IsDotPath reports whether a path ends in "." or "..". As a glob, such a path selects the contents of its directory.
func IsDotPath(path string) bool {
	base := filepath.Base(path)
	return base == "." || base == ".."
}

// namesExactly reports whether Include has a path itself, and not only a glob or a directory that contains it.
func (g *Globs) namesExactly(path string) bool {
	return slices.ContainsFunc(g.Include, func(pattern string) bool {
		return filepath.Clean(g.resolve(pattern)) == filepath.Clean(path)
	})
}

func (g *Globs) resolve(pattern string) string {
	if filepath.IsAbs(pattern) {
		return pattern
	}
	return filepath.Join(g.Root, pattern)
}

var globSyntax = regexp.MustCompile(`[*?[]`)

// expand returns the paths that a glob matches. A name that exists is never treated as a glob, and neither is Root.
func (g *Globs) expand(pattern string) []string {
	if _, err := os.Stat(g.resolve(pattern)); err == nil {
		return []string{g.resolve(pattern)}
	}
	escaped := Globs{Root: globSyntax.ReplaceAllString(g.Root, "[$0]")}
	paths, _ := filepath.Glob(escaped.resolve(pattern)) // a malformed glob matches nothing
	return paths
}
