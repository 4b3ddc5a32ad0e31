package pack

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stokefn/stoke/internal/compute/codebase"
	"github.com/stokefn/stoke/internal/storage/archive"
	"github.com/stokefn/stoke/runtimes"
)

// This file packs a directory together with the parts of its workspace, and with the dependencies beside it.
// The archive's top is then their common ancestor, and the archive's record names the deployed directory.

// Companions returns the absolute paths of the files and directories outside the source's directory that its build needs.
func (s Source) Companions(runtime *runtimes.Runtime) ([]string, error) {
	if s.Dir == "" {
		return nil, nil
	}
	dir, err := s.realDir()
	if err != nil {
		return nil, err
	}
	return codebase.Companions(runtime.Name, dir)
}

// realDir returns the source's directory as an absolute path without links, so that ".." means what it means to a package manager.
func (s Source) realDir() (string, error) {
	dir, err := filepath.Abs(s.Dir)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

// CompanionsNote tells the user what is uploaded from outside the directory that the user named.
func (s Source) CompanionsNote(companions []string) string {
	const maxShown = 20
	dir, _ := s.realDir() // Companions has succeeded with the same path.
	var dirs, files []string
	for _, path := range companions {
		if codebase.IsDir(path, ".") {
			dirs = append(dirs, codebase.Relative(dir, path))
		} else {
			files = append(files, codebase.Relative(dir, path))
		}
	}
	names := slices.Concat(dirs, files)
	if len(names) > maxShown {
		names = append(names[:maxShown], "...")
	}
	return "also uploading what " + s.Dir + " depends on: " + strings.Join(names, ", ")
}

func (c *collection) addWithCompanions(s Source) error {
	dir, err := s.realDir()
	if err != nil {
		return err
	}
	root := codebase.CommonAncestor(dir, c.Companions)
	c.separateDirs = append(slices.Clone(c.Companions), dir)
	rootIgnore, err := ReadIgnore(filepath.Join(root, IgnoreFile))
	if err != nil {
		return err
	}
	for _, path := range c.separateDirs {
		name := codebase.Relative(root, path)
		if path != dir && c.leavesOutCompanion(path, name, rootIgnore) {
			continue
		}
		if !codebase.IsDir(path, ".") {
			c.files = append(c.files, archive.File{Name: name, Path: path})
			continue
		}
		source, err := Open(path)
		if err != nil {
			return err
		}
		if err := c.add(source, name); err != nil {
			return err
		}
	}
	return c.addRecord(codebase.Record{Project: codebase.Relative(root, dir)})
}

// leavesOutCompanion applies the rules for a directory's own files to a companion, which has the given name in the archive.
// A project's files name its companions, and the user may not have read those files.
func (c *collection) leavesOutCompanion(path, name string, rootIgnore Ignore) bool {
	isDir := codebase.IsDir(path, ".")
	if rootIgnore.Matches(name, isDir) || isSameFileAsAny(path, c.leftOut) {
		return true
	}
	isInSecretDir := slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool { return mayHoldSecrets(part, true) })
	if isInSecretDir || mayHoldSecrets(name, isDir) {
		c.withheld = append(c.withheld, name)
		return true
	}
	return false
}

func (c *collection) addRecord(record codebase.Record) (err error) {
	c.recordDir, err = os.MkdirTemp("", "stoke-")
	if err != nil {
		return err
	}
	c.files = append(c.files, archive.File{Name: codebase.RecordFile, Path: filepath.Join(c.recordDir, codebase.RecordFile)})
	return record.Write(c.recordDir)
}

func (c *collection) removeRecord() {
	_ = os.RemoveAll(c.recordDir) // It is in the system's temporary directory.
}
