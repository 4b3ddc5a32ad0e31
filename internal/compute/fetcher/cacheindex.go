package fetcher

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/stokefn/stoke/internal/limit"
)

// This file keeps a [Cache] across restarts of the server.
//
// Unpacked files are not synced at once, because that would slow a cold start. Until they are synced, they are complete only as long
// as the machine keeps running. So a new entry is trusted only in the same boot, and is trusted in any boot after the next sync.

// syncDelay is how long after an entry was filled the cache's file system is synced. By then the kernel has little left to write.
const syncDelay = time.Minute

// A Machine is what a persistent cache needs to know about the machine that it is on.
type Machine struct {
	// BootID differs each time that the machine has started.
	BootID string
	// Sync writes all files of the cache's file system to disk.
	Sync func() error
}

// A cacheIndex is a directory with one file for each complete entry of a cache. The file is named like the entry's directory.
// The methods of a nil index do nothing.
type cacheIndex struct {
	dir     string
	machine Machine
	writers sync.WaitGroup

	mu sync.Mutex
	// unsynced holds the entries that have not been synced, by name.
	unsynced  map[string]indexEntry
	syncTimer *time.Timer
}

// An indexEntry is the content of one file in the index.
type indexEntry struct {
	Code     Code
	Size     int64
	FilledAt time.Time
	// UnsyncedInBoot is the ID of the boot in which the code was unpacked. It is empty once the code is known to be on the disk.
	UnsyncedInBoot string

	name string
}

// OpenPersistentCache returns a cache in dir, with the code that an earlier server left there. indexDir says which of that code is complete.
// It deletes any other files in dir, and any code whose archive has been deleted. The caller must close the cache.
func OpenPersistentCache(dir, indexDir string, machine Machine, source Source, limits limit.Set) (*Cache, error) {
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o700), os.MkdirAll(indexDir, 0o700)); err != nil {
		return nil, err
	}
	c := &Cache{dir: dir, source: source, limits: limits, entries: map[Code]*cacheEntry{}}
	c.index = &cacheIndex{dir: indexDir, machine: machine, unsynced: map[string]indexEntry{}}

	isKept := map[string]bool{}
	for _, found := range c.index.readTrusted() {
		if c.entries[found.Code] != nil || !c.hasArchive(found.Code) {
			continue
		}
		isKept[found.name] = true
		if found.UnsyncedInBoot != "" {
			c.index.scheduleSync(found)
		}
		entry := c.addUser(found.Code)
		entry.dir = filepath.Join(dir, found.name)
		entry.size = found.Size
		c.removeUser(entry)
	}
	removeAllExcept(indexDir, isKept)
	removeAllExcept(dir, isKept)
	return c, nil
}

// Close cancels the cache's pending sync. The next server syncs those entries, unless the machine restarts first.
func (c *Cache) Close() {
	if c.index == nil {
		return
	}
	c.index.writers.Wait()
	c.index.mu.Lock()
	defer c.index.mu.Unlock()
	if c.index.syncTimer != nil {
		c.index.syncTimer.Stop()
	}
	clear(c.index.unsynced)
}

func (c *Cache) hasArchive(code Code) bool {
	stored, _, err := c.source.Open(context.Background(), code.Namespace, code.Sum)
	return err == nil && stored.Close() == nil
}

// removeAllExcept ignores errors, because a file that is left only wastes space.
func removeAllExcept(dir string, isKept map[string]bool) {
	files, _ := os.ReadDir(dir)
	for _, file := range files {
		if !isKept[file.Name()] {
			_ = os.RemoveAll(filepath.Join(dir, file.Name()))
		}
	}
}

// readTrusted returns the entries whose code is known to be complete, oldest first.
func (x *cacheIndex) readTrusted() []indexEntry {
	var trusted []indexEntry
	files, _ := os.ReadDir(x.dir) // Code that has no readable entry is deleted.
	for _, file := range files {
		entry := indexEntry{name: file.Name()}
		data, _ := os.ReadFile(filepath.Join(x.dir, file.Name()))
		err := json.Unmarshal(data, &entry)
		if err == nil && (entry.UnsyncedInBoot == "" || entry.UnsyncedInBoot == x.machine.BootID) {
			trusted = append(trusted, entry)
		}
	}
	slices.SortFunc(trusted, func(a, b indexEntry) int { return a.FilledAt.Compare(b.FilledAt) })
	return trusted
}

// add records that the code in a directory of the cache is complete.
func (x *cacheIndex) add(codeDir string, code Code, size int64) {
	if x == nil {
		return
	}
	entry := indexEntry{Code: code, Size: size, FilledAt: time.Now(), UnsyncedInBoot: x.machine.BootID, name: filepath.Base(codeDir)}
	x.scheduleSync(entry)
	x.writers.Go(func() { x.writeUnsynced(entry.name) }) // A cold start is waiting, so the file is written in the background.
}

// remove must be called before a directory of the cache is deleted, or as soon as its code may be damaged.
func (x *cacheIndex) remove(codeDir string) {
	if x == nil || codeDir == "" {
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.unsynced, filepath.Base(codeDir))
	_ = os.Remove(filepath.Join(x.dir, filepath.Base(codeDir))) // It may have been removed already.
}

// write ignores errors. Without a valid file, the code is only unpacked again after a restart.
func (x *cacheIndex) write(entry indexEntry) {
	data, _ := json.Marshal(entry)
	_ = os.WriteFile(filepath.Join(x.dir, entry.name), data, 0o600)
}

func (x *cacheIndex) scheduleSync(entry indexEntry) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.unsynced[entry.name] = entry
	if x.syncTimer == nil {
		x.syncTimer = time.AfterFunc(syncDelay, x.sync)
	}
}

// sync writes the cache to disk, and then marks the entries that were filled before that as trusted in any boot.
func (x *cacheIndex) sync() {
	x.mu.Lock()
	x.syncTimer = nil
	names := slices.Collect(maps.Keys(x.unsynced))
	x.mu.Unlock()
	err := x.machine.Sync()
	for _, name := range names {
		if err == nil {
			x.markSynced(name)
		} else {
			x.remove(name) // The kernel reports a failed write only once, so a later sync would prove nothing about this code.
		}
	}
}

func (x *cacheIndex) writeUnsynced(name string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if entry, isStillCached := x.unsynced[name]; isStillCached {
		x.write(entry)
	}
}

func (x *cacheIndex) markSynced(name string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	entry, isStillCached := x.unsynced[name]
	if isStillCached {
		delete(x.unsynced, name)
		entry.UnsyncedInBoot = ""
		x.write(entry)
	}
}
