package manifest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// ReadPath reads a file, or every YAML and JSON file below a directory.
// It continues after an error, so that one run reports every error.
func (s *Set) ReadPath(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return s.readFile(path)
	}
	return s.ReadTree(path, []string{".yaml", ".yml", ".json"}, func(string, bool) bool { return false })
}

// ReadTree reads the files below a directory that have one of some extensions. It continues after an error.
// It skips hidden files, node_modules, and the slash-separated relative paths for which isIgnored is true.
func (s *Set) ReadTree(root string, extensions []string, isIgnored func(path string, isDir bool) bool) error {
	var errs []error
	walkErr := fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		}
		skip := strings.HasPrefix(entry.Name(), ".") || entry.Name() == "node_modules" || isIgnored(path, entry.IsDir())
		if skip && entry.IsDir() {
			return fs.SkipDir
		}
		if !skip && !entry.IsDir() && slices.Contains(extensions, strings.ToLower(filepath.Ext(path))) {
			errs = append(errs, s.readFile(filepath.Join(root, path)))
		}
		return nil
	})
	return errors.Join(append(errs, walkErr)...)
}

func (s *Set) readFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return s.Read(path, file)
}

// Read reads a stream of documents. name is what errors call the stream.
func (s *Set) Read(name string, r io.Reader) error {
	data, err := io.ReadAll(r)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	roots, syntaxErr := Parse(name, data)
	var errs []error
	for _, root := range roots {
		if root.Tag != "!!null" {
			errs = append(errs, s.add(Document{name, root}))
		}
	}
	return errors.Join(append(errs, syntaxErr)...)
}
