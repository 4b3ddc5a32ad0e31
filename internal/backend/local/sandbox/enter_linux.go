package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// SupportedLayers returns the layers that the kernel reports it has.
// The kernel may still refuse namespaces or the firewall, which only building a sandbox can show.
func SupportedLayers() Layers {
	return Layers{
		Namespaces: true,
		Landlock:   landlockVersion(),
		Seccomp:    hasSeccomp(),
		Firewall:   hasSeccomp(),
	}
}

// init builds a sandbox and runs a command in it, if this process was started as the setup process.
// This is not done from main, because initializing every other package takes longer than building the sandbox.
func init() {
	if os.Args[0] != setupProcessName {
		return
	}
	err := buildAndRun(os.Args[1], os.Args[2:])
	fmt.Fprintln(os.Stderr, setupProcessName+":", err)
	os.Exit(125)
}

// buildAndRun builds the sandbox that specVariable describes, and runs a program in it. It returns only if it fails.
func buildAndRun(path string, args []string) error {
	var spec Spec
	if err := json.Unmarshal([]byte(os.Getenv(specVariable)), &spec); err != nil {
		return err
	}
	if err := spec.confineThread(); err != nil {
		return err
	}
	if path == "" {
		return spec.finishTrial()
	}
	if spec.Namespaces && !spec.ForkServer {
		return spec.runUnderInit(path, args)
	}
	err := syscall.Exec(path, args, programVariables())
	return execError(path, err)
}

// confineThread builds the sandbox, and locks the goroutine to its thread permanently.
// Most layers of the sandbox apply to that thread alone. A program that the thread runs inherits them.
func (s *Spec) confineThread() error {
	runtime.LockOSThread()
	if !s.ForkServer {
		syscall.CloseOnExec(s.ReportFD)
	}
	user := s.chooseIdentity()
	steps := []struct {
		description string
		isNeeded    bool
		run         func() error
	}{
		{"join its cgroups", true, s.joinCgroups},
		{"build its file tree", s.Namespaces, func() error { return s.buildTree(user) }},
		{"give up privileges", !s.ForkServer, func() error { return s.dropPrivileges(user) }},
		{"enter " + s.Dir, true, func() error { return unix.Chdir(s.Dir) }},
		{"apply Landlock", s.Landlock > 0 && !s.ForkServer, s.applyLandlock},
		{"pass calls to the firewall", s.Firewall && !s.ForkServer, s.installFirewall},
		{"apply seccomp", s.Seccomp && !s.ForkServer, s.applySeccomp},
	}
	for _, step := range steps {
		if !step.isNeeded {
			continue
		}
		if err := step.run(); err != nil {
			return fmt.Errorf("cannot %s: %w", step.description, err)
		}
	}
	return nil
}

// joinCgroups moves the calling thread into the sandbox's cgroups. It also raises the process's OOM score.
func (s *Spec) joinCgroups() error {
	// When the machine runs out of memory, the kernel should kill a function, not the server.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("500"), 0)
	for _, file := range s.Cgroups {
		if err := os.WriteFile(file, []byte("0"), 0); err != nil {
			return err
		}
	}
	return nil
}

// finishTrial is the last step of a trial sandbox, which runs no program. It checks that the init program
// and the firewall work, prints "built", and waits up to a minute for the server to kill the process.
func (s *Spec) finishTrial() error {
	// An exec would make the process dumpable, which the server needs in order to copy the process's sockets.
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0)
	_ = unix.Close(s.ReportFD)
	err := unix.Access(s.Init, unix.X_OK)
	if err != nil && s.Namespaces {
		return fmt.Errorf("cannot run the init program: %w", err)
	}
	if s.Firewall {
		if err := probeFirewall(); err != nil {
			return fmt.Errorf("the server cannot take a sandbox's socket: %w", err)
		}
	}
	fmt.Println("built")
	time.Sleep(time.Minute)
	return errors.New("nothing to run")
}

// probeFirewall binds a socket and listens on it. Both calls go to the server, so they fail if the firewall cannot work.
func probeFirewall() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	bindErr := unix.Bind(socket, &unix.SockaddrInet4{})
	listenErr := unix.Listen(socket, 0)
	return errors.Join(bindErr, listenErr)
}

// programVariables returns the sandboxed program's environment variables, without the prefix that [Spec.Wrap] added.
func programVariables() (variables []string) {
	for _, entry := range os.Environ() {
		if variable, ok := strings.CutPrefix(entry, variablePrefix); ok {
			variables = append(variables, variable)
		}
	}
	return variables
}

// execError describes a failure to run a program. It adds advice if the sandbox may have hidden the program.
func execError(path string, err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("cannot run %s: %w; the server's --sandbox-read lets functions see more", path, err)
	}
	return fmt.Errorf("cannot run %s: %w", path, err)
}
