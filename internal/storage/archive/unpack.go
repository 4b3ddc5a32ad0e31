package archive

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
)

// Unpack creates the directory dir and extracts the archive into it. If extraction fails, Unpack deletes dir again.
func (a *Archive) Unpack(dir string) error {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	if err := a.unpack(dir); err != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	return nil
}

func (a *Archive) unpack(dir string) error {
	// Open has checked the names, but a file system that ignores case may treat two different names as the same path.
	// Using os.Root keeps every write inside dir even then.
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for e, err := range a.entries {
		if err == nil && !isMacMetadata(cleanPath(e.name)) {
			err = unpackEntry(root, e)
		}
		if err != nil {
			return fmt.Errorf("unpack %q: %w", e.name, err)
		}
	}
	return nil
}

func unpackEntry(root *os.Root, e entry) error {
	name := cleanPath(e.name)
	if e.mode.IsDir() {
		return root.MkdirAll(name, 0o755)
	}
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	if e.mode.Type() == fs.ModeSymlink {
		return root.Symlink(cleanPath(e.link), name)
	}
	if e.link != "" {
		return root.Link(cleanPath(e.link), name)
	}
	in, err := e.open()
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, normalizeMode(e.mode))
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Close())
}

// WriteFile creates or truncates the file at path, and copies r into it.
func WriteFile(path string, r io.Reader, mode fs.FileMode) error {
	out, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, r)
	return errors.Join(err, out.Close())
}

// SingleFolder returns the name of the only entry in dir, if that entry is a directory. Otherwise it returns "".
func SingleFolder(dir string) string {
	f, err := os.Open(filepath.Clean(dir))
	if err != nil {
		return ""
	}
	defer f.Close()
	if entries, _ := f.ReadDir(2); len(entries) == 1 && entries[0].IsDir() {
		return entries[0].Name()
	}
	return ""
}
