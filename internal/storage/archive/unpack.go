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
	u := unpacker{root: root}
	defer u.closeParent()
	for e, err := range a.entries {
		if err == nil && !isMacMetadata(cleanPath(e.name)) {
			err = u.unpackEntry(e)
		}
		if err != nil {
			return fmt.Errorf("unpack %q: %w", e.name, err)
		}
	}
	return nil
}

// An unpacker writes entries below a root.
type unpacker struct {
	root *os.Root
	// parent is the directory of the last file. It stays open, because most files follow a file of the same directory,
	// and os.Root makes several system calls for each element of a path.
	parent     *os.Root
	parentName string
}

// enterParent creates a directory if necessary, and opens it as u.parent.
func (u *unpacker) enterParent(name string) (err error) {
	if u.parent != nil && u.parentName == name {
		return nil
	}
	u.closeParent()
	if err := u.root.MkdirAll(name, 0o755); err != nil {
		return err
	}
	u.parentName = name
	u.parent, err = u.root.OpenRoot(name)
	return err
}

func (u *unpacker) closeParent() {
	if u.parent != nil {
		_ = u.parent.Close()
		u.parent = nil
	}
}

func (u *unpacker) unpackEntry(e entry) error {
	name := cleanPath(e.name)
	if e.mode.IsDir() {
		return u.root.MkdirAll(name, 0o755)
	}
	if err := u.enterParent(path.Dir(name)); err != nil {
		return err
	}
	if e.mode.Type() == fs.ModeSymlink {
		return u.root.Symlink(cleanPath(e.link), name)
	}
	if e.link != "" {
		return u.root.Link(cleanPath(e.link), name)
	}
	in, err := e.open()
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := u.parent.OpenFile(path.Base(name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, normalizeMode(e.mode))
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
