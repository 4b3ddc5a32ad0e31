package codebase

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// A UVWorkspace is a set of Python projects that share the root's lock file, and the root's sources of packages.
type UVWorkspace struct {
	Root    string
	Members []string
}

// FindUVWorkspace returns the workspace above dir of which dir is a member, or nil.
func FindUVWorkspace(dir string) *UVWorkspace {
	for _, root := range Ancestors(filepath.Dir(dir), "") {
		var project Pyproject
		if ReadTOML(root, "pyproject.toml", &project) != nil {
			continue // A broken file above the project may have nothing to do with it.
		}
		table, _ := project.Tool.UV["workspace"].(map[string]any)
		excluded := matchProjects(root, table["exclude"])
		members := slices.DeleteFunc(matchProjects(root, table["members"]), func(member string) bool { return slices.Contains(excluded, member) })
		if slices.Contains(members, dir) {
			return &UVWorkspace{Root: root, Members: members}
		}
	}
	return nil
}

// matchProjects returns the directories below root that have a pyproject.toml, and that match a TOML list of patterns.
func matchProjects(root string, patterns any) []string {
	list, _ := patterns.([]any)
	var dirs []string
	for _, pattern := range list {
		// uv reports a malformed pattern.
		files, _ := doublestar.Glob(os.DirFS(root), filepath.ToSlash(filepath.Join(fmt.Sprint(pattern), "pyproject.toml")))
		for _, file := range files {
			dirs = append(dirs, filepath.Join(root, filepath.Dir(file)))
		}
	}
	return dirs
}

// pathsNeededBy returns the root's settings, the members that a member depends on, and the pyproject.toml of each other member.
func (w *UVWorkspace) pathsNeededBy(dependent *Pyproject) []string {
	paths := existingFiles(w.Root, "pyproject.toml", "uv.lock", "uv.toml", ".python-version")
	for _, dir := range w.Members {
		var member Pyproject
		_ = ReadTOML(dir, "pyproject.toml", &member) // uv reports a broken member.
		isNeeded := slices.ContainsFunc(dependent.Project.Dependencies, func(requirement string) bool {
			return RequiredName(requirement) == RequiredName(member.Project.Name)
		})
		if isNeeded {
			paths = append(paths, dir)
		} else {
			paths = append(paths, filepath.Join(dir, "pyproject.toml"))
		}
	}
	return paths
}

var (
	leadingName    = regexp.MustCompile(`^[A-Za-z0-9][\w.-]*`)
	nameSeparators = regexp.MustCompile(`[-_.]+`)
)

// RequiredName returns the normalized name of the package that a requirement begins with, or "".
func RequiredName(requirement string) string {
	name := leadingName.FindString(strings.TrimSpace(requirement))
	return strings.ToLower(nameSeparators.ReplaceAllString(name, "-"))
}
