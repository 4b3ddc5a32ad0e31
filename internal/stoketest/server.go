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

// A Server is a running `stoke serve`, on this machine.
type Server struct {
	*Platform
	DataDir string

	setup  Setup
	log    string
	cmd    *exec.Cmd
	exited chan struct{}
}

// A Setup says how to run a server. Every field is optional.
type Setup struct {
	// Env are more variables, as KEY=VALUE.
	Env, Flags []string
	DataDir    string
	// Program is a stoke to run as both server and client, in place of [ServerProgram] and the stoke on PATH.
	Program string
	// Dir is the working directory of the server and of commands.
	Dir string
	// Firewalled keeps functions from this machine's services, as a server does by default.
	// Otherwise they can reach the gates, registries and brokers that tests run on loopback.
	Firewalled bool
	// Prepare may change the command before it starts.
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
	s := &Server{DataDir: cmp.Or(setup.DataDir, filepath.Join(dir, "data")), setup: setup, log: filepath.Join(dir, "server.log")}
	s.Platform = newPlatform(tb, s)
	if setup.Program != "" {
		s.programs = programs{server: setup.Program, client: setup.Program}
	}
	s.programs.dir = setup.Dir
	s.Namespace, s.CodeDir, s.variables = "default", s.DataDir, []string{"STOKE_DATA_DIR=" + s.DataDir}
	tb.Cleanup(func() {
		if s.cmd != nil {
			s.Stop()
		}
		if log := s.Log(); strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic") || tb.Failed() {
			tb.Errorf("the server's log:\n%s", log)
		}
	})
	s.Launch()
	return s
}

// Launch starts the server again after Stop or Kill, on new ports.
func (s *Server) Launch() {
	s.tb.Helper()
	Must(s.tb, datadir.Unpublish(s.DataDir))
	log, err := os.OpenFile(s.log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	Must(s.tb, err)
	defer log.Close()
	cmd := s.Command(append([]string{"serve", "--listen=127.0.0.1:0", "--api-listen=127.0.0.1:0"}, s.setup.Flags...)...)
	if !s.setup.Firewalled {
		cmd.Args = append(cmd.Args, "--allow-local=all")
	}
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, s.setup.Env...), log, log
	if s.setup.Prepare != nil {
		s.setup.Prepare(cmd)
	}
	Must(s.tb, cmd.Start())
	exited := make(chan struct{})
	s.cmd, s.exited = cmd, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // Wait reads the outcome
	}()

	Eventually(s.tb, "the server is ready", func() bool {
		select {
		case <-exited:
			s.tb.Fatal("the server did not start")
		default:
		}
		s.Contact, err = datadir.ReadContact(s.DataDir)
		return err == nil
	})
	s.connect()
}

// Log returns what the server has logged.
func (s *Server) Log() string {
	log, _ := os.ReadFile(s.log) // it is absent only if the server never started
	return string(log)
}

// ServerPID is the server's process id.
func (s *Server) ServerPID() int { return s.cmd.Process.Pid }

// Signal sends the server a signal.
func (s *Server) Signal(sig os.Signal) { Must(s.tb, s.cmd.Process.Signal(sig)) }

// Wait returns how the server ended.
func (s *Server) Wait() *os.ProcessState {
	<-s.exited
	state := s.cmd.ProcessState
	s.cmd = nil
	return state
}

// Stop drains the server, which must end cleanly.
func (s *Server) Stop() {
	s.tb.Helper()
	s.HTTP.CloseIdleConnections()
	_ = s.cmd.Process.Signal(syscall.SIGTERM) // if it has ended already, its status says how
	if state := s.Wait(); !state.Success() {
		s.tb.Errorf("the server ended with %v", state)
	}
}

// Kill ends the server with SIGKILL.
func (s *Server) Kill() {
	s.Signal(syscall.SIGKILL)
	s.Wait()
}

// NewNamespace returns the word, since a server is one test's own.
func (s *Server) NewNamespace(word string) string { return word }

// PID returns an instance's process id, or 0 if it has ended.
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

// Alive reports whether a process runs.
func Alive(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid)) // the first can end before the others
	return signal(pid, 0) == nil && (!bytes.Contains(stat, []byte(") Z ")) || len(threads) > 1)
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
