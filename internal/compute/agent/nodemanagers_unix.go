//go:build unix

package agent

import (
	"strings"

	"github.com/stokefn/stoke/internal/compute/codebase"
)

// This file describes npm, pnpm and Yarn, and chooses among them.

// A packageManager describes how to install a Node project's dependencies.
type packageManager struct {
	program string
	// defaultRelease is the release that npm downloads if the program is not installed and package.json names no release.
	// It is empty for npm itself.
	defaultRelease string
	// install is the subcommand that installs dependencies. It is followed by withDev or withoutDev.
	install string
	// withDev and withoutDev are the flags that include and exclude development dependencies.
	// If withoutDev is empty, the development dependencies are always installed, and then pruned.
	withDev, withoutDev string
	// prune is the subcommand that removes development dependencies.
	prune string
}

var (
	npmWithLockFile = packageManager{
		program: "npm",
		install: "ci --no-audit --no-fund",
		withDev: "--include=dev", withoutDev: "--omit=dev",
		prune: "prune --no-audit --no-fund --omit=dev",
	}
	npmWithoutLockFile = packageManager{
		program: "npm",
		install: "install --no-audit --no-fund --no-package-lock",
		withDev: "--include=dev", withoutDev: "--omit=dev",
		prune: "prune --no-audit --no-fund --no-package-lock --omit=dev",
	}
	// In CI, pnpm fails if its lock file is out of date.
	pnpm = packageManager{
		program: "pnpm", defaultRelease: "pnpm@10",
		install: "install",
		withDev: "--prod=false", withoutDev: "--prod",
		prune: "install --ignore-scripts --prod",
	}
	yarnClassic = packageManager{
		program: "yarn", defaultRelease: "yarn@1",
		install: "install --frozen-lockfile --non-interactive",
		withDev: "--production=false", withoutDev: "--production",
		prune: "install --frozen-lockfile --non-interactive --ignore-scripts --production",
	}
	// yarnModern is Yarn 2 and later.
	yarnModern = packageManager{
		program: "yarn", defaultRelease: "yarn@4",
		install: "install --immutable",
		prune:   "workspaces focus --all --production",
	}
)

// choosePackageManager returns the package manager that a tree's root names, or else the one whose lock file the root has.
func choosePackageManager(root *codebase.NodePackage) packageManager {
	has := func(name string) bool { return codebase.IsFile(root.Dir, name) }
	hasNPMLock := has("package-lock.json") || has("npm-shrinkwrap.json")
	named, release, _ := strings.Cut(root.PackageManager, "@")
	switch {
	case named == "pnpm" && (has("pnpm-lock.yaml") || !hasNPMLock):
		return pnpm
	case named == "yarn" && has("yarn.lock") && strings.HasPrefix(release, "1."):
		return yarnClassic
	case named == "yarn" && has("yarn.lock"):
		return yarnModern
	case hasNPMLock:
		return npmWithLockFile
	case has("pnpm-lock.yaml") || has("pnpm-workspace.yaml"):
		return pnpm
	case has("yarn.lock") && has(".yarnrc.yml"):
		return yarnModern
	case has("yarn.lock"):
		return yarnClassic
	}
	return npmWithoutLockFile
}

// command returns the command line that starts the package manager.
// It uses 'npm exec' to download pnpm or Yarn if the program is not installed, or if package.json names a release.
func (m packageManager) command(root *codebase.NodePackage, isInstalled bool) []string {
	release := m.defaultRelease
	isPinned := strings.HasPrefix(root.PackageManager, m.program+"@")
	if isPinned {
		release, _, _ = strings.Cut(root.PackageManager, "+") // A checksum may follow the plus sign.
	}
	if m == yarnModern {
		release = strings.Replace(release, "yarn@", "@yarnpkg/cli-dist@", 1)
	} else if m.defaultRelease == "" || (isInstalled && !isPinned) {
		return []string{m.program}
	}
	return []string{"npm", "exec", "--yes", "--package=" + release, "--", m.program}
}

// scopeFlags returns the flags that make an install cover the right packages of a tree, in the right layout.
func (m packageManager) scopeFlags(tree *codebase.NodeTree) []string {
	if m == pnpm && len(tree.Members) == 0 {
		return []string{"--config.node-linker=hoisted"}
	}
	if tree.Project == tree.Root || m.program == "yarn" {
		return nil
	}
	var flags []string
	for _, pkg := range tree.Needed {
		path := codebase.Relative(tree.Root.Dir, pkg.Dir)
		if m == pnpm {
			flags = append(flags, "--filter=./"+path)
		} else {
			flags = append(flags, "--workspace="+path)
		}
	}
	// The root often holds the tools that its members are built with.
	if m == pnpm {
		return append(flags, "--filter=.")
	}
	return append(flags, "--include-workspace-root")
}
