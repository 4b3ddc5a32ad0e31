package codebase

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"go.yaml.in/yaml/v3"
)

// NodeLockFiles are the lock files of npm, pnpm and Yarn.
var NodeLockFiles = []string{"package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock"}

// NodeInstallSettings are the files and directories beside a lock file that affect an install.
var NodeInstallSettings = []string{"package.json", "pnpm-workspace.yaml", ".pnpmfile.cjs", ".npmrc", ".yarnrc", ".yarnrc.yml", "patches"}

// A NodeTree is the set of packages that one run of a package manager installs: a workspace, or a package by itself.
type NodeTree struct {
	// Root is the package that has the lock file. Project is the package that is deployed, and may be Root.
	Root, Project *NodePackage
	// Members are the packages of the workspace, apart from Root.
	Members []*NodePackage
	// Needed are Project and the members that it depends on. Each comes after the members that it depends on.
	Needed []*NodePackage
	// LocalPaths are the other directories and tarballs that the needed packages name by path.
	LocalPaths []string
}

// ReadNodeTree reads the package in dir, and the workspace that it belongs to. It looks for that workspace no higher than top.
func ReadNodeTree(dir, top string) (*NodeTree, error) {
	project, err := ReadNodePackage(dir)
	if err != nil {
		return nil, err
	}
	tree := &NodeTree{Root: project, Project: project}
	if err := tree.findWorkspace(top); err != nil {
		return nil, err
	}
	visited := map[*NodePackage]bool{}
	if tree.Project == tree.Root {
		for _, member := range tree.Members {
			tree.addNeeded(member, visited)
		}
	}
	tree.addNeeded(tree.Project, visited)

	hasOwnLockFile := slices.ContainsFunc(NodeLockFiles, func(name string) bool { return IsFile(dir, name) })
	if tree.Project != tree.Root && hasOwnLockFile && len(tree.Needed) == 1 {
		return ReadNodeTree(dir, dir)
	}
	return tree, nil
}

// findWorkspace sets Root and Members, if the project is a workspace's root or one of its members.
func (t *NodeTree) findWorkspace(top string) error {
	for _, dir := range Ancestors(t.Project.Dir, top) {
		root, err := ReadNodePackage(dir)
		if err != nil {
			continue // A broken package.json above the project may have nothing to do with it.
		}
		memberDirs, err := findMemberDirs(root)
		if err != nil {
			return err
		}
		if dir == t.Project.Dir && len(memberDirs) > 0 {
			return t.readMembers(memberDirs)
		}
		if slices.Contains(memberDirs, t.Project.Dir) {
			t.Root = root
			return t.readMembers(memberDirs)
		}
	}
	return nil
}

func (t *NodeTree) readMembers(dirs []string) error {
	for _, dir := range dirs {
		member, err := ReadNodePackage(dir)
		if err != nil {
			return fmt.Errorf("%s/%w", Relative(t.Project.Dir, dir), err)
		}
		if dir == t.Project.Dir {
			member = t.Project
		}
		t.Members = append(t.Members, member)
	}
	return nil
}

// addNeeded appends a package to Needed, after the members that it depends on.
func (t *NodeTree) addNeeded(pkg *NodePackage, visited map[*NodePackage]bool) {
	if visited[pkg] {
		return
	}
	visited[pkg] = true
	for _, wanted := range pkg.allDependencies() {
		localPath := ""
		if relative := wanted.localPath(); relative != "" {
			localPath = filepath.Join(pkg.Dir, relative)
		}
		i := slices.IndexFunc(t.Members, func(member *NodePackage) bool { return member.Name == wanted.name || member.Dir == localPath })
		switch {
		case i >= 0:
			t.addNeeded(t.Members[i], visited)
		case localPath != "" && !slices.Contains(t.LocalPaths, localPath):
			t.LocalPaths = append(t.LocalPaths, localPath)
		}
	}
	t.Needed = append(t.Needed, pkg)
}

