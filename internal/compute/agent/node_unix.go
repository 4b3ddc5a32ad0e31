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

// An installer is a package manager, and the lock file that calls for it.
type installer struct {
	lock, program string
	// release is what npm fetches if the program is not installed, and package.json names none.
	release string
	// install takes one of all and production, and prune leaves the latter after the former.
	install, all, production, prune string
}

var (
	npmClean   = installer{"package-lock.json", "npm", "", "ci --no-audit --no-fund", "--include=dev", "--omit=dev", "prune --no-audit --no-fund"}
	installers = []installer{
		npmClean,
		{"npm-shrinkwrap.json", "npm", "", npmClean.install, npmClean.all, npmClean.production, npmClean.prune},
		{"pnpm-lock.yaml", "pnpm", "pnpm@10", "install --frozen-lockfile --config.node-linker=hoisted", "--prod=false", "--prod", ""},
		{"yarn.lock", "yarn", "yarn@1", "install --frozen-lockfile --non-interactive", "--production=false", "--production", ""},
		{"package.json", "npm", "", "install --no-audit --no-fund --no-package-lock", npmClean.all, npmClean.production, npmClean.prune + " --no-package-lock"},
	}
)

func buildNode(b *build) error {
	text, err := os.ReadFile(filepath.Join(b.dir, "package.json"))
	if err != nil {
		return nil //nolint:nilerr // it has no dependencies
	}
	project, err := runtimes.ParseNodeProject(text)
	if err != nil {
		return err
	}
	in := installers[slices.IndexFunc(installers, func(in installer) bool { return b.has(in.lock) })]
	program := []string{in.program}
	if named := strings.HasPrefix(project.PackageManager, in.program+"@"); in.release != "" {
		if release, _, _ := strings.Cut(project.PackageManager, "+"); named {
			in.release = release
		}
		if in.program == "yarn" && !strings.HasPrefix(in.release, "yarn@1") {
			return fmt.Errorf("package.json asks for %s, and the built-in builder has only Yarn 1; give a script with --buildcmd", in.release)
		}
		if _, err := exec.LookPath(in.program); err != nil || named {
			program = []string{"npm", "exec", "--yes", "--", in.release}
		}
	}
	b.fallBack("npm_config_update_notifier", "false")
	b.fallBack("npm_config_logs_max", "0") // nobody could read them
	b.fallBack("CI", "true")               // or pnpm asks before it prunes

	// These scripts run as it installs, and mostly with tools that are development dependencies.
	hooked := slices.ContainsFunc([]string{"preinstall", "install", "postinstall", "prepare"}, func(name string) bool { return project.Scripts[name] != "" })
	steps := []string{in.install + " " + in.production}
	if builds := project.Scripts["build"] != ""; builds || hooked {
		steps = []string{in.install + " " + in.all, "run build", cmp.Or(in.prune, in.install+" --ignore-scripts") + " " + in.production}
		if !builds {
			steps = slices.Delete(steps, 1, 2)
		}
	}
	for _, step := range steps {
		args := slices.Concat(program, strings.Fields(step))
		b.announce(args)
		if err := b.execute(in.program, b.log, args); err != nil {
			return err
		}
	}
	return nil
}
