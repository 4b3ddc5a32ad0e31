//go:build unix

package command

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/stokefn/stoke/runtimes"
	"github.com/stokefn/stoke/runtimes/binary"
	"github.com/stokefn/stoke/runtimes/shellwords"
)

const shell = "/bin/sh"

var portVariable = regexp.MustCompile(`\$\{?PORT\b`)

// A program is a running server, and the handler that relays requests to it.
type program struct {
	http.Handler
	process *os.Process
	stdout  outputRecorder
	// port is the value of the program's $PORT. namedPort is the value that the function itself gave that variable, or "".
	port, namedPort string
	// awaitsPreferredPort is set if the command or the function names PORT. Requests then go to no other port.
	awaitsPreferredPort bool
	// listenersFile is the value of [runtimes.ListenersVariable].
	listenersFile string
	// chosen is the listener to which requests go. It is nil until the program listens.
	chosen     atomic.Pointer[listener]
	isStopping atomic.Bool
	exited     chan struct{}
}

// Start starts a program with its arguments, and returns a handler once the program listens.
// When the program exits, this process exits in the same way.
func Start(args []string) (http.Handler, error) {
	p, err := newProgram()
	if err != nil {
		return nil, err
	}
	return p.start(args)
}

// StartShell is like [Start], for a shell command.
func StartShell(command string) (http.Handler, error) {
	p, err := newProgram()
	if err != nil {
		return nil, err
	}
	p.awaitsPreferredPort = p.awaitsPreferredPort || portVariable.MatchString(command)
	args, err := commandLine(command)
	if err != nil {
		return nil, err
	}
	return p.start(args)
}

func newProgram() (*program, error) {
	p := &program{namedPort: os.Getenv("PORT"), listenersFile: os.Getenv(runtimes.ListenersVariable), exited: make(chan struct{})}
	p.awaitsPreferredPort = p.namedPort != ""
	return p, p.prepareEnvironment()
}

func (p *program) start(args []string) (http.Handler, error) {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdout = &p.stdout
	cmd.WaitDelay = 100 * time.Millisecond // A descendant may keep the pipe open.
	cmd.Stderr = os.Stderr
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("cannot start the command: %w", err)
	}
	p.process = cmd.Process
	go p.exitWith(cmd)

	if err := p.awaitPort(); err != nil {
		return nil, err
	}
	p.Handler = newRelay(p.dial)
	announceNoDebugger()
	return p, nil
}

// prepareEnvironment sets $PORT to a free port. Instances may share the machine's ports, so the function's own value is not used.
func (p *program) prepareEnvironment() error {
	probe, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	_, p.port, _ = net.SplitHostPort(probe.Addr().String())
	if _, isSet := os.LookupEnv("PYTHONUNBUFFERED"); !isSet {
		// Python would hold back its output, because that goes to a pipe.
		err = os.Setenv("PYTHONUNBUFFERED", "1")
	}
	return errors.Join(err, probe.Close(), os.Setenv("PORT", p.port), os.Unsetenv(runtimes.ListenersVariable))
}

// commandLine returns the arguments that run a shell command. A simple command runs without a shell, which some images lack.
// Its script or executable then need not have the executable bit, and may have Windows line endings.
func commandLine(command string) ([]string, error) {
	simple, isSimple := shellwords.Split(command, os.Environ())
	if isSimple {
		if path := findProgram(simple.Args[0]); path != "" {
			for name, value := range simple.Variables {
				_ = os.Setenv(name, value) // The shell's syntax allows only valid names.
			}
			args, err := binary.Command(path, simple.Args[0], os.TempDir())
			return append(args, simple.Args[1:]...), err
		}
	}
	if _, err := os.Stat(shell); err != nil {
		return nil, fmt.Errorf("%.200q is not one installed program with its arguments, and this environment has no shell to run it", command)
	}
	// With a trap, the shell outlives a SIGTERM, and so waits until its server has shut down.
	return []string{shell, "-c", "trap : TERM; " + command}, nil
}

// findProgram returns the path of a program that is on PATH or in the working directory, or "".
func findProgram(name string) string {
	if path, err := exec.LookPath(name); err == nil {
		return path
	}
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	if strings.Contains(name, "/") {
		return name
	}
	return "./" + name
}

// exitWith waits for the program, and then ends this process as the program ended. The server reports that as the instance's exit.
func (p *program) exitWith(cmd *exec.Cmd) {
	_ = cmd.Wait() // The outcome is in cmd.ProcessState.
	if p.isStopping.Load() {
		close(p.exited)
		return
	}
	status := cmd.ProcessState.Sys().(syscall.WaitStatus)
	hasServed := p.chosen.Load() != nil
	if lines := p.stdout.lastLines(); !hasServed && len(lines) > 0 {
		fmt.Fprintf(os.Stderr, "On stdout: %s\n", lines)
	}
	if !hasServed {
		fmt.Fprintf(os.Stderr, "The command ended (%v) before it could take requests. It must stay in the foreground, and serve HTTP on $PORT.\n", cmd.ProcessState)
	}
	const signalBase = 128 // A shell exits with this plus the number of the signal that ended its command.
	code := status.ExitStatus()
	if status.Signaled() {
		code = signalBase + int(status.Signal())
	}
	// The server recognizes a lack of memory by a death from a signal. The kernel sends SIGKILL for that, and Node aborts.
	if code == signalBase+int(syscall.SIGKILL) || (hasServed && code == signalBase+int(syscall.SIGABRT)) {
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	}
	os.Exit(code)
}

// StopProgram implements [host.ProgramStopper]. It signals this process's whole group, because a shell does not pass signals on.
func (p *program) StopProgram() {
	p.isStopping.Store(true)
	if err := syscall.Kill(0, syscall.SIGTERM); err != nil {
		_ = p.process.Signal(syscall.SIGTERM) // Some sandboxes forbid signalling a process group.
	}
	<-p.exited
}
