package codebase

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// companionFinders holds, for each runtime, the function that lists the paths that one directory declares it needs.
var companionFinders = map[string]func(dir string) ([]string, error){
	"node":   nodeCompanions,
	"python": PythonLocalPaths,
	"go":     goCompanions,
}

// Companions returns the files and directories outside a project's directory that its build needs:
// the parts of its workspace, and the dependencies that it names by a relative path. dir and the results are absolute.
func Companions(runtime, dir string) ([]string, error) {
	find := companionFinders[runtime]
	if find == nil {
		return nil, nil
	}
	// A dependency may have dependencies of its own, so the list grows while it is read.
	paths := []string{dir}
	for i := 0; i < len(paths); i++ {
		if !IsDir(paths[i], ".") {
			continue
		}
		found, err := find(paths[i])
		if err != nil {
			return nil, err
		}
		for _, path := range found {
			if !slices.Contains(paths, path) {
				paths = append(paths, path)
			}
		}
	}

	paths = slices.DeleteFunc(paths, func(path string) bool { return Contains(dir, path) })
	for _, path := range paths {
		if _, err := os.Stat(path); err != nil {
			return nil, fmt.Errorf("the project depends on %s, which does not exist", Relative(dir, path))
		}
	}
	return paths, nil
}

// CommonAncestor returns the lowest directory that holds dir and all the paths.
func CommonAncestor(dir string, paths []string) string {
	for _, path := range paths {
		for !Contains(dir, path) && dir != filepath.Dir(dir) {
			dir = filepath.Dir(dir)
		}
	}
	return dir
}
