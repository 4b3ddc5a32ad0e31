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

// Unpack creates dir and writes the entries into it, or leaves nothing behind.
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
	// Open has checked the names, but a file system may take two of them for one.
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for e, err := range a.entries {
		if err == nil && !isLitter(clean(e.name)) {
			err = unpackEntry(root, e)
		}
		if err != nil {
			return fmt.Errorf("unpack %q: %w", e.name, err)
		}
	}
	return nil
}

func unpackEntry(root *os.Root, e entry) error {
	name := clean(e.name)
	if e.mode.IsDir() {
		return root.MkdirAll(name, 0o755)
	}
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	if e.mode.Type() == fs.ModeSymlink {
		return root.Symlink(clean(e.link), name)
	} else if e.link != "" {
		return root.Link(clean(e.link), name)
	}
	in, err := e.open()
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, plainMode(e.mode))
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Close())
}

// WriteFile writes all that r yields to a file.
func WriteFile(path string, r io.Reader, mode fs.FileMode) error {
	out, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, r)
	return errors.Join(err, out.Close())
}

// Enclosing returns the name of the folder that is all there is in a directory, or nothing.
func Enclosing(dir string) string {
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
