package local

import (
	"os"

	"golang.org/x/sys/unix"
)

// syncFileSystem writes to disk all files of the file system that holds dir.
func syncFileSystem(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer file.Close()
	return unix.Syncfs(int(file.Fd()))
}
