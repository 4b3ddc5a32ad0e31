//go:build unix

package agent

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/stokefn/stoke/internal/compute/codebase"
)

// This file keeps the result of an install, so that a build with the same lock file copies that result and installs nothing.

// maxCachedInstalls is how many results one cache keeps. The least recently used result is deleted first.
const maxCachedInstalls = 16

// An install is one run of a package manager.
type install struct {
	// command and inputs determine the result. inputs are the paths of files and directories, which need not exist.
	command []string
	inputs  []string
	// outputs are the directories that hold the result, besides the build's HOME.
	outputs []string
	run     func() error
}

// installOrReuse runs an install, unless the cache has its result. It reports whether it used the cache.
func (b *build) installOrReuse(i install) (isReused bool, err error) {
	entry := filepath.Join(b.config.Cache, "installs", b.installKey(i))
	dirs := append(slices.Clone(i.outputs), b.env["HOME"])
	if !b.InstallsAfresh && restoreDirs(entry, dirs) {
		fmt.Fprintln(b.log, "the dependencies are unchanged, so they are copied from the last install")
		return true, nil
	}
	if err := i.run(); err != nil {
		return false, err
	}
	if err := saveDirs(entry, dirs); err != nil {
		fmt.Fprintln(b.log, "the install could not be kept for the next build:", err)
	}
	return false, nil
}

// registrySetting matches the variables with which an operator configures package managers.
var registrySetting = regexp.MustCompile(`(?i)^(npm_config|yarn|pip|uv|poetry|pipenv|pdm)_`)

// installKey returns a hash of everything that determines an install's result.
func (b *build) installKey(i install) string {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q %q %q\n", i.command, b.interpreterVersion, codebase.Relative(b.topDir, b.workDir))
	for _, name := range slices.Sorted(maps.Keys(b.env)) {
		if _, isGiven := b.Variables[name]; isGiven || registrySetting.MatchString(name) {
			fmt.Fprintf(hash, "%q=%q\n", name, b.env[name])
		}
	}
	for _, input := range i.inputs {
		_ = filepath.WalkDir(input, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.Name() == "node_modules" {
				return fs.SkipDir
			}
			if file, err := os.Open(path); err == nil {
				defer file.Close()
				size, _ := io.Copy(hash, file) // A directory has no bytes.
				fmt.Fprintf(hash, "\n%q %d\n", codebase.Relative(b.topDir, path), size)
			}
			return nil
		})
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// restoreDirs copies the directories of a cache entry back, and reports whether it could.
func restoreDirs(entry string, dirs []string) bool {
	now := time.Now()
	if err := os.Chtimes(entry, now, now); err != nil {
		return false
	}
	var err error
	for i, dir := range dirs {
		if saved := filepath.Join(entry, fmt.Sprint(i)); err == nil && codebase.IsDir(saved, ".") {
			err = errors.Join(os.RemoveAll(dir), os.CopyFS(dir, os.DirFS(saved)))
		}
	}
	// Another build may have removed the entry meanwhile.
	if err == nil && codebase.IsDir(entry, ".") {
		return true
	}
	for _, dir := range dirs {
		_ = errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o755)) // If this fails, the install reports the problem.
	}
	return false
}

// saveDirs makes a cache entry of some directories, of which the last is HOME. An entry appears, and disappears, in one rename.
func saveDirs(entry string, dirs []string) error {
	cache := filepath.Dir(entry)
	if err := os.MkdirAll(cache, 0o755); err != nil {
		return err
	}
	partial, err := os.MkdirTemp(cache, "partial")
	if err != nil {
		return err
	}
	defer os.RemoveAll(partial)
	for i, dir := range dirs {
		if !codebase.IsDir(dir, ".") {
			continue
		}
		if err := os.CopyFS(filepath.Join(partial, fmt.Sprint(i)), os.DirFS(dir)); err != nil {
			return err
		}
	}
	// The namespace's other builds can read the cache.
	savedHome := filepath.Join(partial, fmt.Sprint(len(dirs)-1))
	if err := removeMatches(savedHome, unwantedHomeFiles...); err != nil {
		return err
	}
	removeEntry(entry)
	if err := os.Rename(partial, entry); err != nil {
		return err
	}
	removeOldestEntries(cache)
	return nil
}

func removeEntry(entry string) {
	removed := filepath.Join(filepath.Dir(entry), "removed"+rand.Text())
	if os.Rename(entry, removed) == nil {
		_ = os.RemoveAll(removed) // What is left counts as an entry, and is removed in its turn.
	}
}

func removeOldestEntries(cache string) {
	entries, _ := os.ReadDir(cache)
	var infos []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			infos = append(infos, info)
		}
	}
	slices.SortFunc(infos, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, info := range infos[min(len(infos), maxCachedInstalls):] {
		removeEntry(filepath.Join(cache, info.Name()))
	}
}
