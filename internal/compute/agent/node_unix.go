//go:build unix

package agent

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/stokefn/stoke/internal/compute/codebase"
	"github.com/stokefn/stoke/internal/compute/typescript"
	"github.com/stokefn/stoke/internal/textfile"
)

func init() { recipes["node"] = buildNode }

// buildNode installs a Node project's dependencies, runs its build scripts, compiles its TypeScript, and precompiles its modules.
func buildNode(b *build) error {
	b.setDefaultVariable("npm_config_update_notifier", "false")
	b.setDefaultVariable("npm_config_logs_max", "0") // the user has no access to npm's log files
	b.setDefaultVariable("CI", "true")               // without CI, pnpm asks for confirmation before it removes packages
	if !b.hasFile("package.json") {
		return b.compileTypeScript()
	}
	if err := b.withKeptHome(func() error { return b.buildNodePackage(b.workDir, nil) }); err != nil {
		return err
	}
	if err := removeMatches(b.workDir, ".next/cache"); err != nil {
		return err
	}
	return b.precompileNode()
}

func (b *build) compileTypeScript() error { return typescript.Compile(b.topDir, b.workDir, b.log) }

// buildNodePackage builds the package in dir, after the packages beside it that it depends on.
// dependents are the directories whose builds are waiting for this build.
func (b *build) buildNodePackage(dir string, dependents []string) error {
	if !codebase.IsFile(dir, "package.json") || slices.Contains(dependents, dir) {
		return nil
	}
	tree, err := codebase.ReadNodeTree(dir, b.topDir)
	if err != nil {
		return err
	}
	// A package manager only links to a directory outside the project, and installs nothing there.
	for _, path := range tree.LocalPaths {
		if codebase.Contains(b.topDir, path) && !codebase.Contains(tree.Root.Dir, path) {
			if err := b.buildNodePackage(path, append(dependents, dir)); err != nil {
				return err
			}
		}
	}
	manager := choosePackageManager(tree.Root)
	n := &nodeBuild{build: b, tree: tree, manager: manager, command: manager.command(tree.Root, b.isInstalled(manager.program))}
	return n.run()
}

// A nodeBuild is the build of one tree of packages.
type nodeBuild struct {
	*build
	tree    *codebase.NodeTree
	manager packageManager
	// command is the command line that starts the package manager.
	command []string
}

// run installs the tree and runs its build scripts. Scripts usually need tools that are development dependencies.
// For a tree with scripts, development dependencies are installed first and removed at the end.
func (n *nodeBuild) run() error {
	if err := n.prepare(); err != nil {
		return err
	}
	built := n.packagesToBuild()
	hasHooks := slices.ContainsFunc(n.ownPackages(), func(pkg *codebase.NodePackage) bool { return len(pkg.InstallHooks()) > 0 })
	keepsDev := n.tree.Project.StartUsesDevDependency()
	tsconfig, _ := codebase.ReadText(n.tree.Project.Dir, "tsconfig.json") // The compiler reports a file that cannot be read.
	installsDev := len(built) > 0 || hasHooks || keepsDev || extendsPackage.MatchString(tsconfig) || n.manager.withoutDev == ""

	if err := n.install(installsDev); err != nil {
		return err
	}
	for _, pkg := range built {
		if err := n.runManager(pkg.Dir, "run", "build"); err != nil {
			return err
		}
	}
	if n.tree.Project.Dir == n.workDir && !n.needsTypeScriptRunner() {
		if err := n.compileTypeScript(); err != nil {
			return err
		}
	}
	if !installsDev || keepsDev || n.lacksPrune() {
		return nil
	}
	return n.runManager(n.tree.Root.Dir, slices.Concat(strings.Fields(n.manager.prune), n.manager.scopeFlags(n.tree))...)
}

// needsTypeScriptRunner reports whether the project starts with its own runner of TypeScript, and may load files that only that runner finds.
func (n *nodeBuild) needsTypeScriptRunner() bool {
	isRunner := func(word string) bool { return word == "tsx" || strings.HasPrefix(word, "ts-node") }
	return slices.ContainsFunc(n.tree.Project.StartWords(), isRunner) && typescript.LoadsModulesByComputedPath(n.workDir)
}

// extendsPackage matches a tsconfig.json whose base is in a package, which is usually a development dependency.
var extendsPackage = regexp.MustCompile(`"extends"\s*:\s*(\[|"[^.])`)

// lacksPrune reports whether the package manager is Yarn 2 or 3, which need a plugin to remove development dependencies.
func (n *nodeBuild) lacksPrune() bool {
	release := n.tree.Root.PackageManager
	return strings.HasPrefix(release, "yarn@2.") || strings.HasPrefix(release, "yarn@3.")
}

