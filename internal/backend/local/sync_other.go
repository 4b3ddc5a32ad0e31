//go:build !linux

package local

import "errors"

// syncFileSystem fails, because only Linux has a call that waits until a file system is on the disk.
func syncFileSystem(string) error { return errors.ErrUnsupported }
