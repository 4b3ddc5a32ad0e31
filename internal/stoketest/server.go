package stoketest

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stokefn/stoke/internal/storage/datadir"
)

// A Server is a `stoke serve` process on this machine.
type Server struct {
	*Platform
	DataDir string

	setup   Setup
	logPath string
	cmd     *exec.Cmd
	exited  chan struct{}
}

// A Setup configures a server before it starts. Every field is optional.
type Setup struct {
	// Env holds extra environment variables, as KEY=VALUE.
	Env []string
	// Flags holds extra flags for `stoke serve`.
	Flags []string
	// DataDir is the data directory. The default is a new temporary directory.
	DataDir string
	// Program is a stoke executable to run as both server and client, in place of [ServerProgram] and the stoke on PATH.
	Program string
	// Dir is the working directory of the server and of commands.
	Dir string
	// Firewalled blocks functions from connecting to this machine's services, as a server does by default.
	// If it is false, functions can reach the gates, registries and brokers that tests run on loopback.
	Firewalled bool
	// Prepare, if set, is called with the server's command before each start, and may change the command.
	Prepare func(*exec.Cmd)
}

// Start runs a server with extra flags until the test ends.
func Start(tb testing.TB, flags ...string) *Server {
	tb.Helper()
	return Setup{Flags: flags}.Start(tb)
}

// Start runs a server until the test ends.
func (setup Setup) Start(tb testing.TB) *Server {
	tb.Helper()
	dir := tb.TempDir()
	server := &Server{
		DataDir: cmp.Or(setup.DataDir, filepath.Join(dir, "data")),
		setup:   setup,
		logPath: filepath.Join(dir, "server.log"),
	}
	server.Platform = newPlatform(tb, server)
	if setup.Program != "" {
		server.programs = programs{server: setup.Program, client: setup.Program}
	}
	server.programs.dir = setup.Dir
	server.Namespace = "default"
	server.CodeDir = server.DataDir
	server.connectionEnv = []string{"STOKE_DATA_DIR=" + server.DataDir}
	tb.Cleanup(func() {
		if server.cmd != nil {
			server.Stop()
		}
		log := server.Log()
		hasCrashOrRace := strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic")
		if hasCrashOrRace || tb.Failed() {
			tb.Errorf("the server's log:\n%s", log)
		}
	})
	server.Launch()
	return server
}

// Launch starts the server on new ports, and waits until it is ready. Call it to restart after Stop or Kill.
func (s *Server) Launch() {
	s.tb.Helper()
	Must(s.tb, datadir.Unpublish(s.DataDir))
	log, err := os.OpenFile(s.logPath, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	Must(s.tb, err)
	defer log.Close()
	cmd := s.Command(append([]string{"serve", "--listen=127.0.0.1:0", "--api-listen=127.0.0.1:0"}, s.setup.Flags...)...)
	if !s.setup.Firewalled {
		cmd.Args = append(cmd.Args, "--allow-local=all")
	}
	cmd.Env = append(cmd.Env, s.setup.Env...)
	cmd.Stdout = log
	cmd.Stderr = log
	if s.setup.Prepare != nil {
		s.setup.Prepare(cmd)
	}
	Must(s.tb, cmd.Start())
	exited := make(chan struct{})
	s.cmd = cmd
	s.exited = exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // Server.Wait reads the result from cmd.ProcessState
	}()

	Eventually(s.tb, "the server is ready", func() bool {
		select {
		case <-exited:
			s.tb.Fatal("the server did not start")
		default:
		}
		s.Endpoints, err = datadir.ReadEndpoints(s.DataDir)
		return err == nil
	})
	s.connect()
}

// Log returns what the server has logged.
func (s *Server) Log() string {
	log, _ := os.ReadFile(s.logPath) // the file is missing only if the server never started
	return string(log)
}

// ServerPID returns the server's process ID.
func (s *Server) ServerPID() int { return s.cmd.Process.Pid }

// Signal sends the server a signal.
func (s *Server) Signal(sig os.Signal) { Must(s.tb, s.cmd.Process.Signal(sig)) }

// Wait blocks until the server exits, and returns its exit state.
func (s *Server) Wait() *os.ProcessState {
	<-s.exited
	state := s.cmd.ProcessState
	s.cmd = nil
	return state
}

// Stop sends SIGTERM and waits for the server to exit. The test fails unless the exit status is 0.
func (s *Server) Stop() {
	s.tb.Helper()
	s.HTTP.CloseIdleConnections()
	_ = s.cmd.Process.Signal(syscall.SIGTERM) // if the server has exited already, Wait reports how
	if state := s.Wait(); !state.Success() {
		s.tb.Errorf("the server ended with %v", state)
	}
}

// Kill ends the server with SIGKILL.
func (s *Server) Kill() {
	s.Signal(syscall.SIGKILL)
	s.Wait()
}

// NewNamespace returns prefix unchanged. Only one test uses a server, so the name cannot collide.
func (s *Server) NewNamespace(prefix string) string { return prefix }

// PID returns an instance's process ID, or 0 if the server no longer lists the instance.
func (s *Server) PID(instance string) int {
	s.tb.Helper()
	for _, in := range s.Instances("") {
		if in.Name == instance {
			return in.PID
		}
	}
	return 0
}

// Terminate sends an instance SIGTERM.
func (s *Server) Terminate(instance string) { Must(s.tb, signal(s.PID(instance), syscall.SIGTERM)) }

// KillInstance sends an instance SIGKILL.
func (s *Server) KillInstance(instance string) { Must(s.tb, signal(s.PID(instance), syscall.SIGKILL)) }

// AwaitGone waits until instances' processes have ended.
func (s *Server) AwaitGone(instances ...string) {
	s.tb.Helper()
	for _, instance := range instances {
		Eventually(s.tb, instance+" has ended", func() bool { return !Alive(s.PID(instance)) })
	}
}

// Alive reports whether a process is running. A zombie process is not running.
func Alive(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	// The main thread shows as a zombie as soon as it exits, even while other threads still run.
	isZombie := bytes.Contains(stat, []byte(") Z ")) && len(threads) <= 1
	return signal(pid, 0) == nil && !isZombie
}

func signal(pid int, sig syscall.Signal) error {
	if pid <= 0 {
		return os.ErrProcessDone
	}
	p, err := os.FindProcess(pid)
	if err != nil {
		return err
	}
	return p.Signal(sig)
}
