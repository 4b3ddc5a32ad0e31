package pack

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/gitignore"

	"github.com/stokefn/stoke/internal/textfile"
)

// An Ignore is a list of patterns in the syntax of .gitignore. The zero value matches nothing.
type Ignore struct {
	lines    []string
	patterns []gitignore.Pattern // one for each line
}

// ReadIgnore reads a file of patterns. A missing file is not an error.
func ReadIgnore(path string) (Ignore, error) {
	text, err := textfile.Read(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Ignore{}, err
	}
	return parseIgnore(strings.FieldsFunc(string(text), func(c rune) bool { return c == '\r' || c == '\n' })), nil
}

func parseIgnore(lines []string) Ignore {
	var ignore Ignore
	for _, line := range lines {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		if strings.HasPrefix(line, "./") {
			line = line[len("."):]
		}
		ignore.lines = append(ignore.lines, line)
		ignore.patterns = append(ignore.patterns, gitignore.ParsePattern(line, nil))
	}
	return ignore
}

// Matches reports whether a path is to be left out. The path is relative to the directory that the patterns are for.
func (i Ignore) Matches(path string, isDir bool) bool {
	return gitignore.NewMatcher(i.patterns).Match(splitPath(path), isDir)
}

// Includes reports whether a line that begins with "!" asks for a path by its exact file name, with no wildcard in that name.
func (i Ignore) Includes(path string, isDir bool) bool {
	for n, line := range i.lines {
		namesFile := filepath.Base(strings.TrimPrefix(line, "!")) == filepath.Base(path)
		if namesFile && i.patterns[n].Match(splitPath(path), isDir) == gitignore.Include {
			return true
		}
	}
	return false
}

func splitPath(path string) []string { return strings.Split(filepath.ToSlash(path), "/") }

// rebase rewrites the patterns for use in a parent directory, from which their own directory is at dirFromParent.
func (i Ignore) rebase(dirFromParent string) []string {
	var lines []string
	for _, line := range i.lines {
		pattern, isNegated := strings.CutPrefix(line, "!")
		isAnchored := strings.Contains(strings.TrimSuffix(pattern, "/"), "/")
		if isAnchored && dirFromParent != "." {
			pattern = "/" + dirFromParent + "/" + strings.TrimPrefix(pattern, "/")
		}
		if isNegated {
			pattern = "!" + pattern
		}
		lines = append(lines, pattern)
	}
	return lines
}
