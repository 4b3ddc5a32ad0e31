package cli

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
)

// settleTime is how long files must be left alone for a save to count as done.
const settleTime = 50 * time.Millisecond

// A watcher says when a function's file, or anything in its directory, changes.
type watcher struct {
	notify *fsnotify.Watcher
	file   string   // the one file that matters, unless a directory is watched
	others []string // the names of files of variables, which matter too
}

func watchPath(path string, others []string) (*watcher, error) {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	w := new(watcher)
	for _, other := range others {
		w.others = append(w.others, filepath.Base(other))
	}
	if w.notify, err = fsnotify.NewWatcher(); err != nil {
		return nil, err
	}
	if info.IsDir() {
		err = w.addTree(path)
	} else {
		// Editors save by renaming, which would end a watch on the file itself.
		w.file, err = filepath.Base(path), w.notify.Add(filepath.Dir(path))
	}
	if err != nil {
		w.close()
		return nil, fmt.Errorf("cannot watch %s: %v", path, err) //nolint:errorlint // not to be taken for a missing file
	}
	return w, nil
}

func (w *watcher) addTree(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || !entry.IsDir():
			return nil //nolint:nilerr // it has gone, or the deploy will say that it cannot be read
		case path != root && isLeftOut(entry.Name()):
			return fs.SkipDir
		}
		if err := w.notify.Add(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if isInstalled(path) {
			return fs.SkipDir // its top shows an install, and all of it may be more than can be watched
		}
		return nil
	})
}

// next returns after a change, once things have been quiet for a moment.
func (w *watcher) next(ctx context.Context) error {
	var quiet <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-quiet:
			return nil
		case err := <-w.notify.Errors:
			if !errors.Is(err, fsnotify.ErrEventOverflow) {
				return err
			}
			quiet = time.After(settleTime)
		case event := <-w.notify.Events:
			name := filepath.Base(event.Name)
			if event.Op == fsnotify.Chmod || (((w.file != "" && name != w.file) || isLeftOut(name)) && !slices.Contains(w.others, name)) {
				continue
			}
			if w.file == "" && event.Has(fsnotify.Create) {
				if err := w.addTree(event.Name); err != nil {
					return err
				}
			}
			quiet = time.After(settleTime)
		}
	}
}

func (w *watcher) close() { _ = w.notify.Close() }
