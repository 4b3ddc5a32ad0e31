// Package starter writes a new project: a stoke.yaml, and one function that works as it is.
package starter

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stokefn/stoke/internal/project"
)

const gitignore = ".gitignore"

// Options describe the project to write.
type Options struct {
	// Dir is the project's directory, which is created if it is missing. It defaults to the current directory.
	Dir string
	// Name defaults to a name derived from the directory.
	Name string
	// Language is any spelling that [ParseLanguage] accepts. It defaults to node.
	Language string
	// Schema is the JSON Schema of stoke.yaml. It is written beside that file, for editors.
	Schema []byte
}

// Write writes a new project, and returns the paths of the files that it wrote.
// If any of the files exists, it writes nothing. The exception is a .gitignore, which it leaves as it is.
func Write(opts Options) ([]string, error) {
	dir := cmp.Or(opts.Dir, ".")
	language, isKnown := ParseLanguage(cmp.Or(opts.Language, "node"))
	if !isKnown {
		return nil, project.Usagef("there is no starter for the language %q; choose node, python or go", opts.Language)
	}
	name, err := projectName(opts.Name, dir)
	if err != nil {
		return nil, err
	}
	files, err := render(language, name, opts.Schema)
	if err != nil {
		return nil, err
	}
	if exists(filepath.Join(dir, gitignore)) {
		files = slices.DeleteFunc(files, func(f file) bool { return f.path == gitignore })
	}
	for i := range files {
		files[i].path = filepath.Join(dir, files[i].path)
	}
	if err := checkAbsent(files); err != nil {
		return nil, err
	}
	return writeAll(files)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// checkAbsent returns an error that names each of the files that exists.
func checkAbsent(files []file) error {
	var existing []string
	for _, f := range files {
		if exists(f.path) {
			existing = append(existing, f.path)
		}
	}
	if len(existing) == 0 {
		return nil
	}
	verb := "exists"
	if len(existing) > 1 {
		verb = "exist"
	}
	const format = "%s already %s, so nothing was written; to start a new project, name another directory"
	return project.Reword(fs.ErrExist, format, strings.Join(existing, ", "), verb)
}

// writeAll writes the files, and returns their paths. If a write fails, it removes the files that it has written.
func writeAll(files []file) ([]string, error) {
	var written []string
	for _, f := range files {
		if err := writeNew(f); err != nil {
			for _, path := range written {
				err = errors.Join(err, os.Remove(path))
			}
			return nil, err
		}
		written = append(written, f.path)
	}
	return written, nil
}

func writeNew(f file) error {
	dir := filepath.Dir(f.path)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return fmt.Errorf("cannot create the directory %s: %w", dir, errors.Unwrap(err))
	}
	return project.WriteNew(f.path, f.content, 0o644)
}
