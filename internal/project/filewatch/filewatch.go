// Package filewatch reports when a user saves a source file.
package filewatch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/stokefn/stoke/internal/project"
	"github.com/stokefn/stoke/internal/project/pack"
)

// debounceTime is how long files must stay unchanged before a save counts as finished.
const debounceTime = 50 * time.Millisecond

// A Watcher watches one file, or everything below a directory.
type Watcher struct {
	notify *fsnotify.Watcher
	// onlyName is the name of the watched file. It is empty if a directory is watched.
	onlyName string
	// extraNames are the names of other files whose changes count, such as .env files.
	extraNames []string
}

// New starts to watch a file or a directory. Changes to extraFiles count too, if they are in a watched directory.
// The watcher must be closed.
func New(path string, extraFiles []string) (*Watcher, error) {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil, project.ReadError(err)
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, project.ReadError(err)
	}
	notify, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, err
	}
	w := &Watcher{notify: notify}
	for _, extra := range extraFiles {
		w.extraNames = append(w.extraNames, filepath.Base(extra))
	}
	if info.IsDir() {
		err = w.AddTree(path)
	} else {
		// Editors save by renaming, which would end a watch on the file itself.
		w.onlyName = filepath.Base(path)
		err = notify.Add(filepath.Dir(path))
	}
	if err != nil {
		w.Close()
		return nil, fmt.Errorf("cannot watch %s: %w", path, err)
	}
	return w, nil
}

// AddTree also watches another directory, and everything below it.
func (w *Watcher) AddTree(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return nil //nolint:nilerr // the path has been deleted, or the next deploy will report that it cannot be read
		}
		if path != root && pack.IsAlwaysLeftOut(entry.Name()) {
			return fs.SkipDir
		}
		if err := w.notify.Add(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if pack.HoldsDependencies(path) {
			return fs.SkipDir // an install changes the top directory, and the whole tree may exceed the system's limit on watches
		}
		return nil
	})
}

// AwaitChange returns after the next change, once the files have stopped changing.
func (w *Watcher) AwaitChange(ctx context.Context) error {
	var settled <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-settled:
			return nil
		case err := <-w.notify.Errors:
			if !errors.Is(err, fsnotify.ErrEventOverflow) {
				return err
			}
		case event := <-w.notify.Events:
			if !w.isRelevant(event) {
				continue
			}
			if w.onlyName == "" && event.Has(fsnotify.Create) {
				if err := w.AddTree(event.Name); err != nil {
					return err
				}
			}
		}
		settled = time.After(debounceTime)
	}
}

func (w *Watcher) isRelevant(event fsnotify.Event) bool {
	name := filepath.Base(event.Name)
	switch {
	case event.Op == fsnotify.Chmod:
		return false
	case slices.Contains(w.extraNames, name):
		return true
	case w.onlyName != "" && name != w.onlyName:
		return false
	}
	return !pack.IsAlwaysLeftOut(name)
}

// Close stops watching.
func (w *Watcher) Close() { _ = w.notify.Close() }
