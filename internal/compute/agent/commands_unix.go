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

// caches maps the variables by which tools are told of a cache to its directory's name.
var caches = map[string]string{
	"npm_config_cache": "npm", "YARN_CACHE_FOLDER": "yarn", "PIP_CACHE_DIR": "pip",
	"GOCACHE": "go-build", "GOMODCACHE": "go-mod", "XDG_CACHE_HOME": "other",
}

var systemInstallers = []string{"apk", "apt", "apt-get", "dnf", "microdnf", "yum"}

// prepare sets the variables that commands get.
func (b *build) prepare() error {
	b.env = map[string]string{}
	for _, v := range os.Environ() {
		name, value, _ := strings.Cut(v, "=")
		b.env[name] = value
	}
	if b.Recipe != "" { // Fission's Go plugins load only if its builder's paths stay as they are
		for variable, name := range caches {
			delete(b.env, strings.ToUpper(variable)) // npm reads either case
			b.env[variable] = filepath.Join(b.config.Cache, name)
		}
	}
	maps.Copy(b.env, b.Variables)
	b.env["TMPDIR"] = cmp.Or(b.config.Temp, b.path("tmp"))
	if b.Recipe != "" || os.Geteuid() != 0 {
		b.env["HOME"] = b.path("tmp")
	}
	errs := []error{os.Mkdir(b.path("tmp"), 0o755), os.Mkdir(b.path("bin"), 0o755)}
	if why := b.config.NoSystemPackages; why != "" {
		b.env["PATH"], b.env["STOKE_NO_SYSTEM_PACKAGES"] = b.path("bin")+":"+b.env["PATH"], why
		for _, name := range systemInstallers {
			script := "#!/bin/sh\necho \"" + name + ": $STOKE_NO_SYSTEM_PACKAGES\" >&2\nexit 1\n"
			errs = append(errs, os.WriteFile(filepath.Join(b.path("bin"), name), []byte(script), 0o755))
		}
	}
	return errors.Join(errs...)
}

// fallBack sets a variable that nobody else has.
func (b *build) fallBack(name, value string) {
	if _, set := b.env[name]; !set {
		b.env[name] = value
	}
}

// runCommand runs a command of the user's, which may be a script in the source.
func (b *build) runCommand(args []string) error {
	if i := slices.IndexFunc(args, func(arg string) bool { return slices.Contains([]string{"&&", "||", "|", ";", ">"}, arg) }); i >= 0 {
		return fmt.Errorf("its command has %s, and runs with no shell; put it in a script, and name that", args[i])
	}
	folder := archive.Enclosing(b.dir)
	if folder != "" && !b.has(args[0]) && b.has(filepath.Join(folder, args[0])) {
		b.dir = filepath.Join(b.dir, folder)
		b.source = b.dir
	}
	if info, err := os.Stat(filepath.Join(b.dir, args[0])); err != nil || info.IsDir() || filepath.IsAbs(args[0]) {
		return b.run(args...)
	}
	return b.runScript(args[0], args[1:]...)
}

func (b *build) runScript(name string, args ...string) error {
	command, err := binary.Command(filepath.Join(b.dir, name), name, b.path("tmp"))
	if err != nil {
		return err
	}
	b.announce(append([]string{name}, args...))
	return b.execute(name, b.log, append(command, args...))
}

// run runs a program, with its output in the log.
func (b *build) run(args ...string) error {
	b.announce(args)
	return b.execute(args[0], b.log, args)
}

// ask returns what a program prints.
func (b *build) ask(args ...string) (string, error) {
	var out strings.Builder
	err := b.execute(args[0], &out, args)
	return out.String(), err
}

func (b *build) announce(args []string) { fmt.Fprintln(b.log, "$", strings.Join(args, " ")) }

func (b *build) execute(name string, stdout io.Writer, args []string) error {
	cmd := exec.CommandContext(b.ctx, args[0], args[1:]...)
	if cmd.Err != nil {
		return fmt.Errorf("%s is not installed in the builder", name)
	}
	b.env["SRC_PKG"], b.env["DEPLOY_PKG"], b.env["PWD"] = b.source, b.deployment, b.dir
	for name, value := range b.env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	cmd.Dir, cmd.Stdout, cmd.Stderr = b.dir, stdout, b.log
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, time.Second
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("cannot run %s: %w", name, errors.Unwrap(err))
	}
	err := cmd.Wait()
	_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // what it left running
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return fmt.Errorf("%s ended with %w", name, err)
	}
	return nil
}
