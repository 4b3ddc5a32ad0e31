package local

import (
	"io/fs"
	"os"
	"path/filepath"
)

// exists reports whether os.Stat finds a file or directory at path.
func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// closeAll closes files, and ignores any errors.
func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

// forceRemoveAll is like os.RemoveAll, but also removes directories whose permissions lock their owner out.
func forceRemoveAll(dir string) error {
	if err := os.RemoveAll(dir); err == nil {
		return nil
	}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // If this fails, the RemoveAll below reports the problem.
		}
		return nil
	})
	return os.RemoveAll(dir)
}
