package local

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/stokefn/stoke/internal/backend/local/sandbox"
	"github.com/stokefn/stoke/internal/backend/local/supervisor"
	"github.com/stokefn/stoke/internal/compute/link"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/runtimes"
)

// A pendingCommand is a command that is still being put together.
type pendingCommand struct {
	supervisor.Command
	// variables are the command's environment variables. finishCommand turns them into Env.
	variables map[string]string
	// neededPaths are the paths that the command must be able to read, beyond the paths that every sandbox can read.
	neededPaths []string
}

// addOutputPipes gives the command pipes as its stdout and stderr, ahead of its other files. It returns the read ends.
func (c *pendingCommand) addOutputPipes() (stdout, stderr *os.File, err error) {
	stderr, stderrWriter, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	stdout, stdoutWriter, err := os.Pipe()
	if err != nil {
		closeAll(stderr, stderrWriter)
		return nil, nil, err
	}
	c.Files = append([]*os.File{stdoutWriter, stderrWriter}, c.Files...)
	return stdout, stderr, nil
}

// finishCommand returns the command for the supervisor to start. If sandboxes are enabled,
// the result runs cmd in the process's sandbox, and adjust may first change that sandbox's spec.
func (p *process) finishCommand(cmd *pendingCommand, adjust func(*sandbox.Spec)) supervisor.Command {
	for _, name := range slices.Sorted(maps.Keys(cmd.variables)) {
		cmd.Env = append(cmd.Env, name+"="+cmd.variables[name])
	}
	if !p.driver.layers.isEnabled {
		return cmd.Command
	}
	spec := p.sandboxSpec(p.driver.visibleMounts(cmd.neededPaths))
	adjust(&spec)
	return wrapInSandbox(spec, cmd.Command)
}

// wrapInSandbox returns a command that builds a sandbox and runs cmd in it.
// The last of cmd's files must be the sandbox's end of a [report.Reporter], unless the sandbox is for a fork server.
func wrapInSandbox(spec sandbox.Spec, cmd supervisor.Command) supervisor.Command {
	spec.Dir = cmd.Dir
	spec.ReportFD = len(cmd.Files)
	setup := spec.Wrap(sandbox.Program{Path: cmd.Path, Args: cmd.Args, Env: cmd.Env})
	return supervisor.Command{Path: setup.Path, Args: setup.Args, Env: setup.Env, Dir: "/", Files: cmd.Files, SharePIDs: spec.ForkServer}
}

// setRuntimeCommand sets the program and arguments of the environment's runtime in cmd, and gives the process its address.
func (p *process) setRuntimeCommand(ctx context.Context, cmd *pendingCommand, id string) error {
	if p.builtIn == nil {
		return p.setCustomCommand(ctx, cmd)
	}
	if err := p.setBuiltInCommand(ctx, cmd); err != nil {
		return err
	}
	return p.addListeningSocket(cmd, id)
}

// setBuiltInCommand sets the program and arguments of a built-in runtime in cmd.
func (p *process) setBuiltInCommand(ctx context.Context, cmd *pendingCommand) error {
	if !p.builtIn.Interpreted {
		return p.driver.useAgent(cmd, p.builtIn.Name)
	}
	if err := p.useInterpreter(ctx, cmd, p.builtIn); err != nil {
		return err
	}
	cmd.Args = []string{cmd.Path, filepath.Join(p.driver.runtimesDirInside(), p.builtIn.Name)}
	return nil
}

// useInterpreter makes a runtime's interpreter the program of cmd, and lets the sandbox read the interpreter's files.
// It also puts the interpreter's directory first on PATH, so that child processes find the same interpreter.
func (p *process) useInterpreter(ctx context.Context, cmd *pendingCommand, runtime *runtimes.Runtime) error {
	found, err := p.driver.interpreters.find(ctx, runtime)
	if err != nil {
		return err
	}
	cmd.Path = found.path
	cmd.neededPaths = slices.Concat(cmd.neededPaths, found.neededPaths(), p.driver.otherInterpreters.neededPaths(runtime))
	cmd.variables["PATH"] = filepath.Dir(found.path) + string(filepath.ListSeparator) + cmd.variables["PATH"]
	return nil
}

