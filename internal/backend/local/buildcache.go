package local

import (
	"io/fs"
	"os"
	"path/filepath"
	"sync"
)

// A buildCache holds the files that builds download and compile, for later builds to reuse.
// Each namespace has a separate directory, because a build could tamper with files that another namespace's build would use.
type buildCache struct {
	dir      string
	maxBytes int64

	mu           sync.Mutex
	activeBuilds int
}

// acquire returns a namespace's cache directory, and a function that the caller must call when its build ends.
func (c *buildCache) acquire(namespace string) (dir string, release func(), err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	dir = filepath.Join(c.dir, namespace)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", nil, err
	}
	c.activeBuilds++
	return dir, c.release, nil
}

// release records that a build has ended.
// If no other build is running and the cache is larger than maxBytes, it deletes the cache of every namespace.
func (c *buildCache) release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.activeBuilds--
	if c.activeBuilds == 0 && dirSize(c.dir) > c.maxBytes {
		_ = forceRemoveAll(c.dir) // If this fails, it is tried again when the next build ends.
	}
}

// dirSize returns the total size in bytes of dir and everything below it.
func dirSize(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil //nolint:nilerr // An entry that cannot be read is not counted.
		}
		if info, err := entry.Info(); err == nil {
			size += info.Size()
		}
		return nil
	})
	return size
}
