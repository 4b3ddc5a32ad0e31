//go:build unix

package agent

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stokefn/stoke/runtimes"
)

// A packageManager describes how to install a Node project's dependencies with npm, pnpm or Yarn.
type packageManager struct {
	// lockFile is the file whose presence in the source selects this package manager.
	lockFile string
	program  string
	// defaultRelease is the release that npm downloads if the program is not installed and package.json names no release.
	// It is empty for npm itself.
	defaultRelease string
	// install is the subcommand that installs dependencies. It is followed by withDev or withoutDev.
	install string
	// withDev and withoutDev are the flags that include and exclude development dependencies.
	withDev, withoutDev string
	// prune is the subcommand that removes development dependencies. If it is empty, a second install removes them.
	prune string
}

// packageManagers is in order of preference. The last entry matches a project that has no lock file.
var packageManagers = []packageManager{
	npmWithLockFile("package-lock.json"),
	npmWithLockFile("npm-shrinkwrap.json"),
	{
		lockFile:       "pnpm-lock.yaml",
		program:        "pnpm",
		defaultRelease: "pnpm@10",
		install:        "install --frozen-lockfile --config.node-linker=hoisted",
		withDev:        "--prod=false",
		withoutDev:     "--prod",
	},
	{
		lockFile:       "yarn.lock",
		program:        "yarn",
		defaultRelease: "yarn@1",
		install:        "install --frozen-lockfile --non-interactive",
		withDev:        "--production=false",
		withoutDev:     "--production",
	},
	{
		lockFile:   "package.json",
		program:    "npm",
		install:    "install --no-audit --no-fund --no-package-lock",
		withDev:    "--include=dev",
		withoutDev: "--omit=dev",
		prune:      "prune --no-audit --no-fund --no-package-lock",
	},
}

func npmWithLockFile(lockFile string) packageManager {
	return packageManager{
		lockFile:   lockFile,
		program:    "npm",
		install:    "ci --no-audit --no-fund",
		withDev:    "--include=dev",
		withoutDev: "--omit=dev",
		prune:      "prune --no-audit --no-fund",
	}
}

// installHooks are the scripts in package.json that a package manager runs during an install.
var installHooks = []string{"preinstall", "install", "postinstall", "prepare"}

func init() { recipes["node"] = buildNode }

// buildNode installs a Node project's dependencies, and runs its build script if it has one.
func buildNode(b *build) error {
	text, err := os.ReadFile(filepath.Join(b.workDir, "package.json"))
	if err != nil {
		return nil //nolint:nilerr // a source without package.json has nothing to install
	}
	project, err := runtimes.ParseNodeProject(text)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(packageManagers, func(m packageManager) bool { return b.hasFile(m.lockFile) })
	manager := packageManagers[i]
	command, err := manager.command(project)
	if err != nil {
		return err
	}
	b.setDefaultVariable("npm_config_update_notifier", "false")
	b.setDefaultVariable("npm_config_logs_max", "0") // the user has no access to npm's log files
	b.setDefaultVariable("CI", "true")               // without CI, pnpm asks for confirmation before it removes packages

	for _, step := range manager.steps(project) {
		args := slices.Concat(command, strings.Fields(step))
		b.logCommand(args)
		if err := b.execute(manager.program, b.log, args); err != nil {
			return err
		}
	}
	return nil
}

// command returns the command line that starts the package manager.
// It uses 'npm exec' to download pnpm or Yarn if the program is not installed, or if package.json names a release.
func (m packageManager) command(project runtimes.NodeProject) ([]string, error) {
	if m.defaultRelease == "" {
		return []string{m.program}, nil
	}
	release := m.defaultRelease
	isPinned := strings.HasPrefix(project.PackageManager, m.program+"@")
	if isPinned {
		release, _, _ = strings.Cut(project.PackageManager, "+") // a checksum may follow the plus sign
	}
	if m.program == "yarn" && !strings.HasPrefix(release, "yarn@1") {
		return nil, fmt.Errorf("package.json asks for %s, and the built-in builder has only Yarn 1; give a script with --buildcmd", release)
	}
	_, err := exec.LookPath(m.program)
	isInstalled := err == nil
	if isPinned || !isInstalled {
		return []string{"npm", "exec", "--yes", "--", release}, nil
	}
	return []string{m.program}, nil
}

// steps returns the package manager's subcommands that build a project, in order.
// Build scripts and install hooks usually need tools that are development dependencies.
// For a project with such scripts, development dependencies are installed first and removed at the end.
func (m packageManager) steps(project runtimes.NodeProject) []string {
	hasBuildScript := project.Scripts["build"] != ""
	hasInstallHook := slices.ContainsFunc(installHooks, func(name string) bool { return project.Scripts[name] != "" })
	if !hasBuildScript && !hasInstallHook {
		return []string{m.install + " " + m.withoutDev}
	}
	steps := []string{m.install + " " + m.withDev}
	if hasBuildScript {
		steps = append(steps, "run build")
	}
	prune := cmp.Or(m.prune, m.install+" --ignore-scripts")
	return append(steps, prune+" "+m.withoutDev)
}