func (n *nodeBuild) prepare() error {
	switch n.manager {
	case pnpm:
		n.command = append(n.command, "--config.store-dir="+filepath.Join(n.config.Cache, "pnpm"))
	case yarnModern:
		n.env["YARN_NODE_LINKER"] = "node-modules" // The runtime does not load Yarn's own resolver.
		n.env["YARN_ENABLE_GLOBAL_CACHE"] = "false"
		n.env["YARN_ENABLE_TELEMETRY"] = "false"
		if registry := cmp.Or(n.env["npm_config_registry"], n.env["NPM_CONFIG_REGISTRY"]); registry != "" && !n.namesYarnRegistry() {
			n.setDefaultVariable("YARN_NPM_REGISTRY_SERVER", registry)
		}
	case npmWithoutLockFile:
		if codebase.IsFile(n.tree.Root.Dir, "bun.lock") || codebase.IsFile(n.tree.Root.Dir, "bun.lockb") {
			fmt.Fprintln(n.log, "Bun's lock file is not read, so dependencies get their latest versions; add a package-lock.json to pin them")
		}
	}
	// Only the package.json of these members was uploaded, so their scripts could not run.
	for _, member := range n.tree.Members {
		if !slices.Contains(n.tree.Needed, member) && len(member.InstallHooks()) > 0 {
			if err := removeScripts(member.Dir); err != nil {
				return err
			}
		}
	}
	return nil
}

func (n *nodeBuild) namesYarnRegistry() bool {
	settings, _ := codebase.ReadText(n.tree.Root.Dir, ".yarnrc.yml") // Yarn reports a file that cannot be read.
	return strings.Contains("\n"+settings, "\nnpmRegistryServer:")
}

func removeScripts(dir string) error {
	path := filepath.Join(dir, "package.json")
	text, err := textfile.Read(path)
	if err != nil {
		return err
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(text, &fields); err != nil {
		return err
	}
	delete(fields, "scripts")
	text, _ = json.Marshal(fields) // The fields are valid JSON.
	return os.WriteFile(path, text, 0o644)
}

// ownPackages returns the packages whose install scripts run: the needed members, and then the root.
func (n *nodeBuild) ownPackages() []*codebase.NodePackage {
	if n.tree.Project == n.tree.Root {
		return n.tree.Needed
	}
	return append(slices.Clone(n.tree.Needed), n.tree.Root)
}

// packagesToBuild returns the packages whose build scripts run, in order. A deployed root that has a build script builds its members itself.
func (n *nodeBuild) packagesToBuild() []*codebase.NodePackage {
	if n.tree.Project == n.tree.Root && n.tree.Root.Scripts["build"] != "" {
		return []*codebase.NodePackage{n.tree.Root}
	}
	return slices.DeleteFunc(slices.Clone(n.tree.Needed), func(pkg *codebase.NodePackage) bool { return pkg.Scripts["build"] == "" })
}

func (n *nodeBuild) install(withDev bool) error {
	devFlag := n.manager.withoutDev
	if withDev {
		devFlag = n.manager.withDev
	}
	args := slices.Concat(strings.Fields(n.manager.install+" "+devFlag), n.manager.scopeFlags(n.tree))
	step := install{
		command: slices.Concat(n.command, args),
		inputs:  slices.Clone(n.tree.LocalPaths),
		run:     func() error { return n.runManager(n.tree.Root.Dir, args...) },
	}
	for _, name := range slices.Concat(codebase.NodeLockFiles, codebase.NodeInstallSettings) {
		step.inputs = append(step.inputs, filepath.Join(n.tree.Root.Dir, name))
	}
	for _, pkg := range append(slices.Clone(n.tree.Members), n.tree.Root) {
		// Prisma's install script generates its client from the project's schema.
		step.inputs = append(step.inputs, filepath.Join(pkg.Dir, "package.json"), filepath.Join(pkg.Dir, "prisma"))
		step.outputs = append(step.outputs, filepath.Join(pkg.Dir, "node_modules"))
	}
	for _, path := range n.tree.LocalPaths {
		step.outputs = append(step.outputs, filepath.Join(path, "node_modules"))
	}

	isReused, err := n.installOrReuse(step)
	if err != nil || !isReused {
		return err
	}
	return n.runOwnHooks()
}

// runOwnHooks runs the install scripts of the project's own packages. They may read any of the source, so their result cannot be reused.
func (n *nodeBuild) runOwnHooks() error {
	for _, pkg := range n.ownPackages() {
		hooks := pkg.InstallHooks()
		if slices.Contains(hooks, "install") && n.manager.program == "npm" {
			// npm runs the scripts before and after this one by itself.
			hooks = slices.DeleteFunc(hooks, func(hook string) bool { return hook == "preinstall" || hook == "postinstall" })
		}
		for _, hook := range hooks {
			if err := n.runManager(pkg.Dir, "run", hook); err != nil {
				return err
			}
		}
	}
	return nil
}

// runManager runs the package manager in a directory.
func (n *nodeBuild) runManager(dir string, args ...string) error {
	workDir := n.workDir
	defer func() { n.workDir = workDir }()
	n.workDir = dir
	commandLine := slices.Concat(n.command, args)
	if dir != workDir {
		fmt.Fprintln(n.log, "$ cd", codebase.Relative(workDir, dir))
	}
	n.logCommand(append([]string{n.manager.program}, args...))
	return n.execute(n.manager.program, n.log, commandLine)
}