// addListeningSocket creates a Unix socket as the process's address, and passes the socket to cmd.
// The socket already listens, so the first request can be sent at once, and is answered when the runtime is ready.
func (p *process) addListeningSocket(cmd *pendingCommand, id string) error {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(p.driver.socketsDir, id)})
	if err != nil {
		return err
	}
	defer listener.Close()
	listener.SetUnlinkOnClose(false)
	p.address = link.Address{Network: "unix", Addr: listener.Addr().String()}
	p.driver.addresses.Store(p.address, p.name)
	socket, err := listener.File()
	if err != nil {
		return err
	}
	// The socket becomes descriptor 3, after addOutputPipes has put stdout and stderr ahead of it.
	cmd.Files = []*os.File{socket}
	cmd.variables["STOKE_LISTEN_FD"] = "3"
	return nil
}

// setCustomCommand sets the environment's runtime.container.command in cmd, and reserves the TCP port that it must listen on.
func (p *process) setCustomCommand(ctx context.Context, cmd *pendingCommand) error {
	if err := p.reservePort(); err != nil {
		return err
	}
	cmd.variables["PORT"] = strconv.Itoa(int(p.port))

	container := p.env.Spec.Runtime.Container
	unexpanded := slices.Concat(container.Command, container.Args)
	cmd.Args = expandVariables(unexpanded, cmd.variables)
	cmd.Dir = cmp.Or(container.WorkingDir, cmd.Dir)
	if err := p.resolveProgram(ctx, cmd); err != nil {
		return err
	}

	// The sandbox can read the paths that the command names, unless the environment was written with a limited token.
	// The unexpanded words are used, because a function's variables could make an expanded word name any path.
	if !kind.IsLimited(p.env) {
		program, _ := exec.LookPath(unexpanded[0])
		cmd.neededPaths = slices.Concat(cmd.neededPaths, unexpanded, []string{program, container.WorkingDir})
	}
	return nil
}

// expandVariables returns words with each $(NAME) replaced by the value of that variable. Unknown names are left as they are.
func expandVariables(words []string, variables map[string]string) []string {
	var replacements []string
	for name, value := range variables {
		replacements = append(replacements, "$("+name+")", value)
	}
	replacer := strings.NewReplacer(replacements...)
	var expanded []string
	for _, word := range words {
		expanded = append(expanded, replacer.Replace(word))
	}
	return expanded
}

// resolveProgram sets cmd.Path to the absolute path of the program that cmd.Args[0] names.
func (p *process) resolveProgram(ctx context.Context, cmd *pendingCommand) error {
	if runtime := runtimes.ForInterpreter(cmd.Args[0]); runtime != nil {
		if err := p.useInterpreter(ctx, cmd, runtime); err != nil {
			return err
		}
		cmd.Args[0] = cmd.Path
		return nil
	}
	path, err := exec.LookPath(cmd.Args[0])
	if err != nil {
		return err
	}
	cmd.Path, err = filepath.Abs(path)
	return err
}

// reservePort finds a loopback port that is free and is not reserved for another runtime, and makes it the process's address.
func (p *process) reservePort() error {
	const maxAttempts = 100
	for range maxAttempts {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		port := listener.Addr().(*net.TCPAddr).AddrPort().Port()
		if err := listener.Close(); err != nil {
			return err
		}
		address := loopbackAddress(port)
		_, isTaken := p.driver.addresses.LoadOrStore(address, p.name)
		if !isTaken {
			p.address = address
			p.port = port
			return nil
		}
	}
	return errors.New("no port is free")
}
