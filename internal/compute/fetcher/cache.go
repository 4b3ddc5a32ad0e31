package fetcher

import (
	"container/list"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/stokefn/stoke/internal/compute/codebase"
	"github.com/stokefn/stoke/internal/compute/launch"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/storage/archive"
	"github.com/stokefn/stoke/internal/storage/blob"
)

// codeName is the name that runtimes expect the code's file or directory to have.
const codeName = "deployarchive"

// Code identifies a stored archive, and whether to unpack it.
type Code struct {
	Namespace, Sum string
	// Packed is set if the runtime must get the archive file itself, not the unpacked files.
	Packed bool
}

// A Source opens stored archives by namespace and checksum.
type Source interface {
	Open(ctx context.Context, namespace, sum string) (blob.Reader, blob.Info, error)
}

// A Cache holds verified, unpacked code on disk, by digest. Code that is in use is never evicted.
// When the unused code exceeds the size limit, the least recently used code is deleted.
type Cache struct {
	dir    string
	source Source
	limits limit.Set
	// index is nil unless the cache is kept across restarts.
	index *cacheIndex

	mu         sync.Mutex
	entries    map[Code]*cacheEntry
	unused     list.List // the *cacheEntry values that have no users, least recently used first
	unusedSize int64
}

type cacheEntry struct {
	code          Code
	users         int
	unusedElement *list.Element

	// fillLock is held while a user checks or unpacks the entry's files.
	// It is a channel and not a mutex, so that other users can stop waiting when their contexts end.
	fillLock chan struct{}
	dir      string // empty until the code has been fetched
	size     int64
}

// OpenCache returns an empty cache in dir. It deletes any files that an earlier run left in dir. See also [OpenPersistentCache].
func OpenCache(dir string, source Source, limits limit.Set) (*Cache, error) {
	if err := os.RemoveAll(dir); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	return &Cache{dir: dir, source: source, limits: limits, entries: map[Code]*cacheEntry{}}, nil
}

// Acquire returns the path of the code, and first fetches the code if it is not cached.
// The code stays at that path until release is called.
func (c *Cache) Acquire(ctx context.Context, code Code) (path string, release func(), err error) {
	entry := c.addUser(code)
	path, err = c.ensureFilled(ctx, entry)
	if err != nil {
		c.removeUser(entry)
		return "", nil, err
	}
	return path, func() { c.removeUser(entry) }, nil
}

// Invalidate makes the next Acquire fetch the code again, because the cached copy may be damaged.
// The caller must have acquired the code. The old copy is deleted when its last user releases it.
func (c *Cache) Invalidate(code Code) {
	c.mu.Lock()
	entry := c.entries[code]
	delete(c.entries, code)
	c.mu.Unlock()
	if entry == nil {
		return
	}
	entry.fillLock <- struct{}{}
	defer func() { <-entry.fillLock }()
	c.index.remove(entry.dir)
}

// addUser returns the entry for the code, creating the entry if necessary, and protects it from eviction.
func (c *Cache) addUser(code Code) *cacheEntry {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry := c.entries[code]
	if entry == nil {
		entry = &cacheEntry{code: code, fillLock: make(chan struct{}, 1)}
		c.entries[code] = entry
	} else if entry.users == 0 {
		c.unused.Remove(entry.unusedElement)
		c.unusedSize -= entry.size
	}
	entry.users++
	return entry
}

// removeUser undoes addUser, and then evicts unused code until the cache is within its size limit.
func (c *Cache) removeUser(entry *cacheEntry) {
	var evictedDirs []string
	c.mu.Lock()
	entry.users--
	switch {
	case entry.users > 0:
	case c.entries[entry.code] != entry: // the entry was invalidated
		evictedDirs = append(evictedDirs, entry.dir)
	case entry.dir == "": // the code was never fetched
		delete(c.entries, entry.code)
	default:
		entry.unusedElement = c.unused.PushBack(entry)
		c.unusedSize += entry.size
	}
	for c.unusedSize > c.limits.CodeCache.Max {
		oldest := c.unused.Remove(c.unused.Front()).(*cacheEntry)
		c.unusedSize -= oldest.size
		delete(c.entries, oldest.code)
		evictedDirs = append(evictedDirs, oldest.dir)
	}
	c.mu.Unlock()
	for _, dir := range evictedDirs {
		c.index.remove(dir)
		_ = os.RemoveAll(dir) // if this fails, the directory is deleted at the next start
	}
}

// ensureFilled returns the path of an entry's code. It fetches the code if that was never done, or if the files have disappeared.
func (c *Cache) ensureFilled(ctx context.Context, entry *cacheEntry) (string, error) {
	select {
	case entry.fillLock <- struct{}{}:
		defer func() { <-entry.fillLock }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	_, statErr := os.Lstat(filepath.Join(entry.dir, codeName))
	if entry.dir == "" || statErr != nil {
		if err := c.fill(ctx, entry); err != nil {
			return "", err
		}
	}
	return filepath.Join(entry.dir, codeName), nil
}

// fill fetches an entry's code into a new directory.
func (c *Cache) fill(ctx context.Context, entry *cacheEntry) error {
	// The name is random because, in some sandboxes, a runtime can read any code directory whose name it can guess.
	dir := filepath.Join(c.dir, rand.Text())
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	size, err := c.fetch(ctx, entry.code, filepath.Join(dir, codeName))
	if errors.As(err, new(*blob.ChecksumError)) {
		err = fmt.Errorf("it is damaged: %w", err)
	}
	if err != nil {
		_ = os.RemoveAll(dir)
		return fmt.Errorf("fetch archive %.12s: %w", entry.code.Sum, err)
	}
	c.index.remove(entry.dir)
	c.index.add(dir, entry.code, size)
	entry.dir = dir
	entry.size = size
	return nil
}

// fetch verifies the code's checksum, and writes or unpacks the code at path. It returns the size of the files that it wrote.
func (c *Cache) fetch(ctx context.Context, code Code, path string) (int64, error) {
	stored, info, err := c.source.Open(ctx, code.Namespace, code.Sum)
	if err != nil {
		return 0, err
	}
	defer stored.Close()
	if code.Packed || !archive.IsArchive(stored) {
		return info.Size, archive.WriteFile(path, blob.Verify(stored, code.Sum), 0o755)
	}
	if _, err := io.Copy(io.Discard, blob.Verify(stored, code.Sum)); err != nil {
		return 0, err
	}
	opened, err := archive.Open(stored, info.Size, c.limits)
	if err != nil {
		return 0, err
	}
	if err := opened.Unpack(path); err != nil {
		return 0, err
	}
	return opened.Size, codebase.RemoveStalePrecompiled(filepath.Join(path, rootFolder(path, launch.Flags{})))
}
