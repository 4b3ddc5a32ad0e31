package spec

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/gitignore"
)

// An Ignore is patterns in the syntax of .gitignore. The zero value has none.
type Ignore struct {
	lines    []string
	patterns []gitignore.Pattern
}

// ReadIgnore reads a file of patterns, which need not exist.
func ReadIgnore(path string) (Ignore, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return ignoring(strings.FieldsFunc(string(toUTF8(data)), func(c rune) bool { return c == '\r' || c == '\n' })), err
}

func ignoring(lines []string) (i Ignore) {
	for _, line := range lines {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			if below, anchored := strings.CutPrefix(line, "./"); anchored {
				line = "/" + below
			}
			i.lines, i.patterns = append(i.lines, line), append(i.patterns, gitignore.ParsePattern(line, nil))
		}
	}
	return i
}

// Matches reports whether a path, counted from where the patterns are, is to be left out.
func (i Ignore) Matches(path string, isDir bool) bool {
	return gitignore.NewMatcher(i.patterns).Match(strings.Split(filepath.ToSlash(path), "/"), isDir)
}

// Names reports whether a line with a ! and no wildcard asks for a path.
func (i Ignore) Names(path string, isDir bool) bool {
	for n, line := range i.lines {
		base := filepath.Base(strings.TrimPrefix(line, "!"))
		if base == filepath.Base(path) && i.patterns[n].Match(strings.Split(filepath.ToSlash(path), "/"), isDir) == gitignore.Include {
			return true
		}
	}
	return false
}

// From returns the patterns as they would be written further up, from where their directory is at a path.
func (i Ignore) From(path string) (lines []string) {
	for _, line := range i.lines {
		pattern, negated := strings.CutPrefix(line, "!")
		if path != "." && strings.Contains(strings.TrimSuffix(pattern, "/"), "/") {
			pattern = "/" + path + "/" + strings.TrimPrefix(pattern, "/")
		}
		if negated {
			pattern = "!" + pattern
		}
		lines = append(lines, pattern)
	}
	return lines
}