// findMemberDirs returns the directories of the packages in a workspace. It returns none if root is not a workspace's root.
func findMemberDirs(root *NodePackage) ([]string, error) {
	patterns, err := workspacePatterns(root)
	if err != nil {
		return nil, err
	}
	var dirs []string
	for _, pattern := range patterns {
		pattern, isExclusion := strings.CutPrefix(pattern, "!")
		manifests, err := doublestar.Glob(os.DirFS(root.Dir), path.Join(pattern, "package.json"), doublestar.WithNoFollow())
		if err != nil {
			return nil, fmt.Errorf("the workspace pattern %q: %w", pattern, err)
		}
		for _, manifest := range manifests {
			dir := filepath.Join(root.Dir, path.Dir(manifest))
			dirs = slices.DeleteFunc(dirs, func(other string) bool { return other == dir })
			if !isExclusion && dir != root.Dir && !strings.Contains(manifest, "node_modules/") {
				dirs = append(dirs, dir)
			}
		}
	}
	return dirs, nil
}

// workspacePatterns returns the patterns for a workspace's members, from pnpm-workspace.yaml or else from package.json.
func workspacePatterns(root *NodePackage) ([]string, error) {
	text, err := ReadText(root.Dir, "pnpm-workspace.yaml")
	if err != nil {
		return nil, err
	}
	var pnpm struct{ Packages []string }
	if err := yaml.Unmarshal([]byte(text), &pnpm); err != nil {
		return nil, fmt.Errorf("pnpm-workspace.yaml: %w", err)
	}
	if len(pnpm.Packages) > 0 {
		return pnpm.Packages, nil
	}

	declared := root.Workspaces
	if object, isObject := declared.(map[string]any); isObject {
		declared = object["packages"]
	}
	list, _ := declared.([]any)
	var patterns []string
	for _, pattern := range list {
		patterns = append(patterns, fmt.Sprint(pattern))
	}
	return patterns, nil
}

// workspaceRootFiles are patterns for what a member needs from the root of its workspace, besides lock files and install settings.
// The root's other files are not uploaded, because the user did not ask to deploy them.
var workspaceRootFiles = []string{".nvmrc", ".node-version", "tsconfig*.json", "turbo.json", "scripts", ".yarn/{releases,plugins,patches}"}

// nodeCompanions returns the workspace's files and the local dependencies that the project in dir needs.
func nodeCompanions(dir string) ([]string, error) {
	tree, err := ReadNodeTree(dir, "")
	if err != nil {
		return nil, err
	}
	paths := tree.LocalPaths
	if tree.Root == tree.Project {
		return paths, nil
	}
	for _, pattern := range slices.Concat(NodeLockFiles, NodeInstallSettings, workspaceRootFiles) {
		names, _ := doublestar.Glob(os.DirFS(tree.Root.Dir), pattern) // The patterns are well formed.
		for _, name := range names {
			paths = append(paths, filepath.Join(tree.Root.Dir, name))
		}
	}
	for _, member := range tree.Members {
		if slices.Contains(tree.Needed, member) {
			paths = append(paths, member.Dir)
		} else {
			// A package manager checks the lock file against the package.json of every member.
			paths = append(paths, filepath.Join(member.Dir, "package.json"))
		}
	}
	return paths, nil
}

// NodeNeedsInstall reports whether the package in dir has anything for a package manager to do.
// hasModules is set if its installed dependencies are deployed with it, and so need not be installed.
func NodeNeedsInstall(dir string, hasModules bool) (bool, error) {
	tree, err := ReadNodeTree(dir, dir)
	if err != nil {
		return false, err
	}
	pkg := tree.Project
	hasDependencies := len(pkg.Dependencies)+len(pkg.OptionalDependencies)+len(tree.Members) > 0 || pkg.StartUsesDevDependency()
	hasHooks := pkg.Scripts["postinstall"] != "" || pkg.Scripts["install"] != ""
	return ((hasDependencies || hasHooks) && !hasModules) || pkg.Scripts["build"] != "", nil
}
