package local

import (
	"io/fs"
	"os"
	"path/filepath"
	"sync"
)

// A buildCache holds what builds download and compile. Each namespace has a directory of
// its own, since a build could poison what another takes from it.
type buildCache struct {
	dir  string
	most int64

	mu    sync.Mutex
	users int
}

// acquire returns a namespace's directory. The last to release one empties a cache that has grown too large.
func (c *buildCache) acquire(namespace string) (dir string, release func(), err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	dir = filepath.Join(c.dir, namespace)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", nil, err
	}
	c.users++
	return dir, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.users--; c.users == 0 && sizeOf(c.dir) > c.most {
			_ = removeAll(c.dir) // the next build's end tries again
		}
	}, nil
}

func sizeOf(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil //nolint:nilerr // what cannot be read is not counted
		}
		if info, err := entry.Info(); err == nil {
			size += info.Size()
		}
		return nil
	})
	return size
}
