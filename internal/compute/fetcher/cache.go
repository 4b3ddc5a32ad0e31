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

	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/storage/archive"
	"github.com/stokefn/stoke/internal/storage/blob"
)

// codeName is what runtimes expect the code's file or directory to be called.
const codeName = "deployarchive"

// Code names an archive and the form that it is wanted in.
type Code struct {
	Namespace, Sum string
	// Packed leaves an archive as it is.
	Packed bool
}

// A Source is where archives are fetched from.
type Source interface {
	Open(ctx context.Context, namespace, sum string) (blob.Reader, blob.Info, error)
}

// A Cache holds verified, unpacked code by digest. Code that is in use stays;
// of the rest, the least recently used goes when there is too much.
type Cache struct {
	dir    string
	source Source
	limits limit.Set

	mu         sync.Mutex
	entries    map[Code]*entry
	unused     list.List // of *entry, oldest first
	unusedSize int64
}

type entry struct {
	code   Code
	users  int
	unused *list.Element

	// filling is held by the one user that unpacks. It is a channel so that
	// the others can give up waiting.
	filling chan struct{}
	dir     string // empty until filled
	size    int64
}

// OpenCache returns an empty cache in dir. What an earlier run left there is
// removed: it was never synced, so a power loss may have damaged it.
func OpenCache(dir string, source Source, limits limit.Set) (*Cache, error) {
	if err := os.RemoveAll(dir); err != nil {
		return nil, err
	}
	return &Cache{dir: dir, source: source, limits: limits, entries: map[Code]*entry{}}, os.MkdirAll(dir, 0o700)
}

// Acquire returns the path of the code, which stays there until release is called.
func (c *Cache) Acquire(ctx context.Context, code Code) (path string, release func(), err error) {
	e := c.use(code)
	select {
	case e.filling <- struct{}{}:
		if _, missing := os.Lstat(filepath.Join(e.dir, codeName)); e.dir == "" || missing != nil {
			err = c.fill(ctx, e)
		}
		path = filepath.Join(e.dir, codeName)
		<-e.filling
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		c.release(e)
		return "", nil, err
	}
	return path, func() { c.release(e) }, nil
}

// Doubt has code that is in use unpacked anew for its next user, in case this copy has been damaged.
func (c *Cache) Doubt(code Code) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.entries, code)
}

func (c *Cache) use(code Code) *entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[code]
	if e == nil {
		e = &entry{code: code, filling: make(chan struct{}, 1)}
		c.entries[code] = e
	} else if e.users == 0 {
		c.unused.Remove(e.unused)
		c.unusedSize -= e.size
	}
	e.users++
	return e
}

func (c *Cache) release(e *entry) {
	var evicted []string
	c.mu.Lock()
	switch e.users--; {
	case e.users > 0:
	case c.entries[e.code] != e:
		evicted = append(evicted, e.dir)
	case e.dir == "":
		delete(c.entries, e.code)
	default:
		e.unused = c.unused.PushBack(e)
		c.unusedSize += e.size
	}
	for c.unusedSize > c.limits.CodeCache.Max {
		oldest := c.unused.Remove(c.unused.Front()).(*entry)
		c.unusedSize -= oldest.size
		delete(c.entries, oldest.code)
		evicted = append(evicted, oldest.dir)
	}
	c.mu.Unlock()
	for _, dir := range evicted {
		_ = os.RemoveAll(dir) // the next start clears what this cannot
	}
}

func (c *Cache) fill(ctx context.Context, e *entry) error {
	dir := filepath.Join(c.dir, rand.Text()) // knowing the name may be what lets a runtime read it
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	size, err := c.fetch(ctx, e.code, filepath.Join(dir, codeName))
	if errors.As(err, new(*blob.ChecksumError)) {
		err = fmt.Errorf("it is damaged: %w", err)
	}
	if err != nil {
		_ = os.RemoveAll(dir)
		return fmt.Errorf("fetch archive %.12s: %w", e.code.Sum, err)
	}
	e.dir, e.size = dir, size
	return nil
}

// fetch writes code to path and returns its size there.
func (c *Cache) fetch(ctx context.Context, code Code, path string) (int64, error) {
	r, info, err := c.source.Open(ctx, code.Namespace, code.Sum)
	if err != nil {
		return 0, err
	}
	defer r.Close()
	if code.Packed || !archive.Is(r) {
		return info.Size, archive.WriteFile(path, blob.Verify(r, code.Sum), 0o755)
	}
	if _, err := io.Copy(io.Discard, blob.Verify(r, code.Sum)); err != nil {
		return 0, err
	}
	a, err := archive.Open(r, info.Size, c.limits)
	if err != nil {
		return 0, err
	}
	return a.Size, a.Unpack(path)
}
