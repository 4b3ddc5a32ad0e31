package project

import (
	"errors"
	"fmt"
	"io"
	"os"
)

// OpenSized opens a file for reading, and returns its size.
func OpenSized(path string) (*os.File, int64, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, 0, ReadError(err)
	}
	info, err := file.Stat()
	if err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	return file, info.Size(), nil
}

// WriteAtomically creates or replaces a file with what write produces. If write fails, the path is left as it was.
// A path that is a device or a pipe is written to directly.
func WriteAtomically(path string, mode os.FileMode, write func(io.Writer) error) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return writeTo(path, path, mode, func(file *os.File) error { return write(file) })
	}
	partial := fmt.Sprintf("%s.%d.part", path, os.Getpid())
	defer os.Remove(partial)
	err := writeTo(partial, path, mode, func(file *os.File) error {
		if err := write(file); err != nil {
			return err
		}
		return file.Sync()
	})
	if err != nil {
		return err
	}
	return os.Rename(partial, path)
}

// writeTo opens a file, calls write, and closes the file. An error in opening names shownPath.
func writeTo(path, shownPath string, mode os.FileMode, write func(*os.File) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", shownPath, errors.Unwrap(err))
	}
	err = write(file)
	return errors.Join(err, file.Close())
}

// WriteNew writes a file atomically. If the path exists, it fails with an error that matches os.ErrExist.
func WriteNew(path string, data []byte, mode os.FileMode) error {
	if _, err := os.Lstat(path); err == nil {
		return Reword(os.ErrExist, "%s already exists", path)
	}
	return WriteAtomically(path, mode, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}
