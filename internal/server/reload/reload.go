// Package reload replaces the server's program without changing its process ID or closing its listening sockets.
// It also takes sockets from systemd.
//
// The old program passes its sockets as open file descriptors, which it lists in an environment variable.
// It passes its own executable too, so that a new program that cannot start can hand the process back.
package reload

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A later release reads what this release passes to it, and the reverse. So the values of these constants, and the JSON form of a handover, must not change.
const (
	// CheckFlag makes 'stoke serve' check its settings, print CheckPassed, and exit.
	CheckFlag   = "check-settings"
	CheckPassed = "The settings are valid."

	handoverVariable = "STOKE_RELOAD_HANDOVER"
)

// checkTimeout is how long the new program may take to check the settings.
const checkTimeout = 30 * time.Second

// A handover is what one program passes to the next.
type handover struct {
	// Path is where the next reload finds its program. Args is the command line with which the process first started.
	Path string
	Args []string
	// Sockets maps the names of the listening sockets to file descriptors.
	Sockets     map[string]int
	IsActivated bool
	// Previous is the file descriptor of the executable that has just been replaced, or 0.
	Previous int
}

// A Process is the server's process, which runs one program after another.
type Process struct {
	Sockets Sockets
	// Path is where the program is installed. It may be a symbolic link.
	Path string
	args []string
	// IsReloaded is set if another program has run in this process before.
	IsReloaded bool
	// previous is the executable of that program, until this program has started. It is nil if there is no way back.
	previous *os.File
}

// Inherit returns the current process, with the sockets that it has got from its previous program or from systemd.
// It must be called once, before the process starts any child.
func Inherit() (*Process, error) {
	encoded := os.Getenv(handoverVariable)
	if encoded == "" {
		activated := activatedSockets()
		path, err := installedPath()
		return &Process{Path: path, args: os.Args, Sockets: Sockets{activated: activated, isActivated: len(activated) > 0}}, err
	}
	_ = os.Unsetenv(handoverVariable)
	var received handover
	if err := json.Unmarshal([]byte(encoded), &received); err != nil {
		return nil, fmt.Errorf("%s: %w", handoverVariable, err)
	}
	p := &Process{Path: received.Path, args: received.Args, IsReloaded: true, Sockets: Sockets{isActivated: received.IsActivated}}
	for name, fd := range received.Sockets {
		p.Sockets.set(name, inheritFile(fd, name))
	}
	if received.Previous != 0 {
		p.previous = inheritFile(received.Previous, "the previous program")
	}
	restoreProcessName(p.Path)
	return p, nil
}

// installedPath returns the path by which the program was started. Unlike [os.Executable], it does not follow a symbolic link,
// which an upgrade may point at another file.
func installedPath() (string, error) {
	running, err := os.Executable()
	if err != nil {
		return "", err
	}
	named, _ := exec.LookPath(os.Args[0])
	namedInfo, _ := os.Stat(named)
	runningInfo, _ := os.Stat(running)
	if !os.SameFile(namedInfo, runningInfo) {
		return running, nil
	}
	return filepath.Abs(named)
}

// CheckProgram returns an error unless the program at the process's path runs, is Stoke, and accepts the server's flags.
func (p *Process) CheckProgram(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	check := exec.CommandContext(ctx, p.Path, slices.Concat(p.args[1:], []string{"--" + CheckFlag})...)
	check.WaitDelay = time.Second
	output, err := check.CombinedOutput()
	if err == nil && bytes.Contains(output, []byte(CheckPassed)) {
		return nil
	}
	err = cmp.Or(ctx.Err(), err, errors.New("it is not Stoke"))
	firstLine, _, _ := strings.Cut(string(output), "\n")
	if firstLine != "" {
		err = fmt.Errorf("%w: %s", err, firstLine)
	}
	return err
}

// ExecInstalled replaces the running program with the program at the process's path. It returns only if that fails.
func (p *Process) ExecInstalled() error {
	self, _ := os.Open(runningExecutable) // without /proc, there is no way back
	return p.exec(p.Path, self)
}

// ExecSelf starts the running program afresh. It returns only if that fails.
func (p *Process) ExecSelf() error { return p.exec(runningExecutable, nil) }

// CanGoBack reports whether [Process.ExecPrevious] is possible.
func (p *Process) CanGoBack() bool { return p.previous != nil }

// ExecPrevious replaces the running program with the program that it has replaced. It returns only if that fails.
func (p *Process) ExecPrevious() error {
	return p.exec(fmt.Sprint("/proc/self/fd/", p.previous.Fd()), nil)
}

// ForgetPrevious closes the previous program's executable, once the running program has started.
func (p *Process) ForgetPrevious() {
	if p.previous != nil {
		_ = p.previous.Close()
		p.previous = nil
	}
}

// runningExecutable leads to the running program on Linux, even after an upgrade has replaced its file.
const runningExecutable = "/proc/self/exe"

// restoreProcessName sets the name that ps shows. Linux takes that name from the path of the executable, which may have been one in /proc.
func restoreProcessName(path string) {
	_ = os.WriteFile("/proc/self/comm", []byte(filepath.Base(path)), 0)
}

// exec replaces the running program with the executable at a path. previous, which may be nil, is the executable to go back to.
func (p *Process) exec(path string, previous *os.File) error {
	var passed passedFiles
	defer passed.close()
	sent := handover{Path: p.Path, Args: p.args, Sockets: map[string]int{}, IsActivated: p.Sockets.isActivated}
	for name, socket := range p.Sockets.byName {
		sent.Sockets[name] = passed.add(socket)
	}
	if previous != nil {
		sent.Previous = passed.add(previous)
	}
	encoded, err := json.Marshal(sent)
	if err := errors.Join(passed.err, err); err != nil {
		return err
	}
	// A signal stays ignored across exec. Otherwise a second SIGHUP would kill the next program before it had set its handler.
	signal.Ignore(syscall.SIGHUP)
	return syscall.Exec(path, p.args, append(os.Environ(), handoverVariable+"="+string(encoded)))
}
