//go:build unix

package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/stokefn/stoke/internal/storage/archive"
	"github.com/stokefn/stoke/runtimes/binary"
)

// cacheDirs maps each environment variable that locates a build tool's cache to a subdirectory of [Config.Cache].
var cacheDirs = map[string]string{
	"npm_config_cache":  "npm",
	"YARN_CACHE_FOLDER": "yarn",
	"PIP_CACHE_DIR":     "pip",
	"UV_CACHE_DIR":      "uv",
	"POETRY_CACHE_DIR":  "poetry",
	"PIPENV_CACHE_DIR":  "pipenv",
	"PDM_CACHE_DIR":     "pdm",
	"GOCACHE":           "go-build",
	"GOMODCACHE":        "go-mod",
	"XDG_CACHE_HOME":    "other",
}

var systemPackageManagers = []string{"apk", "apt", "apt-get", "dnf", "microdnf", "yum"}

var shellOperators = []string{"&&", "||", "|", ";", ">"}

// prepareEnvironment sets the environment variables of the build's commands, and creates the build's tmp and bin directories.
func (b *build) prepareEnvironment() error {
	b.env = map[string]string{}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		b.env[name] = value
	}
	// Only built-in builders use Stoke's cache directories. A Go plugin from Fission's builder image
	// loads only if it was built with that image's original paths.
	isBuiltIn := b.Recipe != ""
	if isBuiltIn {
		for variable, dir := range cacheDirs {
			delete(b.env, strings.ToUpper(variable)) // npm would also read the upper-case spelling
			b.env[variable] = filepath.Join(b.config.Cache, dir)
		}
	}
	maps.Copy(b.env, b.Variables)
	b.env["TMPDIR"] = cmp.Or(b.config.Temp, b.path("tmp"))
	if isBuiltIn || os.Geteuid() != 0 {
		b.env["HOME"] = b.path("tmp")
	}
	for _, dir := range []string{"tmp", "bin"} {
		if err := os.Mkdir(b.path(dir), 0o755); err != nil {
			return err
		}
	}
	if b.config.NoSystemPackages == "" {
		return nil
	}
	return b.stubSystemPackageManagers()
}

// stubSystemPackageManagers puts scripts named apt, apk and so on first on PATH.
// Each script prints why system packages cannot be installed, and fails.
func (b *build) stubSystemPackageManagers() error {
	b.env["PATH"] = b.path("bin") + ":" + b.env["PATH"]
	b.env["STOKE_NO_SYSTEM_PACKAGES"] = b.config.NoSystemPackages
	for _, name := range systemPackageManagers {
		script := "#!/bin/sh\necho \"" + name + ": $STOKE_NO_SYSTEM_PACKAGES\" >&2\nexit 1\n"
		if err := os.WriteFile(filepath.Join(b.path("bin"), name), []byte(script), 0o755); err != nil {
			return err
		}
	}
	return nil
}

// setDefaultVariable sets an environment variable for the build's commands, unless the variable is already set.
func (b *build) setDefaultVariable(name, value string) {
	if _, isSet := b.env[name]; !isSet {
		b.env[name] = value
	}
}

// runUserCommand runs a custom build command. The command may name a script in the source or an installed program.
func (b *build) runUserCommand(args []string) error {
	for _, arg := range args {
		if slices.Contains(shellOperators, arg) {
			return fmt.Errorf("the build command contains %s, but it runs with no shell; put the command in a script, and give the script as the build command", arg)
		}
	}
	program := args[0]
	// If the whole source is inside one folder and the script is there too, the script runs in that folder.
	folder := archive.SingleFolder(b.workDir)
	if folder != "" && !b.hasFile(program) && b.hasFile(filepath.Join(folder, program)) {
		b.workDir = filepath.Join(b.workDir, folder)
		b.sourcePath = b.workDir
	}
	info, err := os.Stat(filepath.Join(b.workDir, program))
	isInSource := err == nil && !info.IsDir() && !filepath.IsAbs(program)
	if isInSource {
		return b.runScript(program, args[1:]...)
	}
	return b.run(args...)
}

// runScript runs a file from the source, even if the file lacks execute permission or has Windows line endings.
func (b *build) runScript(name string, args ...string) error {
	command, err := binary.Command(filepath.Join(b.workDir, name), name, b.path("tmp"))
	if err != nil {
		return err
	}
	b.logCommand(append([]string{name}, args...))
	return b.execute(name, b.log, append(command, args...))
}

// run runs a program, and writes its command line and its output to the build log.
func (b *build) run(args ...string) error {
	b.logCommand(args)
	return b.execute(args[0], b.log, args)
}

// captureOutput runs a program and returns its stdout. Its stderr goes to the build log.
func (b *build) captureOutput(args ...string) (string, error) {
	var stdout strings.Builder
	err := b.execute(args[0], &stdout, args)
	return stdout.String(), err
}

func (b *build) logCommand(args []string) { fmt.Fprintln(b.log, "$", strings.Join(args, " ")) }

// lookPath returns the path of a program on the build's own PATH, or "". A name with a slash is returned as it is.
func (b *build) lookPath(name string) string {
	if strings.Contains(name, "/") {
		return name
	}
	for _, dir := range filepath.SplitList(b.env["PATH"]) {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(path) {
			return path
		}
	}
	return ""
}

func (b *build) isInstalled(program string) bool { return b.lookPath(program) != "" }

// execute runs a command line in the build's working directory and environment. Errors refer to the command by displayName.
func (b *build) execute(displayName string, stdout io.Writer, args []string) error {
	program := b.lookPath(args[0])
	if program == "" {
		return fmt.Errorf("%s is not installed in the builder", displayName)
	}
	cmd := exec.CommandContext(b.ctx, program, args[1:]...)
	cmd.Args[0] = args[0]
	b.env["SRC_PKG"] = b.sourcePath
	b.env["DEPLOY_PKG"] = b.deployPath
	b.env["PWD"] = b.workDir
	for name, value := range b.env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	cmd.Dir = b.workDir
	cmd.Stdout = stdout
	cmd.Stderr = b.log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.WaitDelay = time.Second
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("cannot run %s: %w", displayName, errors.Unwrap(err))
	}
	err := cmd.Wait()
	_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // kill any background processes that the command left running
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return fmt.Errorf("%s ended with %w", displayName, err)
	}
	return nil
}
